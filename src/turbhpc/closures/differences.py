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


@cached(fastmath={"contract", "reassoc"})
def scaled_slopes(values: Array, stencil: int, exact: Array, widths: Array, out: Array) -> Array:
    """Write the spectral variant's inputs for one field, over their rms, to `out`. Return it.

    `values` is (components, cells, samples) and `exact` is (components, axes, samples).
    """
    components, axes, count = exact.shape
    middle, kind = values.shape[1] // 2, components * axes
    sizes = np.zeros(count)
    for row in range(kind):
        component, axis = divmod(row, axes)
        step, own = stencil ** (axes - 1 - axis), values[component]
        below, centre, above = own[middle - step], own[middle], own[middle + step]
        for n in range(count):
            slope = exact[component, axis, n] * widths[axis, n]
            missed = (above[n] - below[n]) / 2 - slope
            bend = (above[n] - centre[n]) + (below[n] - centre[n])
            out[row, n], out[kind + row, n], out[2 * kind + row, n] = slope, missed, bend
            sizes[n] += slope * slope + missed * missed + bend * bend
    sizes = np.sqrt(sizes / len(out))
    inverse = np.where(sizes > 0, 1 / sizes, 0.0)
    for line in out:
        for n in range(count):
            line[n] *= inverse[n]
    return sizes
