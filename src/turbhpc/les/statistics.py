"""What is measured of a coarse state, and of a filtered fine one, by the same code."""

import math
from typing import Any

import numpy as np

from turbhpc.coupling.spectral import Polynomials, Spectral
from turbhpc.grid.lagrange import Array
from turbhpc.study.case import CaseSettings

Measures = dict[str, Any]
"""Numbers or arrays, named GROUP or GROUP/QUANTITY."""


class Statistics:
    """Plane means follow from the coefficients by Parseval's theorem, so each rank adds its own."""

    def __init__(self, grid: Spectral, case: CaseSettings) -> None:
        self._grid, self._sheared = grid, bool(case.wall_speed)
        *plane, height = grid.axes
        self.heights, self.thicknesses = height.points, height.spacing
        nodes, weights = np.polynomial.legendre.leggauss(height.size)
        polynomials = Polynomials(height)
        self._at_heights = polynomials.at(self.heights)
        nodes = height.start + height.length * (nodes + 1) / 2
        self._at_nodes = polynomials.at(nodes) * np.sqrt(weights / 2)[:, None]
        harmonics = [grid.harmonics(along)[..., 0] for along in range(len(plane))]
        # The mean square of a cosine or sine, or of the constant.
        self._power = np.ravel(math.prod(np.where(n > 0, 0.5, 1) for n in harmonics))
        self._shell = np.ravel(np.rint(np.sqrt(sum(n**2 for n in harmonics)))).astype(int)
        # Shells that reach into the corners of the square of modes would be incomplete.
        shells = np.arange(1, min(axis.size for axis in plane) // 2)
        self._in_shell = (self._shell == shells[:, None]) * self._power
        self.wavenumbers = 2 * np.pi * shells / case.aspect

    def measure(self, state: Array, nusselt: float) -> Measures:
        """From a stack of the velocity's coefficients and the scalar's. Collective."""
        lines = state.reshape(len(state), len(self._power), state.shape[-1])
        profiles = lines @ self._at_heights.T
        squares = ((lines @ self._at_nodes.T) ** 2).sum(axis=-1)
        means, variances, spectra, totals = map(
            self._grid.ranks.sum,
            (
                profiles[:, self._shell == 0].sum(axis=1),
                ((self._shell > 0) * self._power) @ profiles**2,
                squares @ self._in_shell.T,
                squares @ self._power,
            ),
        )
        return {
            "nusselt": nusselt,
            "kinetic_energy": totals[:-1].sum() / 2,
            "means/scalar": means[-1],
            **({"means/streamwise_velocity": means[0]} if self._sheared else {}),
            "variances/scalar": variances[-1],
            "variances/horizontal_velocity": variances[:-2].sum(axis=0),
            "variances/vertical_velocity": variances[-2],
            "spectra/kinetic_energy": spectra[:-1].sum(axis=0) / 2,
            "spectra/scalar": spectra[-1],
        }
