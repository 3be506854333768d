"""What a coarse solver could compute from a sample's stencil. Samples run along axis 0."""

import numpy as np

from turbhpc.grid.lagrange import Array, lagrange_weights
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.samples import Samples


def stencil(samples: Samples, field: str | None, size: int = 3) -> Array:
    """(samples, components, size, size[, size]): the velocity or a field around the centre."""
    values = samples["velocity" if field is None else f"stencil:{field}"]
    dimension, margin = samples.domain.dimension, (samples.stencil - size) // 2
    values = values.reshape(len(values), -1, *values.shape[-dimension:])
    return values[(slice(None),) * 2 + (slice(margin, margin + size),) * dimension]


def neighbours(samples: Samples, field: str | None) -> Array:
    """The stencil of 3^d cells, less its central value."""
    return stencil(samples, field) - stencil(samples, field, 1)


def difference_weights(samples: Samples) -> Array:
    """[sample, axis, p, q]: the weight of neighbour q in the derivative at neighbour p."""
    middle = samples["offsets"].shape[-1] // 2
    offsets = samples["offsets"][..., middle - 1 : middle + 2]
    return lagrange_weights(offsets[..., None, :], offsets, 1)


def central_gradient(samples: Samples, field: str | None = None) -> Array:
    """[sample, component, axis], by three-point differences between coarse cells."""
    values = neighbours(samples, field)
    dimension = values.ndim - 2
    middle = samples["offsets"].shape[-1] // 2
    below, above = (samples["offsets"][:, None, :, middle + side] for side in (-1, 1))
    ends = np.stack(
        [
            values[..., *(slice(0, 3, 2) if other == axis else 1 for other in range(dimension))]
            for axis in range(dimension)
        ],
        axis=2,
    )
    return (ends[..., 1] * below / above - ends[..., 0] * above / below) / (below - above)


def stencil_gradient(samples: Samples, field: str | None = None) -> Array:
    """[sample, cell, component, axis] in all 3^d cells, from the parabolas through them."""
    values, weights = neighbours(samples, field), difference_weights(samples)
    slopes = []
    for axis in range(values.ndim - 2):
        lines = np.moveaxis(values, 2 + axis, 1)
        slope = weights[:, axis] @ lines.reshape(len(lines), 3, -1)
        slopes.append(np.moveaxis(slope.reshape(lines.shape), 1, 2 + axis))
    return np.stack(slopes, axis=-1).reshape(*values.shape[:2], -1, len(slopes)).swapaxes(1, 2)


def strain(gradient: Array) -> tuple[Array, Array]:
    """The deviator of the strain rate S, and |S| = sqrt(2 S:S)."""
    rate = (gradient + gradient.swapaxes(-1, -2)) / 2
    identity = np.eye(gradient.shape[-1])
    mean = np.einsum("...ii", rate)[..., None, None] / len(identity)
    return rate - mean * identity, np.sqrt(2 * np.einsum("...ij,...ij", rate, rate))


def transfer_driver(samples: Samples, field: str | None) -> Array:
    """What the target's components are multiplied by, and summed, to give minus the transfer."""
    gradient = central_gradient(samples, field)
    if field is not None:
        return gradient[:, 0]
    return packed(strain(gradient)[0] * (2 - np.eye(samples.domain.dimension)))


def mean_width(samples: Samples) -> Array:
    """The side of a cube with the cell's volume."""
    return samples["width"].prod(axis=1) ** (1 / samples["width"].shape[1])


def packed(tensor: Array) -> Array:
    """The independent components of symmetric tensors, in the order of the samples' stress."""
    rows, columns = zip(*stress_pairs(tensor.shape[-1]), strict=True)
    return tensor[..., rows, columns]
