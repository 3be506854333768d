"""Record the data that a model was trained on, and refuse data that does not match it."""

import numpy as np

from turbhpc.closures.files import Card, Model, Units
from turbhpc.closures.interface import Closure, Invariance
from turbhpc.closures.profiles import component_names, monitored_inputs, profile
from turbhpc.closures.registry import key
from turbhpc.closures.resolved import stencil
from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import Samples

# Beyond these factors, the data is in other units or on another grid.
WIDTH_FACTOR = 1.5
SIZE_FACTOR = 30.0


def describe(
    closure: Closure, some: Samples, field: str | None, study: Study, table: str, count: int
) -> Card:
    """The card of a closure fitted to `count` samples, of which `some` are typical."""
    domain, needs = some.domain, closure.needs
    names = [*needs.fields, *([] if field is None else [field])]
    targets = dict(zip(component_names(some, field), some.target(field).T, strict=True))
    return Card(
        closure=key(closure),
        field=field,
        filter=some.filter.kind,
        width=some.filter.width,
        favre=some.favre,
        axes=list(domain.axis_names),
        walls=domain.walled,
        stencil=needs.stencil,
        density=needs.density,
        inputs={name: dict(domain.fields)[name] for name in names},
        units=measure_units(some, study.closure.units),
        input_profile=profile(monitored_inputs(some)),
        target_profile=profile(targets),
        table=table,
        split=study.closure.split,
        seed=study.seed,
        samples=count,
    )


def measure_units(samples: Samples, label: str) -> Units:
    return Units(
        label=label,
        velocity=np.sqrt((stencil(samples, None, 1) ** 2).mean()),
        density=np.median(samples["density"]) if samples.roles.density else None,
        widths=[(widths.min(), widths.max()) for widths in samples["width"].T],
    )


def check_layout(model: Model, name: str, domain: Domain, roles: Roles, size: int) -> None:
    """Whether samples with these roles and this stencil hold what the model reads."""
    card, walls = model.card, domain.walled
    if len(card.axes) != domain.dimension:
        raise _mismatch(name, f"it is for {len(card.axes)}D data, and this is {domain.dimension}D")
    if len(walls) == len(card.walls) == 1 and walls != card.walls:
        raise _mismatch(
            name,
            f"its walls were across axis {card.walls[0] + 1}, and here they are across "
            f"axis {walls[0] + 1}; in an archive, --axes can name the axes otherwise",
        )
    if card.stencil > size:
        raise _mismatch(name, f"it needs subgrid.stencil = {card.stencil}")
    if card.density and not roles.density:
        raise _mismatch(name, "it needs a density; name one with subgrid.density")
    for field, rank in card.inputs.items():
        if (field, rank) not in domain.fields:
            raise _mismatch(name, f"it reads a field '{field}' of rank {rank}, which is missing")
        if field not in roles.scalars + roles.inputs * (field != card.field):
            setting = "scalars" if field == card.field else "inputs"
            raise _mismatch(name, f"it reads '{field}'; add that to subgrid.{setting}")


def check_grid(model: Model, name: str, widths: list[Array], label: str) -> None:
    """For a model that depends on units: their label, and the cells' widths along each axis."""
    if Invariance.UNITS in model.closure.invariances:
        return
    units = model.card.units
    if label != units.label:
        raise _mismatch(name, f"its units are '{units.label}', and closure.units is '{label}'")
    for axis, (here, (low, high)) in enumerate(zip(widths, units.widths, strict=True)):
        if not high / WIDTH_FACTOR <= here.max() <= high * WIDTH_FACTOR:
            raise _mismatch(
                name,
                f"it depends on units and on the grid: along axis {axis + 1} its cells were "
                f"{low:.3g} to {high:.3g} wide, and these are up to {here.max():.3g}",
            )


def size_mismatches(known: Units, here: Units) -> list[str]:
    """Typical values so far from the training data's that the units probably differ."""
    pairs = {"velocity": (known.velocity, here.velocity), "density": (known.density, here.density)}
    return [
        f"the typical {quantity} was {before:.3g} in training and is {now:.3g} here"
        for quantity, (before, now) in pairs.items()
        if before and now is not None and not 1 / SIZE_FACTOR < now / before < SIZE_FACTOR
    ]


def check_sizes(model: Model, name: str, here: Units) -> None:
    problems = size_mismatches(model.card.units, here)
    if problems and Invariance.UNITS not in model.closure.invariances:
        raise _mismatch(name, f"it depends on units, and {problems[0]}")


def _mismatch(name: str, reason: str) -> InputError:
    return InputError(f"the model '{name}' does not match the data: {reason}")
