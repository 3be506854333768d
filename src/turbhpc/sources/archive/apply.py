"""Apply a model to an independent coarse run, and compare the outcome with the fine run."""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from turbhpc.closures import profiles
from turbhpc.closures.files import Model, load_model
from turbhpc.closures.matching import (
    WIDTH_FACTOR,
    check_grid,
    check_layout,
    check_sizes,
    measure_units,
    size_mismatches,
)
from turbhpc.errors import InputError
from turbhpc.grid.domain import Box, box_shape
from turbhpc.sources.archive.archive import Archive
from turbhpc.storage.folder import claim_folder, replacing, write_file
from turbhpc.study import Study
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.region import check_density
from turbhpc.subgrid.roles import choose_roles
from turbhpc.subgrid.samples import Samples
from turbhpc.subgrid.stencils import coarse_samples, inner_cells

FIELDS_FILE = "predicted.h5"
COMPARISON_FILE = "comparison.json"
_CELLS_AT_ONCE = 32_768
_CELLS_COMPARED = 50_000


class _CoarseRun:
    """An archive as the samples that one model reads."""

    def __init__(self, archive: Archive, model: Model, name: str, study: Study) -> None:
        self._archive, self._card, domain = archive, model.card, archive.domain
        roles = choose_roles(domain, study.subgrid)
        self._relied_on = roles.density if model.card.density or study.subgrid.density else None
        flux = () if model.card.field is None else (model.card.field,)
        others = tuple(field for field in model.card.inputs if field not in flux)
        self._roles = roles._replace(scalars=flux, inputs=others)
        check_layout(model, name, domain, self._roles, model.card.stencil)
        check_grid(model, name, [axis.spacing for axis in domain.axes], study.closure.units)
        self.box = inner_cells(domain, model.card.stencil)

    def slabs(self) -> Iterator[tuple[int, Box, Samples]]:
        archive, card, (first, *rest) = self._archive, self._card, self.box
        step = max(1, _CELLS_AT_ONCE // math.prod(map(len, rest)))
        layout = archive.domain, self._roles, card.stencil, Filter(card.filter, card.width)
        for frame in range(len(archive.stamps)):
            for start in range(0, len(first), step):
                box = (first[start : start + step], *rest)
                samples = coarse_samples(partial(archive.read, frame), box, *layout)
                if self._relied_on:
                    when = f" at t = {archive.stamps[frame].time:g}"
                    check_density(samples["density"], self._relied_on, when)
                yield frame, box, samples

    def typical(self, seed: int) -> Samples:
        """Cells drawn from the whole run. Reading it all also finds any bad value."""
        share = _CELLS_COMPARED / (len(self._archive.stamps) * math.prod(box_shape(self.box)))
        rng = np.random.default_rng(seed)
        parts = [part.select(rng.random(len(part)) < share) for *_, part in self.slabs()]
        rows = np.concatenate([part.rows for part in parts])
        return Samples(rows, parts[0].filter, False, self._roles, self._archive.domain)


def apply_model(path: Path, archive: Archive, study: Study) -> tuple[Path, dict[str, Any]]:
    """Write the predicted fields and the comparison. Returns the folder and the comparison."""
    model = load_model(path, study.closure.plugins)
    run = _CoarseRun(archive, model, str(path), study)
    typical = run.typical(study.seed)
    check_sizes(model, str(path), measure_units(typical, study.closure.units))
    comparison = {"model": str(path), **_compare(model, typical, study)}
    comparison["notes"] = archive.notes
    folder = claim_folder(study.output or "applied", study.overwrite)
    with replacing(folder / FIELDS_FILE) as partial_file, h5py.File(partial_file, "w") as file:
        _write_fields(file, model, archive, run, list(comparison["predictions"]))
    write_file(folder / COMPARISON_FILE, json.dumps(comparison, allow_nan=False))
    return folder, comparison


def _predict(model: Model, samples: Samples) -> np.ndarray:
    predicted = model.closure.predict(samples, model.card.field)
    if not np.isfinite(predicted).all():
        raise InputError(f"{model.card.closure} gives values that are not finite on this data")
    return predicted


def _compare(model: Model, typical: Samples, study: Study) -> dict[str, Any]:
    closure, card = model
    inputs = profiles.compare(card.input_profile, profiles.monitored_inputs(typical))
    names = profiles.component_names(typical, card.field)
    reference = dict(zip(names, card.target_profile.values(), strict=True))
    predicted = dict(zip(names, _predict(model, typical).T, strict=True))
    here = measure_units(typical, study.closure.units)
    unlike = size_mismatches(card.units, here)
    ratio = max(high for _, high in here.widths) / max(high for _, high in card.units.widths)
    if not 1 / WIDTH_FACTOR <= ratio <= WIDTH_FACTOR:
        unlike.append(f"these cells are {ratio:.3g} times as wide as the training filter")
    warnings = profiles.range_warnings(closure, inputs)
    warnings += [f"The distributions need not agree: {'; '.join(unlike)}."] * bool(unlike)
    return {
        "levels": profiles.LEVELS.tolist(),
        "inputs": inputs,
        "predictions": profiles.compare(reference, predicted),
        "warnings": warnings,
    }


def _write_fields(
    file: h5py.File, model: Model, archive: Archive, run: _CoarseRun, components: list[str]
) -> None:
    card, axes = model.card, archive.domain.axes
    name = "favre_" * card.favre + ("stress" if card.field is None else f"flux_{card.field}")
    fields = file.create_dataset(
        name, (len(archive.stamps), len(components), *box_shape(run.box)), "f8"
    )
    fields.attrs.update(components=components, model=card.closure, filter=card.table_name)
    file["t"] = [stamp.time for stamp in archive.stamps]
    for axis, cells in zip(axes, run.box, strict=True):
        file[axis.name] = axis.points[cells]
    for along, label in enumerate(["t", "component", *archive.domain.axis_names]):
        fields.dims[along].label = label
    for frame, box, samples in run.slabs():
        first = box[0].start - run.box[0].start
        values = _predict(model, samples).T.reshape(-1, *box_shape(box))
        fields[frame, :, first : first + len(box[0])] = values
