import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from numpy.polynomial import Chebyshev

from turbhpc.cases.background import with_background
from turbhpc.cases.convection import background_fields, build_solver, case_domain
from turbhpc.cases.monitor import Monitor
from turbhpc.cases.run import run_case
from turbhpc.cases.stepping import advance
from turbhpc.discovery.library import build_libraries
from turbhpc.discovery.profiles import tabulate
from turbhpc.errors import InputError
from turbhpc.parallel import Ranks
from turbhpc.sources.dedalus import library
from turbhpc.storage.folder import open_run_file
from turbhpc.study import load_study
from turbhpc.study.case import CaseSettings
from turbhpc.subgrid.samples import read_samples


def stratified(**settings):
    return CaseSettings(kind="stratified", **settings)


def grids(case):
    return np.meshgrid(*(axis.points for axis in case_domain(case).axes), indexing="ij")


def polytrope(contrast, z):
    """The temperature and the density."""
    theta = 1 + (contrast ** (-2 / 3) - 1) * z
    return theta, theta**1.5


def critical_rayleigh(contrast, k, walls="stress-free", size=32):
    """Steady onset by collocation, for the vertical velocity and the entropy. No Dedalus here."""
    z = (1 - np.cos(np.pi * np.arange(size) / (size - 1))) / 2
    basis = [Chebyshev.basis(n, domain=(0, 1)) for n in range(size)]
    values, slopes = (np.transpose([f.deriv(order)(z) for f in basis]) for order in (0, 1))
    D, one, zero = slopes @ np.linalg.inv(values), np.eye(size), np.zeros((size, size))
    theta, rho = polytrope(contrast, z)

    def weighted_slope(weight):
        return D * weight / weight[:, None]

    # The velocity is (U w) sin(kx) along x and w cos(kx) along z, which conserves mass.
    U = -weighted_slope(rho) / k
    expansion = k * U + D
    xx, zz, xz = 2 * k * U - 2 / 3 * expansion, 2 * D - 2 / 3 * expansion, D @ U - k * one
    force_x, force_z = -k * xx + weighted_slope(rho) @ xz, k * xz + weighted_slope(rho) @ zz
    resistance = 1 / (rho * theta)
    at_rest = -resistance / Chebyshev.fit(z, resistance, size - 1, domain=(0, 1)).integ(lbnd=0)(1)
    # The curl of the momentum equation, and the entropy equation.
    left = np.block(
        [
            [D @ force_x + k * force_z, zero],
            [-np.diag(at_rest), weighted_slope(rho * theta) @ D - k**2 * one],
        ]
    )
    right = np.block([[zero, -k * one], [zero, zero]])
    held = xz if walls == "stress-free" else U
    ends = [0, size - 1]
    rows = [*ends, 1, size - 2, size, 2 * size - 1]
    left[rows] = np.block(
        [[one[ends], zero[ends]], [held[ends], zero[ends]], [zero[ends], one[ends]]]
    )
    right[rows] = 0
    return 1 / np.linalg.eigvals(scipy.linalg.solve(left, right)).real.max()


def growth_rate(case):
    """Of the longest wave, once the others have died away."""
    solver = build_solver(case)
    *plane, z = grids(case)
    solver.state[1]["g"] += 1e-6 * np.cos(2 * np.pi * sum(plane) / case.aspect) * np.sin(np.pi * z)
    before = advance(solver, case.model_copy(update={"stop_time": case.stop_time - 4}))
    after = advance(solver, case)
    return np.log(after.kinetic_energy / before.kinetic_energy) / (2 * (after.time - before.time))


def test_the_eigenvalue_calculation_finds_rayleighs_onset():
    best = scipy.optimize.minimize_scalar(lambda k: critical_rayleigh(1, k), bounds=(1, 4))
    assert best.fun == pytest.approx(27 * np.pi**4 / 4, rel=1e-6)
    assert best.x == pytest.approx(np.pi / np.sqrt(2), rel=1e-3)


@pytest.mark.parametrize(
    ("contrast", "k", "settings"),
    [
        (1 + 1e-9, np.pi / np.sqrt(2), {"grid": (8, 16)}),
        (20, 4.0, {"grid": (8, 32), "walls": "no-slip", "prandtl": 2}),
        (100, 3.5, {"grid": (8, 48), "prandtl": 0.5}),
        (20, 3.0, {"grid": (8, 8, 28)}),
    ],
)
def test_convection_sets_in_at_the_critical_rayleigh_number(contrast, k, settings):
    walls = settings.get("walls", "stress-free")
    onset = 27 * np.pi**4 / 4 if contrast < 2 else critical_rayleigh(contrast, k, walls, 48)
    aspect = 2 * np.pi * np.sqrt(len(settings["grid"]) - 1) / k
    shared = {"density_contrast": contrast, "aspect": aspect, "noise": 0, "dt": 2, "stop_time": 60}
    below, above = (
        growth_rate(stratified(rayleigh=onset * factor, **shared, **settings))
        for factor in (1 - 1e-5, 1 + 1e-5)
    )
    assert below < 0 < above


def test_steady_rolls_conserve_mass_and_energy():
    """Heat leaves as fast as it enters only if viscous heating returns the work of buoyancy."""
    case = stratified(grid=(16, 28), rayleigh=8e3, aspect=2, noise=1, dt=0.4, stop_time=160)
    solver = build_solver(case)
    reading = advance(solver, case)
    d3, (_, s, u), (rho,) = library.load(), solver.state[:3], background_fields(solver, case)
    mass_source = d3.div(rho * u).evaluate()["g"]
    height = case_domain(case).axes[-1]
    walls = np.array([0.0, 1.0])
    slopes = height.interpolation(walls, 1) @ s["g", 1].mean(axis=0)
    theta, density = polytrope(20, walls)
    at_rest = 1.5 * (theta[1] - 1) / (20 - 1)

    assert np.abs(mass_source).max() < 1e-4 * np.abs(u["g"]).max()
    assert reading.nusselt > 1.1
    np.testing.assert_allclose(density * theta * slopes / at_rest, reading.nusselt, rtol=1e-3)


def test_the_solver_steps_the_documented_equations():
    case = stratified(grid=(16, 48), rayleigh=1e3, prandtl=2, noise=0)
    solver = build_solver(case)
    x, z = grids(case)
    solver.state[1]["g"] += 0.5 * np.sin(np.pi * x / 2) * np.sin(np.pi * z)
    h, states = 1e-4, []
    for dt in [0.05] * 10 + [h] * 3:
        solver.step(dt)
        states.append([field.copy() for field in solver.state[:3]])
    (_, s_before, u_before), (p, s, u), (_, s_after, u_after) = states[-3:]

    d3, (rho,) = library.load(), background_fields(solver, case)
    ex, ez = u.tensorsig[0].unit_vector_fields(solver.dist)
    theta, b = rho ** (2 / 3), 1 - 20 ** (-2 / 3)
    S = d3.grad(u) + d3.transpose(d3.grad(u)) - 2 / 3 * d3.div(u) * (ex * ex + ez * ez)
    heat = [
        (s_after - s_before) / (2 * h),
        u @ d3.grad(s),
        -case.diffusivity * d3.div(rho * theta * d3.grad(s)) / (rho * theta),
        -case.viscosity * b * d3.trace(S @ d3.grad(u)) / theta,
    ]
    momentum = [
        (u_after - u_before) / (2 * h),
        u @ d3.grad(u),
        d3.grad(p) - s * ez,
        -case.viscosity * d3.div(rho * S) / rho,
    ]
    for terms in (heat, momentum):
        values = [term.evaluate()["g", 1].copy() for term in terms]
        assert np.abs(sum(values)).max() < 1e-2 * min(np.abs(value).max() for value in values)


@pytest.mark.parametrize("thermal_walls", ["fixed-temperature", "fixed-flux"])
def test_a_gas_at_rest_stays_at_rest(thermal_walls):
    case = stratified(grid=(8, 40), rayleigh=100, noise=0, thermal_walls=thermal_walls, stop_time=1)
    solver = build_solver(case)
    assert Monitor(solver, case).read().nusselt == pytest.approx(1, rel=1e-7)
    reading = advance(solver, case)
    _, rho = polytrope(20, grids(case)[-1])
    assert reading.kinetic_energy < 1e-20
    np.testing.assert_allclose(solver.state[1]["g", 1], (20 - 1 / rho) / 19, atol=1e-7)


def test_the_background_density_reaches_the_subgrid_samples():
    case = {"grid": (16, 24), "rayleigh": 1e5, "density_contrast": 30, "spin_up": 0, "stop_time": 1}
    subgrid = {"filters": "block", "samples": 200, "every": 5}
    study = load_study("stratified", (), {"case": case, "subgrid": subgrid, "only": "subgrid"})
    result = run_case(study, Ranks.world())
    with open_run_file(result.folder) as (file, domain, _, _):
        samples = read_samples(file["subgrid/block-4-favre"], domain)

    assert domain.fields == case_domain(study.case).fields
    assert samples.roles[:3] == ("u", "rho", ("s",))
    _, rho = polytrope(30, domain.axes[-1].points)
    expected = [rho[first : first + 4].mean() for first in samples["anchor"][:, -1]]
    assert len(samples) > 100
    np.testing.assert_allclose(samples["density"], expected, rtol=1e-10)


def test_discovery_gets_the_background_as_a_profile_and_nothing_that_mimics_it():
    study = with_background(load_study("stratified", ["case.density_contrast=30"]))
    domain = case_domain(study.case)
    libraries = build_libraries(domain, study.discovery).by_rank.values()
    names = [term.name for terms in libraries for term in terms]
    assert {"h*dz(s)", "grad(p)"} <= set(names)
    assert not {"p*ez", "p**2*ez"} & set(names)
    assert not [name for name in names if "rho" in name]
    _, h = tabulate(domain, "h", study.discovery.profiles["h"])
    z = domain.axes[-1].points
    slope = np.log(polytrope(30, z + 1e-6)[1] / polytrope(30, z - 1e-6)[1]) / 2e-6
    np.testing.assert_allclose(h, slope, rtol=1e-7)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["case.density_contrast=50"], "only with case.kind = 'stratified'"),
        (["case.kind=stratified", "case.density_contrast=1"], "density_contrast.*greater than 1"),
    ],
)
def test_an_unfit_density_contrast_is_refused(assignments, message):
    with pytest.raises(InputError, match=message):
        load_study(None, assignments)
