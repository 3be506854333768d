"""CPU time of the correlation scales and the diagnostics for one frame, beside a Dedalus step."""

import logging

from measure import seconds
from threadpoolctl import threadpool_limits

from turbhpc.cases.convection import build_solver
from turbhpc.diagnostics.analysis import DiagnosticsAnalysis
from turbhpc.diagnostics.lines import plain_factors
from turbhpc.diagnostics.scales import ScalesAnalysis
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.parallel import Ranks
from turbhpc.runs.analyses import Analysis
from turbhpc.sources.dedalus.state import SolverState
from turbhpc.study import Study
from turbhpc.study.case import CaseSettings

REPEATS = 30


def frame_cost(analysis: Analysis, state: SolverState, number: int) -> float:
    frame = Frame(Stamp(number, float(number), 0, 0.01), state.capture())
    frame.fine(plain_factors(state.domain))  # In a run, another analysis has done this.
    return 1e3 * seconds(lambda: analysis.collect(frame.stamp, analysis.reduce(frame)))


def main() -> None:
    logging.disable(logging.INFO)
    solver = build_solver(CaseSettings(grid=(256, 96)))
    steps = sorted(1e3 * seconds(lambda: solver.step(0.01)) for _ in range(REPEATS))
    print(f"Dedalus step at 256x96: {steps[REPEATS // 2]:.1f} ms")
    state = SolverState(solver, (), (), Ranks())
    for kind in (ScalesAnalysis, DiagnosticsAnalysis):
        analysis = kind(state.domain, Study())
        costs = sorted(frame_cost(analysis, state, number) for number in range(REPEATS))
        print(f"{kind.__name__}: {costs[REPEATS // 2]:.2f} ms a frame")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
