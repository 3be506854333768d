"""Put a closure's routines, for the stress and each flux, into one module."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from turbhpc.closures.classical import Gradient, Smagorinsky, Vreman
from turbhpc.closures.export import algebraic, networks
from turbhpc.closures.export.routine import Routine
from turbhpc.closures.export.source import comment, identifiers, listed, mentions, statements
from turbhpc.closures.files import Model
from turbhpc.closures.formulas.discovered import Discovered
from turbhpc.closures.interface import Closure, Invariance
from turbhpc.closures.invariant import Invariant
from turbhpc.closures.registry import key, known_closures
from turbhpc.closures.solar import Cnn, Mlp
from turbhpc.closures.spectral import SpectralInvariant
from turbhpc.errors import InputError
from turbhpc.version import __version__

# By exact type: a subclass may predict something else.
_WRITERS: dict[type[Closure], Callable[[Routine, Any], None]] = {
    Gradient: algebraic.write_gradient,
    Smagorinsky: algebraic.write_smagorinsky,
    Vreman: algebraic.write_vreman,
    Discovered: algebraic.write_discovered,
    Invariant: networks.write_invariant,
    SpectralInvariant: networks.write_spectral,
    Mlp: networks.write_solar,
    Cnn: networks.write_solar,
}


def check_exportable(closure: Closure) -> None:
    if type(closure) not in _WRITERS:
        names = [name for name, known in known_closures().items() if type(known) in _WRITERS]
        raise InputError(
            f"{key(closure)} cannot be exported, since it is a plug-in or needs more than the "
            f"cells around one; these can: {', '.join(names)}"
        )


def write_routines(models: Sequence[Model]) -> list[Routine]:
    endings = identifiers(name for model in models for name in model.card.inputs)
    routines = [Routine(model, endings, number) for number, model in enumerate(models, 1)]
    for routine in routines:
        check_exportable(routine.model.closure)
        _WRITERS[type(routine.model.closure)](routine, routine.model.closure)
    return routines


def module_text(name: str, routines: Sequence[Routine]) -> str:
    opening = [
        "implicit none",
        "private",
        f"public :: {listed(routine.name for routine in routines)}",
        "integer, parameter :: dp = kind(1.0d0)",
        *(line for routine in routines for line in routine.tables),
    ]
    lines = [line for text in _heading(routines[0].model) for line in comment(text)]
    lines += [f"module {name}", *statements(opening, "  "), "", "contains"]
    for routine in routines:
        lines += ["", *_subroutine(routine)]
    for text in dict.fromkeys(text for routine in routines for text in routine.helpers.values()):
        lines += [f"  {line}".rstrip() for line in text.splitlines()]
    return "\n".join([*lines, f"end module {name}", ""])


def _heading(model: Model) -> Iterator[str]:
    closure, card = model
    yield f"The subgrid closure {card.closure}, written by turbhpc {__version__}."
    yield (
        f"Each routine serves one cell. Axes and components run {listed(card.axes)}, and index 0 "
        f"of a stencil is the cell itself. Cells stand for the filter {card.table_name}."
    )
    yield (
        f"Results are per unit mass, with <> the {'density-weighted ' * card.favre}filter. "
        "Subtract their divergence from the rate of change."
    )
    if closure.vertical is not None:
        yield f"Gravity lies along axis {closure.vertical + 1}, in the training data's sense."
    if Invariance.UNITS in closure.invariances:
        yield "Any consistent units will do."
    else:
        widths = listed(f"{low:.3g} to {high:.3g}" for low, high in card.units.widths)
        yield (
            f"It holds only in the training data's units ('{card.units.label}'), in which the rms "
            f"velocity was {card.units.velocity:.3g} and the cells' widths were {widths}."
        )


def _subroutine(routine: Routine) -> list[str]:
    arguments, axes, field = routine.arguments, routine.model.card.axes, routine.field
    order = listed(axes[i - 1] + axes[j - 1] * (field is None) for i, j in routine.pairs)
    meaning = "<u_i u_j> - <u_i><u_j>" if field is None else f"<u_i s> - <u_i><s> for s = '{field}'"
    remarks = [
        *(f"{argument.name}: {argument.meaning}" for argument in arguments),
        f"{routine.result}: {meaning}, in the order {order}",
        *routine.description,
    ]
    counters = [index for index in "ijk" if mentions(index, routine.body)]
    inside = [
        *(f"real(dp), intent(in) :: {argument.declaration}" for argument in arguments),
        f"real(dp), intent(out) :: {routine.result}({routine.size})",
        f"real(dp) :: {listed(routine.locals)}",
        *[f"integer :: {listed(counters)}"] * bool(counters),
        *routine.body,
    ]
    names = listed([*(argument.name for argument in arguments), routine.result])
    return [
        *(line for text in remarks for line in comment(text, "  ")),
        *statements([f"pure subroutine {routine.name}({names})"], "  "),
        *statements(inside, "    "),
        f"  end subroutine {routine.name}",
    ]
