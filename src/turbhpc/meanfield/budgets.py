"""The budgets of the second moments of a Boussinesq fluid, and the constants in them.

dt(u) + u@grad(u) = -grad(p) + buoyancy*T*ez + viscosity*lap(u)
dt(T) + u@grad(T) = -background*ez@u + diffusivity*lap(T)
"""

from collections.abc import Mapping

import numpy as np

from turbhpc.grid.lagrange import Array
from turbhpc.meanfield.layout import Layout
from turbhpc.meanfield.planes import Profiles
from turbhpc.regression.problem import Problem

Constants = Mapping[str, float]
Budget = dict[str, Array]
"""Each term's profiles, [a, b, level]. They sum to zero."""


def constant_names(layout: Layout) -> list[str]:
    return ["viscosity", *["diffusivity", "buoyancy", "background"] * bool(layout.scalar)]


def moment_names(layout: Layout) -> list[str]:
    return ["stress", *["flux", "variance"] * bool(layout.scalar)]


def part(values: Array, moment: str, layout: Layout) -> Array:
    """From [a, b, level]: the stress [i, j, level], the flux [i, level] or the variance [level]."""
    d = layout.domain.dimension
    if moment == "stress":
        return values[:d, :d]
    return values[:d, d] if moment == "flux" else values[d, d]


def budget(profiles: Profiles, constants: Constants, layout: Layout) -> Budget:
    dimension, count = layout.domain.dimension, len(layout.carried)
    spreading = np.full((count, 1), constants["viscosity"])
    # [b, c]: how field c drives field b.
    buoyant, tilted = np.zeros((2, count, count))
    if layout.scalar:
        spreading[dimension] = constants["diffusivity"]
        buoyant[layout.vertical, dimension] = constants["buoyancy"]
        tilted[dimension, layout.vertical] = -constants["background"]
    halves = {
        "change": -profiles.rate,
        "production": tilted @ profiles.moment - profiles.production,
        "buoyancy": buoyant @ profiles.moment,
        "diffusion": spreading * (profiles.laplacian + profiles.gradients),
        "transport": profiles.production - profiles.advection,
        "pressure": -profiles.pressure,
        "dissipation": -spreading * profiles.gradients,
    }
    return {name: half + half.swapaxes(0, 1) for name, half in halves.items()}


def fitted_constants(profiles: Profiles, given: Constants, layout: Layout) -> dict[str, float]:
    """Those that are not given are the ones that close the budgets best."""
    free = [name for name in constant_names(layout) if name not in given]
    known = dict.fromkeys(free, 0.0) | dict(given)
    if not free:
        return known
    terms = budget(profiles, known, layout)
    sizes = {name: largest(terms, name, layout) or np.inf for name in moment_names(layout)}

    def imbalance(profiles: Profiles, constants: Constants) -> Array:
        total = sum(budget(profiles, constants, layout).values(), np.zeros(1))
        return np.concatenate(
            [weighted(part(total, name, layout), layout) / size for name, size in sizes.items()]
        )

    # With the terms that hold no constant removed, each column is exact in any units.
    linear = profiles._replace(
        **dict.fromkeys(("rate", "advection", "pressure", "production"), 0 * profiles.rate)
    )
    zeros = dict.fromkeys(known, 0.0)
    columns = np.column_stack([imbalance(linear, zeros | {name: 1.0}) for name in free])
    values = Problem(columns, -imbalance(profiles, known)).fit(range(len(free))).coefficients
    return known | dict(zip(free, values.tolist(), strict=True))


def weighted(values: Array, layout: Layout) -> Array:
    """A flat list whose norm is the rms over the depth."""
    return (values * np.sqrt(layout.levels.spacing / layout.levels.length)).ravel()


def rms(values: Array, moment: str, layout: Layout) -> float:
    return float(np.linalg.norm(weighted(part(values, moment, layout), layout)))


def largest(terms: Budget, moment: str, layout: Layout) -> float:
    return max(rms(values, moment, layout) for values in terms.values())
