"""Parsing, canonical names and bad input."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turbhpc.errors import InputError
from turbhpc.grid.domain import Component, Factor, Field
from turbhpc.terms import Vocabulary, component_term, parse_term, term_from_polynomial, to_dedalus

FIELDS = (Field("p"), Field("T"), Field("u", 1))
FLAT = Vocabulary(("x", "z"), FIELDS, (1,))
SOLID = Vocabulary(("x", "y", "z"), FIELDS, (2,), (("rho0", 2),))
LINE = Vocabulary(("x",), (Field("u"),))

CONTRACT = """1 dt(u) u@grad(u) u@grad(T) grad(p) T*ez ez lap(u) lap(T) div(u) ez@u p*dt(T)
dt(grad(p)) T*div(u) u@u dz(T) grad(div(u)) lap(lap(u)) dt(dt(p)) dz(ex@u) (ez@u)*dz(T) p*T
grad(u)@u u*div(u)"""


@pytest.mark.parametrize("vocabulary", [FLAT, SOLID])
def test_the_contract_spellings_are_canonical(vocabulary):
    for name in CONTRACT.split():
        assert parse_term(name, vocabulary).name == name


@pytest.mark.parametrize(
    ("vocabulary", "text", "name", "complexity"),
    [
        (FLAT, "ez * T", "T*ez", 2),
        (FLAT, "div(grad(T))", "lap(T)", 3),
        (FLAT, "dx(ex@u) + dz(u)@ez", "div(u)", 2),
        (FLAT, "grad(T)@ez", "dz(T)", 3),
        (FLAT, "transpose(grad(u))@u", "u@grad(u)", 3),
        (FLAT, "grad(dt(p))", "dt(grad(p))", 3),
        (FLAT, "T*p*T", "p*T**2", 3),
        (FLAT, "dot(u, u)*p", "p*(u@u)", 3),
        (FLAT, "grad(T**2)", "2*T*grad(T)", 3),
        (FLAT, "div( u * T )", "div(T*u)", 3),
        (FLAT, "dt(u*T*p)", "dt(p*T*u)", 4),
        (SOLID, "cross(ez, u)", "cross(ez,u)", 2),
        (SOLID, "cross(u, ez)", "-cross(ez,u)", 2),
        (SOLID, "cross(ez, T*u)", "T*cross(ez,u)", 3),
        (SOLID, "dz(rho0)*(u@ez)", "u@grad(rho0)", 3),
        (SOLID, "curl(u)", "curl(u)", 2),
        (SOLID, "(u@curl(u))*(ez*ez+ex*ex+ey*ey)", "(u@curl(u))*(ex*ex+ey*ey+ez*ez)", 3),
        (SOLID, "lap(lap(T))**6", "lap(lap(T))**6", 30),
        (LINE, "dx(u)*u", "u*dx(u)", 3),
        (LINE, "u*grad(u)", "u*dx(u)", 3),
        (LINE, "lap(u)", "dx(dx(u))", 3),
        (LINE, "u*u**2", "u**3", 3),
    ],
)
def test_spellings_of_one_term_are_one_term(vocabulary, text, name, complexity):
    term = parse_term(text, vocabulary)
    assert (term.name, term.complexity) == (name, complexity)
    assert {term} == {parse_term(name, vocabulary)}


def test_components_are_named():
    assert component_term(Component("u", (0,)), FLAT, time=1).name == "dt(ex@u)"
    assert component_term(Component("T"), FLAT, (0, 1)).name == "dz(T)"
    assert component_term(Component("p"), FLAT, (1, 0), 1).name == "dt(dx(p))"
    p, t = Factor(Component("p"), (0, 0)), Factor(Component("T"), (1, 1))
    mixed = term_from_polynomial({(t, p): -2.5, (p,): 1.0, (): 3.0}, FLAT)
    assert mixed.name == "3-2.5*p*dx(dz(T))+p"
    assert parse_term(mixed.name, FLAT) == mixed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("grad(TT)", "nearest valid name is 'T'"),
        ("gard(T)", "nearest valid name is 'grad'"),
        ("dy(T)", "not an operator"),
        ("grad", "is an operator"),
        ("grad(T", "does not parse"),
        ("", "does not parse"),
        ("T\0", "does not parse"),
        ("T^2", r"written with \*\*"),
        ("u**2", "u@u"),
        ("T**0.5", "whole number"),
        ("T**9**9**9", "whole number"),
        ("(T**16)**16", "more than 16 fields"),
        ("(p+T+u@u+lap(T)+div(u)+lap(p))**16", "expands into more than"),
        ("u*u*u", "rank 3"),
        ("u*u*u*u*u*u*u*u", "rank above"),
        ("T + u", "rank 0 and rank 1"),
        ("T@u", "needs rank 1"),
        ("div(T)", "needs rank 1"),
        ("trace(u)", "needs rank 2"),
        ("curl(u)", "skew"),
        ("grad(T, p)", "takes 1"),
        ("T/p", "division"),
        ("T/0", "division"),
        ("1e999*T", "not finite"),
        ("9" * 400 + "*T", "not finite"),
        ("ex@ez", "identically zero"),
        ("div(skew(grad(p)))", "identically zero"),
        ("dx(lap(lap(T)))", "order in space"),
        ("dt(dt(dt(T)))", "order in time"),
        ("-" * 100 + "T", "nested"),
        ("(" * 900 + "T" + ")" * 900, "does not parse"),
        ("T+" * 5000 + "T", "longer than"),
        ("T.real", "syntax"),
        ("u[0]", "syntax"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_terms_name_their_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_term(text, FLAT)


def test_the_wrong_rank_is_refused():
    with pytest.raises(InputError, match=r"'grad\(T\)'.*a vector.*rank 0 is needed"):
        parse_term("grad(T)", FLAT, rank=0)


@pytest.mark.parametrize("name", ["grad", "dz", "ex", "dt", "lambda", "a b", "p"])
def test_unusable_field_names_are_refused(name):
    with pytest.raises(InputError, match=f"'{name}'.*rename"):
        Vocabulary(("x", "z"), (*FIELDS, Field(name)))


UNARY = ["grad", "div", "lap", "dt", "dz", "curl", "trace", "transpose", "-"]
TEXTS = st.recursive(
    st.sampled_from(["p", "T", "u", "u", "ez", "ex", "rho0", "2", "grad(u)"]),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(UNARY), inner)
        | st.builds("({}){}({})".format, inner, st.sampled_from("**@@+-"), inner)
        | st.builds("cross({},{})".format, inner, inner)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(TEXTS)
def test_a_name_parses_back_to_the_same_term_and_name(text):
    term = None
    with contextlib.suppress(InputError):
        term = parse_term(text, SOLID)
    if term:
        again = parse_term(term.name, SOLID)
        assert (again, again.name) == (term, term.name)


def test_equations_have_linear_terms_on_the_left_in_full_precision():
    heat = {"dt(T)": 1.0, "u@grad(T)": 1.0000000000000002, "lap(T)": -1e-3, "1": 0.5, "p": 0.0}
    assert to_dedalus(heat) == "dt(T) - 0.001*lap(T) = -1.0000000000000002*u@grad(T) - 0.5"
    assert to_dedalus({"ez@u": -1.0, "p-T": 2.0}) == "-ez@u + 2.0*(p-T) = 0"
    assert to_dedalus({"T**2": 1.0, "div(p*u)": -1.0}) == "0 = -T**2 + div(p*u)"
    anelastic = {"rho0*div(u)": 1.0, "u@grad(rho0)": 1.0, "rho0": 1.0}
    assert to_dedalus(anelastic, SOLID) == "rho0*div(u) + u@grad(rho0) = -rho0"
