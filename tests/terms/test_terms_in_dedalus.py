"""Names mean in Dedalus what their components say."""

import itertools

import numpy as np
import pytest

from turbhpc.grid.domain import Field
from turbhpc.terms import (
    Vocabulary,
    componentwise_library,
    generate_library,
    parse_term,
    to_dedalus,
)

d3 = pytest.importorskip("dedalus.public")

FLOW = (Field("T"), Field("u", 1))
SIZE = 10  # Holds the products of four fields of wavenumber 1 exactly.


class Sample:
    """Random fields of wavenumber 0 and 1, in Dedalus and as arrays."""

    def __init__(self, vocabulary):
        self.dimension = vocabulary.dimension
        coords = d3.CartesianCoordinates(*vocabulary.axes)
        dist = d3.Distributor(coords, dtype=float)
        bases = [d3.RealFourier(coords[a], SIZE, (0, 2 * np.pi)) for a in vocabulary.axes]
        self.dist, self.fields = dist, {}
        random = np.random.default_rng(0)
        for name, rank in vocabulary.ranks.items():
            axis = vocabulary.profile_axes.get(name)
            field = dist.Field(name=name, bases=bases, tensorsig=(coords,) * rank)
            low = [slice(4 if axis in (None, a) else 1) for a in range(self.dimension)]
            modes = field["c"][(..., *low)]
            modes[...] = random.normal(size=modes.shape) / 2
            self.fields[name] = field
        self.arrays = {name: field["g"].copy() for name, field in self.fields.items()}
        units = dict(zip(vocabulary.units, coords.unit_vector_fields(dist), strict=True))
        along = {f"d{a}": lambda f, a=a: d3.Differentiate(f, coords[a]) for a in vocabulary.axes}
        self.namespace = self.fields | units | along
        self.factors = {}

    def in_dedalus(self, name):
        return eval(name, vars(d3) | self.namespace).evaluate()["g"]

    def factor(self, factor):
        if factor not in self.factors:
            modes = np.fft.fftn(self.arrays[factor.component.field][factor.component.indices])
            k = np.meshgrid(*[np.fft.fftfreq(SIZE, 1 / SIZE)] * self.dimension, indexing="ij")
            for wavenumber, order in zip(k, factor.space, strict=True):
                modes = modes * (1j * wavenumber) ** order
            self.factors[factor] = np.fft.ifftn(modes).real
        return self.factors[factor]

    def check(self, term):
        actual = self.in_dedalus(term.name)
        assert actual.ndim == term.rank + self.dimension, term
        indices = itertools.product(range(self.dimension), repeat=term.rank)
        for index, polynomial in zip(indices, term.components, strict=True):
            expected = sum(
                c * np.prod([self.factor(f) for f in m], axis=0) for m, c in polynomial.items()
            )
            assert np.abs(actual[index] - expected).max() < 1e-9, term


@pytest.mark.parametrize(
    ("vocabulary", "complexity"),
    [
        (Vocabulary(("x",), FLOW), 4),
        (Vocabulary(("x", "z"), (Field("p"), *FLOW), (1,)), 3),
        (Vocabulary(("x", "y", "z"), (*FLOW, Field("B", 1)), (2,)), 3),
        (Vocabulary(("x", "z"), (Field("u", 1),), (), (("rho0", 1),)), 4),
        (Vocabulary(("x", "y"), (Field("u", 1), Field("S", 2))), 3),
    ],
    ids=["1D", "convection", "magnetic", "profile", "stress"],
)
def test_every_generated_name_evaluates_to_its_components(vocabulary, complexity):
    sample = Sample(vocabulary)
    for rank in range(3):
        for term in generate_library(vocabulary, rank, complexity, time_order=0, chiral=True):
            if term.name != "1":
                sample.check(term)


def test_componentwise_and_composite_names_evaluate_to_their_components():
    flat = Vocabulary(("x", "z"), FLOW)
    sample = Sample(flat)
    for term in componentwise_library(flat):
        sample.check(term)
    solid = Vocabulary(("x", "y", "z"), (*FLOW, Field("B", 1)))
    sample = Sample(solid)
    for text in (
        "cross(curl(B), B)",
        "cross(u, ez)",
        "curl(cross(u, B))",
        "div(u*T)",
        "div(u*B)",
        "u*T@grad(B)*T",
        "u*(B@grad(u))",
        "(grad(u) + transpose(grad(u)))/2 - trace(grad(u))*ez*ex",
        "-dot(u, B)**2",
    ):
        term = parse_term(text, solid)
        sample.check(term)
        assert np.allclose(sample.in_dedalus(text), sample.in_dedalus(term.name)), text


def test_dedalus_accepts_the_equations():
    sample = Sample(Vocabulary(("x", "y", "z"), (Field("p"), *FLOW)))
    problem = d3.IVP(list(sample.fields.values()), namespace=sample.namespace)
    momentum = {"dt(u)": 1, "u@grad(u)": 1, "grad(p)": 1, "T*ez": -0.9, "lap(u)": -1e-3, "ez": 2}
    for terms in (
        {"div(u)": 1.0},
        {"dt(T)": 1.0, "u@grad(T)": 1.0, "lap(T)": -1e-6, "ez@u": -1.0, "1": 0.25},
        momentum | {"cross(ez,u)": np.float64(0.5)},
    ):
        problem.add_equation(to_dedalus(terms))
    expected = -sample.in_dedalus("u@grad(T)") - 0.25
    assert np.allclose(problem.equations[1]["RHS"].evaluate()["g"], expected)
