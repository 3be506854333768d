import functools
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from blocks import ArrayBlock, tilings

import turbhpc
from turbhpc.errors import InputError
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Component, Domain, Field
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.meanfield.analysis import MeanFieldAnalysis
from turbhpc.meanfield.findings import findings
from turbhpc.meanfield.language import Reader
from turbhpc.meanfield.layout import choose_layout
from turbhpc.meanfield.planes import Profiles
from turbhpc.meanfield.record import Record, Recording
from turbhpc.pipeline.packing import pack, unpack
from turbhpc.runs.analyses import selected_names
from turbhpc.study import Study, load_study

LAYER = Domain(
    (FourierAxis("x", 8, 0, 2), FourierAxis("y", 6, 0, 1), ChebyshevAxis("z", 16, 0, 1)),
    (Field("u", 1), Field("T"), Field("p")),
)
NU, KAPPA = 0.01, 0.02
KNOWN = {"stress": [-0.4, -0.6, -12], "flux": [-1.4, -6], "variance": [-1.3, -2]}


def manufactured(rng, noise):
    """Profiles whose unclosed terms are the default ones with the KNOWN coefficients."""
    z = LAYER.axes[2].fine.points
    length, modes = np.minimum(z, 1 - z), np.sin(np.pi * np.outer([1, 2, 3], z))
    root = rng.normal(size=(4, 4, 3)) @ modes
    moment = np.einsum("acz,bcz->abz", root, root)
    speed, unclosed = np.sqrt(moment[:3, :3].trace()), np.empty_like(moment)
    deviator = moment[:3, :3] - speed**2 * np.eye(3)[..., None] / 3
    unclosed[:3, :3] = -speed / length * (0.4 * moment[:3, :3] + 0.6 * deviator)
    unclosed[:3, :3] -= 12 * NU * moment[:3, :3] / length**2
    flux_rate = 1.4 * speed / length + 6 * (NU + KAPPA) / 2 / length**2
    unclosed[:3, 3] = unclosed[3, :3] = -flux_rate * moment[:3, 3]
    unclosed[3, 3] = -(1.3 * speed / length + 2 * KAPPA / length**2) * moment[3, 3]

    def frame():
        production, pressure, gradients, laplacian = 20 * rng.normal(size=(4, 4, 4, 3)) @ modes
        pressure[:, 3], spreading = 0, np.array([NU, NU, NU, KAPPA])[:, None]
        target = unclosed * (1 + noise * rng.normal(size=moment.shape))
        advection = production - pressure - spreading * gradients - target / 2
        rate = spreading * laplacian - advection - pressure
        rate[:, 2] += 3 * moment[:, 3]
        return Profiles(
            moment, rate, advection, laplacian, pressure, gradients, production, 0 * rate
        )

    return frame


def found_in(frame, count, **settings):
    study, recording = load_study(options={"meanfield": settings}), Recording()
    for number in range(count):
        recording.add(number, frame())
    with h5py.File("profiles.h5", "w") as file:
        recording.save(file)
        found = findings(file, choose_layout(LAYER, study), study, strict=True)
    return json.loads(json.dumps(found, allow_nan=False))


def test_manufactured_profiles_give_their_constants():
    found = found_in(manufactured(np.random.default_rng(0), 0), 3)
    truth = {"viscosity": NU, "diffusivity": KAPPA, "buoyancy": 3, "background": 0}
    assert found["constants"] == pytest.approx(truth, abs=1e-10)
    for name, coefficients in KNOWN.items():
        fit = found["closures"][name]
        assert list(fit["terms"].values()) == pytest.approx(coefficients, rel=1e-8)
        assert max(fit["residual"], fit["held_out_residual"]) < 1e-9
        assert found["budgets"][name]["imbalance"] < 1e-12
    assert not found["notes"]


def test_standard_errors_match_the_scatter():
    scores = []
    for seed in range(5):
        fits = found_in(manufactured(np.random.default_rng(seed), 0.3), 40)["closures"]
        for name, truth in KNOWN.items():
            values, errors = (np.array([*fits[name][key].values()]) for key in ("terms", "stderr"))
            scores += [*(values - truth) / errors]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.7


def test_budgets_that_do_not_close_give_no_constants_unless_they_are_known():
    rng = np.random.default_rng(0)
    profiles = manufactured(rng, 0)()
    forced = profiles._replace(rate=profiles.rate + 50 * rng.normal(size=profiles.rate.shape))
    found = found_in(lambda: forced, 1)
    assert found["constants"] == found["closures"] == {}
    assert "do not close" in found["notes"][0]
    fit = found_in(lambda: forced, 1, viscosity=NU, diffusivity=KAPPA)["closures"]["flux"]
    assert list(fit["terms"].values()) == pytest.approx(KNOWN["flux"])
    assert fit["held_out_residual"] is None


def test_a_viscosity_that_is_lost_in_a_small_imbalance_is_withheld():
    rng = np.random.default_rng(0)
    profiles = manufactured(rng, 0)()
    error = rng.normal(size=profiles.rate.shape) * abs(profiles.rate).mean() / 100
    found = found_in(lambda: profiles._replace(rate=profiles.rate + error), 1)
    assert found["constants"] == {}
    assert "well enough to show the viscosity" in found["notes"][0]


def test_terms_that_miss_or_repeat_are_flagged():
    frame = manufactured(np.random.default_rng(0), 0)
    assert "no constants of the flow" in found_in(frame, 2, stress="delta_ij")["notes"][0]
    for terms, message in [(["Q", "2*Q"], r"'2\*Q' is zero or a sum"), ("log(-Q)", "not finite")]:
        with pytest.raises(InputError, match=message):
            found_in(frame, 2, variance=terms)


def test_the_record_is_bounded_keeps_the_mean_and_resumes():
    values, recording = np.random.default_rng(0).normal(size=(203, 8, 1, 1, 1)), Recording()
    for time, profiles in enumerate(values):
        recording.add(time, Profiles(*profiles))
        if time == 100:
            state, recording = unpack(pack(recording.state())), Recording()
            recording.restore(state)
    with h5py.File("profiles.h5", "w") as file:
        recording.save(file)
        record = Record.read(file)
    assert record.frames.tolist() == [16] * 12 + [11]
    np.testing.assert_allclose(record.mean(), values.mean(axis=0))


def test_profiles_depend_neither_on_the_pieces_nor_on_an_offset():
    rng = np.random.default_rng(0)
    arrays = {part: rng.normal(size=LAYER.shape) for part in LAYER.components}

    def gathered(tiling):
        analysis, stamp = MeanFieldAnalysis(LAYER, Study()), Stamp(0, 0)
        shares = [analysis.reduce(Frame(stamp, ArrayBlock(LAYER, arrays, *b))) for b in tiling]
        analysis.collect(stamp, functools.reduce(analysis.merge, shares[::-1]))
        return Profiles(*analysis.state()[2][0])

    whole, *cut = map(gathered, tilings(LAYER))
    for profiles in cut:
        np.testing.assert_allclose(profiles, whole, atol=1e-9)
    arrays[Component("T")] += 1e6
    np.testing.assert_allclose(gathered(list(tilings(LAYER))[-1]).moment, whole.moment, atol=1e-8)


def test_a_decaying_vortex_from_arrays_to_the_command(closure):
    t, x, z = np.meshgrid(np.arange(12) / 20, *[np.arange(16) * np.pi / 8] * 2, indexing="ij")
    decay = np.exp(-2 * 0.1 * t)
    arrays = {
        "ux": np.cos(x) * np.sin(z) * decay,
        "uz": -np.sin(x) * np.cos(z) * decay,
        "p": -(np.cos(2 * x) + np.cos(2 * z)) / 4 * decay**2,
    }
    layout = {
        "axes": "t,x,z",
        "periodic": ["x", "z"],
        "extent": dict.fromkeys("xz", (0, 2 * np.pi)),
    }
    fields = {"u": ["ux", "uz"], "p": "p"}
    turbhpc.analyze(arrays, fields=fields, dt=0.05, only="meanfield", output="run", **layout)
    terms = "--stress nu*R*delta_ij --stress nu*R_ij --set meanfield.closes=dissipation"
    assert "stress: dissipation =" in closure(f"meanfield run {terms}")
    before = Path("run/summary.json").read_text()
    found = json.loads(before)["meanfield"]
    assert found["constants"] == pytest.approx({"viscosity": 0.1})
    expected = {"nu*R*delta_ij": -2, "nu*R_ij": 0}
    assert found["closures"]["stress"]["terms"] == pytest.approx(expected, abs=1e-6)
    assert "needs the free indices i, j" in closure("meanfield run --stress R", expect=2)
    assert "run the analysis again" in closure("meanfield run --set meanfield.scalar=p", expect=2)
    assert Path("run/summary.json").read_text() == before


def test_it_runs_only_when_asked_and_says_at_once_what_it_lacks():
    assert "meanfield" not in selected_names(Study())
    walled = Domain((ChebyshevAxis("x", 8, 0, 1), LAYER.axes[2]), LAYER.fields)
    for domain, settings, message in [
        (LAYER, {"flux": "sqrt(R)*G_i"}, "there is no 'G_i'"),
        (LAYER, {"scalar": "TT"}, "nearest valid name is 'T'"),
        (Domain(LAYER.axes, LAYER.fields[:2]), {}, "need a pressure"),
        (Domain(LAYER.axes, (*LAYER.fields, Field("S"))), {}, "any of T, S"),
        (walled, {}, "must then be periodic"),
    ]:
        with pytest.raises(InputError, match=message):
            MeanFieldAnalysis(domain, load_study(options={"meanfield": settings}))


@pytest.fixture(scope="module")
def language():
    levels = LAYER.axes[2]
    rng = np.random.default_rng(0)
    R, F = rng.normal(size=(3, 3, 16)), rng.normal(size=(3, 16))
    return Reader({("R", 2): R, ("F", 1): F, ("z", 0): levels.points}, (*"xyz",), levels), R, F


def test_index_notation(language):
    reader, R, F = language
    z = LAYER.axes[2].points
    for text, indices, expected in [
        ("R_ik*R_kj - R_ji", "ij", np.einsum("ikz,kjz->ijz", R, R) - R.swapaxes(0, 1)),
        ("R_kk*R_zi/-2", "i", R.trace() * R[2] / -2),
        ("max(F_k*F_k, 1)**(3/2)", "", np.maximum((F * F).sum(0), 1) ** 1.5),
        ("dz(z**3)*F_i", "i", 3 * z**2 * F),
    ]:
        np.testing.assert_allclose(reader.read(text, indices), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('made', 'w')", "use names, numbers"),
        ("z.real", "use names, numbers"),
        ("[z for z in z]", "use names, numbers"),
        ("print(z)", "not a function"),
        ("sqrt(F_i)", "no free index"),
        ("z/F_i", "no free index"),
        ("F_i + z", "it adds a part"),
        ("F_q", "is no axis"),
        ("z^2", r"written with \*\*"),
        ("min(z)", "takes 2"),
        ("-" * 100 + "z", "nested"),
    ],
)
def test_bad_terms_are_refused_and_never_run(language, text, message):
    with pytest.raises(InputError, match=message):
        language[0].read(text, "")
    assert not Path("made").exists()
