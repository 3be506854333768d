"""Test vectors, and a program that holds the module to them."""

from collections.abc import Sequence

import numpy as np

from turbhpc.closures.export.routine import Routine
from turbhpc.closures.export.source import comment, listed, real, statements
from turbhpc.closures.files import Card, Model
from turbhpc.closures.network import Network
from turbhpc.grid.axes import FourierAxis
from turbhpc.grid.domain import Domain, Field
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import Samples, row_type
from turbhpc.subgrid.stencils import second_moment

FORMAT = 1
COUNT = 16
TOLERANCE = 1e-6


def trial_samples(model: Model) -> Samples:
    """Random cells of uneven size, in the range of the training data. The first is uniform."""
    card, rng = model.card, np.random.default_rng(0)
    domain, roles = _layout(card)
    kind = row_type(domain, roles, card.stencil, max(1, model.closure.needs.derivatives))
    rows, filter = np.zeros(COUNT, kind), Filter(card.filter, card.width)
    low, high = np.transpose(card.units.widths)
    rows["width"] = rng.uniform((low + high) / 2, high, rows["width"].shape)
    rows["width"] *= rng.uniform(0.9, 1.1, rows["width"].shape)
    rows["variance"] = second_moment(filter) * rows["width"] ** 2
    centres = rng.uniform(0.9, 1.1, rows["offsets"].shape).cumsum(axis=-1)
    rows["offsets"] = (centres - centres[..., card.stencil // 2, None]) * rows["width"][..., None]
    for name in kind.names or ():
        column, shape = name.partition(":")[0], rows[name][1:].shape
        if column in ("velocity", "stencil"):
            rows[name] = card.units.velocity / 2
            rows[name][1:] += rng.normal(0, card.units.velocity / 4, shape)
        elif column == "gradient" or column.startswith("derivative"):
            order = 1 if column == "gradient" else int(column[-1])
            rows[name][1:] = rng.normal(0, card.units.velocity / 4 / high.mean() ** order, shape)
    if roles.density:
        rows["density"] = (card.units.density or 1) * rng.uniform(0.5, 2, COUNT)
    return Samples(rows, filter, card.favre, roles, domain)


def _layout(card: Card) -> tuple[Domain, Roles]:
    axes = tuple(FourierAxis(name, card.stencil, 0, 1) for name in card.axes)
    fields = tuple(Field(*each) for each in card.inputs.items())
    scalars, inputs = ([f.name for f in fields if bool(f.rank) == wide] for wide in (False, True))
    density = "density" if card.density else None
    return Domain(axes, fields), Roles("", density, tuple(scalars), tuple(inputs))


def expected(model: Model, samples: Samples) -> Array:
    """Python's prediction. A network's layers run in float64 here, as they do in Fortran."""
    closure = model.closure
    if isinstance(closure, Network):
        facts, arrays = closure.state()
        closure = closure.restore(facts, {name: a.astype(float) for name, a in arrays.items()})
    return closure.predict(samples, model.card.field)


def vector_text(routine: Routine, samples: Samples, results: Array) -> str:
    """A heading, the count, and then for each vector a line for each argument and the result."""
    arguments = routine.arguments
    names = listed([*(argument.declaration for argument in arguments), routine.result])
    lines = [f"format {FORMAT}, {routine.name}: {names}", str(len(samples))]
    for values in zip(*(argument.values(samples) for argument in arguments), results, strict=True):
        lines += [" ".join(map(repr, part.tolist())) for part in values]
    return "\n".join(lines) + "\n"


def check_program(module: str, routines: Sequence[Routine], vectors: str) -> str:
    lines = [
        *comment(f"Holds {module} to the test vectors. Run it in their folder."),
        f"program check_{module}",
        f"  use {module}",
        "  implicit none",
        "  integer, parameter :: dp = kind(1.0d0)",
        "  integer :: unit, vectors, vector",
        "  real(dp) :: error, largest",
        "  logical :: agrees = .true.",
        f"  open (newunit=unit, status='old', action='read', &\n      file='{vectors}')",
    ]
    for routine in routines:
        names, size = [argument.name for argument in routine.arguments], routine.size
        declared = listed(argument.declaration for argument in routine.arguments)
        block = [
            f"real(dp) :: {declared}, found({size}), wanted({size})",
            "read (unit, *)",
            "read (unit, *) vectors",
            "error = 0",
            "largest = tiny(largest)",
            "do vector = 1, vectors",
            f"  read (unit, *) {listed(names)}, wanted",
            f"  call {routine.name}({listed(names)}, found)",
            "  if (.not. all(abs(found) <= huge(found))) agrees = .false.",
            "  error = max(error, maxval(abs(found - wanted)))",
            "  largest = max(largest, maxval(abs(wanted)))",
            "end do",
            f"print '(a,es9.2)', '{routine.name}', error/largest",
            f"if (error > {real(TOLERANCE)}*largest) agrees = .false.",
        ]
        lines += ["  block", *statements(block, "    "), "  end block"]
    lines += [
        "  close (unit)",
        "  if (.not. agrees) print '(a)', 'The module does not agree with the test vectors.'",
        "  if (.not. agrees) stop 1",
        "  print '(a)', 'The module agrees with the test vectors.'",
        f"end program check_{module}",
    ]
    return "\n".join(lines) + "\n"
