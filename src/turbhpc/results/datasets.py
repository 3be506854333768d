"""A run as one xarray Dataset."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from turbhpc.diagnostics.picture import read_picture
from turbhpc.diagnostics.verdict import read_spectra
from turbhpc.errors import require
from turbhpc.results.tables import Row, monitor_history, summary_tables
from turbhpc.results.text import Entry, equation_text
from turbhpc.storage.folder import open_run_file


def run_dataset(summary: Entry, folder: Path) -> Any:
    """Users' names are labels, and never name a variable. What a relation lacks is NaN."""
    xarray = require("xarray", "notebook")
    tables, history = summary_tables(summary), monitor_history(summary)
    parts = [
        *_relations(xarray, summary["relations"], tables["terms"]),
        *_closures(xarray, summary["closures"]),
        xarray.Dataset({name: ("time", values) for name, values in history.items()}),
    ]
    with open_run_file(folder) as (file, *_):
        parts += _diagnostics(xarray, file["diagnostics"]) if "diagnostics" in file else ()
    facts = {"status": summary["status"], "verdict": summary["verdict"].get("status", "")}
    return xarray.merge(parts, join="outer", compat="no_conflicts").assign_attrs(facts)


def _relations(xarray: Any, relations: Sequence[Entry], rows: Sequence[Row]) -> Iterator[Any]:
    if not relations:
        return
    names = list(dict.fromkeys(row["term"] for row in rows))
    variables: dict[str, Any] = {"residual": ("relation", [r["residual"] for r in relations])}
    for key in ("coefficient", "stderr", "frequency", "bound"):
        values = np.full((len(relations), len(names)), np.nan)
        for row in rows:
            values[row["relation"], names.index(row["term"])] = row[key]
        variables[key] = ("relation", "term"), values
    labels = {
        "equation": [equation_text(relation) for relation in relations],
        "kind": [relation["kind"] for relation in relations],
        "wall": [relation.get("wall") or "" for relation in relations],
    }
    coords = {key: ("relation", values) for key, values in labels.items()}
    yield xarray.Dataset(variables, coords | {"term": names})


def _closures(xarray: Any, closures: Sequence[Entry]) -> Iterator[Any]:
    if not closures:
        return
    scores = list(dict.fromkeys(name for entry in closures for name in entry["scores"]))
    values = np.array([[entry["scores"].get(name) for name in scores] for entry in closures], float)
    keys = {key: key for key in ("model", "variant", "target", "filter", "width")}
    coords: dict[str, Any] = {
        name: ("closure", [entry.get(key, "") for entry in closures])
        for name, key in (keys | {"flux_of": "field"}).items()
    }
    yield xarray.Dataset({"scores": (("closure", "score"), values)}, coords | {"score": scores})


def _diagnostics(xarray: Any, group: h5py.Group) -> Iterator[Any]:
    for field in group.get("spectra", {}):
        for axis, region, energy, *_ in read_spectra(group, field):
            coords: dict[str, Any] = {"field": [field], "axis": [axis], "region": [region]}
            coords |= {"mode": np.arange(len(energy))}
            yield xarray.DataArray(energy[None, None, None], coords, list(coords), "spectrum")
    if picture := read_picture(group):
        coords = {"field": picture.fields} | {f"along_{a}": p for a, p in picture.points.items()}
        yield xarray.DataArray(picture.values, coords, list(coords), "picture")
