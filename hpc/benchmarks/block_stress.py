"""CPU time of whole block-stress fields against NumPy, and of the sampling analysis.

usage: hpc/run python hpc/benchmarks/block_stress.py [fields | samples | live | many]
"""

import argparse
import resource
import tempfile

import h5py
import numpy as np
from measure import seconds

import turbhpc
from turbhpc.closures.analysis import SubgridAnalysis
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Domain, Field, box_slices, whole
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.study import Study, load_study
from turbhpc.subgrid.fields import block_stress
from turbhpc.subgrid.moments import stress_pairs


def numpy_stress(u):
    def mean(values):
        return values.reshape([n for size in values.shape for n in (size // 4, 4)]).mean((1, 3, 5))

    means = [mean(part) for part in u]
    return [mean(u[i] * u[j]) - means[i] * means[j] for i, j in stress_pairs(3)]


def fields():
    for kind in (np.float32, np.float64):
        u = np.random.default_rng(0).random((3, 256, 256, 256), kind)
        ours = seconds(block_stress, u, repeats=20)
        transposed = seconds(block_stress, u.transpose(0, 3, 2, 1), repeats=20)
        plain, read = seconds(numpy_stress, u, repeats=3), seconds(np.max, u, repeats=20)
        print(
            f"256^3 {u.dtype}: {ours:.3f} s, transposed {transposed:.3f} s; NumPy takes "
            f"{plain / ours:.1f} times that, and one read 1/{ours / read:.1f} of it"
        )


class Held:
    """A whole frame that is on both grids already, so that only the analysis is timed."""

    def __init__(self, domain):
        self.box, rng = whole(domain.shape), np.random.default_rng(0)
        self._arrays = {
            (part, fine): rng.random(domain.fine_shape if fine else domain.shape)
            for part in domain.components
            for fine in (False, True)
        }

    def fetch(self, component, box, fine=False):
        return self._arrays[component, fine][box_slices(box)]


def samples():
    for *periodic, height in [(256, 96), (1024, 384), (64, 64, 48)]:
        axes = [FourierAxis(name, size, 0, 4) for name, size in zip("xy", periodic, strict=False)]
        domain = Domain((*axes, ChebyshevAxis("z", height, 0, 1)), (Field("u", 1), Field("T")))
        frames = [Frame(Stamp(0, 0), Held(domain))]
        frames += [Frame(Stamp(number, number), frames[0].block) for number in range(1, 30)]
        SubgridAnalysis(domain, Study()).reduce(frames[0])
        analysis = SubgridAnalysis(domain, Study())
        costs = [1e3 * seconds(take, analysis, frame) for frame in frames]
        with h5py.File("samples", "w", driver="core", backing_store=False) as file:
            analysis.save(file)
            scoring = seconds(
                analysis.summarise, file, domain, Study(), {"closures": [], "notes": []}
            )
            print(
                f"{domain.shape}: calls 1, 10 and 30 take {costs[0]:.0f}, {costs[9]:.1f} and "
                f"{costs[29]:.1f} ms; scores {scoring:.2f} s; {file.attrs['cap']} samples a filter"
            )


def live():
    """A run of 500 steps takes 6 snapshots. The first also loads numba, unless discovery has."""
    from turbhpc.cases.convection import build_solver

    for grid in [(128, 48), (256, 96), (32, 32, 24)]:
        solver = build_solver(load_study(options={"case.grid": grid}).case, None)
        step = seconds(solver.step, 1e-3, repeats=12)
        options = {"only": "subgrid", "subgrid.every": 1}
        with tempfile.TemporaryDirectory() as run, turbhpc.attach(solver, output=run, **options):
            first, *later = (seconds(solver.step, 1e-3) - step for _ in range(6))
        print(
            f"{grid}: first {1e3 * first:.0f} ms, then {1e3 * np.mean(later):.0f} ms; "
            f"6 of those are {6 * np.mean(later) / (500 * step):.2%} of 500 steps"
        )


def many():
    """The solar paper's count: 1.8 million samples from 25 snapshots."""
    axes = tuple(FourierAxis(name, 96, 0, 1) for name in "xyz")
    domain = Domain(axes, (Field("u", 1), Field("rho")))
    options = {"filters": "block", "favre": False, "samples": 1_800_000, "per_snapshot": 72_000}
    study, block = load_study(options={"subgrid": options}), Held(domain)
    analysis, summary = SubgridAnalysis(domain, study), {"closures": [], "notes": []}
    cost = sum(seconds(take, analysis, Frame(Stamp(n, n), block)) for n in range(25))
    with tempfile.TemporaryFile() as scratch, h5py.File(scratch, "w") as file:
        saving = seconds(analysis.save, file)
        scoring = seconds(analysis.summarise, file, domain, study, summary)
    print(
        f"{summary['subgrid']['samples']}: {cost:.1f} s, saving {saving:.1f} s, scores "
        f"{scoring:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB"
    )


def take(analysis, frame):
    analysis.collect(frame.stamp, analysis.reduce(frame))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fields, samples, live, many)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts, default="fields")
    parts[parser.parse_args().part]()
