"""A short Dedalus run that writes its state in every layout, and is then restarted."""

import logging
import sys

import dedalus.public as d3
import numpy as np

logging.disable(logging.INFO)
HANDLERS = {
    "grid": {},
    "fine": {"scales": 1.5},
    "odd": {"scales": 1.3},
    "coefficients": {"layout": "c"},
}


def build(folder, mode):
    coords = d3.CartesianCoordinates("x", "z")
    dist = d3.Distributor(coords, dtype=np.float64)
    bases = (
        d3.RealFourier(coords["x"], 16, (1, 5), 3 / 2),
        d3.ChebyshevT(coords["z"], 12, (0, 2), dealias=3 / 2),
    )
    u, b = dist.VectorField(coords, name="u", bases=bases), dist.Field(name="b", bases=bases)
    x, z = dist.local_grids(*bases)
    b["g"] = np.exp(np.sin(np.pi * x / 2 + 1)) * np.cos(z)
    u["g"][0], u["g"][1] = np.cos(np.pi * x / 2) * z, z**2 + np.sin(np.pi * x)
    problem = d3.IVP([u, b], namespace={"u": u, "b": b})
    problem.add_equation("dt(u) + u = b*u")
    problem.add_equation("dt(b) + b = 0")
    solver = problem.build_solver(d3.RK222)

    def handler(name, **options):
        return solver.evaluator.add_file_handler(
            f"{folder}/{name}", iter=1, max_writes=4, mode=mode, **options
        )

    for name, options in HANDLERS.items():
        if mode == "overwrite":
            handler(name).add_tasks([u, b], **options)
    handler("restarted").add_tasks([u, b], layout="g")
    if mode == "overwrite":
        handler("gathered", parallel="gather").add_tasks([u, b])
        mixed = handler("mixed")
        mixed.add_task(u, layout="c")
        mixed.add_task(b, scales=2)
        mixed.add_task(b(z=0), name="wall")
        mixed.add_task(d3.Average(b, "x"), name="profile")
        mixed.add_task(d3.grad(u), name="gradient")
    return solver


def write_disk(folder):
    coords = d3.PolarCoordinates("phi", "r")
    dist = d3.Distributor(coords, dtype=np.float64)
    f = dist.Field(name="f", bases=d3.DiskBasis(coords, (8, 6), dtype=np.float64))
    problem = d3.IVP([f], namespace={"f": f})
    problem.add_equation("dt(f) = 0")
    solver = problem.build_solver(d3.RK111)
    solver.evaluator.add_file_handler(f"{folder}/disk", iter=1).add_task(f)
    solver.step(0.1)


if __name__ == "__main__":
    folder = sys.argv[1]
    first = build(folder, "overwrite")
    for _ in range(7):
        first.step(0.125)
    second = build(folder, "append")
    second.load_state(f"{folder}/grid/grid_s1.h5", 3)
    for _ in range(6):
        second.step(0.125)
    write_disk(folder)
