"""Generated and fixed libraries."""

import numpy as np
import pytest

from turbhpc.errors import InputError
from turbhpc.grid.domain import Field
from turbhpc.terms import (
    LibrarySpan,
    Vocabulary,
    componentwise_library,
    generate_library,
    paper_library,
    parse_term,
)

FIELDS = (Field("p"), Field("T"), Field("u", 1))
FLAT = Vocabulary(("x", "z"), FIELDS, (1,))
SOLID = Vocabulary(("x", "y", "z"), FIELDS, (2,))
LINE = Vocabulary(("x",), (Field("u"),))
MIXED = (Field("u", 1), Field("S", 2))

EQUATIONS_11_AND_12 = (
    """1 p T div(u) dt(p) p**2 p**3 dt(T) T**2 T**3 u@u u@grad(p) u@grad(T) lap(p) lap(T) p*dt(p)
    T*dt(p) p*dt(T) T*dt(T) dt(dt(p)) dt(dt(T)) p*div(u) T*div(u) p*(u@u) T*(u@u) u@dt(u)""",
    """u dt(u) grad(p) grad(T) p*u T*u u@grad(u) lap(u) dt(dt(u)) u*(u@u) p**2*u T**2*u
    dt(grad(p)) dt(grad(T)) p*grad(p) p*grad(T) T*grad(p) T*grad(T) u*div(u) grad(u)@u
    grad(div(u)) p*dt(u) T*dt(u) u*dt(p) u*dt(T) p*ez T*ez""",
)


def names(library):
    return [term.name for term in library]


@pytest.mark.parametrize("vocabulary", [FLAT, SOLID])
@pytest.mark.parametrize(("rank", "size"), [(0, 26), (1, 27)])
def test_the_papers_libraries_are_exact_and_part_of_the_generated_ones(vocabulary, rank, size):
    library = paper_library(vocabulary, rank)
    assert len(library) == size
    assert set(names(library)) == set(EQUATIONS_11_AND_12[rank].split())
    assert set(names(library)) <= set(names(generate_library(vocabulary, rank)))


def test_the_papers_recipe_takes_other_fields():
    magnetic = Vocabulary(("x", "y"), (Field("v", 1), Field("B", 1)))
    assert {"B@grad(v)", "v@grad(B)", "lap(B)"} <= set(names(paper_library(magnetic, 1)))
    assert {"dt(u)", "u*dx(u)", "dx(dx(u))"} <= set(names(paper_library(LINE, 0)))


@pytest.mark.parametrize(("vocabulary", "size"), [(FLAT, 104), (SOLID, 275)])
def test_componentwise_libraries(vocabulary, size):
    library = componentwise_library(vocabulary)
    assert len(library) == len(set(library)) == size
    assert {"ex@u", "dz(ex@u)", "(ez@u)*dz(T)", "p*dx(dz(T))"} <= set(names(library))


@pytest.mark.parametrize(
    ("vocabulary", "complexity"),
    [
        (Vocabulary(("x",), (Field("T"), *MIXED), (0,), (("rho0", 0),)), 3),
        (Vocabulary(("x", "z"), FIELDS[1:], (1,), (("rho0", 1),)), 3),
        (Vocabulary(("x", "y", "z"), FIELDS[1:], (2,)), 4),
        (Vocabulary(("x", "y"), MIXED, (0,)), 3),
        (Vocabulary(("x", "y", "z"), MIXED), 3),
    ],
)
@pytest.mark.parametrize("rank", [0, 1, 2])
def test_libraries_are_independent_sorted_and_canonical(vocabulary, complexity, rank):
    library = generate_library(vocabulary, rank, complexity, chiral=True)
    if vocabulary.dimension == 1 and rank:
        assert library == []
        return
    columns = [
        {(i, m): c for i, p in enumerate(term.components) for m, c in p.items()} for term in library
    ]
    keys = list(set().union(*columns))
    matrix = np.array([[column.get(key, 0) for key in keys] for column in columns])
    assert np.linalg.matrix_rank(matrix) == len(library)
    assert library == sorted(library, key=lambda term: term.complexity)
    for term in library:
        parsed = parse_term(term.name, vocabulary, rank)
        assert (parsed, parsed.name, parsed.complexity) == (term, term.name, term.complexity)


@pytest.mark.parametrize("axes", [("x", "z"), ("x", "y", "z")])
def test_a_library_spans_whatever_the_operators_can_build(axes):
    vocabulary = Vocabulary(axes, (Field("T"), *MIXED), (len(axes) - 1,))
    levels = [[], ["T", "u", "S", "ez"], [], []]
    for level in (1, 2, 3):
        texts = levels[level] + [
            f"{f}({a})" for f in ("grad", "div", "dt") for a in levels[level - 1]
        ]
        for left in range(1, level):
            pairs = [(a, b) for a in levels[left] for b in levels[level - left]]
            texts += [f"({a}){sign}({b})" for a, b in pairs for sign in "*@"]
        texts += [f"{f}({text})" for f in ("trace", "transpose") for text in texts]
        terms = {}
        for text in texts:
            try:
                terms[parse_term(text, vocabulary)] = text
            except InputError:
                continue
        levels[level] = list(terms.values())
    spans = [LibrarySpan(generate_library(vocabulary, rank)) for rank in range(3)]
    assert len(terms) > 150
    assert [term for term in terms if spans[term.rank].express(term.components) is None] == []


def test_identities_that_hold_only_in_2d_are_removed():
    # By Cayley-Hamilton, trace(S@S@S) follows from lower traces in 2D and not in 3D.
    def cubic(axes):
        library = generate_library(Vocabulary(axes, (Field("S", 2),)), 0, time_order=0)
        return [term for term in library if len(next(iter(term.components[0]))) == 3]

    assert (len(cubic(("x", "y"))), len(cubic(("x", "y", "z")))) == (3, 5)


def test_one_dimension_has_odd_derivatives_and_cheap_linear_terms():
    library = names(generate_library(LINE, 0))
    assert {"u*dx(u)", "dx(u)", "u**3", "dx(dx(dx(u)))", "dx(dx(dx(dx(u))))"} <= set(library)
    short = names(generate_library(LINE, 0, 2, linear_order=2, time_order=0))
    assert short == ["1", "u", "u**2", "dx(u)", "dx(dx(u))"]


def test_conventional_terms_come_first():
    library = names(generate_library(FLAT, 1))
    assert library.index("u@grad(u)") < library.index("grad(u)@u")
    assert library.index("lap(u)") < library.index("grad(div(u))") < library.index("lap(lap(u))")


def test_chiral_libraries_hold_coriolis_and_span_lorentz():
    magnetic = Vocabulary(("x", "y", "z"), (Field("u", 1), Field("B", 1)), (2,))
    library = generate_library(magnetic, 1, chiral=True)
    added = set(names(library)) - set(names(generate_library(magnetic, 1)))
    assert {"cross(ez,u)", "curl(B)", "cross(u,B)"} <= added
    for text in ("cross(curl(B),B)", "curl(cross(u,B))"):
        assert LibrarySpan(library).express(parse_term(text, magnetic).components) is not None
    assert "skew(u)" in names(generate_library(FLAT, 1, chiral=True))


def test_galilean_libraries_keep_time_derivatives_only_with_their_advection():
    scalars, vectors = (set(names(generate_library(FLAT, r, galilean="u"))) for r in (0, 1))
    assert {"dt(T)", "u@grad(T)", "lap(T)", "div(u)", "T*div(u)"} <= scalars
    assert {"dt(u)", "u@grad(u)", "grad(p)", "T*ez", "lap(u)"} <= vectors
    assert not {"u@u", "ez@u", "u@dt(u)", "p*dt(T)", "dt(dt(T))"} & scalars
    assert not {"u", "T*u", "u*div(u)", "grad(u)@u", "dt(grad(p))"} & vectors
    assert {"p*dt(T)", "p*(u@grad(T))"} <= set(names(generate_library(FLAT, 0, 4, galilean="u")))
    burgers = set(names(generate_library(LINE, 0, galilean="u")))
    assert burgers & {"dt(u)", "u*dx(u)", "u", "u**2"} == {"dt(u)", "u*dx(u)"}
    anelastic = Vocabulary(("x", "z"), FIELDS, (), (("rho0", 1),))
    assert "u@grad(rho0)" in names(generate_library(anelastic, 0, galilean="u"))


def test_impractical_libraries_are_refused_with_their_size():
    many = Vocabulary(("x", "y", "z"), tuple(Field(f"f{i}") for i in range(40)))
    for vocabulary, complexity in ((SOLID, 10**9), (LINE, 50), (many, 3)):
        with pytest.raises(InputError, match="at least 5,000 candidate terms"):
            generate_library(vocabulary, 0, complexity)
    with pytest.raises(InputError, match="14,800 terms"):
        componentwise_library(many)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rank": 3}, "rank"),
        ({"rank": 0, "complexity": 0}, "complexity"),
        ({"rank": 0, "linear_order": 5}, "linear_order"),
        ({"rank": 0, "time_order": 3}, "time_order"),
        ({"rank": 0, "galilean": "uu"}, "nearest valid name is 'u'"),
        ({"rank": 0, "galilean": "T"}, "name a vector"),
    ],
)
def test_bad_library_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        generate_library(FLAT, **options)
