"""Compare what two runs reduced."""

from pathlib import Path

import h5py
import numpy as np

from turbhpc.discovery.rows import ROUND_OFF, Rows
from turbhpc.storage.folder import open_run_file


def reduced(folder):
    """Every array of numbers from the windows, walls and samples, with tables' columns apart."""
    arrays = {}

    def visit(name, item):
        wanted = name.startswith(("discovery/", "walls/", "subgrid/"))
        if wanted and isinstance(item, h5py.Dataset) and item.dtype.kind != "O":
            values = item[()]
            for column in values.dtype.names or [None]:
                arrays[name, column] = values if column is None else values[column]

    with h5py.File(Path(folder) / "run.h5") as file:
        file.visititems(visit)
    return arrays


def integrals(folder):
    """The rows, and the size of their integrands: a high derivative is far smaller than that."""
    with open_run_file(Path(folder)) as (file, domain, _, _):
        rows = Rows(file["discovery"], domain)
    values, _, round_off = rows.columns([{integral: 1.0} for integral in rows.integrals])
    return values, round_off / ROUND_OFF


def differences(folder, reference):
    """For each array, its largest relative difference, or 0 if that is float32's rounding."""
    found, expected = reduced(folder), reduced(reference)
    assert found.keys() == expected.keys()
    errors = {}
    for key, values in expected.items():
        assert found[key].shape == values.shape, key
        if key[0] == "discovery/values":
            (rows, _), (expected_rows, scales) = integrals(folder), integrals(reference)
            errors[key] = float(np.max(np.abs(rows - expected_rows) / scales))
        elif not key[0].startswith("discovery/noise"):  # A difference of nearly equal numbers.
            error = np.abs(found[key] - values).max(initial=0) / (
                np.abs(values).max(initial=0) or 1
            )
            rounding = values.dtype == np.float32 and error <= 2 * np.finfo(np.float32).eps
            errors[key] = 0.0 if rounding else float(error)
    assert np.isfinite(list(errors.values())).all(), errors
    return errors
