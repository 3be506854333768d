"""Fit the user's terms to the unclosed parts of one budget."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from turbhpc.closures.scores import finite
from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.meanfield.budgets import Constants, budget, constant_names, moment_names, part
from turbhpc.meanfield.language import Reader
from turbhpc.meanfield.layout import Layout
from turbhpc.meanfield.planes import Profiles
from turbhpc.meanfield.record import Record
from turbhpc.regression.problem import Problem
from turbhpc.study.meanfield import MeanFieldSettings

_FREE_INDICES = {"stress": "ij", "flux": "i", "variance": ""}
_SHORT_NAMES = {"viscosity": "nu", "diffusivity": "kappa", "buoyancy": "g", "background": "G"}
# A term that is this close to a sum of the others has no coefficient of its own.
_DEPENDENT = 1e-8


class Fitter(NamedTuple):
    layout: Layout
    settings: MeanFieldSettings
    constants: Constants

    def terms(self, moment: str) -> Sequence[str]:
        return getattr(self.settings, moment)

    def reader(self, profiles: Profiles) -> Reader:
        layout, levels = self.layout, self.layout.levels
        d, ones, names = layout.domain.dimension, np.ones(levels.size), layout.domain.axis_names
        stress, means = part(profiles.moment, "stress", layout), profiles.mean[0]
        scalars = {_SHORT_NAMES[name]: value * ones for name, value in self.constants.items()}
        scalars |= {"R": stress.trace(), "z": levels.points, "H": levels.length * ones}
        scalars |= {"d": d * ones, "pi": np.pi * ones}
        if not levels.periodic:
            scalars["wall"] = np.minimum(levels.points - levels.start, levels.stop - levels.points)
        identity = np.eye(d)[..., None] * ones
        tensors = [("R", stress), ("delta", identity), ("e", identity[layout.vertical])]
        tensors += [("U", means[:d]), *scalars.items()]
        if layout.scalar:
            flux, variance = (part(profiles.moment, name, layout) for name in ("flux", "variance"))
            tensors += [("F", flux), ("Q", variance), ("T", means[d])]
        symbols = {(name, values.ndim - 1): values for name, values in tensors}
        length = self.settings.length or ("H" if levels.periodic else "wall")
        symbols["L", 0] = Reader(symbols, names, levels).read(length, "")
        return Reader(symbols, names, levels)

    @property
    def inside(self) -> Array:
        """The levels that are fitted."""
        levels = self.layout.levels
        height = (levels.points - levels.start) / levels.length
        return levels.periodic | (np.minimum(height, 1 - height) >= self.settings.margin)

    def system(self, profiles: Profiles, moment: str) -> tuple[Array, Array]:
        """The columns and the target, with each level weighted by its thickness."""
        reader, inside = self.reader(profiles), self.inside
        values = [reader.read(text, _FREE_INDICES[moment]) for text in self.terms(moment)]
        if moment == "stress":
            values = [(each + each.swapaxes(0, 1)) / 2 for each in values]
        # Constants that were withheld play no part in the unclosed terms.
        constants = dict.fromkeys(constant_names(self.layout), 0.0) | dict(self.constants)
        terms = budget(profiles, constants, self.layout)
        unclosed = np.sum([terms[name] for name in dict.fromkeys(self.settings.closes)], axis=0)
        rows = np.array([*values, part(unclosed, moment, self.layout)])[..., inside]
        rows = (rows * np.sqrt(self.layout.levels.spacing[inside])).reshape(len(rows), -1)
        for text, row in zip(self.terms(moment), rows, strict=False):
            if not np.isfinite(row).all():
                raise InputError(
                    f"the term '{text}' is not finite on every level; if it divides by the "
                    "distance to a wall, raise meanfield.margin"
                )
        return rows[:-1].T, rows[-1]

    def coefficients(self, profiles: Profiles, moment: str) -> Array:
        columns, target = self.system(profiles, moment)
        if not len(target):
            raise InputError("meanfield.margin leaves no level to fit; lower it")
        problem = Problem(columns, target)
        for text, pivot in zip(self.terms(moment), problem.factor.diagonal(), strict=False):
            if abs(pivot) < _DEPENDENT:
                raise InputError(
                    f"in this flow the term '{text}' is zero or a sum of multiples of those "
                    f"before it; remove it from meanfield.{moment}"
                )
        return problem.fit(range(problem.width)).coefficients

    def residual(self, profiles: Profiles, moment: str, coefficients: Array) -> float | None:
        columns, target = self.system(profiles, moment)
        with np.errstate(all="ignore"):
            return finite(np.linalg.norm(columns @ coefficients - target) / np.linalg.norm(target))

    def closure(self, record: Record, moment: str, held_out: float) -> dict[str, Any]:
        """An entry for the summary."""
        whole, texts = record.mean(), self.terms(moment)
        coefficients = self.coefficients(whole, moment)
        errors = record.stderr(lambda profiles: self.coefficients(profiles, moment))
        later, count = None, len(record.frames)
        if errors is not None:
            first = min(count - 1, max(1, round(count * (1 - held_out))))
            earlier = self.coefficients(record.mean(slice(first)), moment)
            later = self.residual(record.mean(slice(first, None)), moment, earlier)
        return {
            "terms": dict(zip(texts, coefficients.tolist(), strict=True)),
            "stderr": named_errors(texts, errors),
            "residual": self.residual(whole, moment, coefficients),
            "held_out_residual": later,
        }


def named_errors(names: Sequence[str], errors: Array | None) -> dict[str, float | None]:
    return {name: None if errors is None else float(errors[at]) for at, name in enumerate(names)}


def check_terms(layout: Layout, settings: MeanFieldSettings) -> None:
    """Find a term that cannot be read before any work is done."""
    count = len(layout.carried)
    ones = Profiles(*np.ones((len(Profiles._fields), count, count, layout.levels.size)))
    fitter = Fitter(layout, settings, dict.fromkeys(constant_names(layout), 1.0))
    reader = fitter.reader(ones)
    for moment in moment_names(layout):
        for text in fitter.terms(moment):
            reader.read(text, _FREE_INDICES[moment])
