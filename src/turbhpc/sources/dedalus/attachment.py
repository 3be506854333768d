"""`turbhpc.attach`: analyse a Dedalus solver while it steps."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from turbhpc.discovery.timeline import FEWEST_FRAMES, burst_length
from turbhpc.errors import InputError, TurbhpcError
from turbhpc.grid.frames import Frame, FrameRing, Stamp
from turbhpc.parallel import Ranks
from turbhpc.pipeline.reduction import Reduction
from turbhpc.results.result import Result
from turbhpc.sources.dedalus.schedule import Bursts, next_occasion
from turbhpc.sources.dedalus.state import SolverState, StateBlock
from turbhpc.study import load_study
from turbhpc.study.loading import StudySource

# How long a rank that fails waits for the others, which may be inside a transform, before it aborts.
PATIENCE_SECONDS = 20.0


def attach(
    solver: Any, study: StudySource = None, *, known: Sequence[Any] = (), **options: Any
) -> "Attachment":
    """Analyse every later `solver.step`, until `finish()` or the end of a `with` block.

    `options` are a study's keys, such as `output="run"`, `start=20` or `discovery={"every": 8}`.
    `known` are further Dedalus fields that the equations may hold: a forcing, or a profile along
    one axis. Call it on every rank of the solver. The solution is not changed.
    """
    return Attachment(solver, study, known, options)


class Attachment:
    """A running analysis. If it fails it stops, keeps what it has, and lets the solver go on."""

    def __init__(
        self, solver: Any, source: StudySource, known: Sequence[Any], options: dict[str, Any]
    ) -> None:
        if not hasattr(solver, "timestepper"):
            raise InputError(f"attach needs an initial value solver, not {type(solver).__name__}")
        self._ranks = ranks = Ranks(solver.dist.comm).private()
        ranks.abort_on_uncaught_exception()
        study = ranks.on_leader(lambda: load_study(source, (), options))
        self._state = SolverState(solver, known, study.fields, ranks)
        given = {
            "profiles": self._state.profiles,
            "known": [*study.discovery.known, *self._state.known],
        }
        study = load_study(study, (), {"discovery": given})
        self._start = -np.inf if study.start is None else study.start
        self._reduction = Reduction(self._state.domain, study, ranks)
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
        # After a step the state is in coefficient space, where it can be copied without a transform.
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

    @property
    def stopped(self) -> bool:
        """Whether the analysis has failed. `finish()` then raises its error."""
        return self._failure is not None

    def record(self, key: str, value: Any) -> None:
        """Add plain data to the run's summary."""
        self._extras[key] = value

    def finish(self) -> Result:
        """Stop analysing, write the run and return its result, the same on every rank."""
        if self._result is not None:
            return self._result
        if self._steps and self._failure is None:
            self._guarded(self._sample_last)
        if self._failure is None:
            self._failure = self._shortfall()
        result = self._close()
        if self._failure is not None:
            kind = type(self._failure) if isinstance(self._failure, TurbhpcError) else TurbhpcError
            message = f"{self._failure}; what was reduced is kept in '{result.folder}'"
            raise kind(message) from self._failure
        return result

    def _close(self) -> Result:
        if self._solver.step == self._step:
            self._solver.step = self._solver_step
        seconds = self._seconds
        self._result = self._reduction.finish(
            seconds["analysis"], seconds["solver"], self._failure, self._extras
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
        started = time.perf_counter()
        self._solver_step(dt)
        if self._result or self._failure or self._solver.sim_time < self._start:
            return
        self._seconds["solver"] += time.perf_counter() - started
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
            if self._ranks.leads:
                print(f"turbhpc: the analysis has stopped: {error}", flush=True)
        self._seconds["analysis"] += time.perf_counter() - started

    def _sample(self, step: int, occasional: Sequence[str], dense: bool) -> None:
        solver, bursts = self._solver, self._bursts
        series = bursts.series if bursts else 0
        stamp = Stamp(solver.iteration, float(solver.sim_time), series, float(solver.dt))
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
            self._state.transforms.recycle()
            self._reduction.reduce(frame, names)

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
