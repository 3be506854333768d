"""Terms, numbers and users' names as LaTeX and MathML."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.discovery.relations import relation_entry
from turbhpc.grid.domain import Field
from turbhpc.results import typeset
from turbhpc.results.notation import symbol
from turbhpc.results.result import Relation
from turbhpc.terms import Vocabulary, generate_library

SYMBOLS = typeset.Symbols(("x", "z"), {"u": 1, "T": 0})


def compact(latex):
    return latex.replace(" ", "").replace(r"\boldsymbol", r"\b")


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("u@grad(T)", r"\b{u}\cdot\nablaT"),
        ("div(rho0*u)", r"\nabla\cdot(\rho_{0}\,\b{u})"),
        ("dx(dx(dz(T)))", r"\partial_{x}^{2}\partial_{z}T"),
        ("dz(ex@u)", r"\partial_{z}u_{x}"),
        ("dx(T)**2", r"(\partial_{x}T)^{2}"),
        ("dx(T**2)", r"\partial_{x}(T^{2})"),
        ("dt(T)*ez", r"(\partial_{t}T)\,\b{e}_{z}"),
        ("cross(ez,u)@u", r"(\b{e}_{z}\times\b{u})\cdot\b{u}"),
        ("T-(T_mean-2/3*dye)", r"T-(T_{\mathrm{mean}}-\tfrac{2}{3}\,\mathrm{dye})"),
        ("a_b_c", r"\text{a\_b\_c}"),
    ],
)
def test_terms(name, latex):
    assert compact(typeset.term(name, SYMBOLS).latex) == latex


def test_no_two_terms_of_a_library_look_alike():
    vocabulary = Vocabulary(("x", "z"), (Field("T"), Field("u", 1)), (1,))
    names = [term.name for rank in (0, 1) for term in generate_library(vocabulary, rank, 4)]
    maths = [typeset.term(name, SYMBOLS) for name in names]
    assert len({math.latex for math in maths}) == len({m.text for m in maths}) == len(names) > 80
    assert not any("(" in word for m in maths for word in re.findall("<mtext>(.*?)<", m.mathml))


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.99994932, 7.8e-5, "0.999949 ± 0.000078"),
        (1.467e-7, 1.38e-9, "(1.467 ± 0.014)\N{MULTIPLICATION SIGN}10⁻⁷"),
        (1234.5, 250, "1234 ± 250"),
        (0.25, 0.0, "0.25"),
    ],
)
def test_a_coefficient_is_rounded_to_its_error(value, error, text):
    assert typeset.with_error(value, error).text == text


def test_a_relation_keeps_its_signs_its_wall_and_its_unknown_gradient():
    terms = {"T": -1.0, "dz(T)": 2.5e-7, "p-T": -1.0, "1": 3.0}
    relation = Relation.from_entry(relation_entry(terms, 0, wall="z=-0.5"), SYMBOLS)
    expected = r"-T+2.5\times10^{-7}\,\partial_{z}T-(p-T)+3=0\quad\text{at}z=-0.5"
    assert compact(relation._repr_latex_()) == rf"$\displaystyle{expected}$"
    relation = Relation.from_entry(relation_entry({"dt(u)": 1.0}, 0, up_to_gradient=True))
    assert relation.to_latex().endswith(r"= \text{a gradient}")


def test_a_closure_formula_has_no_more_digits_than_its_systematic_error_warrants():
    terms = {"sym(D_k(vel_i)*D_kl(T))": 0.5012, "Delta^2*|S|*dev(S)_ij": -0.25}
    errors = {"stderr": dict.fromkeys(terms, 1e-6), "systematic": dict.fromkeys(terms, 0.1)}
    entry = {"formula": {"terms": terms, "derivatives": "fine", **errors}}
    assert compact("".join(part.latex for part in typeset.formula(entry))) == (
        r"\tau_{ij}\approx0.5\,\mathrm{sym}(D_{k}(\mathrm{vel}_{i})\,D_{kl}(T))"
        r"-0.25\,\Delta^{2}\,|S|\,\mathrm{dev}(S)_{ij}"
    )


def test_a_name_with_a_subscript_can_take_another():
    assert typeset.in_indices("u0_i").latex == "{u_{0}}_{i}"


@given(st.lists(st.sampled_from([*"\\{}$&#^_%~<>\"' a1(", r"\input", "<b>"])).map("".join))
def test_any_name_stays_text(name):
    for math in (symbol(name), typeset.term(name, SYMBOLS), typeset.in_indices(f"D_k({name})")):
        tags = {element.tag for element in ElementTree.fromstring(math.html).iter()}
        assert all(tag.startswith("m") for tag in tags)
        unescaped = re.sub(r"\\[#$%&_{}]", "", math.latex)
        assert not re.search(r"[#$%&~]|\\input", unescaped)
        assert unescaped.count("{") == unescaped.count("}")
