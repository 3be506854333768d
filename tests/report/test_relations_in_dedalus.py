"""What `Relation.to_dedalus` writes, given to a real problem."""

import numpy as np
import pytest

from turbhpc.discovery.relations import relation_entry
from turbhpc.results.result import Relation
from turbhpc.results.typeset import Symbols

d3 = pytest.importorskip("dedalus.public")


def test_wall_conditions_and_a_forcing_give_the_closed_form():
    coords = d3.CartesianCoordinates("x", "z")
    dist = d3.Distributor(coords, dtype=float)
    flat, vertical = d3.RealFourier(coords["x"], 4, (0, 1)), d3.ChebyshevT(coords["z"], 8, (-1, 1))
    T, F = (dist.Field(name=name, bases=(flat, vertical)) for name in "TF")
    u = dist.VectorField(coords, name="u", bases=(flat, vertical))
    a, b = (dist.Field(name=name, bases=flat) for name in "ab")
    c, d = (dist.VectorField(coords, name=name, bases=flat) for name in "cd")
    ex, ez = coords.unit_vector_fields(dist)
    F["g"] = 2
    names = {"F": F, "ex": ex, "ez": ez, "dz": lambda f: d3.Differentiate(f, coords["z"])}
    names["lift"] = lambda tau, n: d3.Lift(tau, vertical.derivative_basis(2), n)
    problem = d3.LBVP([T, u, a, b, c, d], namespace=names)

    def written(terms, wall=None):
        symbols = Symbols(("x", "z"), {"T": 0, "F": 0, "u": 1}, known=("F",))
        return Relation.from_entry(relation_entry(terms, 0, wall=wall), symbols).to_dedalus()

    problem.add_equation("lift(a, -1) + lift(b, -2) + " + written({"lap(T)": 1, "F": -1}))
    problem.add_equation("lift(c, -1) + lift(d, -2) + " + written({"lap(u)": 1}))
    for wall, terms in [
        ("z=-1", {"T": 1, "1": -1}),
        ("z=1", {"T": 1, "dz(T)": 0.5, "1": -4.5}),
        ("z=-1", {"ex@u": 1, "1": 1}),
        ("z=1", {"dz(ex@u)": 1}),
        ("z=-1", {"ez@u": 1}),
        ("z=1", {"ez@u": 1, "1": -2}),
    ]:
        problem.add_equation(written(terms, wall))
    problem.build_solver().solve()
    z = dist.local_grid(vertical)[0]
    expected = [z**2 + z + 1, -1 + 0 * z, z + 1]
    np.testing.assert_allclose([T["g"][0], *u["g"][:, 0]], expected, atol=1e-12)
