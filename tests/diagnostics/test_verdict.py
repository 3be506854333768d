import numpy as np
import pytest
from blocks import tilings
from diagnostics.signals import UX, UZ, T, box, datasets, layer, mesh, run, waves
from scipy.special import eval_chebyt, eval_chebyu

from turbhpc.diagnostics.analysis import DiagnosticsAnalysis
from turbhpc.diagnostics.verdict import TAIL_LIMITS
from turbhpc.discovery.relations import relation_entry
from turbhpc.grid.axes import FourierAxis, TabulatedAxis
from turbhpc.grid.domain import Domain, Field
from turbhpc.sources.archive.block import cut_along

VELOCITY = (Field("u", 1),)
SOLENOIDAL = [relation_entry({"div(u)": 1.0}, 0.0)]


def verdict(domain, *frames, **options):
    frames = [frame if isinstance(frame, dict) else {T: frame} for frame in frames]
    return run(DiagnosticsAnalysis, domain, frames, **options)[0]["verdict"]


def plume(domain, width=0.5, height=0.2):
    x, z = mesh(domain)
    return np.exp(
        -(((np.sin(np.pi * (x - 2) / 4) * 4 / np.pi) / width) ** 2) - ((z - 0.5) / height) ** 2
    )


def rolls(domain):
    x, z = np.pi * np.array(mesh(domain))
    return {UX: np.sin(x) * np.cos(z), UZ: -np.cos(x) * np.sin(z)}


def kolmogorov(limit, modes=512):
    """The 1D spectrum of Pope's model of isotropic turbulence, up to k eta = limit."""
    k = limit / modes * np.arange(1, 8 * modes)
    shells = k ** (-5 / 3) * np.exp(-5.2 * ((k**4 + 0.4**4) ** 0.25 - 0.4))
    return lambda mode: np.cumsum((shells / k)[::-1])[::-1][mode - 1]


def test_saved_spectra_match_closed_forms():
    domain = layer(32, 16)
    x, z = mesh(domain)
    field = 2 + 3 * np.cos(5 * np.pi * x / 2) + 4 * eval_chebyt(7, 2 * z - 1)
    spectra = run(DiagnosticsAnalysis, domain, [{T: field}])[1]["spectra/T"]
    assert set(spectra["x"]) == {"bulk", "z=0", "z=1"}
    for energy in spectra["x"].values():
        np.testing.assert_allclose(energy[1:], 4.5 * (np.arange(1, 16) == 5), atol=1e-12)
    np.testing.assert_allclose(spectra["z/bulk"][1:], 8.0 * (np.arange(1, 16) == 7), atol=1e-12)


@pytest.mark.parametrize("limit, share", [(1.5, TAIL_LIMITS[0]), (1.0, TAIL_LIMITS[1])])
def test_the_limits_are_those_of_kolmogorov_turbulence(limit, share):
    (tail,) = verdict(box(1024), waves(1024, kolmogorov(limit)))["measures"]["tails"]
    assert tail["share"] == pytest.approx(share, rel=0.15)


@pytest.mark.parametrize(
    "limit, status", [(2, "resolved"), (1.2, "marginal"), (0.7, "under-resolved")]
)
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_status_follows_the_resolution_in_any_unit(limit, status, unit):
    found = verdict(box(1024), unit * waves(1024, kolmogorov(limit)))
    assert (found["status"], found["under_resolved"]) == (status, status == "under-resolved")


def test_dealiased_data_is_judged_by_the_modes_in_use():
    line = waves(1536, lambda k: kolmogorov(0.7)(k) * (k < 512)).astype(np.float32)
    found = verdict(box(1536), line)
    assert found["under_resolved"]
    assert found["measures"]["tails"][0]["modes"] == 512


@pytest.mark.parametrize("cut", [(), (0,), (1,)])
@pytest.mark.parametrize(
    "size, advice", [({}, []), ({"width": 0.04}, ["refine x"]), ({"height": 0.03}, ["refine z"])]
)
def test_advice_names_only_the_coarse_axis(size, advice, cut):
    found = verdict(cut_along(layer(), cut), plume(layer(), **size))
    assert (found["advice"], found["under_resolved"]) == (advice, bool(advice))


def test_ripples_near_one_wall_are_placed_there():
    x, z = mesh(layer())
    found = verdict(
        layer(), np.sin(np.pi * x / 2) + 0.05 * np.exp(-(1 - z) / 0.02) * np.sin(22 * np.pi * x)
    )
    assert found["advice"] == ["refine x"]
    assert "near z=1" in found["reasons"][0]


@pytest.mark.parametrize("thickness, flagged", [(0.3, False), (0.08, False), (0.005, True)])
def test_walls_of_a_uniform_grid_are_not_mistaken_for_fine_scales(thickness, flagged):
    axis = TabulatedAxis.through("x", np.linspace(0, 1, 64))
    found = verdict(Domain((axis,), (Field("T"),)), np.exp(-axis.points / thickness))
    assert found["status"] == ("under-resolved" if flagged else "resolved")


def test_a_shock_is_flat_but_is_not_noise():
    assert verdict(box(256), mesh(box(256))[0])["under_resolved"]


@pytest.mark.parametrize("domain", [box(64), box(1024), layer(), box(24, 24, 24)])
@pytest.mark.parametrize("relative", [False, True])
def test_noise_is_never_under_resolution(domain, relative):
    smooth = np.sin(
        sum(2 * np.pi * p / a.length for p, a in zip(mesh(domain), domain.axes, strict=True))
    )
    for seed, level in enumerate(np.geomspace(1e-4, 10, 16)):
        noise = level * np.random.default_rng(seed).normal(size=domain.shape)
        found = verdict(domain, smooth + noise * (smooth if relative else 1))
        assert found["status"] in ("resolved", "not judged"), (level, found["reasons"])
    assert found["status"] == "not judged"


def test_noise_that_shows_only_by_a_quiet_wall_is_still_noise():
    domain = layer(48, 32)
    x, z = mesh(domain)
    field = plume(domain, width=0.17, height=0.075) + 0.02 * np.sin(np.pi * x / 2)
    clean = verdict(domain, field)
    noisy = verdict(domain, field + 1e-3 * np.random.default_rng(0).normal(size=z.shape))
    assert not any("near" in reason for reason in noisy["reasons"])
    assert noisy["advice"] == clean["advice"]


def test_a_white_tail_in_a_live_solver_is_not_noise():
    field = np.random.default_rng(0).normal(size=layer().shape)
    assert verdict(layer(), field, cost={"solver_seconds": None})["status"] == "not judged"
    assert verdict(layer(), field, cost={"solver_seconds": 1.0})["under_resolved"]


def test_noise_does_not_excuse_what_stands_above_it():
    noise = 1e-3 * np.random.default_rng(0).normal(size=layer().shape)
    assert verdict(layer(), plume(layer(), width=0.04) + noise)["advice"] == ["refine x"]


@pytest.mark.parametrize("amplitude", [1, 1e-2, 1e-3])
def test_single_precision_is_never_under_resolution(amplitude):
    field = (300 + amplitude * np.sin(sum(mesh(layer())) * np.pi / 2)).astype(np.float32)
    assert verdict(layer(), field)["advice"] == []


@pytest.mark.parametrize("value", [0.0, 300.0])
def test_constant_fields_are_not_judged(value):
    domain = layer(16, 12, (Field("T"), *VELOCITY))
    frame = dict.fromkeys(domain.components, np.full(domain.shape, value))
    found = verdict(domain, frame, step=1e-6, relations=SOLENOIDAL)
    assert (found["status"], found["advice"]) == ("not judged", [])


def test_no_frames_and_short_axes_are_not_judged():
    assert verdict(layer())["status"] == "not judged"
    assert verdict(box(4), np.arange(4.0))["status"] == "not judged"


def test_a_rough_start_is_forgotten():
    frames = [100 * plume(layer(), width=0.04)] * 2 + [plume(layer())] * 4
    assert verdict(layer(), *frames)["status"] == "resolved"


def test_a_tau_term_is_measured_and_named():
    domain = layer(32, 24, VELOCITY)
    x, z = mesh(domain)
    flow = rolls(domain)
    flow[UZ] = flow[UZ] + 0.004 * np.cos(np.pi * x) * eval_chebyt(23, 2 * z - 1)
    nodes, weights = np.polynomial.legendre.leggauss(40)
    square = weights @ (0.004 * 46 * eval_chebyu(22, nodes)) ** 2 / 4
    found = verdict(domain, flow, relations=SOLENOIDAL)
    divergence = found["measures"]["divergence"]["u"]
    # Volume means use the midpoint rule, and this term is at its largest in the cells by the walls.
    assert divergence["ratio"] == pytest.approx(np.sqrt(square / (np.pi**2 + square)), rel=0.15)
    assert divergence["tau_share"] == pytest.approx(1)
    assert found["advice"] == ["refine z"]
    assert any("tau terms" in reason for reason in found["reasons"])


def test_a_compressible_flow_is_not_blamed_for_its_divergence():
    domain = layer(32, 24, VELOCITY)
    found = verdict(domain, {**rolls(domain), UZ: np.zeros(domain.shape)})
    assert (found["status"], found["measures"]["divergence"]) == ("resolved", {})


@pytest.mark.parametrize("step, advice", [(0.05, []), (0.2, ["halve dt"])])
def test_the_courant_number(step, advice):
    domain = Domain((FourierAxis("x", 32, 0, 4), FourierAxis("z", 16, 0, 2)), VELOCITY)
    found = verdict(domain, rolls(domain), step=step)
    assert found["measures"]["courant"] == pytest.approx(8 * step)
    assert found["advice"] == advice


@pytest.mark.parametrize(
    "share, status", [(1e-6, "resolved"), (3e-5, "marginal"), (3e-4, "under-resolved")]
)
def test_the_steppers_dissipation_is_set_against_diffusion(share, status):
    shares = {"dt(T)": 1.0, "lap(T)": 1e-3}
    profile = {"z": {"position": [0.02, 0.5, 0.98], "residual": [9e-5, 1e-5, 2e-5]}}
    equation = relation_entry(shares, 1e-5, "equation", shares=shares, residual_profile=profile)
    artefacts = [
        {"name": "time-stepper dissipation", "relation": "dt(T)", "share": share},
        {"name": "time offset", "relation": "dt(T)", "share": 0.02},
    ]
    found = verdict(layer(), plume(layer()), relations=[equation], artefacts=artefacts)
    assert found["status"] == status
    assert found["advice"] == ([] if status == "resolved" else ["halve dt"])
    assert "near z = 0.02" in found["reasons"][-1]


@pytest.mark.parametrize(
    "axes",
    [box(16).axes, layer(16, 12).axes, cut_along(layer(16, 12), [1]).axes, box(10, 9, 8).axes],
)
def test_measures_do_not_depend_on_the_tiling(axes):
    domain = Domain(axes, (Field("T"), *VELOCITY))
    random = np.random.default_rng(0)
    frame = {part: random.normal(size=domain.shape) for part in domain.components}
    whole, *cut = (
        datasets(run(DiagnosticsAnalysis, domain, [frame], step=0.1, pieces=pieces)[1])
        for pieces in tilings(domain)
    )
    for saved in cut:
        assert saved.keys() == whole.keys() >= {"courant/u", "divergence/u", "spectra/T/x/bulk"}
        for name, values in saved.items():
            np.testing.assert_allclose(values, whole[name], rtol=1e-12)
