"""How a law's residual depends on height, on the windows and on the number of terms."""

from typing import Any

import numpy as np

from turbhpc.discovery.law import Law
from turbhpc.regression.greedy import greedy_curve

CURVE_TERMS = 12


def residual_maps(law: Law) -> dict[str, Any]:
    """The residual over the largest term: by height, and by window size and power."""
    rows, fit = law.candidates.rows, law.first_fit
    window, groups = fit.system.window, fit.system.groups
    walled = [(index, rows.domain.axes[index]) for index in rows.domain.walled]
    profile = {}
    for (index, axis), labels in zip(walled, groups.bands, strict=True):
        centres = axis.points[rows.first[window, index] + rows.width[window, index] // 2]
        positions = np.bincount(labels, centres) / np.bincount(labels)
        profile[axis.name] = {
            "position": positions.tolist(),
            "residual": fit.misfit(labels).tolist(),
        }
    sweep = {}
    names = [*(f"width along {name}" for name in rows.domain.axis_names), "duration", "power"]
    for name, sizes in zip(names, [*rows.width.T, rows.duration, rows.power], strict=True):
        values, labels = np.unique(sizes[window], return_inverse=True)
        sweep[name] = {"value": values.tolist(), "residual": fit.misfit(labels).tolist()}
    return {"residual_profile": profile, "window_sweep": sweep}


def greedy_curve_of(law: Law) -> list[dict[str, Any]]:
    """The convection paper's residual against number of terms, for the terms then in play."""
    system, columns = law.candidates.plain, law.in_play
    factor = system.factor(system.first_weights(columns), columns)
    unit = factor / np.maximum(np.linalg.norm(factor, axis=0), 1e-300)
    return [
        {
            "size": len(step.indices),
            "residual": step.residual / float(np.abs(step.coefficients).max()),
            "terms": [law.candidates.terms[columns[index]].name for index in step.indices],
        }
        for step in reversed(greedy_curve(unit)[-CURVE_TERMS:])
    ]
