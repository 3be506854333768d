"""Terms that are zero by themselves. Regression cannot find them, since nothing balances them."""

import numpy as np

from turbhpc.discovery.candidates import Candidates
from turbhpc.discovery.selection import CLEAR_OF_NOISE
from turbhpc.discovery.system import group_rms

# Parts that cancel to this fraction do so by a law, whatever else the data obeys.
EXACT = 1e-6
# Tabulated or interpolated data obeys its constraints only this well.
ROUGH = 3e-2


def lost_in_round_off(candidates: Candidates, column: int) -> bool:
    """Whether the term is zero with no cancellation: its field is zero, constant or steady."""
    system = candidates.plain
    floor = 1000 * np.linalg.norm(system.round_off[:, column])
    if np.linalg.norm(system.values[:, column]) > floor:
        return False
    return bool(
        np.linalg.norm(candidates.parts(column)) <= floor
        or cancellation(candidates, column) > ROUGH
    )


def cancellation(candidates: Candidates, column: int) -> float:
    """The term's size over that of its parts, at the height or time where that is largest."""
    system, parts = candidates.plain, candidates.parts(column)
    weights = system.weights_for(parts + system.round_off[:, column])
    values, parts = weights * system.values[:, column], weights * parts
    floor = 1000 * weights * system.round_off[:, column]
    ratios = [
        group_rms(values, labels) / np.maximum(group_rms(parts + floor, labels), 1e-300)
        for labels in (system.groups.epochs, *system.groups.bands)
    ]
    return float(np.concatenate(ratios).max())


def cancels_to_noise(candidates: Candidates, column: int) -> bool:
    """Whether the term is only noise everywhere, although its parts stand well clear of that."""
    system = candidates.plain
    if not system.noise[:, column].any():
        return False
    weights = system.weights_for(system.noise[:, column])
    values, noise = weights * system.values[:, column], weights * system.noise[:, column]
    groups = system.groups
    for labels in (groups.epochs, *groups.bands, *groups.sizes):
        if np.any(group_rms(values, labels) > 1.8 * group_rms(noise, labels)):
            return False
    parts = weights * candidates.parts(column)
    return bool(np.linalg.norm(parts) > 2 * CLEAR_OF_NOISE * np.linalg.norm(noise))
