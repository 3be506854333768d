"""CPU time to build the default term libraries, their weak forms and a relation's corollaries."""

import time
from contextlib import contextmanager

from turbhpc.grid.domain import Field
from turbhpc.terms import (
    Vocabulary,
    componentwise_library,
    corollaries,
    generate_library,
    parse_term,
    weak_form,
)

MOMENTUM = {"dt(u)": 1.0, "u@grad(u)": 1.0, "grad(p)": 1.0, "T*ez": -1.0, "lap(u)": -1e-4}


@contextmanager
def timed(label):
    start = time.process_time()
    yield
    print(f"  {label}: {1e3 * (time.process_time() - start):.0f} ms")


def measure(axes):
    vocabulary = Vocabulary(axes, (Field("p"), Field("T"), Field("u", 1)), (len(axes) - 1,))
    print(f"{len(axes)}D")
    with timed("generate the scalar and vector libraries"):
        scalars, vectors = (generate_library(vocabulary, rank) for rank in (0, 1))
    with timed("their weak forms"):
        monomials = {m for term in scalars + vectors for p in term.components for m in p}
        products = {part.product for m in monomials for part in weak_form(m, vocabulary)}
    with timed("the componentwise library"):
        componentwise = componentwise_library(vocabulary)
    relation = {parse_term(name, vocabulary): value for name, value in MOMENTUM.items()}
    with timed("corollaries of momentum in all three"):
        for library in (scalars, vectors, componentwise):
            corollaries(relation, library, vocabulary)
    inner = {f for product in products for f in product if sum(f.space) + f.time}
    print(
        f"  {len(scalars)} scalar and {len(vectors)} vector terms "
        f"need {len(products)} products and {len(inner)} inner derivatives"
    )


if __name__ == "__main__":
    measure(("x", "z"))
    measure(("x", "y", "z"))
