"""The compiled loop that turns stencils into the invariant model's inputs."""

import numpy as np

from turbhpc.compiled.cache import cached
from turbhpc.grid.lagrange import Array


@cached(fastmath={"contract", "reassoc"})
def scaled_differences(values: Array, out: Array, first: int) -> Array:
    """Write the differences from the middle cell, over their rms, to out[:, first:]. Return it.

    `values` is (samples, components, cells). They are subtracted in their own precision, so that
    a mean flow costs no digits.
    """
    count, components, cells = values.shape
    sizes, row = np.empty(count), np.empty(components * cells)
    for sample in range(count):
        for component in range(components):
            line, target = values[sample, component], row[component * cells :]
            middle = line[cells // 2]
            for cell in range(cells):
                target[cell] = line[cell] - middle
        total = 0.0
        for column in range(len(row)):
            total += row[column] * row[column]
        sizes[sample] = size = np.sqrt(total / len(row))
        inverse, written = 1 / size if size > 0 else 0.0, out[sample, first:]
        for column in range(len(row)):
            written[column] = row[column] * inverse
    return sizes
