"""equations.tex: each relation with its coefficients, errors and whatever qualifies it."""

from collections.abc import Iterable, Iterator

from turbhpc.results import text, typeset
from turbhpc.results.notation import Math, latex_text, number
from turbhpc.results.text import Entry

_PREAMBLE = "% Written by turbhpc, for \\input. It needs \\usepackage{amsmath}."


def equations_latex(summary: Entry) -> str:
    """Empty if there is none. Withheld fits are left out."""
    symbols = typeset.Symbols.of(summary)
    blocks = ["\n".join(_relation(relation, symbols)) for relation in summary["relations"]]
    blocks += ["\n".join(_formula(entry)) for entry in summary["closures"] if "formula" in entry]
    verdict = summary["verdict"].get("status", "not judged")
    about = latex_text(f"The run is {summary['status']}, and its simulation is {verdict}.")
    return "\n\n".join([f"{_PREAMBLE}\n% {about}", *blocks]) + "\n" if blocks else ""


def _displayed(latex: str) -> str:
    return f"\\begin{{equation}}\n  {latex}\n\\end{{equation}}"


def _coefficients(fit: Entry, terms: Iterable[tuple[str, Math]]) -> Iterator[str]:
    rows = []
    for name, math in terms:
        value = typeset.with_error(fit["terms"][name], fit["stderr"][name])
        rows.append(rf"  ${math.latex}$ & ${value.latex}$ \\")
    if rows:
        yield "\\begin{center}\\begin{tabular}{ll}"
        yield from [r"  Term & Coefficient $\pm$ error \\ \hline", *rows]
        yield "\\end{tabular}\\end{center}"


def _relation(relation: Entry, symbols: typeset.Symbols) -> Iterator[str]:
    yield _displayed(typeset.relation_latex(relation, symbols))
    if relation["kind"] == "boundary":
        return
    others = list(relation["terms"])[1:]
    yield from _coefficients(relation, ((name, typeset.term(name, symbols)) for name in others))
    remarks = "".join(f"; {latex_text(remark)}" for remark in text.qualifications(relation))
    residual = number(f"{relation['residual']:.1e}").latex
    yield f"The residual is ${residual}$ of the largest term{remarks}."
    for name, bound in relation["unresolved"].items():
        yield (
            f"Not resolved: ${typeset.term(name, symbols).latex}$ may be present, with a "
            f"coefficient up to ${number(f'{bound:.2g}').latex}$ in size."
        )


def _formula(entry: Entry) -> Iterator[str]:
    formula = typeset.whole_errors(entry["formula"])
    title = f"{text.model_name(entry)}: {text.target_name(entry)}, {text.filter_name(entry)}"
    yield f"Closure, {latex_text(title)}."
    yield _displayed(typeset.in_lines([part.latex for part in typeset.formula(entry)], 2))
    yield from _coefficients(formula, ((n, typeset.in_indices(n)) for n in formula["terms"]))
    yield from (f"Note: {latex_text(remark)}." for remark in entry.get("remarks", ()))
