"""Compare what was found with the truth."""

import pytest


def laws_of(result):
    return [relation for relation in result.relations if relation.kind != "boundary"]


def assert_laws(result, truth, rel=1e-3):
    """Exactly the true relations, with exactly their terms."""
    found = {frozenset(relation.terms): relation.terms for relation in laws_of(result)}
    assert sorted(map(sorted, found)) == sorted(map(sorted, truth)), str(result)
    for law in truth:
        assert found[frozenset(law)] == pytest.approx(law, rel=rel), str(result)


def walls_of(result):
    walls = {}
    for relation in result.relations:
        if relation.kind == "boundary":
            rounded = {name: round(value, 6) for name, value in relation.terms.items()}
            walls.setdefault(relation.wall, []).append(rounded)
    return walls
