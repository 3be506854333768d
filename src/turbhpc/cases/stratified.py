"""Anelastic convection in an adiabatic polytrope: the Lantz-Braginsky-Roberts equations.

The background has temperature theta = 1 - b*z and density rho = theta**1.5. The unknowns are the
entropy s, the velocity u and p, the pressure perturbation over rho. Heat diffuses down the gradient
of s, and nu = sqrt(Pr/R) and kappa = 1/sqrt(R*Pr) are uniform.

dt(u) + u@grad(u) = -grad(p) + s*ez + nu*div(rho*S)/rho
dt(s) + u@grad(s) = kappa*div(rho*theta*grad(s))/(rho*theta) + nu*b*trace(S@grad(u))/theta
       div(rho*u) = 0
                S = grad(u) + transpose(grad(u)) - 2/3*div(u)*I
"""

import math
from typing import Any

import numpy as np

from turbhpc.cases.layer import Equation, Layer
from turbhpc.sources.dedalus import library
from turbhpc.study.case import CaseSettings

# 1/(gamma - 1) for a monatomic gas.
POLYTROPIC_INDEX = 1.5


class Anelastic:
    scalar = "s"
    background: tuple[str, ...] = ("rho",)

    def __init__(self, case: CaseSettings) -> None:
        self._case = case
        self.title = f"anelastic convection, density contrast {case.density_contrast:g}"
        self._lapse = -math.expm1(-math.log(case.density_contrast) / POLYTROPIC_INDEX)
        # The conducted flux over kappa, for a unit drop of s.
        self._conductance = POLYTROPIC_INDEX * self._lapse / (case.density_contrast - 1)
        # h = dz(rho)/rho
        self.profiles = {"h": f"-{POLYTROPIC_INDEX * self._lapse!r}/(1 - {self._lapse!r}*z)"}

    def temperature(self, z: Any) -> Any:
        return 1 - self._lapse * z

    def density(self, z: Any) -> Any:
        return self.temperature(z) ** POLYTROPIC_INDEX

    def conduction(self, z: Any) -> Any:
        # 1/rho - 1, without the cancellation that a contrast near 1 would bring.
        rise = np.expm1(-POLYTROPIC_INDEX * np.log1p(-self._lapse * z))
        return 1 - rise / (self._case.density_contrast - 1)

    def conduction_slope(self, z: float) -> float:
        return -self._conductance / (self.density(z) * self.temperature(z))

    def equations(self, layer: Layer) -> list[Equation]:
        """Each is times theta, so that its coefficients are linear in z and its matrix banded."""
        d3, ez, dt = layer.d3, layer.ez, layer.d3.TimeDerivative
        p, s, u = layer.p, layer.scalar, layer.u
        nu, kappa, b = self._case.viscosity, self._case.diffusivity, self._lapse
        m = POLYTROPIC_INDEX  # theta*grad(rho)/rho = -m*b*ez
        theta = self._theta(layer)

        grad_s, grad_u = layer.gradient(s), layer.gradient(u)
        div_u = d3.trace(grad_u)
        mass = theta * div_u - m * b * (ez @ u) + layer.tau_p
        heat = theta * (dt(s) - kappa * d3.div(grad_s)) + kappa * (m + 1) * b * (ez @ grad_s)
        div_strain = d3.div(grad_u) + d3.grad(div_u) / 3
        vertical_strain = ez @ grad_u + grad_u @ ez - 2 / 3 * div_u * ez
        momentum = theta * (dt(u) + d3.grad(p) - s * ez - nu * div_strain)
        momentum += nu * m * b * vertical_strain

        # Held on the grid, so that advection and heating share one set of transforms.
        A, weight = d3.Grid(d3.grad(u)), d3.Grid(-theta).evaluate()
        dissipation = d3.trace((A + d3.transpose(A)) @ A) - 2 / 3 * d3.trace(A) ** 2
        return [
            (mass, 0),
            (heat + layer.tau(s), weight * (u @ d3.grad(s)) + nu * b * dissipation),
            (momentum + layer.tau(u), weight * (u @ A)),
        ]

    def _theta(self, layer: Layer) -> Any:
        theta = layer.dist.Field(name="theta", bases=layer.height)
        theta["g"] = self.temperature(layer.dist.local_grid(layer.height))
        return theta

    def subgrid_terms(self, layer: Layer, subgrid: Any) -> tuple[Any, Any]:
        """-theta*div(rho*flux)/rho. The energy that the stress takes is not returned as heat."""
        theta, slope = self._theta(layer), POLYTROPIC_INDEX * self._lapse
        heat, momentum = (
            theta * subgrid.tendency(field) + slope * (layer.ez @ subgrid.flux(field))
            for field in (layer.scalar, layer.u)
        )
        return heat, momentum

    def heat_fluxes(self, scalar: Any, u: Any, subgrid_flux: Any = None) -> tuple[Any, Any]:
        """At the top wall. Inside the layer, work and kinetic energy carry part of the flux.

        The slope at the bottom is so much gentler that on a marginal grid ringing swamps it.
        """
        d3 = library.load()
        downhill = -self._case.diffusivity * d3.grad(scalar)
        leaving = self.density(1) * self.temperature(1) * d3.Average(downhill(z=1))
        return leaving, self._conductance * d3.Average(downhill)

    def background_values(self, z: Any) -> tuple[Any, ...]:
        return (self.density(z),)
