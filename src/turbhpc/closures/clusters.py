"""The solar paper's inputs, and its five K-means clusters of them."""

import math
import warnings

import numpy as np

from turbhpc.closures.resolved import stencil
from turbhpc.errors import require
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.samples import Samples

CLUSTERS = 5
_MOST_CLUSTERED = 20_000


def paper_inputs(samples: Samples, density: bool = True) -> Array:
    """The velocities of 3^d cells, then the central density if the samples have one."""
    velocity = stencil(samples, None).reshape(len(samples), -1)
    if density and samples.roles.density:
        return np.column_stack([velocity, samples["density"]])
    return velocity


def cluster_labels(scaled_inputs: Array, seed: int) -> Array:
    k_means = require("sklearn.cluster", "learn").KMeans
    fitted = scaled_inputs[:: math.ceil(len(scaled_inputs) / _MOST_CLUSTERED)]
    with warnings.catch_warnings():  # Repeated samples give fewer clusters, which is harmless.
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        model = k_means(min(CLUSTERS, len(fitted)), random_state=seed % 2**32).fit(fitted)
    return model.predict(scaled_inputs)
