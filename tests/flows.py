"""Small Dedalus problems, written as users would write them, each with its true laws.

Every builder returns a Flow. Nothing here is shared with the built-in cases.
"""

import logging
from dataclasses import dataclass, field

import dedalus.public as d3
import numpy as np

logging.disable(logging.INFO)


@dataclass
class Flow:
    solver: object
    dt: float
    laws: list
    known: list = field(default_factory=list)

    def run(self, steps):
        for _ in range(steps):
            self.solver.step(self.dt)


def swirl(dist, bases, seed, modes=3):
    """A smooth random scalar field of order 1, the same on any number of ranks."""
    rng, total = np.random.default_rng(seed), 0
    for _ in range(12):
        term = rng.normal() / 2
        for basis in bases:
            x = 2 * np.pi * dist.local_grid(basis) / (basis.bounds[1] - basis.bounds[0])
            term = term * np.cos(rng.integers(modes + 1) * x + rng.uniform(0, 7))
        total = total + term
    result = dist.Field(bases=bases)
    result["g"] = total
    return result


def periodic_box(names, shape, length=2 * np.pi, comm=None):
    coords = d3.CartesianCoordinates(*names)
    dist = d3.Distributor(coords, dtype=np.float64, comm=comm)
    sizes = zip(names, shape, strict=True)
    bases = tuple(d3.RealFourier(coords[n], size, (0, length), dealias=3 / 2) for n, size in sizes)
    return coords, dist, bases


def layer(shape=(48, 24), stepper="RK222", nu=0.02, kappa=0.01, step=0.01, buoyancy=1.0,
          stir=0.5, walls="no-slip", comm=None, mesh=None):  # fmt: skip
    """Convection about a linear profile, which puts the vertical velocity in the heat equation."""
    coords = d3.CartesianCoordinates(*("xz" if len(shape) == 2 else "xyz"))
    dist = d3.Distributor(coords, dtype=np.float64, comm=comm, mesh=mesh)
    flat = tuple(
        d3.RealFourier(coord, size, (0, 2), dealias=3 / 2)
        for coord, size in zip(coords.coords, shape[:-1], strict=False)
    )
    vertical = d3.ChebyshevT(coords["z"], shape[-1], (-0.5, 0.5), dealias=3 / 2)
    bases = (*flat, vertical)
    vel = dist.VectorField(coords, name="vel", bases=bases)
    theta, head = dist.Field(name="theta", bases=bases), dist.Field(name="head", bases=bases)
    a1, a2 = (dist.VectorField(coords, name=name, bases=flat) for name in ("a1", "a2"))
    b1, b2, gauge = (
        dist.Field(name=n, bases=b) for n, b in (("b1", flat), ("b2", flat), ("c", ()))
    )
    ez = coords.unit_vector_fields(dist)[-1]

    def lift(tau):
        return d3.Lift(tau, vertical.derivative_basis(1), -1)

    shear, slope = d3.grad(vel) + ez * lift(a1), d3.grad(theta) + ez * lift(b1)
    problem = d3.IVP([vel, theta, head, a1, a2, b1, b2, gauge], namespace=locals())
    problem.add_equation("trace(shear) + gauge = 0")
    problem.add_equation(
        "dt(vel) + grad(head) - nu*div(shear) - buoyancy*theta*ez + lift(a2) = -vel@grad(vel)"
    )
    problem.add_equation("dt(theta) - kappa*div(slope) - ez@vel + lift(b2) = -vel@grad(theta)")
    problem.add_equation("integ(head) = 0")
    for wall in (-0.5, 0.5):
        problem.add_equation(f"vel(z={wall}) = 0")
    problem.add_equation("theta(z=-0.5) = 0")
    top = {"no-slip": "theta", "flux": "(ez@grad(theta))", "robin": "(theta + 0.3*ez@grad(theta))"}
    problem.add_equation(f"{top[walls]}(z=0.5) = 0")
    z = dist.local_grid(vertical)
    theta["g"] = stir * swirl(dist, bases, 1, 2)["g"] * 16 * (0.25 - z**2) ** 2
    laws = [
        {"div(vel)": 1},
        {"dt(theta)": 1, "vel@grad(theta)": 1, "ez@vel": -1, "lap(theta)": -kappa},
        {"dt(vel)": 1, "vel@grad(vel)": 1, "grad(head)": 1, "theta*ez": -buoyancy, "lap(vel)": -nu},
    ]
    return Flow(problem.build_solver(getattr(d3, stepper)), step, laws)


def double_diffusion(shape=(32, 20), stepper="RK222", step=0.06):
    """From rest, where heat and salt have the same linear profile and can hardly be told apart."""
    coords = d3.CartesianCoordinates("x", "z")
    dist = d3.Distributor(coords, dtype=np.float64)
    flat = d3.RealFourier(coords["x"], shape[0], (0, 2), dealias=3 / 2)
    vertical = d3.ChebyshevT(coords["z"], shape[1], (0, 1), dealias=3 / 2)
    p, T, S = (dist.Field(name=name, bases=(flat, vertical)) for name in "pTS")
    v, ez = (
        dist.VectorField(coords, name="v", bases=(flat, vertical)),
        coords.unit_vector_fields(dist)[1],
    )
    taus = [dist.Field(bases=flat) for _ in range(4)]
    taus += [dist.VectorField(coords, bases=flat) for _ in range(2)]
    t1, t2, s1, s2, v1, v2 = (d3.Lift(tau, vertical.derivative_basis(1), -1) for tau in taus)
    gauge, shear = dist.Field(name="gauge"), d3.grad(v) + ez * v1
    problem = d3.IVP([p, T, S, v, gauge, *taus], namespace=locals())
    for equation in (
        "trace(shear) + gauge = 0",
        "dt(T) - 0.004*div(grad(T) + ez*t1) + t2 = -v@grad(T)",
        "dt(S) - 0.003*div(grad(S) + ez*s1) + s2 = -v@grad(S)",
        "dt(v) - 0.007*div(shear) + grad(p) - T*ez + 0.3*S*ez + v2 = -v@grad(v)",
        *(f"{name}(z=0) = {value}" for name, value in (("T", 1), ("S", 1), ("v", 0))),
        *(f"{name}(z=1) = 0" for name in "TSv"),
        "integ(p) = 0",
    ):
        problem.add_equation(equation)
    z = dist.local_grid(vertical)
    T["g"], S["g"] = 1 - z + 2e-4 * z * (1 - z) * swirl(dist, (flat, vertical), 1)["g"], 1 - z
    forces = {"grad(p)": 1, "T*ez": -1, "S*ez": 0.3, "lap(v)": -0.007}
    laws = [
        {"div(v)": 1},
        {"dt(T)": 1, "v@grad(T)": 1, "lap(T)": -0.004},
        {"dt(S)": 1, "v@grad(S)": 1, "lap(S)": -0.003},
        {"dt(v)": 1, "v@grad(v)": 1, **forces},
    ]
    return Flow(problem.build_solver(getattr(d3, stepper)), step, laws)


def stirred_box(
    shape=(48, 48), stepper="RK222", step=0.01, rotation=0.0, magnetic=False, forced=False
):
    """Periodic Navier-Stokes with a dye, and optionally rotation, a magnetic field or a forcing."""
    coords, dist, bases = periodic_box("xyz"[: len(shape)], shape)
    u, B, F = (dist.VectorField(coords, name=name, bases=bases) for name in "uBF")
    p, dye = dist.Field(name="p", bases=bases), dist.Field(name="dye", bases=bases)
    gauge, ez = dist.Field(name="gauge"), coords.unit_vector_fields(dist)[-1]

    def solenoidal(seed):
        if len(shape) == 2:
            return 0.4 * d3.skew(d3.grad(swirl(dist, bases, seed))).evaluate()["c"]
        parts = enumerate(coords.unit_vector_fields(dist))
        return (
            0.4 * d3.curl(sum(swirl(dist, bases, seed + i) * e for i, e in parts)).evaluate()["c"]
        )

    u["c"], B["c"], F["c"], dye["c"] = (
        solenoidal(0),
        solenoidal(10),
        solenoidal(20),
        swirl(dist, bases, 5)["c"],
    )
    momentum = {"dt(u)": 1, "u@grad(u)": 1, "grad(p)": 1, "lap(u)": -0.02}
    left, right = "dt(u) + grad(p) - 0.02*lap(u)", "-u@grad(u)"
    if rotation:
        right, momentum["cross(ez,u)"] = right + " - rotation*cross(ez, u)", rotation
    if magnetic:
        right, momentum["B@grad(B)"] = right + " + B@grad(B)", -1
    if forced:
        right, momentum["F"] = right + " + F", -1
    laws = [{"div(u)": 1}, momentum]
    problem = d3.IVP([u, p, B if magnetic else dye, gauge], namespace=locals())
    problem.add_equation(f"{left} = {right}")
    problem.add_equation("div(u) + gauge = 0")
    problem.add_equation("integ(p) = 0")
    if magnetic:
        problem.add_equation("dt(B) - 0.03*lap(B) = B@grad(u) - u@grad(B)")
        laws += [{"div(B)": 1}, {"dt(B)": 1, "u@grad(B)": 1, "B@grad(u)": -1, "lap(B)": -0.03}]
    else:
        problem.add_equation("dt(dye) - 0.005*lap(dye) = -u@grad(dye)")
        laws.append({"dt(dye)": 1, "u@grad(dye)": 1, "lap(dye)": -0.005})
    return Flow(problem.build_solver(getattr(d3, stepper)), step, laws, [F] if forced else [])


def gas(shape=(48, 48)):
    """An isothermal gas. Its momentum equation holds grad(rho)/rho, which no library has."""
    coords, dist, bases = periodic_box("xy", shape)
    rho, u = dist.Field(name="rho", bases=bases), dist.VectorField(coords, name="u", bases=bases)
    rho["g"] = 1 + 0.15 * swirl(dist, bases, 1)["g"]
    for along in range(2):
        u["g"][along] = 0.3 * swirl(dist, bases, 2 + along)["g"]
    problem = d3.IVP([rho, u], namespace=locals())
    problem.add_equation("dt(rho) = -div(rho*u)")
    problem.add_equation("dt(u) - 0.05*lap(u) = -u@grad(u) - grad(rho)/rho")
    laws = [{"dt(rho)": 1, "u@grad(rho)": 1, "rho*div(u)": 1}]
    return Flow(problem.build_solver(d3.RK443), 0.01, laws)


def brusselator(shape=(32, 32)):
    """Two reacting species, whose equations share their nonlinear term."""
    _, dist, bases = periodic_box("xy", shape, 20.0)
    a, b = dist.Field(name="a", bases=bases), dist.Field(name="b", bases=bases)
    a["g"], b["g"] = 1 + 0.3 * swirl(dist, bases, 1)["g"], 3 + 0.5 * swirl(dist, bases, 2)["g"]
    problem = d3.IVP([a, b], namespace=locals())
    problem.add_equation("dt(a) - 0.4*lap(a) + 4*a = 1 + a*a*b")
    problem.add_equation("dt(b) - 0.9*lap(b) - 3*a = -a*a*b")
    laws = [
        {"dt(a)": 1, "lap(a)": -0.4, "a": 4, "1": -1, "a**2*b": -1},
        {"dt(b)": 1, "lap(b)": -0.9, "a": -3, "a**2*b": 1},
    ]
    return Flow(problem.build_solver(d3.RK443), 0.01, laws)


def wave_train(size=128, modes=4, stepper="SBDF2"):
    """KdV-Burgers in 1D. With `modes=0`, a single small wave, which many equations fit."""
    coord = d3.Coordinate("x")
    dist = d3.Distributor(coord, dtype=np.float64)
    basis = d3.RealFourier(coord, size, (0, 10), dealias=3 / 2)
    h = dist.Field(name="h", bases=basis)
    single = 1e-9 * np.sin(2 * np.pi * dist.local_grid(basis) / 10)
    h["g"] = swirl(dist, (basis,), 3, modes)["g"] if modes else single

    def dx(operand):
        return d3.Differentiate(operand, coord)

    problem = d3.IVP([h], namespace=locals())
    problem.add_equation("dt(h) - 0.02*dx(dx(h)) + 0.01*dx(dx(dx(h))) = -h*dx(h)")
    laws = [{"dt(h)": 1, "h*dx(h)": 1, "dx(dx(h))": -0.02, "dx(dx(dx(h)))": 0.01}]
    return Flow(problem.build_solver(getattr(d3, stepper)), 0.002, laws)
