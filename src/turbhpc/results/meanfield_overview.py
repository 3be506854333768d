"""A summary's mean-field budgets and fits as HTML."""

from turbhpc.closures.text import number
from turbhpc.results import typeset
from turbhpc.results.markup import Content, bullets, table, tag
from turbhpc.results.text import Entry


def mean_field(found: Entry | None) -> Content:
    if not found:
        return None
    first, last = found["times"]
    terms = next(iter(found["budgets"].values()))["rms"]
    budgets = [
        [name, *(f"{size:.2e}" for size in each["rms"].values()), f"{each['imbalance']:.2%}"]
        for name, each in found["budgets"].items()
    ]
    blocks = [
        tag("p", f"Each term's rms over the depth, from t = {first:g} to {last:g}."),
        table(["Budget", *map(str.capitalize, terms), "Imbalance"], budgets),
        _estimates("Constant", found["constants"], found["stderr"]),
    ]
    for name, fit in found["closures"].items():
        left, later = (number(fit[key], ".1%") for key in ("residual", "held_out_residual"))
        title = tag("strong", f"The {name}: {' + '.join(found['closes'])} is fitted by")
        remark = tag("p", f"Residual {left}, and {later} on held-out times.", class_="remark")
        estimates = _estimates("Term", fit["terms"], fit["stderr"])
        blocks.append(tag("div", tag("p", title), estimates, remark, class_="relation"))
    notes = bullets(found["notes"])
    return [blocks, notes and tag("div", notes, class_="callout fair")]


def _estimates(heading: str, values: Entry, errors: Entry) -> Content:
    """The terms are the user's own, and stand as they were typed."""
    rows = [
        [
            tag("code", name),
            f"{value:.3g} (too few frames for an error)"
            if errors[name] is None
            else typeset.with_error(value, errors[name]).html,
        ]
        for name, value in values.items()
    ]
    return table([heading, "Value ± standard error"], rows, labels=2) if rows else None
