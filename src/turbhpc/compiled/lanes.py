"""Eight float64 values that numba treats as one. LLVM fits them to whatever SIMD the CPU has.

The kernels' loops are too short for the automatic vectoriser, whose set-up costs more than they do.
Memory is given by address, and nothing is checked.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from turbhpc.compiled.cache import cached

LANES = 8
BYTES = 8 * LANES
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


_lanes = _Lanes()

# Such kernels allocate nothing, and counting references would cost more than their arithmetic.
_OPTIONS = {"fastmath": {"contract"}, "_nrt": False}
kernel = cached(**_OPTIONS)
inlined = numba.njit(forceinline=True, error_model="numpy", **_OPTIONS)


def _assemble(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, LANES)(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """The value in every lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _assemble(builder, [arguments[0]] * LANES)

    return _lanes(types.float64), generate


@intrinsic
def load(_: Any, address: Any, kind: Any) -> Any:
    """Consecutive values of a kind, float32 or float64, from an address."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(kind.dtype), LANES)
        return builder.fpext(_read(builder, arguments[0], stored), _DOUBLES)

    return _lanes(types.int64, kind), generate


@intrinsic
def gather(_: Any, address: Any, offsets: Any, kind: Any) -> Any:
    """Values of a kind at an address plus each of the int64 offsets at another address."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        steps = _read(builder, arguments[1], ir.VectorType(ir.IntType(64), LANES))
        places = [builder.extract_element(steps, ir.IntType(32)(lane)) for lane in range(LANES)]
        stored = context.get_value_type(kind.dtype)
        values = [_read(builder, builder.add(arguments[0], place), stored) for place in places]
        return builder.fpext(_assemble(builder, values), _DOUBLES)

    return _lanes(types.int64, types.int64, kind), generate


@intrinsic
def store(_: Any, address: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], _DOUBLES.as_pointer()), align=1)

    return types.void(types.int64, _lanes), generate


@intrinsic
def scatter(_: Any, address: Any, offsets: Any, values: Any) -> Any:
    """The inverse of `gather`, for float64."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        steps = _read(builder, arguments[1], ir.VectorType(ir.IntType(64), LANES))
        for lane in map(ir.IntType(32), range(LANES)):
            place = builder.add(arguments[0], builder.extract_element(steps, lane))
            target = builder.inttoptr(place, ir.DoubleType().as_pointer())
            builder.store(builder.extract_element(arguments[2], lane), target)

    return types.void(types.int64, types.int64, _lanes), generate


@intrinsic
def spread(_: Any, address: Any) -> Any:
    """The float64 at an address, in every lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _assemble(builder, [_read(builder, arguments[0], ir.DoubleType())] * LANES)

    return _lanes(types.int64), generate


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """The float64 values from an address on, to index like an array."""
    kind = types.CPointer(types.float64)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return kind(types.int64), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start loading an address, valid or not, into the second-level cache."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(2), word(1)])

    return types.void(types.int64), generate


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _lanes(_lanes, _lanes), generate

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]  # numba compares it with the lambda.
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@inlined
def address_of(table: np.ndarray, row: int = 0, column: int = 0) -> Any:
    """Of table[row], or of table[row, ..., column]."""
    return np.int64(table.ctypes.data) + row * table.strides[0] + column * table.strides[-1]


@inlined
def doubles(address: int) -> Any:
    return load(address, np.float64)
