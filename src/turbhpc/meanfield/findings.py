"""What the summary says of the budgets and of the closures fitted to them."""

from typing import Any

import h5py
import numpy as np

from turbhpc.errors import InputError, UnsupportedError
from turbhpc.grid.lagrange import Array
from turbhpc.meanfield.budgets import (
    Budget,
    Constants,
    budget,
    constant_names,
    fitted_constants,
    largest,
    moment_names,
    rms,
)
from turbhpc.meanfield.fitting import Fitter, named_errors
from turbhpc.meanfield.layout import Layout
from turbhpc.meanfield.planes import Profiles
from turbhpc.meanfield.record import Record
from turbhpc.study import Study

# A budget closes if its imbalance is below this share of its largest term.
CLOSED = 0.05
# Terms that leave more of their target than this do not describe it.
DESCRIBED = 0.2
# A fitted viscosity or diffusivity stands if the imbalance is below this share of its dissipation.
SETTLED = 0.25
_SPREADING = {"stress": "viscosity", "variance": "diffusivity"}


def findings(group: h5py.Group, layout: Layout, study: Study, strict: bool) -> dict[str, Any]:
    """The summary's `meanfield`. Unless `strict`, terms that cannot be fitted give a note."""
    if not len(group["frames"]):
        raise UnsupportedError("no frame was gathered for the mean-field budgets; run longer")
    record, settings, names = Record.read(group), study.meanfield, constant_names(layout)
    given = {name: value for name in names if (value := getattr(settings, name)) is not None}
    constants = fitted_constants(record.mean(), given, layout)

    def refitted(profiles: Profiles) -> Array:
        again = fitted_constants(profiles, given, layout)
        return np.array([again[name] for name in names])

    terms = budget(record.mean(), constants, layout)
    moments = [name for name in moment_names(layout) if largest(terms, name, layout) > 0]
    if "stress" not in moments:
        raise UnsupportedError("the velocity is uniform on every plane, so it has no budget")
    found: dict[str, Any] = {
        "frames": int(record.frames.sum()),
        "times": group.attrs["times"].tolist(),
        "constants": {name: constants[name] for name in names},
        "stderr": named_errors(names, record.stderr(refitted)),
        "budgets": {name: _balance(terms, name, layout) for name in moments},
        "closes": list(dict.fromkeys(settings.closes)),
        "closures": {},
        "notes": [],
    }
    doubt = _doubt(found["budgets"], constants, given)
    withheld = names if doubt else names[1:] * ("variance" not in moments)
    for name in set(withheld) - set(given):
        del found["constants"][name], found["stderr"][name]
    if doubt:
        found["notes"].append(
            f"{doubt}. The flow may not be Boussinesq, may feel other forces, or may be too coarse "
            "in space or in time."
        )
        needed = (name for moment, name in _SPREADING.items() if moment in moments)
        if missing := [name for name in needed if name not in given]:
            keys = " and ".join(f"meanfield.{name}" for name in missing)
            found["notes"].append(f"So the constants are withheld, and closures need {keys}.")
            return found
    fitter = Fitter(layout, settings, found["constants"])
    for name in filter(fitter.terms, moments):
        try:
            found["closures"][name] = fit = fitter.closure(record, name, study.subgrid.held_out)
        except InputError as error:
            if strict:
                raise
            found["notes"].append(f"No mean-field closure of the {name} was fitted: {error}.")
            continue
        if (fit["residual"] or 0) > DESCRIBED:
            found["notes"].append(
                f"The mean-field terms for the {name} leave {fit['residual']:.0%} of their target, "
                "so their coefficients depend on meanfield.margin and are no constants of the flow."
            )
    return found


def _doubt(budgets: dict[str, Any], constants: Constants, given: Constants) -> str | None:
    worst = max(balance["imbalance"] for balance in budgets.values())
    if worst > CLOSED:
        return f"The mean-field budgets do not close: {worst:.0%} of the largest term is left"
    for moment, name in _SPREADING.items():
        if moment in budgets and name not in given:
            sizes = budgets[moment]["rms"]
            left = budgets[moment]["imbalance"] * max(sizes.values())
            if constants[name] <= 0 or left > SETTLED * sizes["dissipation"]:
                return f"The mean-field budgets do not close well enough to show the {name}"
    return None


def _balance(terms: Budget, moment: str, layout: Layout) -> dict[str, Any]:
    imbalance = rms(np.sum(list(terms.values()), axis=0), moment, layout)
    return {
        "imbalance": imbalance / largest(terms, moment, layout),
        "rms": {name: rms(values, moment, layout) for name, values in terms.items()},
    }
