"""The Boussinesq equations in a layer heated from below.

dt(u) + u@grad(u) = -grad(p) + T*ez + sqrt(Pr/R)*lap(u)
dt(T) + u@grad(T) = lap(T)/sqrt(R*Pr)
           div(u) = 0
"""

from typing import Any

from turbhpc.cases.layer import Equation, Layer
from turbhpc.sources.dedalus import library
from turbhpc.study.case import CaseSettings


class Boussinesq:
    scalar = "T"
    background: tuple[str, ...] = ()

    def __init__(self, case: CaseSettings) -> None:
        self._case = case
        self.title = "convective Couette flow" if case.wall_speed else "Rayleigh-Benard convection"
        self.profiles: dict[str, str] = {}

    def conduction(self, z: Any) -> Any:
        return 1 - z

    def conduction_slope(self, z: float) -> float:
        return -1

    def equations(self, layer: Layer) -> list[Equation]:
        d3, case = layer.d3, self._case
        p, T, u = layer.p, layer.scalar, layer.u

        def diffusion(field: Any, coefficient: float) -> Any:
            change = d3.TimeDerivative(field)
            return change - coefficient * d3.div(layer.gradient(field)) + layer.tau(field)

        return [
            (d3.trace(layer.gradient(u)) + layer.tau_p, 0),
            (diffusion(T, case.diffusivity), -(u @ d3.grad(T))),
            (diffusion(u, case.viscosity) + d3.grad(p) - T * layer.ez, -(u @ d3.grad(u))),
        ]

    def subgrid_terms(self, layer: Layer, subgrid: Any) -> tuple[Any, Any]:
        # Held as coefficients, or Dedalus would carry them to the grid and back to add them.
        heat, momentum = (layer.d3.Coeff(subgrid.tendency(f)) for f in (layer.scalar, layer.u))
        return heat, momentum

    def heat_fluxes(self, scalar: Any, u: Any, subgrid_flux: Any = None) -> tuple[Any, Any]:
        d3 = library.load()
        conducted = -self._case.diffusivity * d3.Average(d3.grad(scalar))
        carried = scalar * u if subgrid_flux is None else scalar * u + subgrid_flux
        return d3.Average(carried) + conducted, conducted

    def background_values(self, z: Any) -> tuple[Any, ...]:
        return ()
