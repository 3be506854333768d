"""Fortran for the networks. Their layers and sizes are read from the weights."""

import itertools
from collections.abc import Collection

import numpy as np

from turbhpc.closures.export.routine import Routine
from turbhpc.closures.export.source import listed, real
from turbhpc.closures.invariant import Invariant, target_pairs
from turbhpc.closures.network import LEAK, Network
from turbhpc.closures.solar import Scalers, SolarNetwork
from turbhpc.closures.spectral import SpectralInvariant
from turbhpc.errors import InputError

_ACTIVATIONS = {
    "relu": "max({0}, 0.0_dp)",
    "leaky": f"max({{0}}, {real(LEAK)}*{{0}})",
    "tanh": "tanh({0})",
}


def write_invariant(routine: Routine, closure: Invariant) -> None:
    facts, d = closure.facts, routine.dimension
    cells, middle = facts["stencil"] ** d, listed([0] * d)
    sizes, first = {}, 0
    for number, field in enumerate((None, *facts["fields"]), 1):
        count, name = routine.components(field), routine.stencil(field)
        section = f"inputs({first + 1}:{first + count * cells})"
        parts = (
            f"{_flat(routine, field, own)} - {name}({listed([middle, *own])})"
            for own in _components(routine, field)
        )
        routine.body.append(f"{section} = [{listed(parts)}]")
        sizes[field] = _normalise(routine, first, count * cells, number)
        first += count * cells
    if facts["geometry"]:
        first = _cell_shape(routine, first)
    root = _root(routine, closure, first)
    _squares(routine, root, len(closure.weights["root"]), f"{sizes[None]}*{sizes[routine.field]}")


def write_spectral(routine: Routine, closure: SpectralInvariant) -> None:
    d, sizes, first = routine.dimension, {}, 0
    for number, field in enumerate((None, *closure.facts["fields"]), 1):
        name, exact = routine.stencil(field), routine.derivative(field, 1)
        rows = list(itertools.product(_components(routine, field), range(1, d + 1)))
        for at, (own, axis) in enumerate(rows, first + 1):
            below, centre, above = (
                f"{name}({listed([*(side * (k == axis) for k in range(1, d + 1)), *own])})"
                for side in (-1, 0, 1)
            )
            routine.body += [
                f"inputs({at}) = {exact}({listed([axis, *own])})*widths({axis})",
                f"inputs({at + len(rows)}) = ({above} - {below})/2 - inputs({at})",
                f"inputs({at + 2 * len(rows)}) = ({above} - {centre}) + ({below} - {centre})",
            ]
        sizes[field] = _normalise(routine, first, 3 * len(rows), number)
        first += 3 * len(rows)
    root = _root(routine, closure, _cell_shape(routine, first))
    scale = f"{real(closure.facts['gain'])}*{sizes[None]}*{sizes[routine.field]}"
    _squares(routine, root, len(closure.weights["root"]), scale, signs="+-")


def _squares(routine: Routine, root: str, size: int, scale: str, signs: str = "+") -> None:
    """Set the result to entries of the sum of R R^T, with a matrix R for each sign."""
    pairs = target_pairs(routine.dimension, routine.field)
    columns = size // (max(map(max, pairs)) + 1) // len(signs)
    for at, pair in enumerate(pairs, 1):
        parts = []
        for place, sign in enumerate(signs):
            starts = ((row * len(signs) + place) * columns for row in pair)
            parts += [
                sign,
                f"dot_product({listed(f'{root}({n + 1}:{n + columns})' for n in starts)})",
            ]
        routine.body.append(f"{routine.result}({at}) = {scale}*({' '.join(parts[1:])})")


def _normalise(routine: Routine, first: int, count: int, number: int) -> str:
    size, section = routine.local(f"size{number}"), f"inputs({first + 1}:{first + count})"
    routine.body += [
        f"{size} = sqrt(sum({section}**2)/{count})",
        f"if ({size} > 0) {section} = {section}/{size}",
    ]
    return size


def _cell_shape(routine: Routine, first: int) -> int:
    d = routine.dimension
    routine.body.append(
        f"inputs({first + 1}:{first + 2 * d}) = [log(widths) - sum(log(widths))/{d}, "
        "(offsets(1, :) + offsets(-1, :))/(offsets(1, :) - offsets(-1, :))]"
    )
    return first + 2 * d


def _root(routine: Routine, closure: Network, inputs: int) -> str:
    """Two hidden layers, and a linear one beside them."""
    _check_weights(closure, ("first", "second", "root"), ["linear"], "first", inputs)
    values = routine.local("inputs", inputs)
    for layer in ("first", "second"):
        values = _activate(routine, "relu", _dense(routine, closure, layer, values))
    root, linear = _dense(routine, closure, "root", values), closure.weights["linear"]
    routine.body.append(f"{root} = {root} + matmul({routine.table('linear', linear)}, inputs)")
    return root


def write_solar(routine: Routine, closure: SolarNetwork) -> None:
    weights, d, activation = closure.weights, routine.dimension, closure.facts["activation"]
    scalers = Scalers(*(weights[name] for name in Scalers._fields))
    parts = [_flat(routine, None, own) for own in _components(routine, None)]
    parts += ["density"] * closure.needs.density
    count = len(scalers.input_mean)
    mean, spread = (routine.table(name, weights[name]) for name in ("input_mean", "input_spread"))
    routine.body.append(f"{routine.local('inputs', count)} = ([{listed(parts)}] - {mean})/{spread}")
    values = "inputs"
    stack = list(
        itertools.takewhile(weights.__contains__, map("dense{}".format, itertools.count()))
    )
    layers = [name for name in ("convolution", "convolution2") if name in weights] + stack
    _check_weights(closure, layers, [*Scalers._fields, "density"], "input_mean", count)
    if (width := weights[layers[0]].shape[1]) < count:
        values = f"inputs(1:{width})"
    elif width > count:  # The density is one more channel.
        values = f"[inputs, spread(inputs({count}), 1, {width - count})]"
    for layer in layers:
        values = _dense(routine, closure, layer, values)
        if layer == stack[0] and "density" in weights:
            column = routine.table("density", weights["density"].ravel())
            routine.body.append(f"{values} = {values} + {column}*inputs({count})")
        if layer != stack[-1]:
            _activate(routine, activation, values)
    named = zip(("low", "high"), scalers.limits, strict=True)
    low, high = (routine.table(name, limit) for name, limit in named)
    mean, spread = (routine.table(name, weights[name]) for name in ("mean", "spread"))
    routine.body.append(f"stress = min(max({values}, {low}), {high})*{spread} + {mean}")
    if scalers.log.size:
        rest = f"stress({d + 1}:)"
        routine.body += [
            f"stress(:{d}) = exp(stress(:{d}))",
            f"{rest} = {real(scalers.log[1])}*sign(exp(abs({rest})) - 1, {rest})",
        ]


def _components(routine: Routine, field: str | None) -> list[tuple[int, ...]]:
    rank = 1 if field is None else routine.model.card.inputs[field]
    return list(itertools.product(range(1, routine.dimension + 1), repeat=rank))


def _flat(routine: Routine, field: str | None, own: tuple[int, ...]) -> str:
    """One component's cells, with the last axis running fastest, as the weights expect."""
    cells = "ijk"[: routine.dimension]
    value = f"{routine.stencil(field)}({listed([*cells, *own])})"
    for index in reversed(cells):
        value = f"({value}, {index} = -{routine.margin}, {routine.margin})"
    return f"[{value}]"


def _dense(routine: Routine, closure: Network, layer: str, values: str) -> str:
    matrix, bias = closure.weights[layer], np.ravel(closure.weights[f"{layer}.bias"])
    product = f"matmul({routine.table(f'{layer}_matrix', matrix)}, {values})"
    name = routine.local(layer, len(matrix))
    routine.body.append(f"{name} = {product} + {routine.table(f'{layer}_bias', bias)}")
    return name


def _activate(routine: Routine, kind: str, values: str) -> str:
    routine.body.append(f"{values} = {_ACTIVATIONS[kind].format(values)}")
    return values


def _check_weights(
    closure: Network, layers: Collection[str], others: Collection[str], first: str, inputs: int
) -> None:
    """A network that has changed since this was written must not be exported as the old one."""
    known = {*layers, *(f"{layer}.bias" for layer in layers), *others}
    if not known.issuperset(closure.weights) or closure.weights[first].shape[-1] != inputs:
        raise InputError(f"this {closure.name} model has layers or inputs that cannot be exported")
