"""`turbhpc.attach`: analyse a Dedalus solver while it steps."""

import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np

from turbhpc.discovery.timeline import FEWEST_FRAMES, burst_length
from turbhpc.errors import InputError, TurbhpcError, stopped_by, warn
from turbhpc.grid.frames import Block, Frame, FrameRing, Stamp
from turbhpc.parallel import Ranks
from turbhpc.pipeline.checkpoint import Checkpoint, Spread, write_checkpoint
from turbhpc.pipeline.interrupts import Watch
from turbhpc.pipeline.reduction import Reduction
from turbhpc.results.result import Result
from turbhpc.sources.dedalus import restart
from turbhpc.sources.dedalus.schedule import Bursts, next_occasion
from turbhpc.sources.dedalus.state import SolverState, StateBlock
from turbhpc.storage.folder import CHECKPOINT_FILE
from turbhpc.study import load_study
from turbhpc.study.loading import StudySource

# How long a rank that fails waits before it aborts: the others may be inside a transform.
PATIENCE_SECONDS = 20.0
# The attributes that a checkpoint holds as they are.
_PROGRESS = ("_steps", "_frames", "_occasions", "_last_occasion", "_seconds", "_extras", "carried")


def attach(
    solver: Any, study: StudySource = None, *, known: Sequence[Any] = (), **options: Any
) -> "Attachment":
    """Analyse every later `solver.step`, until `finish()` or the end of a `with` block.

    `options` are a study's keys, such as `output="run"`, `start=20` or `discovery={"every": 8}`.
    `known` are further Dedalus fields that the equations may hold: a forcing, or a profile along
    one axis. Call it on every rank of the solver. The solution is not changed.

    With `resume=True` the solver and the analysis take up the state of the run's checkpoint, so
    set the initial conditions first. SIGTERM, SIGUSR1 or `checkpoint={"wall_time": seconds}`
    writes a checkpoint and makes `solver.proceed` false.
    """
    return Attachment(solver, study, known, options)


class Attachment:
    """A running analysis. If it fails it stops, keeps what it has, and lets the solver go on."""

    def __init__(
        self,
        solver: Any,
        source: StudySource,
        known: Sequence[Any],
        options: dict[str, Any],
        watch: Watch | None = None,
    ) -> None:
        if not hasattr(solver, "timestepper"):
            raise InputError(f"attach needs an initial value solver, not {type(solver).__name__}")
        Ranks.world()  # It refuses a launch whose ranks cannot see each other.
        self._ranks = ranks = Ranks(solver.dist.comm).private()
        ranks.abort_on_uncaught_exception()
        study = ranks.on_leader(lambda: load_study(source, (), options))
        self._state = SolverState(solver, known, study.fields, ranks)
        given = {
            "profiles": self._state.profiles,
            "known": [*study.discovery.known, *self._state.known],
        }
        checkpoint = Checkpoint.to_resume(study, ranks)
        setup = restart.describe_solver(solver) | self._state.domain.describe() | given
        self._identity = {"study": study.model_dump(mode="json"), "solver": setup}
        if checkpoint:
            checkpoint.check_same("solver", setup)
        folder = {"output": study.output or "run"} if study.resume else {}
        study = load_study(study, (), {"discovery": given, **folder})
        self._start = -np.inf if study.start is None else study.start
        self._reduction = Reduction(self._state.domain, study, ranks, checkpoint)
        analyses = self._reduction.analyses
        self._dense = [name for name, analysis in analyses.items() if analysis.dense]
        self._occasions = {name: 0 for name in analyses if name not in self._dense}
        settings = study.discovery
        self._every = settings.every
        self._bursts = (
            Bursts(settings.every, burst_length(settings.durations)) if self._dense else None
        )
        self._ring = FrameRing()
        self._previous: tuple[int, StateBlock] | None = None
        self._steps = self._frames = self._last_occasion = 0
        self._seconds = {"solver": 0.0, "analysis": 0.0}
        self._extras: dict[str, Any] = {}
        self._failure: Exception | None = None
        self._result: Result | None = None
        self._solver, self._solver_step = solver, solver.step
        self.carried: dict[str, Any] = {}
        """Plain data and arrays that checkpoints keep for the script. The leader's copy is kept."""
        self.resumed = checkpoint is not None
        self.interruption: str | None = None
        """What told the solver to stop, if anything has."""
        self._keeps_checkpoint = bool(study.checkpoint.keep or study.resume)
        # A job that is to be requeued should learn at once if it cannot write a checkpoint.
        self._checkpoint_due = bool(study.resume) and not checkpoint
        if checkpoint:
            self._resume(checkpoint)
        self._watch = watch or Watch(study.checkpoint)
        # After a step the state is in coefficient space, and can be copied without a transform.
        solver.step = self._step

    def __enter__(self) -> "Attachment":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            self.finish()
        elif self._result is None and (self._ranks.size == 1 or isinstance(error, TurbhpcError)):
            # Any other error may be this rank's alone, and then a collective call would hang.
            self._failure = self._failure or TurbhpcError(str(error) or type(error).__name__)
            self._close()
        self._watch.close()

    @property
    def stopped(self) -> bool:
        """Whether the analysis has failed. `finish()` then raises its error."""
        return self._failure is not None

    def record(self, key: str, value: Any) -> None:
        """Add plain data to the run's summary."""
        self._extras[key] = value

    def checkpoint(self) -> None:
        """Write a checkpoint now. Call it on every rank, between steps."""
        if self._result or self._failure:
            raise TurbhpcError("the analysis has ended, so it has no state to checkpoint")
        self._keeps_checkpoint = True
        self._write_checkpoint()

    def finish(self) -> Result:
        """Stop analysing, write the run and return its result, the same on every rank."""
        if self._result is not None:
            return self._result
        complete = not (self._failure or self.interruption)
        if complete and self._keeps_checkpoint:
            self._try_checkpoint()
        if self._steps and self._failure is None:
            self._guarded(self._sample_last)
        if complete and self._failure is None:
            self._failure = self._shortfall()
        result = self._close()
        if self._failure is None and "error" in result.summary:  # On a root of its own.
            self._failure = TurbhpcError(result.summary["error"])
        if self._failure is not None:
            raise stopped_by(self._failure, result.folder) from self._failure
        if complete and not self._keeps_checkpoint:
            self._ranks.on_leader(lambda: (result.folder / CHECKPOINT_FILE).unlink(missing_ok=True))
        return result

    def _close(self) -> Result:
        if self._solver.step == self._step:
            self._solver.step = self._solver_step
        seconds = self._seconds
        with closing(self._watch):
            self._result = self._reduction.finish(
                seconds["analysis"],
                seconds["solver"],
                self._failure,
                self._extras,
                self.interruption,
            )
        return self._result

    def _shortfall(self) -> InputError | None:
        if not self._steps:
            return InputError(
                f"the run ended at t = {self._solver.sim_time:g} with no step to analyse; "
                "run it for longer or lower `start`"
            )
        needed = FEWEST_FRAMES
        if not self._bursts or self._frames >= needed:
            return None
        return InputError(
            f"the run is too short to close a window: it gave {self._frames} frames and {needed} "
            f"are needed; run {needed * (self._every or 2)} steps or more after the start "
            "of the analysis"
        )

    def _step(self, dt: float) -> None:
        if self.interruption and not self._result:  # The script does not look at solver.proceed.
            self.finish()
            sys.exit(0)
        started = time.perf_counter()
        self._solver_step(dt)
        if self._result:
            return
        if not self._failure and self._solver.sim_time >= self._start:
            self._seconds["solver"] += time.perf_counter() - started
            self._sample_if_due()
        self._follow_orders()

    def _sample_if_due(self) -> None:
        step = self._steps
        self._steps += 1
        occasional = [name for name, due in self._occasions.items() if step >= due]
        dense = self._bursts is not None and step >= self._bursts.due
        if occasional or dense:
            self._guarded(lambda: self._sample(step, occasional, dense))

    def _guarded(self, work: Any) -> None:
        started = time.perf_counter()
        try:
            with self._ranks.together(PATIENCE_SECONDS):
                work()
            self._reduction.deliver()
        except Exception as error:
            self._failure = error
            self._warn(f"the analysis has stopped at t = {self._solver.sim_time:g}: {error}")
            with suppress(Exception):  # finish() tries again, and reports.
                self._reduction.save_progress(error)
        self._seconds["analysis"] += time.perf_counter() - started

    def _warn(self, message: str) -> None:
        if self._ranks.leads:
            warn(message)

    def _follow_orders(self) -> None:
        """After a failure the root's state is in doubt, so the last checkpoint must stay."""
        save, stop = self._watch.poll(self._ranks)
        if (save or self._checkpoint_due) and not self._failure:
            error = self._try_checkpoint()
            self._failure = error if stop else None
        if stop:
            self.interruption = stop
            self._solver.stop_iteration = self._solver.iteration
            kept = "with no new checkpoint" if self._failure else "and can be resumed from there"
            self._warn(f"after {stop}, the run stops at t = {self._solver.sim_time:g} {kept}")

    def _try_checkpoint(self) -> Exception | None:
        try:
            self._write_checkpoint()
        except Exception as error:
            self._warn(f"no checkpoint was written, and an earlier one stays: {error}")
            return error
        finally:
            self._checkpoint_due = False
            self._watch.restart_interval()
        return None

    def _write_checkpoint(self) -> None:
        ranks = self._ranks
        recent, waiting = self._ring.state()
        blocks = [block for _, block in recent]
        # The previous block is the ring's last, or else a probe with an empty ring.
        blocks += [self._previous[1]] if self._previous and not recent else []
        spreads = self._spreads(blocks, to_fill=False)
        with ranks.together():
            if not all(np.isfinite(p).all() for spread in spreads for _, p in spread.pieces):
                raise TurbhpcError(f"the solution is not finite at t = {self._solver.sim_time:g}")
        notes = self._identity | {
            "clock": restart.solver_clock(self._solver),
            "ring": ([stamp for stamp, _ in recent], waiting, len(blocks)),
            "previous": self._previous and self._previous[0],
            "bursts": self._bursts and self._bursts.state(),
            "progress": {name: getattr(self, name) for name in _PROGRESS},
        }
        root = self._reduction.root_state()
        write_checkpoint(ranks, self._reduction.folder, notes, root, spreads)
        self._reduction.save_progress()

    def _resume(self, checkpoint: Checkpoint) -> None:
        notes = checkpoint.notes
        stamps, waiting, count = notes["ring"]
        blocks = [self._state.capture() for _ in range(count)]
        checkpoint.read_into(self._ranks, self._spreads(blocks, to_fill=True))
        restart.set_solver_clock(self._solver, notes["clock"])
        recent = [(Stamp(*stamp), block) for stamp, block in zip(stamps, blocks, strict=False)]
        self._ring.restore(recent, waiting)
        if notes["previous"] is not None:
            self._previous = notes["previous"], blocks[-1]
        if self._bursts:
            self._bursts.restore(notes["bursts"])
        for name in _PROGRESS:
            setattr(self, name, notes["progress"][name])

    def _spreads(self, blocks: Sequence[Block], to_fill: bool) -> list[Spread]:
        state = self._state
        return restart.solver_spreads(self._solver, self._ranks, to_fill) + [
            restart.coefficient_spread(state.solver_domain, block.stored(component))
            for block in blocks
            for component in state.domain.components
        ]

    def _sample(self, step: int, occasional: Sequence[str], dense: bool) -> None:
        solver, bursts = self._solver, self._bursts
        series = bursts.series if bursts else 0
        stamp = Stamp(solver.iteration, float(solver.sim_time), series, float(solver.dt), True)
        block = self._state.capture()
        change = self._change_per_step(stamp, block)
        if occasional:
            self._reduce([Frame(stamp, block)], occasional)
        for name in occasional:
            self._occasions[name] = next_occasion(step, self._reduction.analyses[name].every)
            self._last_occasion = step
        if bursts and dense:
            if not bursts.probing:
                self._frames += 1
                self._reduce(self._ring.push(stamp, block), self._dense)
            self._previous = (stamp.number, block)
            if bursts.advance(step, change):
                self._reduce(self._ring.drain(), self._dense)
                self._previous = None

    def _sample_last(self) -> None:
        """The final state is the most developed one, so it is worth a look out of turn."""
        self._reduce(self._ring.drain(), self._dense)
        free = [name for name in self._occasions if self._reduction.analyses[name].every is None]
        if self._steps - self._last_occasion > 10:
            self._previous = None
            self._sample(self._steps, free, dense=False)

    def _reduce(self, frames: Iterable[Frame], names: Sequence[str]) -> None:
        for frame in frames:
            for name in names:
                # Or the next analysis would leave the others in a transform if one rank failed.
                with self._ranks.together(PATIENCE_SECONDS):
                    self._reduction.reduce(frame, [name])

    def _change_per_step(self, stamp: Stamp, block: StateBlock) -> float:
        """The fastest relative change of any field's gradient. Also checks that all are finite."""
        number, before = self._previous or (stamp.number - 1, block)
        fields = [field.name for field in self._state.domain.fields]
        sums = np.zeros((len(fields), 2))
        for component, now in block.coefficients.items():
            energies = self._state.transforms.gradient_energies(now, before.stored(component))
            sums[fields.index(component.field)] += energies
        energy, change = self._ranks.sum(sums).T
        for name in np.compress(~np.isfinite(energy), fields):
            raise InputError(f"the field '{name}' is not finite at t = {stamp.time:g}")
        return float(np.sqrt(change / np.maximum(energy, 1e-300)).max()) / (stamp.number - number)
