"""NetCDF conventions for stored values: fill values mark missing data; integers are scaled."""

import dataclasses
from typing import Any

import numpy as np

from turbhpc.sources.archive.catalog import Slices, Variable


def unpacked(variable: Variable, fill: Any) -> Variable:
    """The variable in physical units, with NaN where data is missing. `fill` is the format's."""
    attributes = variable.attributes
    if variable.dtype.kind not in "fiu":
        return variable
    stated = [np.ravel(attributes.get(key, [])) for key in ("_FillValue", "missing_value")]
    marks = [mark for each in stated for mark in each if not isinstance(mark, str | bytes)]
    marks = [mark for mark in [*marks, *[fill] * bool(fill)] if np.isfinite(mark)]
    scale = np.ravel(attributes.get("scale_factor", 1))[0]
    offset = np.ravel(attributes.get("add_offset", 0))[0]
    if not marks and (scale, offset) == (1, 0):
        return variable

    def read(region: Slices) -> np.ndarray:
        stored = variable.read(region)
        values = stored if (scale, offset) == (1, 0) else stored * float(scale) + float(offset)
        for mark in np.unique(np.array(marks).astype(stored.dtype)):
            if (missing := stored == mark).any():
                values = np.where(missing, np.nan, values)
        return values

    return dataclasses.replace(variable, read=read)
