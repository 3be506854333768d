"""Arrays whose memory is used again. Fresh pages for every frame cost as much as its transforms."""

import math
import weakref

import numpy as np

_LINE = 64
_idle: dict[int, list[memoryview]] = {}
_lent: dict[int, tuple[weakref.ref, list[memoryview], memoryview]] = {}


def aligned(*shape: int) -> np.ndarray:
    """An uninitialised float64 array that starts a cache line."""
    size = math.prod(shape)
    room = np.empty(size + _LINE // 8)
    return room[-room.ctypes.data % _LINE // 8 :][:size].reshape(shape)


def reusable(*shape: int) -> np.ndarray:
    """As `aligned`. Once it and all its views are gone, its memory serves the next of its size."""
    size = math.prod(shape)
    idle = _idle.setdefault(size, [])
    try:
        memory = idle.pop()
    except IndexError:
        memory = aligned(size).data
    owner = np.asarray(memory)  # Every view keeps this array alive, as its base.
    watch = weakref.ref(owner, _take_back)
    _lent[id(watch)] = watch, idle, memory
    return owner.reshape(shape)


def _take_back(watch: weakref.ref, lent: dict = _lent) -> None:
    """`lent` is bound here because globals may be gone when the interpreter exits."""
    _, idle, memory = lent.pop(id(watch))
    idle.append(memory)


def release() -> None:
    """Give the idle memory back."""
    _idle.clear()
