"""What `turbhpc closure meanfield` prints."""

from collections.abc import Mapping
from typing import Any

from turbhpc.closures.text import aligned, number


def meanfield_text(found: Mapping[str, Any]) -> str:
    first, last = found["times"]
    budgets = found["budgets"]
    rows = [["budget", *budgets["stress"]["rms"], "imbalance"]]
    rows += [
        [name, *(f"{size:.2e}" for size in each["rms"].values()), f"{each['imbalance']:.2%}"]
        for name, each in budgets.items()
    ]
    title = f"Means of {found['frames']} frames from t = {first:g} to {last:g}: rms over the depth"
    blocks = [f"{title}\n{aligned(rows)}"]
    if found["constants"]:
        blocks.append(f"Constants\n{_estimates(found['constants'], found['stderr'])}")
    for name, fit in found["closures"].items():
        left, later = (number(fit[key], ".1%") for key in ("residual", "held_out_residual"))
        blocks.append(
            f"{name}: {' + '.join(found['closes'])} =\n{_estimates(fit['terms'], fit['stderr'])}\n"
            f"  Residual {left}, and {later} on held-out times."
        )
    notes = "\n".join(f"Note: {note}" for note in found["notes"])
    return "\n\n".join(filter(None, [*blocks, notes]))


def _estimates(values: Mapping[str, float], errors: Mapping[str, float | None]) -> str:
    return aligned(
        [
            [name, f"{value:.5g}", f"+- {number(errors[name], '.1e')}"]
            for name, value in values.items()
        ]
    )
