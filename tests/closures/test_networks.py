from collections import deque

import numpy as np
import pytest
import torch
from closures.flows import sample, turbulence, unpacked

from turbhpc.closures import invariant, profiles, solar
from turbhpc.closures.classical import Gradient
from turbhpc.closures.invariant import Invariant
from turbhpc.closures.network import Recipe
from turbhpc.closures.registry import find_closure
from turbhpc.closures.resolved import neighbours
from turbhpc.closures.scores import Examiner, realisable
from turbhpc.closures.symmetry import Group
from turbhpc.errors import InputError
from turbhpc.grid.axes import FourierAxis
from turbhpc.study import load_study


def flow(seed, change=lambda values: values, size=48, **options):
    arrays, axes = turbulence(1, (size, size), seed), [FourierAxis(n, size, 0, 1) for n in "xz"]
    return sample(axes, change(np.array([arrays[n][0] for n in ("ux", "uy", "T")])), **options)


def trained(closure, samples, field=None, **settings):
    study = load_study(options={"closure": {"threads": 1, **settings}})
    return deque(closure.improvements(samples, field, study), maxlen=1)[0]


@pytest.mark.parametrize("field", [None, "T"])
def test_invariant_nears_the_best_quadratic_form_on_a_gaussian_field(field):
    def products(samples):
        velocity, carried = (
            neighbours(samples, f).reshape(len(samples), -1) for f in (None, field)
        )
        return (velocity[:, :, None] * carried[:, None]).reshape(len(samples), -1)

    training, test = (flow(seed, size=256, samples=6000) for seed in (0, 1))
    examiner = Examiner(test, field)
    ours = examiner.entry(trained(Invariant(), training, field, epochs=10))["scores"]["mse"]
    form = np.linalg.lstsq(products(training), training.target(field), rcond=None)[0]
    best = ((products(test) @ form - test.target(field)) ** 2).mean()
    assert ours < 1.05 * best
    assert ours < 0.7 * examiner.entry(Gradient())["scores"]["mse"]


@pytest.mark.parametrize(
    ("shape", "vertical"), [((24, 24), "x"), ((12,) * 3, "z"), ((12,) * 3, "")]
)
def test_with_its_weights_decayed_invariant_is_the_gradient_model(shape, vertical, monkeypatch):
    axes = [FourierAxis("xyz"[i], size, 0, 1 + i) for i, size in enumerate(shape)]
    samples = sample(
        axes, np.random.default_rng(0).normal(size=(len(shape) + 1, *shape)), samples=99
    )
    decay = Recipe(99, 1e-12, epochs=1, solver="adamw", decay=1e12)
    monkeypatch.setattr(invariant, "_recipe", lambda count: decay)
    for field in (None, "T"):
        predicted = trained(Invariant(), samples, field, vertical=vertical).predict(samples, field)
        np.testing.assert_allclose(predicted, Gradient().predict(samples, field), atol=1e-7)


def test_training_does_not_depend_on_units_and_rest_gives_no_stress():
    plain, tiny = flow(0), flow(0, lambda values: 1e-25 * values)
    first, second = (trained(Invariant(), samples, epochs=1) for samples in (plain, tiny))
    np.testing.assert_allclose(second.predict(tiny) * 1e50, first.predict(plain), 0.01, 1e-6)
    assert not first.predict(flow(0, lambda values: 0 * values + 3)).any()
    with pytest.raises(InputError, match="not been trained on the flux of 'T'"):
        first.predict(plain, "T")


def test_paper_inputs_are_the_nearest_velocities_alone():
    samples = flow(0, stencil=5)
    model = trained(Invariant("paper inputs"), samples, epochs=1)
    narrow = samples.narrowed(3)
    narrow["stencil:T"][:] = narrow["width"][:] = narrow["offsets"][:] = np.nan
    assert (model.predict(narrow) == model.predict(samples)).all()


@pytest.mark.parametrize(("dimension", "vertical", "order"), [(2, 1, 2), (3, 0, 8), (3, None, 48)])
def test_tied_weights_commute_with_every_symmetry(dimension, vertical, order):
    group = Group(dimension, vertical)
    outputs, inputs = group.vector.times(group.units(9)), group.tensor(2).times(group.cells(3))
    index, sign = outputs.times(inputs).orbits()
    weights = (np.random.default_rng(0).normal(size=index.max() + 1)[index] * sign).reshape(
        outputs.size, -1
    )
    assert group.order == order == weights.size / (index.max() + 1)
    for rows, row_signs, columns, column_signs in zip(*outputs, *inputs, strict=True):
        assert (weights[np.ix_(rows, columns)] == weights * np.outer(row_signs, column_signs)).all()


@pytest.mark.parametrize("kernel", [3, 5])
def test_the_tied_matrix_is_torchs_convolution(kernel):
    rng = np.random.default_rng(0)
    free, index, factor, _ = solar.convolution(4, kernel, 3, rng)["convolution"]
    cube = rng.normal(size=(4, 3, 3, 3))
    filters = torch.tensor(free).reshape(32, 4, *[kernel] * 3)
    expected = torch.nn.functional.conv3d(torch.tensor(cube), filters, padding="same")
    np.testing.assert_allclose(free[index] * factor @ cube.ravel(), expected.ravel(), atol=1e-12)


def test_the_papers_transform_inverts_and_is_clipped_to_the_training_range():
    stress = flow(0)["stress"]
    scalers = solar.Scalers.fitted(stress, stress, logarithmic=True)
    targets = scalers.targets(stress)
    assert targets.std(axis=0) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(scalers.stress(targets), stress, rtol=1e-4, atol=scalers.log[0])
    assert scalers.stress(np.full((1, 3), 1e9))[0] == pytest.approx(stress.max(axis=0))


def test_zero_stress_under_the_log_is_floored_and_remarked():
    samples = flow(0)
    samples["stress"][:10] = 0
    model = trained(find_closure("cnn1.1"), samples, epochs=1)
    assert np.isfinite(model.predict(samples)).all()
    assert "20 diagonal stresses were not positive" in model.remarks[0]


def test_the_grid_is_the_papers_and_the_search_drops_a_setting_that_diverges():
    grid = solar.mlp_grid()
    assert len(grid) == 5 * 2 * 3 * 3 * 3
    model = trained(solar.Mlp([grid[0] | {"rate": 1e9}, grid[1]]), flow(0), epochs=2)
    assert model.facts["rate"] == grid[1]["rate"]


def test_realisability_agrees_with_eigenvalues():
    stress = np.random.default_rng(0).normal([1, 1, 1, 0, 0, 0], 0.6, (2000, 6))
    stress[0], stress[1] = 0, 1
    expected = np.linalg.eigvalsh(unpacked(stress, 3))[:, 0] > -1e-12
    assert (realisable(stress, 3) == expected).all()


def test_scores_of_the_truth_and_of_its_negative():
    samples = flow(0)
    examiner = Examiner(samples, None)
    exact, wrong = (examiner.entry(Gradient(), s * samples["stress"])["scores"] for s in (1, -1))
    assert (exact["rmsle"], exact["transfer_ratio"], exact["realisable"]) == (0, 1, 1)
    assert (wrong["transfer_ratio"], wrong["realisable"]) == (-1, 0)
    assert wrong["backscatter"] == pytest.approx(1 - exact["true_backscatter"])
    viscous = examiner.entry(find_closure("smagorinsky"))["scores"]
    assert viscous["backscatter"] == 0


@pytest.mark.parametrize(("factor", "warned"), [(1.0, False), (1.005, False), (1.1, True)])
def test_cells_of_nearly_the_same_shape_are_not_outside_the_training_data(factor, warned):
    shapes = np.repeat([0.9, 1.0, 1.3], 100)
    known = profiles.profile({"cell shape 1": shapes})
    comparison = profiles.compare(known, {"cell shape 1": factor * shapes})
    assert bool(profiles.range_warnings(Invariant(), comparison)) == warned
