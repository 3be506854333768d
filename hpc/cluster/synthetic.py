"""For forked.py: every analysis on synthetic frames, and its traffic.

Runs go in 2d-N and 3d-N. Those on more than one rank are compared with 2d-1 and 3d-1.
"""

import pickle
import resource
import time
from collections import Counter

import numpy as np
from layouts import blocks
from mpi4py import MPI

from turbhpc.cases.convection import case_domain
from turbhpc.grid.domain import box_shape
from turbhpc.grid.frames import Frame, FrameRing, Stamp
from turbhpc.parallel import Exchange, Ranks
from turbhpc.pipeline.recorder import Recorder
from turbhpc.pipeline.reduction import Reduction
from turbhpc.study import load_study

# The paper's layouts. At a quarter of its points along each axis, 128 ranks are as crowded as 400.
GRIDS = {"2d": (256, 96), "3d": (32, 32, 48)}
FRAMES, WAVES = 10, 6
tally = Counter()


class Counting(MPI.Intracomm):
    def Alltoallv(self, outgoing, incoming):
        sizes = [size for rank, size in enumerate(outgoing[1]) if size and rank != self.rank]
        tally.update(messages=len(sizes), sent=sum(sizes) * outgoing[0].itemsize)
        super().Alltoallv(outgoing, incoming)

    def Iallreduce(self, *arguments):
        tally.update(agreements=1)
        return super().Iallreduce(*arguments)


def dumps(value):
    content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    tally.update(messages=1, sent=len(content))
    return content


def loads(content):
    tally.update(received=len(content))
    return pickle.loads(content)


def timed(method):
    def wrapper(*arguments):
        started = time.process_time()
        result = method(*arguments)
        tally.update(seconds=time.process_time() - started)
        return result

    return wrapper


class Waves:
    """A block of standing waves. What it stores is their amplitudes."""

    def __init__(self, domain, ranks, owners, moment):
        self._domain, self._ranks, self._owners, self._time = domain, ranks, owners, moment
        self.box, self.fine_box = (boxes[ranks.rank] for boxes in owners)

    def stored(self, component):
        rates = np.random.default_rng(self._domain.components.index(component)).normal(size=WAVES)
        return np.cos(3 * rates * self._time + rates)

    def evaluate(self, stored, orders):
        return [self._values(stored, order, fine=True) for order in orders]

    def fetch(self, component, box, fine=False):
        shape = self._domain.fine_shape if fine else self._domain.shape
        exchange = Exchange(self._ranks, shape, self._owners[fine], self._ranks.allgather(box))
        return exchange(self._values(self.stored(component), (0,) * len(box), fine))

    def _values(self, amplitudes, orders, fine):
        box, values = self.fine_box if fine else self.box, amplitudes
        for along, (axis, cells) in enumerate(zip(self._domain.axes, box, strict=True)):
            k = 2 * np.pi / axis.length * np.roll(np.arange(1, WAVES + 1), 2 * along)[:, None]
            points = (axis.fine if fine else axis).points[cells.start : cells.stop]
            waves = k ** orders[along] * np.cos(k * points + orders[along] * np.pi / 2 + k)
            values = values[..., None] * waves.reshape(WAVES, *[1] * along, len(cells))
        return values.sum(axis=0).reshape(box_shape(box))


def analyse(name, grid, ranks):
    settings = {"case.grid": grid, "output": f"{name}-{ranks.size}", "overwrite": True}
    study = load_study(None, (), settings | {"discovery.max_terms": 2})
    domain = case_domain(study.case)
    owners = [blocks(grid, ranks.size, shape) for shape in (domain.shape, domain.fine_shape)]
    reduction, ring = Reduction(domain, study, ranks), FrameRing()
    dense = [key for key, analysis in reduction.analyses.items() if analysis.dense]
    waves = [
        (Stamp(n, n / 50, 0, 0.01), Waves(domain, ranks, owners, n / 50)) for n in range(FRAMES)
    ]
    stages = {
        "frame": ([*(f for wave in waves for f in ring.push(*wave)), *ring.drain()], dense),
        "snapshot": ([Frame(*waves[0])], [key for key in reduction.analyses if key not in dense]),
    }
    for stage, (frames, names) in stages.items():
        tally.clear()
        count = len(frames)
        while frames:
            with ranks.together():
                reduction.reduce(frames.pop(0), names)
            reduction.deliver()
        report(f"{name} {stage:8}", ranks, {key: total / count for key, total in tally.items()})
    reduction.finish(0.0)
    if ranks.leads and ranks.size > 1:
        from runs import differences

        worst = max(differences(study.output, f"{name}-1").values())
        print(f"{name} on {ranks.size} ranks differs from one rank by {worst:.0e}", flush=True)
        assert worst < 1e-11


def report(label, ranks, mine):
    keys = ("sent", "messages")
    sent, messages = ranks.max(np.array([mine.get(key, 0) for key in keys]))
    if ranks.leads:
        print(
            f"{label} {ranks.size:4} ranks: a rank sends up to {sent / 1e3:5.0f} kB in "
            f"{messages:3.0f} messages, with {mine.get('agreements', 0):.0f} agreements; the root "
            f"gets {mine.get('received', 0) / 1e3:5.0f} kB, works {mine['seconds'] * 1e3:5.1f} ms "
            f"and has peaked at {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB",
            flush=True,
        )


def prepare():
    MPI.pickle.__init__(dumps, loads)
    Recorder.collect, Reduction._merge = timed(Recorder.collect), timed(Reduction._merge)
    for name, grid in GRIDS.items():
        analyse(name, grid, Ranks())


def main():
    for name, grid in GRIDS.items():
        analyse(name, grid, Ranks(Counting(MPI.COMM_WORLD)))
