"""A summary's closures as HTML: discovered formulas, and every score."""

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup

from turbhpc.closures.text import COLUMNS, number
from turbhpc.results import text, typeset
from turbhpc.results.markup import Content, breakable, table, tag
from turbhpc.results.text import Entry
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.samples import table_name

_NOTATION = (
    "D is the derivative along an axis times the cell's width along it, and repeated indices are "
    "summed. A formula with fine derivatives describes the filter, and its error includes "
    "what omitted terms may add. The others are for a solver, with errors of sampling alone."
)
_A_PRIORI = (
    "These scores are a priori: they do not show how a simulation with a closure behaves. "
    "Transfer is the mean passed to small scales, over the true one."
)


def table_of(entry: Entry) -> str:
    return table_name(Filter(entry["filter"], entry["width"]), entry["target"].startswith("favre"))


def shown_table(entries: Sequence[Entry]) -> str | None:
    """The table of samples with the most trained networks, or else the first that was scored."""
    networks = [entry for entry in entries if "file" in entry and "formula" not in entry]
    counts = Counter(map(table_of, networks or entries[:1]))
    return max(counts, key=counts.__getitem__, default=None)


def closures(entries: Sequence[Entry]) -> Content:
    """Grouped by target and filter. Only the groups of one table start unfolded."""
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        groups.setdefault((text.filter_name(entry), text.target_name(entry)), []).append(entry)
    unfolded = shown_table(entries)
    blocks = [tag("p", _A_PRIORI, class_="remark")] * bool(entries)
    for (filter, target), group in groups.items():
        title = f"{target.replace('favre_', 'Favre ', 1)}, filter {filter}"
        formulas = [_formula(entry) for entry in group if "formula" in entry]
        blocks.append(
            tag(
                "details",
                tag("summary", f"{title}: scored on {group[0]['samples']} samples"),
                _ranking(group),
                [*formulas, tag("p", _NOTATION, class_="remark")] if formulas else None,
                open="" if table_of(group[0]) == unfolded else None,
            )
        )
    return blocks


def _ranking(entries: Sequence[Entry]) -> Markup:
    ranked = sorted(entries, key=lambda e: (e["scores"]["mse"] is None, e["scores"]["mse"] or 0))
    shown = {k: v for k, v in COLUMNS.items() if any(k in e["scores"] for e in entries)}
    rows = [
        [text.model_name(e), *(number(e["scores"].get(k), f) for k, (_, f) in shown.items())]
        for e in ranked
    ]
    headings = (name[0].upper() + name[1:].replace("^2", "²") for name, _ in shown.values())
    return table(["Model", *headings], rows)


def _formula(entry: Entry) -> Markup:
    formula = typeset.whole_errors(entry["formula"])
    rows = [
        [
            typeset.in_indices(name).html,
            typeset.with_error(value, formula["stderr"][name]).html,
            f"{formula['frequency'][name]:.0%}",
        ]
        for name, value in formula["terms"].items()
    ]
    remarks = "".join(f"; {remark}" for remark in entry.get("remarks", ()))
    about = f"{text.model_name(entry)}, from {formula['library']} terms{remarks}."
    return tag(
        "div",
        tag("div", breakable(part.html for part in typeset.formula(entry)), class_="equation"),
        tag("p", about[0].upper() + about[1:], class_="remark"),
        table(["Term", "Coefficient ± error", "Selected"], rows, labels=2),
        class_="relation",
    )
