"""The [checkpoint] table of a study."""

from pydantic import PositiveFloat

from turbhpc.study.section import Section


class CheckpointSettings(Section):
    """Checkpoints of a Dedalus solver together with its analysis."""

    every: PositiveFloat = 1800.0
    """Seconds of wall time between checkpoints. A shorter run writes none."""
    wall_time: PositiveFloat | None = None
    """Write a checkpoint and stop after this many seconds. Unset: only on SIGTERM or SIGUSR1."""
    keep: bool = False
    """Leave a checkpoint of the final state, to extend the run. With resume, one is always left."""
