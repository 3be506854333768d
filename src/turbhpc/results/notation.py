"""Pieces of mathematics, each written three ways at once: LaTeX, MathML and plain Unicode."""

import re
import unicodedata
from typing import NamedTuple

from markupsafe import Markup

from turbhpc.results.markup import joined, tag


class Math(NamedTuple):
    latex: str
    mathml: Markup
    text: str

    @property
    def html(self) -> Markup:
        return tag("math", self.mathml)


_SMALL = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_GREEK = {
    name: unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.upper()}".replace("BD", "D")
    )
    for name in f"{_SMALL} phi chi psi omega {_CAPITAL}".split()
}
_GREEK_NAMES = {letter: name for name, letter in _GREEK.items()}

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {letter: f"\\ensuremath{{\\{name}}}" for name, letter in _GREEK.items()}
    | dict.fromkeys(map(chr, range(32)), " ")
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_RAISED = str.maketrans("0123456789\N{MINUS SIGN}-T", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻ᵀ")
_LOWERED = dict(zip("0123456789tx", "₀₁₂₃₄₅₆₇₈₉ₜₓ", strict=True))


def latex_text(text: str) -> str:
    return text.translate(_LATEX_ESCAPES)


def words(text: str) -> Math:
    unbroken = text.replace(" ", "\N{NO-BREAK SPACE}")  # MathML trims ordinary spaces.
    return Math(f"\\text{{{latex_text(text)}}}", tag("mtext", unbroken), text)


def operator(latex: str, sign: str, gap: str = "") -> Math:
    """`gap` is the space on either side, for one that stands between two operands."""
    mathml = tag("mo", sign, stretchy="false", lspace=gap or "0em", rspace=gap or "0em")
    return Math(f" {latex} " if gap else latex, mathml, f" {sign} " if gap == WIDE else sign)


WIDE, NARROW = "0.25em", "0.1em"
PLUS, MINUS = operator("+", "+", WIDE), operator("-", "\N{MINUS SIGN}", WIDE)
NEGATIVE, EQUALS = operator("-", "\N{MINUS SIGN}"), operator("=", "=", WIDE)
DOT = operator(r"\cdot", "\N{MIDDLE DOT}", NARROW)
CROSS = operator(r"\times", "\N{MULTIPLICATION SIGN}", NARROW)
PLUS_MINUS = operator(r"\pm", "\N{PLUS-MINUS SIGN}", WIDE)
NABLA, PARTIAL = operator(r"\nabla ", "\N{NABLA}"), operator(r"\partial ", "∂")
THIN = Math(r"\,", tag("mspace", width="0.2em"), " ")


def row(*parts: Math) -> Math:
    latex, mathml, text = zip(*parts, strict=True)
    return Math("".join(latex), tag("mrow", joined(mathml)), "".join(text))


def fenced(inner: Math) -> Math:
    return row(operator("(", "("), inner, operator(")", ")"))


def _base(base: Math, script: str) -> str:
    """TeX refuses two scripts of one kind in a row."""
    latex = base.latex.rstrip()
    return f"{{{latex}}}" if script in latex and latex.endswith("}") else latex


def subscript(base: Math, index: Math) -> Math:
    small = [_LOWERED.get(character) for character in index.text]
    text = base.text + ("".join(filter(None, small)) if all(small) else f"_{index.text}")
    latex = f"{_base(base, '_')}_{{{index.latex}}}"
    return Math(latex, tag("msub", base.mathml, index.mathml), text)


def superscript(base: Math, power: Math) -> Math:
    latex = f"{_base(base, '^')}^{{{power.latex}}}"
    mathml = tag("msup", base.mathml, power.mathml)
    if base.mathml.startswith("<msub>"):  # The two then stand one above the other.
        inside = base.mathml[len("<msub>") : -len("</msub>")]
        mathml = tag("msubsup", inside, power.mathml)
    return Math(latex, mathml, base.text + power.text.translate(_RAISED))


def fraction(above: Math, below: Math) -> Math:
    latex = f"\\tfrac{{{above.latex}}}{{{below.latex}}}"
    return Math(latex, tag("mfrac", above.mathml, below.mathml), f"({above.text}/{below.text})")


def number(written: str) -> Math:
    """From a number as Python formats it. An exponent becomes a power of ten."""
    if written.startswith("-"):
        return row(NEGATIVE, number(written[1:]))
    digits, _, exponent = written.partition("e")
    if not exponent:
        return Math(digits, tag("mn", digits), digits)
    power = superscript(number("10"), number(str(int(exponent))))
    return power if digits == "1" else row(number(digits), CROSS, power)


def symbol(name: str, bold: bool = False) -> Math:
    """rho0 is a Greek letter with a subscript. What is no identifier stays text."""
    parts = re.fullmatch(r"([^\W\d_]+)(?:(\d+)|_([^\W_]+))?", name)
    if not parts:
        return words(name)
    base, index = _letters(parts[1], bold), parts[2] or parts[3]
    if index is None:
        return base
    return subscript(base, number(index) if re.fullmatch("[0-9]+", index) else _letters(index))


def _letters(name: str, bold: bool = False) -> Math:
    shown = _GREEK.get(name, name)
    if shown in _GREEK_NAMES:
        latex = f"\\{_GREEK_NAMES[shown]} "
    elif shown.isascii():
        latex = shown if len(shown) == 1 else f"\\mathrm{{{shown}}}"
    else:
        latex = words(shown).latex
    # Styles need no mathematical font, as MathML's own italics would.
    style = "font-style:italic;" * (len(shown) == 1) + "font-weight:bold" * bold
    mathml = tag("mi", shown, mathvariant="normal", style=style or None)
    return Math(f"\\boldsymbol{{{latex.rstrip()}}}" if bold else latex, mathml, shown)
