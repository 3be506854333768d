"""Which of a solver's steps are sampled. No choice depends on timing or on the ranks."""

import numpy as np

# Bursts are spaced so that, on average, one step in this many is sampled.
STEPS_PER_FRAME = 12
# A burst's frames are as far apart as keeps the change between them below this fraction.
CHANGE_PER_FRAME = 0.6
LONGEST_CADENCE = 8


def cadence_for(change_per_step: float) -> int:
    """Steps between frames, from the Courant number of the scales that carry the gradients."""
    return int(np.clip(CHANGE_PER_FRAME / max(change_per_step, 1e-9), 1, LONGEST_CADENCE))


class Bursts:
    """Series of closely spaced frames, with pauses that bound the cost whatever the cadence.

    Each burst begins with a probe, one step before its first frame, from which the cadence
    follows. With a fixed cadence there is one endless series and no probe.
    """

    def __init__(self, every: int | None, frames: int) -> None:
        self._fixed, self._frames = every, frames
        self.cadence = every or 1
        self.series = 0
        self.due = 0
        self._taken = -1 if every is None else 0
        self._began = 0

    @property
    def probing(self) -> bool:
        return self._taken < 0

    @property
    def adapts(self) -> bool:
        return self._fixed is None

    def state(self) -> tuple[int, ...]:
        return self.cadence, self.series, self.due, self._taken, self._began

    def restore(self, state: tuple[int, ...]) -> None:
        self.cadence, self.series, self.due, self._taken, self._began = state

    def advance(self, step: int, change_per_step: float) -> bool:
        """Note a probe or a frame at this step. Returns True if it ends its burst."""
        self._taken += 1
        if self.adapts:
            wanted = cadence_for(change_per_step)
            if self._taken == 0:
                self._began = step
            elif self._taken == 1:
                self.cadence = wanted
            elif 2 * wanted <= self.cadence:
                # Even spacing integrates best, so only a flow that speeds up changes it again.
                self.cadence //= 2
        gap = self.cadence
        if self.adapts and (self.series == 0 or self._taken == 0):
            gap = min(gap, 1 + self._taken // 4)  # So that even a very short run gives a window.
        self.due = step + gap
        if not self.adapts or self._taken < self._frames:
            return False
        self.series += 1
        # The first pauses are shorter, or a brief run from rest would show only its first instants.
        spacing = self._frames * STEPS_PER_FRAME * min(self.series, 3) // 3
        self.due = max(self.due, self._began + spacing)
        self._taken = -1
        return True


def next_occasion(step: int, every: int | None) -> int:
    """The next step for an analysis that needs only occasional frames: often at first."""
    return step + (every or int(np.clip(step // 2, 50, 250)))
