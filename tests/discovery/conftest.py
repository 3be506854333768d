import flows
import numpy as np
import pytest

import turbhpc


@pytest.fixture(scope="session")
def convection(tmp_path_factory):
    """One small run: its true laws, its in-situ result, and the frames that the result saw."""
    flow = flows.layer((64, 32), stepper="RK443", nu=0.004, kappa=0.002, step=0.01, stir=1.0)
    flow.run(150)
    folder = tmp_path_factory.mktemp("convection") / "run"
    frames, times = [], []
    with turbhpc.attach(
        flow.solver, output=folder, only="discovery", discovery={"every": 2}
    ) as live:
        for step in range(139):
            flow.run(1)
            if step % 2 == 0:
                grids = [
                    field.copy()["g", 1].reshape(-1, 64, 32) for field in flow.solver.state[:3]
                ]
                frames.append(np.concatenate(grids))
                times.append(flow.solver.sim_time)
    arrays = dict(zip(["velx", "velz", "theta", "head"], np.swapaxes(frames, 0, 1), strict=True))
    dist, bases = flow.solver.dist, flow.solver.state[1].domain.bases
    arrays |= {basis.coord.name: dist.local_grid(basis, 1).ravel() for basis in bases}
    return flow.laws, live.finish(), arrays | {"t": np.array(times)}


@pytest.fixture
def analyse():
    def run(arrays, **options):
        fields = {"vel": ["velx", "velz"], "theta": "theta", "head": "head"}
        return turbhpc.analyze(
            arrays, axes="t,x,z", fields=fields, periodic="x", only="discovery", **options
        )

    return run
