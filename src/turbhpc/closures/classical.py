"""The closures that learned ones must beat. docs/subgrid.md gives their formulas."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from turbhpc.closures.interface import Closure, Invariance
from turbhpc.closures.resolved import (
    central_gradient,
    mean_width,
    neighbours,
    packed,
    stencil_gradient,
    strain,
)
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.samples import Samples

# Both follow from a Kolmogorov spectrum that is cut at the wavenumber pi / width.
C_S = 0.17**2
C_C = 1 / math.pi**2
TURBULENT_PRANDTL = 0.6
# Between one pair of walls, dynamic coefficients are averaged in this many layers.
LAYERS = 8

_SYMMETRIC = Invariance.GALILEAN | Invariance.UNITS | Invariance.REFLECTION | Invariance.PERMUTATION


def baselines() -> list[Closure]:
    return [
        Gradient(),
        Gradient("rescaled", needs_fit=True),
        Gradient("fine derivatives", fine_derivatives=True),
        Smagorinsky(),
        Smagorinsky("C=0.1", 0.1, 0.1),
        Smagorinsky("C=0.001", 0.001, 0.001),
        DynamicSmagorinsky(),
        Vreman(),
    ]


@dataclass(frozen=True)
class Gradient(Closure):
    """The sum over axes k of m_k d_k(u_i) d_k(u_j), with m_k the filter's second moment."""

    name = "gradient"
    invariances = _SYMMETRIC | Invariance.REALISABLE

    variant: str = ""
    needs_fit: bool = False
    fine_derivatives: bool = False
    """Use filtered derivatives from the simulation's grid, not differences of coarse cells."""
    factor: float = 1.0

    def fit(self, samples: Samples, field: str | None = None) -> Closure:
        if not self.needs_fit:
            return self
        model = replace(self, factor=1.0).predict(samples, field)
        size = np.abs(model).max(initial=0.0)
        if size == 0:
            return self
        factor = np.vdot(model / size, samples.target(field)) / np.vdot(model / size, model)
        return replace(self, factor=max(0.0, float(factor)))

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"factor": self.factor}, {}

    def restore(self, facts: dict[str, Any], arrays: dict[str, Array]) -> Closure:
        return replace(self, factor=facts["factor"])

    def predict(self, samples: Samples, field: str | None = None) -> Array:
        velocity = self._gradient(samples, None)
        other = velocity if field is None else self._gradient(samples, field)
        product = self.factor * (velocity * samples["variance"][:, None]) @ other.swapaxes(1, 2)
        return packed(product) if field is None else product[..., 0]

    def _gradient(self, samples: Samples, field: str | None) -> Array:
        if not self.fine_derivatives:
            return central_gradient(samples, field)
        return samples["gradient"] if field is None else samples[f"gradient:{field}"][:, None]


class EddyViscosity(Closure):
    """Stress -2 nu dev(S) + (2 / d) k I, and flux -(nu / Pr) grad(s)."""

    invariances = _SYMMETRIC

    @abstractmethod
    def viscosity(self, samples: Samples, gradient: Array, scale: Array) -> Array:
        """nu, given the velocity gradient and scale = width^2 |S|."""

    def energy_coefficient(self, samples: Samples) -> Array | float:
        """k / (width |S|)^2."""
        return C_C

    def diffusivity(self, samples: Samples, gradient: Array, scale: Array, field: str) -> Array:
        return self.viscosity(samples, gradient, scale) / TURBULENT_PRANDTL

    def predict(self, samples: Samples, field: str | None = None) -> Array:
        gradient = central_gradient(samples)
        deviator, rate = strain(gradient)
        scale = mean_width(samples) ** 2 * rate
        if field is not None:
            diffusivity = self.diffusivity(samples, gradient, scale, field)
            return -diffusivity[:, None] * central_gradient(samples, field)[:, 0]
        dimension = gradient.shape[-1]
        stress = -2 * self.viscosity(samples, gradient, scale)[:, None] * packed(deviator)
        energy = self.energy_coefficient(samples) * scale * rate
        stress[:, :dimension] += 2 / dimension * energy[:, None]
        return stress


@dataclass(frozen=True)
class Smagorinsky(EddyViscosity):
    """The compressible form: nu = c_s width^2 |S| and k = c_c (width |S|)^2."""

    name = "smagorinsky"

    variant: str = ""
    c_s: float = C_S
    c_c: float = C_C

    def viscosity(self, samples: Samples, gradient: Array, scale: Array) -> Array:
        return self.c_s * scale

    def energy_coefficient(self, samples: Samples) -> float:
        return self.c_c


class Vreman(EddyViscosity):
    """nu = 2.5 C_S sqrt(B / A:A), with B the second invariant of A diag(width^2) A^T."""

    name = "vreman"

    def viscosity(self, samples: Samples, gradient: Array, scale: Array) -> Array:
        scaled = gradient * samples["width"][:, None]
        # B is the sum of the squared 2 x 2 minors. Summed that way it cannot fall below zero.
        products = np.einsum("nik,njl->nijkl", scaled, scaled)
        invariant = ((products - products.swapaxes(3, 4)) ** 2).sum(axis=(1, 2, 3, 4)) / 4
        return 2.5 * C_S * np.sqrt(_ratio(invariant, (gradient**2).sum(axis=(1, 2))))


class DynamicSmagorinsky(EddyViscosity):
    """Smagorinsky's coefficients from Germano's identity, by least squares over the samples given.

    It reads resolved values only, so it needs no training. The test filter is Simpson's rule over
    the 3^d stencil, which has twice the cell's width.
    """

    name = "smagorinsky"
    variant = "dynamic"
    # Second moments add, so the two filters together have this many times the squared width.
    _WIDENING = 1 + 2**2

    def viscosity(self, samples: Samples, gradient: Array, scale: Array) -> Array:
        # The model has no trace, so the trace of the resolved stress drops out.
        model = -2 * self._difference(samples, strain(stencil_gradient(samples))[0])
        resolved = _resolved_transport(samples, None)
        return scale * _layer_fit(samples, resolved, model)

    def energy_coefficient(self, samples: Samples) -> Array:
        gradient = stencil_gradient(samples)
        rate, test_rate = strain(gradient)[1], strain(_test_filter(gradient))[1]
        model = mean_width(samples) ** 2 * (self._WIDENING * test_rate**2 - _test_filter(rate**2))
        resolved = np.einsum("nii->n", _resolved_transport(samples, None)) / 2
        return _layer_fit(samples, resolved, model)

    def diffusivity(self, samples: Samples, gradient: Array, scale: Array, field: str) -> Array:
        model = -self._difference(samples, stencil_gradient(samples, field))
        resolved = _resolved_transport(samples, field)
        return scale * _layer_fit(samples, resolved, model)

    def _difference(self, samples: Samples, driver: Array) -> Array:
        """width^2 |S| driver at the test filter's level, less the same at the grid's, filtered."""
        gradient = stencil_gradient(samples)
        narrow = _test_filter(strain(gradient)[1][..., None, None] * driver)
        wide = strain(_test_filter(gradient))[1][:, None, None] * _test_filter(driver)
        return mean_width(samples)[:, None, None] ** 2 * (self._WIDENING * wide - narrow)


def _test_filter(values: Array) -> Array:
    """Simpson's rule over axis 1, which runs through the 3^d cells."""
    weights: Array = np.ones(1)
    while len(weights) < values.shape[1]:
        weights = np.kron(weights, [1 / 6, 4 / 6, 1 / 6])
    return np.einsum("c,nc...->n...", weights, values)


def _resolved_transport(samples: Samples, field: str | None) -> Array:
    """[sample, component, axis]: the covariance with the velocity under the test filter."""
    carried, velocity = (
        values.reshape(*values.shape[:2], -1).swapaxes(1, 2)
        for values in (neighbours(samples, field), neighbours(samples, None))
    )
    product = _test_filter(carried[..., None] * velocity[:, :, None])
    return product - _test_filter(carried)[..., None] * _test_filter(velocity)[:, None]


def _layer_fit(samples: Samples, resolved: Array, model: Array) -> Array:
    """For each sample, the least-squares factor of the model in its layer, or 0 if negative."""
    bounded = samples.domain.walled
    layer = np.zeros(len(samples), int)
    if len(bounded) == 1:
        # Not from the anchors: a coarse run's count the points of a finer grid than its own.
        axis = samples.domain.axes[bounded[0]]
        layer = (
            np.searchsorted(axis.points, samples["position"][:, bounded[0]]) * LAYERS // axis.size
        )
    above, below = (
        np.bincount(layer, part.reshape(len(samples), -1).sum(axis=1))
        for part in (resolved * model, model**2)
    )
    return _ratio(above, below).clip(min=0)[layer]


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
