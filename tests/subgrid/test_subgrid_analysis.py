import functools
import json

import h5py
import numpy as np
import pytest
from blocks import ArrayBlock, tilings
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.closures.analysis import SubgridAnalysis
from turbhpc.errors import InputError, UnsupportedError
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.grid.domain import Component, Domain, Field
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.study import load_study
from turbhpc.subgrid.reservoir import Reservoir, shuffled
from turbhpc.subgrid.roles import Roles, choose_roles
from turbhpc.subgrid.samples import read_samples

PLANE = Domain(
    (FourierAxis("x", 30, 0, 2), ChebyshevAxis("z", 21, 0, 1)),
    (Field("u", 1), Field("T"), Field("p")),
)
CUBE = Domain(
    (
        FourierAxis("x", 14, 0, 1),
        FourierAxis("y", 12, 0, 1),
        TabulatedAxis.through("z", np.linspace(1, 2, 26) ** 2),
    ),
    (Field("u", 1), Field("T"), Field("rho")),
)


def settings(**options):
    return load_study(options={"subgrid": options})


def noise(domain, seed=0):
    rng = np.random.default_rng(seed)
    return {part: rng.uniform(5, 6, domain.shape) for part in domain.components}


def run(domain, snapshots, tiling=((None, None),), fresh_workers=False, live=False, **options):
    """The saved samples by name, and the summary."""
    study = settings(**options)
    root = SubgridAnalysis(domain, study)
    for number, arrays in enumerate(snapshots):
        stamp = Stamp(10 * number, number / 2, step=0.01, live=live)
        worker = SubgridAnalysis(domain, study) if fresh_workers else root
        shares = [worker.reduce(Frame(stamp, ArrayBlock(domain, arrays, *b))) for b in tiling]
        root.collect(stamp, functools.reduce(root.merge, shares[::-1]))
    summary = {"closures": [], "notes": []}
    with h5py.File("run.h5", "w") as file:
        root.save(file)
        SubgridAnalysis.summarise(file, domain, study, summary)
        json.dumps(summary, allow_nan=False)
        return {name: read_samples(file[name], domain) for name in file}, summary


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, samples in expected.items():
        for column in samples.rows.dtype.names:
            difference = abs(actual[name][column] - samples[column]).max()
            assert difference <= 1e-12 * abs(samples[column]).max(), (name, column)


@pytest.mark.parametrize("favre", [False, True])
def test_samples_match_numpy(favre):
    arrays = noise(CUBE)
    sets, _ = run(CUBE, [arrays], filters="block", samples=20)
    samples = sets["block-4" + "-favre" * favre]
    assert len(samples) == 20
    for row in samples.rows:
        cells = [
            np.arange(a - 4, a + 8) % n for a, n in zip(row["anchor"], CUBE.shape, strict=True)
        ]
        assert (np.diff(cells[2]) == 1).all()
        *values, rho = (
            array[np.ix_(*cells)].reshape(3, 4, 3, 4, 3, 4) for array in arrays.values()
        )
        weight = rho if favre else np.ones_like(rho)
        means = (weight * values).sum(axis=(2, 4, 6)) / weight.sum(axis=(1, 3, 5))
        centre = np.array(values)[:, 1, :, 1, :, 1].reshape(4, -1)
        c = np.cov(centre, aweights=weight[1, :, 1, :, 1].ravel(), bias=True)
        z = CUBE.axes[2].points[cells[2]].reshape(3, 4)
        for column, expected in {
            "velocity": means[:3],
            "stencil:T": means[3],
            "stress": [c[0, 0], c[1, 1], c[2, 2], c[0, 1], c[0, 2], c[1, 2]],
            "flux:T": c[3, :3],
            "density": rho[1, :, 1, :, 1].mean(),
        }.items():
            np.testing.assert_allclose(row[column], expected, rtol=0, atol=1e-13)
        assert row["position"][2] + row["offsets"][2] == pytest.approx(z.mean(axis=1))
        assert row["variance"][2] == pytest.approx(z[1].var())


def test_the_solar_papers_lattice():
    domain = Domain((FourierAxis("x", 64, 0, 1), FourierAxis("y", 38, 0, 1)), (Field("u", 1),))
    sets, _ = run(domain, [noise(domain)], filters="block", shift=False)
    anchors = sorted(map(tuple, sets["block-4"]["anchor"]))
    assert anchors == [(x, y) for x in (4, 16, 28, 40, 52) for y in (4, 16, 28)]


def test_favre_gradient_is_that_of_the_favre_mean():
    axes = tuple(TabulatedAxis.through(name, np.arange(16.0)) for name in "xz")
    domain = Domain(axes, (Field("u", 1), Field("rho")))
    x, z = np.mgrid[:16.0, :16.0]
    arrays = dict(zip(domain.components, [z, 2 * x, 1 + z], strict=True))
    samples = run(domain, [arrays], filters="block")[0]["block-4-favre"]
    # The Favre mean of z is c + variance / (1 + c), at the centre c.
    slope = 1 - 1.25 / (1 + samples["position"][:, 1]) ** 2
    assert samples["gradient"][:, 0, 1] == pytest.approx(slope)
    assert samples["gradient"][:, 1, 0] == pytest.approx(2)
    higher = run(domain, [arrays], filters="block", derivatives=3)[0]["block-4-favre"]
    shifted = 1 + higher["position"][:, 1]
    assert higher["derivative2"][:, 0, 2] == pytest.approx(2.5 / shifted**3)
    assert higher["derivative3"][:, 0, 3] == pytest.approx(-7.5 / shifted**4)


def test_only_the_gaussian_holds_second_derivatives_and_they_are_the_filtered_ones():
    axes = FourierAxis("x", 48, 0, 2 * np.pi), ChebyshevAxis("z", 32, 0, 1)
    domain = Domain(axes, (Field("u", 1), Field("T")))
    x, z = np.meshgrid(*(axis.points for axis in axes), indexing="ij")
    arrays = dict(zip(domain.components, [np.sin(2 * x) * z, z**3, np.cos(x) * z**2], strict=True))
    sets, _ = run(domain, [arrays], samples=50)
    assert [sets[f"{kind}-4"].derivatives for kind in ("block", "box", "gaussian")] == [1, 1, 2]
    samples = sets["gaussian-4"]
    (x, z), (spread, height) = samples["position"].T, samples["variance"].T
    sin, cos = np.exp(-spread / 2) * [np.sin(x), np.cos(x)]
    expected = np.transpose([-cos * (z**2 + height), -2 * sin * z, 2 * cos])
    np.testing.assert_allclose(samples["derivative2:T"], expected, atol=1e-5)
    np.testing.assert_allclose(samples["derivative2"][:, 1].T, [0 * z, 0 * z, 6 * z], atol=1e-9)


@pytest.mark.parametrize(
    ("domain", "options"),
    [
        (PLANE, {"widths": [2, 3], "stencil": 5, "inputs": "p"}),
        (PLANE, {"shift": False}),
        (CUBE, {}),
    ],
)
def test_samples_do_not_depend_on_the_pieces(domain, options):
    snapshots = [noise(domain, seed) for seed in range(3)]
    expected, _ = run(domain, snapshots, samples=40, **options)
    for tiling in list(tilings(domain))[1:]:
        assert_same(run(domain, snapshots, tiling, samples=40, **options)[0], expected)


def test_what_a_worker_has_seen_does_not_change_the_sample():
    snapshots = [noise(PLANE, seed) for seed in range(7)]
    expected, summary = run(PLANE, snapshots, samples=31)
    assert_same(run(PLANE, snapshots, fresh_workers=True, samples=31)[0], expected)
    assert sorted(np.unique(expected["box-4"]["time"], return_counts=True)[1]) == [4] * 4 + [5] * 3
    assert summary["subgrid"] == {"cap": 31, "samples": dict.fromkeys(expected, 31)}


def test_a_limit_per_snapshot_keeps_the_front_of_each_draw():
    snapshots = [noise(PLANE, seed) for seed in range(2)]
    expected, _ = run(PLANE, snapshots, samples=20)
    assert_same(run(PLANE, snapshots, per_snapshot=10)[0], expected)


def test_every_piece_makes_the_same_fetches_and_none_twice():
    class Counting(ArrayBlock):
        def fetch(self, component, box, fine=False):
            calls[-1].append((component, fine))
            return super().fetch(component, box, fine)

    calls, analysis = [], SubgridAnalysis(PLANE, settings(widths=[2, 4], samples=5))
    for boxes in list(tilings(PLANE))[-1]:
        calls.append([])
        analysis.reduce(Frame(Stamp(0, 0), Counting(PLANE, noise(PLANE), *boxes)))
    assert all(sequence == calls[0] for sequence in calls)
    assert len(calls[0]) == len(set(calls[0])) == 6


@given(st.integers(1, 3000), st.integers(0, 99))
def test_the_draw_is_a_permutation_with_stable_prefixes(total, seed):
    order = shuffled(total, total + 5, seed)
    assert sorted(order) == list(range(total))
    assert (shuffled(total, total // 3, seed) == order[: total // 3]).all()


def test_the_draw_is_uniform():
    drawn = np.array(np.unravel_index(shuffled(512**3, 51200, 0), (512,) * 3))
    for counts in map(np.bincount, drawn):
        assert 0.8 < counts.var() / counts.mean() < 1.2


def test_more_frames_than_samples_are_covered_evenly():
    reservoir = Reservoir(100, seed=0)
    for number in range(1000):
        reservoir.add(number, np.full(3, number))
    kept = np.concatenate(reservoir.tables())
    assert len(kept) == len(set(kept)) == 100
    assert np.bincount(kept // 250).min() > 12


def test_scores_are_on_later_snapshots_and_fits_on_earlier_ones():
    def rescaled(snapshots):
        sets, summary = run(PLANE, snapshots, filters="block", samples=400)
        entry = next(e for e in summary["closures"] if e["variant"] == "rescaled")
        return sets["block-4"], entry

    snapshots = [noise(PLANE, seed) for seed in range(4)]
    samples, entry = rescaled(snapshots)
    assert entry["samples"] == 100
    assert entry.keys() == {"model", "variant", "target", "filter", "width", "samples", "scores"}
    # Flows at rest earlier leave nothing to fit, so the factor stays 1.
    at_rest = [dict.fromkeys(PLANE.components, np.zeros(PLANE.shape))] * 3
    assert rescaled([*at_rest, snapshots[3]])[1]["scores"]["mse"] != entry["scores"]["mse"]
    assert [set(part["time"]) for part in samples.split(0.25)] == [{0, 0.5, 1}, {1.5}]


def test_one_snapshot_is_noted_and_nothing_is_fitted_on_it():
    _, summary = run(PLANE, [noise(PLANE)])
    assert any("one snapshot" in note for note in summary["notes"])
    assert "rescaled" not in {entry["variant"] for entry in summary["closures"]}
    assert {entry.get("field") for entry in summary["closures"]} == {None, "T"}


@pytest.mark.parametrize("value", [0.0, 3.3])
def test_uniform_fields_have_no_r2(value):
    _, summary = run(PLANE, [dict.fromkeys(PLANE.components, np.full(PLANE.shape, value))] * 2)
    for entry in summary["closures"]:
        assert entry["scores"]["mse"] == pytest.approx(0, abs=1e-40)
        assert entry["scores"]["r2"] is entry["scores"]["correlation"] is None


def test_a_density_that_rings_below_zero_on_the_fine_grid_is_noted():
    arrays = noise(CUBE)
    arrays[Component("rho")][3, 5] = 1e6
    _, summary = run(CUBE, [arrays], filters="box", samples=100)
    assert any("density is not positive" in note for note in summary["notes"])


def test_a_guessed_density_that_is_not_positive_is_dropped_with_a_note():
    snapshots = [noise(CUBE, seed) for seed in range(3)]
    snapshots[1][Component("rho")][0, 0, 0] = -2
    expected, _ = run(CUBE, snapshots, filters="block", density="", scalars="T", samples=30)
    sets, summary = run(CUBE, snapshots, list(tilings(CUBE))[1], filters="block", samples=30)
    assert_same(sets, expected)
    assert sets["block-4"].roles == Roles("u", None, ("T",))
    assert sets["block-4"].rows.dtype == expected["block-4"].rows.dtype
    assert any("'rho' reaches -2 at t = 0.5" in note for note in summary["notes"])


@pytest.mark.parametrize(
    ("options", "count"), [({}, 26), ({"samples": 90}, 90), ({"per_snapshot": 50}, 50)]
)
def test_beside_a_solver_a_snapshot_gives_few_samples_unless_more_are_asked_for(options, count):
    sets, _ = run(PLANE, [noise(PLANE)], live=True, filters="block", **options)
    assert len(sets["block-4"]) == count


def test_an_archive_that_knows_the_time_step_is_not_bounded_like_a_solver():
    sets, _ = run(PLANE, [noise(PLANE)], filters="block")
    assert len(sets["block-4"]) == 30 * (21 - 11)


@pytest.mark.parametrize("filters", ["block", "gaussian"])
def test_bad_values_name_field_and_time(filters):
    arrays = noise(CUBE)
    arrays[Component("rho")][0, 0, 0] = 0
    with pytest.raises(InputError, match=r"'rho' must be positive, but reaches 0 at t = 0\.5"):
        run(CUBE, [noise(CUBE), arrays], filters=filters, density="rho", samples=5)
    arrays[Component("T")][:] = np.nan
    with pytest.raises(InputError, match="'T' is not finite at t = 0"):
        run(CUBE, [arrays], filters=filters, density="", samples=5)


@pytest.mark.parametrize(
    ("vectors", "scalars", "options", "expected"),
    [
        ("wind", "Pressure heat", {}, Roles("wind", None, ("heat",))),
        ("B u", "p rho T S", {}, Roles("u", "rho", ("T", "S"))),
        ("a b", "n p", {"velocity": "b", "density": "n", "scalars": "p"}, Roles("b", "n", ("p",))),
        ("u", "rho T", {"density": ""}, Roles("u", None, ("rho", "T"))),
        ("u B", "T", {"scalars": [], "inputs": ["B", "u"]}, Roles("u", None, (), ("B",))),
    ],
)
def test_roles(vectors, scalars, options, expected):
    fields = [Field(name, 1) for name in vectors.split()] + list(map(Field, scalars.split()))
    assert choose_roles(Domain(PLANE.axes, tuple(fields)), settings(**options).subgrid) == expected


@pytest.mark.parametrize(
    ("domain", "options", "error", "message"),
    [
        (Domain(PLANE.axes[:1], PLANE.fields), {}, UnsupportedError, "2 or 3 axes"),
        (Domain(PLANE.axes, (Field("T"),)), {}, UnsupportedError, "no vector field"),
        (Domain(PLANE.axes, (Field("a", 1), Field("b", 1))), {}, UnsupportedError, "a, b"),
        (PLANE, {"widths": 8}, UnsupportedError, "24 points along z"),
        (PLANE, {"scalars": "TT"}, InputError, "nearest valid name is 'T'"),
    ],
)
def test_unsuitable_data_says_why(domain, options, error, message):
    with pytest.raises(error, match=message):
        SubgridAnalysis(domain, settings(**options))


def test_no_snapshot_says_what_is_needed():
    with pytest.raises(UnsupportedError, match=r"subgrid\.every"):
        run(PLANE, [])
