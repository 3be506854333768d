"""Closures as terms of a Dedalus problem, against closed forms and an oracle."""

import itertools

import numpy as np
import pytest
from les.grids import Flow, d3, on_grid

import turbhpc
from turbhpc.cases.convection import build_solver
from turbhpc.closures.classical import C_S, TURBULENT_PRANDTL, Smagorinsky
from turbhpc.closures.interface import Closure, Needs
from turbhpc.closures.resolved import central_gradient
from turbhpc.coupling.spectral import Spectral, stacked
from turbhpc.errors import BlowUpError
from turbhpc.les.cutoff import Cutoff
from turbhpc.les.oracle import drifts
from turbhpc.study.case import CaseSettings


class Spy(Closure):
    name, needs = "spy", Needs(stencil=5, derivatives=2)

    def predict(self, samples, field=None):
        self.samples = samples
        return np.ones((len(samples), 2 if field else 3))


# No closure holds the viscous heating of the filtered scales, so the gas has hardly any viscosity.
@pytest.mark.parametrize(
    ("fluid", "cap"), [({}, 1e-9), ({"kind": "stratified", "rayleigh": 1e12}, 1e-4)]
)
def test_fed_the_exact_terms_a_coarse_run_follows_the_filtered_fine_one(fluid, cap):
    case = CaseSettings(grid=(24, 32), aspect=2, timestepper="SBDF2", dt=0.04, **fluid)
    fine = build_solver(case)
    scalar = fine.state[1]
    x, z = fine.dist.local_grids(*scalar.domain.bases)
    waves = sum(np.sin(n * np.pi * x + n**2) for n in range(1, 7))
    scalar["g"] = 1 - z + 0.2 * np.sin(np.pi * z) * waves
    *_, [drift] = itertools.islice(drifts(fine, case, [(8, 32)]), 25)
    assert drift.oracle < cap and drift.no_model > 0.3


def test_the_cutoff_keeps_resolved_modes_and_wall_values_and_gives_the_exact_stress():
    fine, coarse = Flow((16, 24), walls=True), Flow((8, 8), walls=True)
    cutoff = Cutoff(Spectral(fine.c), Spectral(coarse.c))
    x, z = fine.points
    fine.set(np.cos(3 * x) + z * np.cos(5 * x), np.cos(5 * x), np.exp(-2 * z))
    state = stacked([fine.v, fine.c], 2)
    filtered, (x, z) = cutoff(state), coarse.points
    assert np.allclose(cutoff.coarse.values(filtered)[:2], [np.cos(3 * x) + 0 * z, 0 * x * z])
    coarse.c["c"] = filtered[2]
    for wall in (0, 2 * np.pi):
        assert np.allclose(on_grid(coarse.c(z=wall)), np.exp(-2 * wall))
    xx, zz, xz = cutoff.coarse.values(cutoff.transport(state))[:3]
    assert np.allclose(xx, z * np.cos(2 * x) + z**2 / 2) and np.allclose(zz, 0.5)
    assert np.allclose(xz, (np.cos(2 * x) + z) / 2)


def test_every_cell_is_described_and_nothing_crosses_a_wall():
    flow, spy = Flow((8, 8), walls=True), Spy()
    x, z = flow.points
    flow.set(z**2 + np.sin(x), 3 * z, z**3)
    subgrid = turbhpc.couple(flow.problem, spy, trace=True)
    stress, flux = subgrid.flux(flow.v), subgrid.flux(flow.c)
    assert np.allclose(on_grid(stress)[0, 0], 1) and np.allclose(on_grid(flux)[0], 1)
    for wall in (0, 2 * np.pi):
        assert np.allclose([on_grid(stress(z=wall))[0, 1], on_grid(flux(z=wall))[1]], 0)

    samples = spy.samples
    x, z = samples["position"].T
    assert len(samples) == 64 and np.allclose(samples["width"].prod(axis=1).sum(), 4 * np.pi**2)
    # A parabola is extrapolated exactly, also two cells beyond a wall.
    xs, zs = (samples["position"][..., None] + samples["offsets"]).swapaxes(0, 1)
    assert np.allclose(samples["velocity"][:, 0], zs[:, None] ** 2 + np.sin(xs)[..., None])
    assert np.allclose(central_gradient(samples)[:, 0, 1], 2 * z)
    assert np.allclose(samples["gradient"][:, 0].T, [np.cos(x), 2 * z])
    assert np.allclose(samples["derivative2"][:, 0].T, [-np.sin(x), 0 * x, 2 + 0 * x])
    assert np.allclose(samples["derivative2:c"][:, 2], 6 * z)


def test_smagorinsky_in_a_shear_has_its_closed_form_and_sums_add():
    flow = Flow((4, 4, 32), walls=False)
    z, width = flow.points[-1], 2 * np.pi / (4 * 4 * 32) ** (1 / 3)
    flow.set(np.sin(z), 0, 0, np.sin(z))
    step = 2 * np.pi / 32
    shear = np.cos(z) * np.sin(step) / step
    expected = -2 * C_S * width**2 * abs(shear) * shear
    subgrid = turbhpc.couple(flow.problem, "smagorinsky+smagorinsky")
    stress, flux = on_grid(subgrid.flux(flow.v)), on_grid(subgrid.flux(flow.c))
    assert np.allclose([stress[0, 2], stress[2, 0], TURBULENT_PRANDTL * flux[2]], expected)
    assert np.allclose(np.trace(stress), 0)


@pytest.mark.parametrize("walls", [False, True])
def test_the_tendency_is_minus_the_divergence_of_the_flux(walls):
    flow = Flow((4, 6, 8), walls).randomise()
    subgrid = turbhpc.couple(flow.problem, "gradient")
    for field in (flow.v, flow.c):
        expected = -on_grid(d3.div(subgrid.flux(field)))
        assert abs(expected).max() > 0.01 and np.allclose(
            on_grid(subgrid.tendency(field)), expected
        )


def test_dynamic_smagorinsky_is_germano_and_lilly_s():
    flow, size = Flow((8, 8), walls=False), 12
    k = np.array(np.meshgrid(*[np.fft.fftfreq(size, 1 / size)] * 2, indexing="ij"))

    def cut(values, below):
        return np.fft.ifft2(np.fft.fft2(values) * (abs(k) < below).all(axis=0)).real

    def terms(v):
        slopes = np.fft.ifft2(1j * k[:, None] * np.fft.fft2(v)).real
        strain = (slopes + slopes.swapaxes(0, 1)) / 2
        strain -= np.eye(2)[..., None, None] * np.trace(strain) / 2
        return v[:, None] * v, -2 * np.sqrt(2 * (strain**2).sum(axis=(0, 1))) * strain

    subgrid, factors = turbhpc.couple(flow.problem, "smagorinsky-dynamic"), []
    flow.randomise()
    for _ in range(2):  # The opposite flow has the opposite coefficient.
        flow.v["c"] *= -1
        flow.v.change_scales(1.5)
        v = flow.v["g"].copy()
        (product, model), (wide_product, wide_model) = terms(v), terms(cut(v, 2))
        resolved, difference = cut(product, 2) - wide_product, 4 * wide_model - cut(model, 2)
        factors.append(max(0, np.vdot(resolved, difference) / np.vdot(difference, difference)))
        assert np.allclose(subgrid.flux(flow.v).evaluate()["g"], factors[-1] * cut(model, 4))
    assert max(factors) > 1e-4 and min(factors) == 0


def burgers(closure):
    flow = Flow((8, 8), walls=False)
    x, z = flow.points
    flow.set(np.sin(z) + np.cos(x), np.sin(x + z), np.cos(2 * x))
    subgrid = flow.problem.namespace["subgrid"] = turbhpc.couple(flow.problem, closure)
    for name in "vc":
        flow.problem.add_equation(f"dt({name}) = -v@grad({name}) + subgrid.tendency({name})")
    return flow, subgrid, flow.problem.build_solver(d3.RK443)


def test_once_a_step_is_of_second_order():
    def final(steps, held):
        flow, subgrid, solver = burgers("gradient")
        if held:
            subgrid.once_a_step(solver)
        for _ in range(steps):
            solver.step(0.4 / steps)
        return flow.v["c"]

    coarse, fine = (abs(final(steps, True) - final(steps, False)).max() for steps in (8, 16))
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.15) and fine < 1e-3


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_blow_up_names_the_model_and_the_time():
    *_, solver = burgers(Smagorinsky("backwards", c_s=-1))
    with pytest.raises(BlowUpError, match=r"'smagorinsky-backwards' blew up before t = ") as caught:
        for _ in range(100):
            solver.step(0.05)
    assert 0 < caught.value.time == solver.sim_time


def test_bad_couplings_are_refused():
    flow = Flow((8, 8), walls=False)
    for problem, closure, options, message in [
        (flow.problem, "smagorinksy", {}, "nearest valid name is 'smagorinsky'"),
        (flow.problem, "invariant", {}, "must be trained first"),
        (flow.problem, "no/such.safetensors", {}, "is not a model file"),
        (flow.problem, [], {}, "needs a closure"),
        (flow.problem, None, {}, "needs a closure"),
        (flow.problem, "vreman", {"velocity": "w"}, "no vector field 'w'"),
        (flow.v, "vreman", {}, "takes a Dedalus IVP"),
    ]:
        with pytest.raises(turbhpc.InputError, match=message):
            turbhpc.couple(problem, closure, **options)
    with pytest.raises(turbhpc.InputError, match="transports v, and not 'c'"):
        turbhpc.couple(flow.problem, "vreman", scalars=[]).tendency(flow.c)
