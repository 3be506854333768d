"""`turbhpc.analyze`: the post-hoc analyses, from Python."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from turbhpc.errors import InputError
from turbhpc.parallel import Ranks
from turbhpc.results.result import Result
from turbhpc.sources.archive.catalog import Catalog, Variable, open_catalogs
from turbhpc.sources.archive.driver import analyse_archive
from turbhpc.study import Study, load_study
from turbhpc.study.data import DataSettings
from turbhpc.study.loading import StudySource


def analyze(data: Any, study: StudySource = None, *, comm: Any = None, **options: Any) -> Result:
    """Analyse a path, a list of paths, a dict of arrays or an xarray dataset.

    `options` are a study's keys, such as `output="run"` or `only="discovery"`. Those of its `data`
    table may be given directly: `axes="x,t"`, `fields={"u": "usol"}`, `periodic="x"`,
    `extent={"x": (0, 4)}`, `dt=0.1`. `coords` takes variables' names or the points themselves.
    A list as `fields` picks among the fields that are found.

    Under an MPI launcher every rank of `comm`, by default all of them, must make the same call.
    """
    ranks = Ranks.world() if comm is None else Ranks(comm)
    ranks.abort_on_uncaught_exception()
    coords = options.pop("coords", None) or {}
    points = {axis: values for axis, values in coords.items() if not isinstance(values, str)}
    if coords:
        names = {axis: f"coords[{axis}]" if axis in points else coords[axis] for axis in coords}
        options["coords"] = names
    keys = {_study_key(key, value): value for key, value in options.items()}
    loaded = ranks.on_leader(lambda: load_study(study, (), keys))
    return analyse_archive(partial(_catalogs, data, points, loaded), loaded, ranks)


def _study_key(key: str, value: Any) -> str:
    picks_fields = key == "fields" and not isinstance(value, Mapping)
    return f"data.{key}" if key in DataSettings.model_fields and not picks_fields else key


def _catalogs(data: Any, points: Mapping[str, Any], study: Study) -> list[Catalog]:
    given = {f"coords[{axis}]": Variable.holding(values) for axis, values in points.items()}
    return _describe(data, study.data) + [Catalog("coords", given)] * bool(given)


def _describe(data: Any, settings: DataSettings) -> list[Catalog]:
    if hasattr(data, "to_dataset"):
        data = data.to_dataset(name=data.name or "u")
    if hasattr(data, "data_vars"):
        variables = {str(name): _from_xarray(each) for name, each in data.variables.items()}
        return [Catalog("the dataset", variables, data.attrs)]
    if isinstance(data, np.ndarray):
        data = {"u": data}
    if isinstance(data, Mapping):
        return [Catalog("the arrays", {str(k): _from_array(k, v) for k, v in data.items()})]
    paths = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            f"analyze takes paths, a dict of arrays or an xarray dataset, not {type(data).__name__}"
        )
    return open_catalogs(paths, settings)


def _from_array(name: str, values: Any) -> Variable:
    if np.ma.is_masked(values):
        values = values.astype(np.result_type(values, np.float32)).filled(np.nan)
    if hasattr(values, "dims") and hasattr(values, "variable"):
        return _from_xarray(values.variable)
    try:
        return Variable.holding(values)
    except ValueError as error:
        raise InputError(f"'{name}' is not an array: {error}") from None


def _from_xarray(variable: Any) -> Variable:
    """Lazy, so that a dataset on disk is read a piece at a time. Dates become seconds."""
    dims = tuple(map(str, variable.dims))
    if variable.dtype.kind in "mM":
        moments = variable.values
        return Variable.holding((moments - moments.flat[0]) / np.timedelta64(1, "s"), dims)
    return Variable(variable.shape, variable.dtype, lambda region: variable[region].values, dims)
