"""A bounded record of a run of any length."""

from collections import deque
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class History(Generic[T]):
    """At most `spread` items from all over the run, and the `latest` few. Numbers must rise."""

    def __init__(self, spread: int, latest: int = 1) -> None:
        self._most = spread
        self._spread: list[tuple[int, T]] = []
        self._latest: deque[tuple[int, T]] = deque(maxlen=latest)
        self._seen, self._stride = 0, 1

    def add(self, number: int, item: T) -> None:
        self._latest.append((number, item))
        if self._seen % self._stride == 0:
            self._spread.append((number, item))
        self._seen += 1
        if len(self._spread) > self._most:
            self._spread, self._stride = self._spread[::2], 2 * self._stride

    def state(self) -> tuple[Any, ...]:
        return self._spread, list(self._latest), self._seen, self._stride

    def restore(self, state: tuple[Any, ...]) -> None:
        self._spread, latest, self._seen, self._stride = state
        self._latest = deque(latest, self._latest.maxlen)

    def items(self) -> list[T]:
        return list(self._by_number().values())

    def later_half(self) -> list[T]:
        """By then a start from rest or from noise has usually been forgotten."""
        kept = self._by_number()
        middle = (min(kept, default=0) + max(kept, default=0)) / 2
        return [item for number, item in kept.items() if number >= middle]

    def _by_number(self) -> dict[int, T]:
        kept = dict([*self._spread, *self._latest])
        return {number: kept[number] for number in sorted(kept)}
