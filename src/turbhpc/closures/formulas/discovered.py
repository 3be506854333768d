"""The closure that a sparse search finds. docs/formulas.md describes it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from dataclasses import field as member
from typing import TYPE_CHECKING, Any

import numpy as np

from turbhpc.closures.formulas.library import eddy_name, eddy_term, evaluate, products
from turbhpc.closures.formulas.slopes import exact_slopes, stencil_slopes
from turbhpc.closures.interface import Closure, Invariance, Needs
from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
from turbhpc.subgrid.samples import Samples

if TYPE_CHECKING:
    from turbhpc.closures.formulas.search import Fit

HIGHEST_ORDER = 3
# More samples would hardly change a few coefficients.
MOST_SAMPLES = 50_000
# The factor by which a term must lower the residual: in a law, and in a model for a solver.
LAW_GAIN, MODEL_GAIN = 1.5, 1.01
# A formula that leaves more of its target than this is no leading part of a series.
LAW_RESIDUAL = 0.1
_BATCH = 2048


@dataclass(frozen=True, eq=False)
class Discovered(Closure):
    """A few products of derivatives, and perhaps an eddy viscosity."""

    name = "discovered"
    invariances = ~Invariance.REALISABLE
    needs_fit = True
    enough_samples = 1000

    fine_derivatives: bool = False
    """Use the exact filtered derivatives where samples hold them, and else the stencil's."""
    transfer: bool = False
    """Also fit the transfer to small scales."""
    facts: Mapping[str, Any] = member(default_factory=dict)
    arrays: Mapping[str, Array] = member(default_factory=dict)
    """`form`, the sum of the chosen products, and `eddy`, the eddy term's coefficient."""
    variant: str = ""
    needs: Needs = member(default_factory=Needs)
    remarks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        words = ["fine derivatives"] * self.fine_derivatives + ["transfer"] * self.transfer
        object.__setattr__(self, "variant", " ".join(words))

    def predict(self, samples: Samples, field: str | None = None) -> Array:
        if not self.arrays or field != self.facts["field"]:
            target = "the stress" if field is None else f"the flux of '{field}'"
            raise InputError(f"no formula has been discovered for {target}")
        parts = [self._predict_batch(part, field) for part in samples.batches(_BATCH)]
        return np.concatenate([np.empty((0, len(self.arrays["form"]))), *parts])

    def _predict_batch(self, samples: Samples, field: str | None) -> Array:
        velocity = self._slopes(samples, None)
        scalar = None if field is None else self._slopes(samples, field)
        values = evaluate(self.arrays["form"], velocity, velocity if scalar is None else scalar)
        if self.arrays["eddy"]:
            values += self.arrays["eddy"] * eddy_term(velocity, scalar, samples["width"])
        return values.T

    def _slopes(self, samples: Samples, field: str | None) -> Array:
        order = self.facts["order"]
        if self.fine_derivatives and samples.derivatives >= order:
            return exact_slopes(samples, field, order)
        return stencil_slopes(samples, field, order, self.facts["stencil"])

    def fit(self, samples: Samples, field: str | None = None) -> Closure:
        return next(self.improvements(samples, field, Study()))

    def improvements(self, samples: Samples, field: str | None, study: Study) -> Iterator[Closure]:
        from turbhpc.closures.formulas import rows, search  # Summaries never need numba.

        settings = study.closure
        samples = samples.thinned(settings.samples or MOST_SAMPLES).loaded()
        order = samples.derivatives if self.fine_derivatives else samples.stencil - 1
        order = min(order, HIGHEST_ORDER)
        size = max(samples.stencil, 5 if order > 2 else 3)
        facts: dict[str, Any] = {"field": field, "order": order, "stencil": size}
        slopes = replace(self, facts=facts)._slopes

        library = products(samples.domain.dimension, field is not None, order)
        forms = np.array([product.form for product in library])
        kept = np.flatnonzero(rows.surviving(forms, slopes, samples, field))
        forms = forms[kept]
        names = [*(library[at].name for at in kept), eddy_name(field is not None)]
        names = [name.format(u=samples.roles.velocity, s=field) for name in names]

        transfer = settings.transfer_weight * self.transfer
        groups = rows.group_factors(forms, slopes, samples, field, transfer)
        first = search.first_alike(groups)
        for group in groups:  # The simplest of terms that look alike stands for them all.
            group[:, np.flatnonzero(first != np.arange(len(first)))] = 0
        fits = search.fits_by_length(groups, settings.terms)
        gain = settings.gain or (LAW_GAIN if self.fine_derivatives else MODEL_GAIN)
        best = search.chosen(fits, gain)

        facts["formula"] = _described(best, names) | {
            "derivatives": "fine" if self.fine_derivatives else "stencil",
            "library": len(names),
            "transfer_weight": transfer,
            "by_length": [_described(fit, names) for fit in fits],
        }
        facts["remarks"] = self._remarks(
            best, search.is_significant(best), rows.by_snapshot(samples)
        )
        facts["remarks"] += [
            f"in these samples {names[term]} cannot be told from {names[other]}"
            for other, term in enumerate(first)
            if term in best.terms and term != other
        ]
        coefficients = np.zeros(len(names))
        coefficients[list(best.terms)] = best.coefficients
        form = np.tensordot(coefficients[:-1], forms, 1)
        yield self.restore(facts, {"form": form, "eddy": np.array(coefficients[-1])})

    def _remarks(self, fit: "Fit", significant: bool, by_snapshot: bool) -> list[str]:
        rough = self.fine_derivatives and fit.residual > LAW_RESIDUAL
        remarks = {
            f"the formula leaves {fit.residual:.0%} of its target, so its coefficients are a fit "
            "to this flow and not those of the filter; a narrower filter or a better resolved "
            "run comes closer": rough,
            "not even its first term is significant": not significant,
            "the search was cut short, so a better choice of terms may exist": not fit.proven,
            "with so few snapshots, its terms were chosen on strips of the domain, and its "
            "standard errors may be too small": not by_snapshot,
        }
        return [remark for remark, applies in remarks.items() if applies]

    def findings(self) -> dict[str, Any]:
        return {"formula": self.facts["formula"]}

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return dict(self.facts), dict(self.arrays)

    def restore(self, facts: dict[str, Any], arrays: dict[str, Array]) -> Closure:
        needs = Needs(facts["stencil"], derivatives=facts["order"] * self.fine_derivatives)
        remarks = tuple(facts["remarks"])
        return replace(self, facts=facts, arrays=arrays, needs=needs, remarks=remarks)


def discovered_closures() -> list[Discovered]:
    return [Discovered(fine, transfer) for transfer in (False, True) for fine in (True, False)]


def _described(fit: "Fit", names: list[str]) -> dict[str, Any]:
    columns = {"terms": fit.coefficients}
    columns |= {key: getattr(fit, key) for key in ("stderr", "systematic", "frequency")}
    return {
        key: {names[term]: float(value) for term, value in zip(fit.terms, values, strict=True)}
        for key, values in columns.items()
    } | {"residual": fit.residual}
