"""A summary as HTML: the opening of the report, and what a notebook shows."""

from collections.abc import Sequence

from markupsafe import Markup

from turbhpc.results import notation, text, typeset
from turbhpc.results.markup import Content, breakable, bullets, table, tag
from turbhpc.results.text import Entry
from turbhpc.results.typeset import Symbols

# Every rule is under .turbhpc, so that a notebook's own page is left alone.
STYLE = Markup("""
.turbhpc math { font-family: "Latin Modern Math", "STIX Two Math", "Cambria Math", math, serif }
.turbhpc .equation { font-size: 1.4em; line-height: 1.9; margin: .2em 0 }
.turbhpc .relation { margin: 1em 0; padding: .5em 1em .8em; border: 1px solid #8884;
  border-radius: 6px; break-inside: avoid }
.turbhpc .remark { opacity: .75; margin: .2em 0 }
.turbhpc .callout { margin: .8em 0; padding: .1em 1em; border-left: 5px solid #888;
  background: #8881 }
.turbhpc .good { border-color: #1a7f4b; background: #1a7f4b14 }
.turbhpc .fair { border-color: #d99000; background: #d9900018 }
.turbhpc .poor { border-color: #c4332b; background: #c4332b14 }
.turbhpc .scroll { overflow-x: auto }
.turbhpc table { border-collapse: collapse; margin: .5em 0; font-variant-numeric: tabular-nums }
.turbhpc th, .turbhpc td { padding: .2em 1.4em .2em 0; text-align: left; white-space: nowrap }
.turbhpc th { font-weight: 600; font-size: .88em; border-bottom: 1px solid #8886 }
.turbhpc td:first-child { white-space: normal; overflow-wrap: normal }
.turbhpc td math { font-size: 1.1em }
.turbhpc .number { text-align: right }
""")

# status: (its colour, what it means)
_VERDICTS = {
    "resolved": ("good", "The simulation is resolved: its grid holds its smallest scales."),
    "marginal": ("fair", "The simulation is marginally resolved: check it against a finer run."),
    "under-resolved": (
        "poor",
        "The simulation is under-resolved: do not trust its small scales, or what rests on them.",
    ),
    "not judged": ("", "Whether the simulation is resolved could not be judged."),
}
_KEY = (
    "Selected is how often a term is chosen again from half of the data. A standard error does not "
    "cover faults of the simulation itself."
)


def overview(summary: Entry) -> dict[str, Content]:
    """Sections by title. Whatever qualifies an equation stands with it."""
    symbols, relations = Symbols.of(summary), summary["relations"]
    laws = [_relation(entry, symbols) for entry in relations if entry["kind"] != "boundary"]
    nothing = [tag("p", "No relation was found.")] * ("method" in summary)
    key = [tag("p", _KEY, class_="remark")] * any(len(entry["terms"]) > 1 for entry in relations)
    return {
        "Equations": [*laws, *key] if laws else nothing,
        "Verdict": _verdict(summary["verdict"], bool(laws)),
        "Wall conditions": _walls(relations, symbols),
        "Numerical artefacts": _artefacts(summary["artefacts"], symbols),
        "Withheld fits": _withheld(summary.get("withheld", []), symbols),
        "Notes": bullets(text.notes_of(summary)),
    }


def equation(relation: Entry, symbols: Symbols) -> Markup:
    return breakable(part.html for part in typeset.summands(relation, symbols))


def status(summary: Entry) -> Markup | None:
    if summary["status"] == "complete":
        return None
    cause = summary.get("error") or "the notes say where it ends"
    sentence = tag("p", tag("strong", "This run is not complete: "), cause, ".")
    return tag("div", sentence, class_="callout poor")


def _relation(relation: Entry, symbols: Symbols) -> Markup:
    shares, (_, *others) = relation.get("shares", {}), relation["terms"]
    rows = [
        [
            typeset.term(name, symbols).html,
            typeset.with_error(relation["terms"][name], relation["stderr"][name]).html,
            f"{relation['frequency'][name]:.0%}",
            f"{shares[name]:.2g}" if name in shares else "",
        ]
        for name in others
    ]
    headings = ["Term", "Coefficient ± standard error", "Selected", "Size over the largest term"]
    residual = notation.number(f"{relation['residual']:.1e}").html
    remarks = [f"; {remark}" for remark in text.qualifications(relation)]
    if relation["up_to_gradient"]:
        remarks.append("; it leaves open any term that is a gradient, such as a pressure's")
    bounds = [
        tag(
            "p",
            [tag("strong", "Not resolved: "), typeset.term(name, symbols).html],
            [" may be present, with a coefficient up to ", notation.number(f"{bound:.2g}").html],
            " in size.",
        )
        for name, bound in relation["unresolved"].items()
    ]
    return tag(
        "div",
        tag("div", equation(relation, symbols), class_="equation"),
        tag("p", f"{relation['kind'].capitalize()}, with a residual of ", residual,
            " of its largest term", remarks, ".", class_="remark"),
        table(headings, rows, labels=2) if rows else None,
        tag("div", bounds, class_="callout fair") if bounds else None,
        class_="relation",
    )  # fmt: skip


def _verdict(verdict: Entry, has_laws: bool) -> Content:
    if not verdict:
        return None
    colour, meaning = _VERDICTS[verdict["status"]]
    advice = " ".join(map(_advice, verdict["advice"]))
    caution = "A poor run obeys its equations too, so finding them does not show that it is good."
    return tag(
        "div",
        tag("p", tag("strong", meaning)),
        bullets(verdict["reasons"]),
        tag("p", tag("strong", "What to do: "), advice) if advice else None,
        tag("p", caution, class_="remark") if has_laws and colour != "good" else None,
        class_=f"callout {colour}",
    )


def _advice(item: str) -> str:
    plain = item.replace("refine ", "use more points along ", 1)
    plain = "halve the time step" if item == "halve dt" else plain
    return f"{plain[:1].upper()}{plain[1:]}."


def _walls(relations: Sequence[Entry], symbols: Symbols) -> Content:
    rows = [
        [typeset.wall(place).html, Markup(",&emsp;").join(equation(c, symbols) for c in conditions)]
        for place, conditions in text.by_wall(relations).items()
    ]
    return table(["Wall", "Conditions"], rows, labels=2) if rows else None


def _artefacts(artefacts: Sequence[Entry], symbols: Symbols) -> Content:
    rows = [
        [
            artefact["name"].capitalize() + text.offset_remark(artefact),
            *(typeset.term(artefact[key], symbols).html for key in ("relation", "term")),
            typeset.with_error(artefact["coefficient"], artefact["stderr"]).html,
        ]
        for artefact in artefacts
    ]
    remark = "These come from the numerical method. They are fitted, and kept out of the equations."
    headings = ["Cause", "Beside", "Term", "Coefficient"]
    return [tag("p", remark, class_="remark"), table(headings, rows, labels=4)] if rows else None


def _withheld(entries: Sequence[Entry], symbols: Symbols) -> Content:
    items = bullets([equation(entry, symbols), f" ({entry['reason']})"] for entry in entries)
    return items and [tag("p", "These may not be laws. Do not quote them.", class_="remark"), items]
