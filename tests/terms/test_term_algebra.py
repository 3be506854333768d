"""Weak forms, shifts and corollaries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turbhpc.grid.domain import Component, Factor, Field
from turbhpc.terms import (
    Vocabulary,
    componentwise_library,
    corollaries,
    differentiate,
    express,
    generate_library,
    parse_term,
    shift,
    term_from_polynomial,
    weak_form,
)

FIELDS = (Field("p"), Field("T"), Field("u", 1))
FLAT = Vocabulary(("x", "z"), FIELDS, (1,))
LAYERED = Vocabulary(("x", "z"), FIELDS, (1,), (("rho0", 1),))
MOMENTUM = {"dt(u)": 1.0, "u@grad(u)": 1.0, "grad(p)": 1e8, "T*ez": -0.7, "lap(u)": -1e-8}
HEAT = {"dt(T)": 1.0, "u@grad(T)": 1e8, "lap(T)": -1e-8}


def polynomial(text):
    return parse_term(text, LAYERED, rank=0).components[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dt(dx(dx(T)))", {("T", 2, 0, 1): 1}),
        ("T*dx(T)", {("T**2", 1, 0, 0): 1 / 2}),
        ("T**2*dt(T)", {("T**3", 0, 0, 1): 1 / 3}),
        ("p*dx(T)", {("p*dx(T)", 0, 0, 0): 1}),
        ("T*dx(p)", {("p*T", 1, 0, 0): 1, ("p*dx(T)", 0, 0, 0): -1}),
        ("T*dt(p)", {("p*T", 0, 0, 1): 1, ("p*dt(T)", 0, 0, 0): -1}),
        ("p*dx(dx(T))", {("p*dx(T)", 1, 0, 0): 1, ("dx(p)*dx(T)", 0, 0, 0): -1}),
        ("T*dx(dz(T))", {("T**2", 1, 1, 0): 1 / 2, ("dx(T)*dz(T)", 0, 0, 0): -1}),
        ("rho0*dt(T)", {("T*rho0", 0, 0, 1): 1}),
        ("rho0*dz(T)", {("T*rho0", 0, 1, 0): 1, ("T*dz(rho0)", 0, 0, 0): -1}),
    ],
)
def test_weak_forms(text, expected):
    (monomial,) = polynomial(text)
    actual = {(m, *space, time): c for (m, space, time), c in weak_form(monomial, LAYERED).items()}
    wanted = {(*polynomial(product), *orders): c for (product, *orders), c in expected.items()}
    assert actual == pytest.approx(wanted)


ORDER = st.sampled_from([0, 0, 1, 1, 2])
COMPONENTS = st.sampled_from([c for field in FIELDS for c in field.components(2)])
FACTORS = st.builds(Factor, COMPONENTS, st.tuples(ORDER, ORDER), st.integers(0, 1)) | st.builds(
    Factor, st.just(Component("rho0")), st.tuples(st.just(0), ORDER), st.just(0)
)


@settings(max_examples=100)
@given(st.lists(FACTORS, max_size=3))
def test_a_weak_form_is_an_identity_and_a_normal_form(factors):
    monomial = tuple(sorted(factors))
    error = {monomial: -1.0}
    for (product, space, time), weight in weak_form(monomial, LAYERED).items():
        assert weak_form(product, LAYERED) == {(product, (0, 0), 0): 1.0}
        part = {product: weight}
        for axis in [0] * space[0] + [1] * space[1] + ["t"] * time:
            part = differentiate(part, axis, LAYERED)
        for key, value in part.items():
            error[key] = error.get(key, 0.0) + value
    assert max(map(abs, error.values())) < 1e-9


def inner_derivatives(library):
    monomials = {m for term in library for p in term.components for m in p}
    products = {integral.product for m in monomials for integral in weak_form(m, FLAT)}
    return {f for product in products for f in product if sum(f.space) + f.time}


def test_libraries_need_few_inner_derivatives():
    needed = inner_derivatives(generate_library(FLAT, 0) + generate_library(FLAT, 1))
    assert all(f.component.field != "p" and sum(f.space) + f.time == 1 for f in needed)
    assert {sum(f.space) for f in inner_derivatives(componentwise_library(FLAT))} == {1}


def test_shifting_changes_only_undifferentiated_factors():
    shifted = shift(polynomial("T**2*dx(T)*p"), {Component("T"): 3.0})
    assert shifted == polynomial("(T+3)**2*dx(T)*p")
    assert term_from_polynomial(shift(polynomial("T-3"), {Component("T"): 3.0}), FLAT).name == "T"


def test_express_keeps_coefficients_of_very_different_size():
    library = generate_library(FLAT, 0)
    target = polynomial("1e8*div(T*u) + 1e-8*lap(T)")
    found = {t.name: c for t, c in zip(library, express([target], library), strict=True) if c}
    assert found == pytest.approx(
        {"T*div(u)": 1e8, "u@grad(T)": 1e8, "lap(T)": 1e-8}, abs=0, rel=1e-12
    )
    assert express([polynomial("1e8*div(u) + 1e-8*dx(T)")], library) is None
    assert express([polynomial("T"), {}], library) is None


def deduced(relation, library):
    rows = corollaries({parse_term(k, FLAT): c for k, c in relation.items()}, library, FLAT)
    assert rows.shape[1] == len(library)
    return rows


def assert_rows_are(rows, library, texts):
    """Each row is a multiple of one of `texts`, to round-off in every coefficient."""
    expected = [express(parse_term(text, FLAT).components, library) for text in texts]

    def normalised(vectors):
        return sorted((v / v[np.flatnonzero(v)[0]]).tolist() for v in vectors)

    np.testing.assert_allclose(normalised(rows), normalised(expected), rtol=1e-12)


def as_text(relation):
    return "(" + "+".join(f"{c}*({name})" for name, c in relation.items()) + ")"


@pytest.mark.parametrize(
    ("library", "patterns"),
    [
        (generate_library(FLAT, 0), "{} p*{} T*{} dt({}) lap({})"),
        (generate_library(FLAT, 1), "u*{} ez*{} grad({}) grad(lap({}))"),
        (
            componentwise_library(FLAT),
            " ".join(
                f"{factor}*{part}"
                for factor in ("1", "p", "T", "(ex@u)", "(ez@u)")
                for part in ("{}", "dx({})", "dz({})")
            ),
        ),
    ],
    ids=["scalar", "vector", "componentwise"],
)
def test_corollaries_of_incompressibility(library, patterns):
    texts = [pattern.format("div(u)") for pattern in patterns.split()]
    assert_rows_are(deduced({"div(u)": 1.0}, library), library, texts)


def test_corollaries_need_every_term_to_fit_however_small():
    heat, momentum = as_text(HEAT), as_text(MOMENTUM)
    library = generate_library(FLAT, 0)
    assert_rows_are(deduced(HEAT, library), library, [heat])
    assert len(deduced(MOMENTUM, library)) == 0
    assert len(deduced(HEAT, [term for term in library if term.name != "lap(T)"])) == 0
    library = generate_library(FLAT, 0, 4)
    texts = [f"ez@{momentum}", f"u@{momentum}", f"div({momentum})"]
    assert_rows_are(deduced(MOMENTUM, library), library, texts)
    assert_rows_are(
        deduced(HEAT, library), library, [heat, f"p*{heat}", f"T*{heat}", f"dt({heat})"]
    )


def test_the_vorticity_equation_follows_although_pressure_is_not_in_the_library():
    library = generate_library(Vocabulary(FLAT.axes, FIELDS[1:], (1,)), 0, 4, chiral=True)
    assert_rows_are(deduced(MOMENTUM, library), library, [f"div(skew({as_text(MOMENTUM)}))"])
