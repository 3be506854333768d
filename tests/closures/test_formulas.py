import re
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from closures.flows import analyse, mesh, sample, turbulence

import turbhpc
from turbhpc.closures.classical import Gradient, Smagorinsky
from turbhpc.closures.files import load_model
from turbhpc.closures.formulas.discovered import Discovered
from turbhpc.closures.formulas.library import evaluate, products
from turbhpc.closures.formulas.slopes import exact_slopes, listed_orders, stencil_slopes
from turbhpc.closures.resolved import packed, transfer_driver
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.runs.closures import read_comparison
from turbhpc.subgrid.fields import block_stress

GRADIENT, FOURTH = "D_k(u_i)*D_k(u_j)", "D_kl(u_i)*D_kl(u_j)"


def by_name(name, slopes, dimension):
    """A term's values from its name alone. `slopes` has each field's, for a single sample."""
    orders, operands, subscripts = listed_orders(dimension, 3), [], []
    for along, field, own in re.findall(r"D_(\w+)\(\{(.)\}_?(.?)\)", name):
        full = np.empty((len(slopes[field]), *[dimension] * len(along)))
        for axes in np.ndindex(full.shape[1:]):
            full[:, *axes] = slopes[field][
                :, orders.index((*map(axes.count, range(dimension)),)), 0
            ]
        operands.append(full if own else full[0])
        subscripts.append(own + along)
    if "delta" in name:
        operands.append(np.eye(dimension))
        subscripts.append("ij")
    if "{s}" in name:
        return np.einsum(",".join(subscripts) + "->i", *operands)
    tensor = np.einsum(",".join(subscripts) + "->ij", *operands)
    return packed((tensor + tensor.T) / 2 if name.startswith("sym") else tensor)


@pytest.mark.parametrize(("dimension", "flux"), [(2, False), (3, False), (3, True)])
def test_every_term_is_what_its_name_says(dimension, flux):
    rng, count = np.random.default_rng(0), len(listed_orders(dimension, 3))
    slopes = {"u": rng.normal(size=(dimension, count, 1)), "s": rng.normal(size=(1, count, 1))}
    library = products(dimension, flux, 3)
    assert len({term.name for term in library}) == len(library) >= 25
    for name, form in library:
        values = evaluate(form, slopes["u"], slopes["s" if flux else "u"])[:, 0]
        np.testing.assert_allclose(values, by_name(name, slopes, dimension), atol=1e-12)


@pytest.mark.parametrize(("size", "order"), [(3, 2), (5, 3)])
def test_slopes_from_a_stencil_converge_to_the_exact_ones_on_a_stretched_grid(size, order):
    def error(points):
        heights = np.sinh(np.linspace(0, 1, points))
        axes = FourierAxis("x", points, 0, 2 * np.pi), TabulatedAxis.through("z", heights)
        x, z = mesh(axes)
        values = [np.sin(x + 4 * z), np.cos(x - 3 * z), x * 0]
        samples = sample(axes, values, widths=2, stencil=size, derivatives=order, samples=100)
        exact = exact_slopes(samples, None, order)
        misses = stencil_slopes(samples, None, order, size) - exact
        return max(
            np.linalg.norm(misses[:, n]) / np.linalg.norm(exact[:, n]) for n in range(order * 2)
        )

    assert np.log2(error(32) / error(64)) == pytest.approx(2, abs=0.25)
    assert error(64) < 0.03


@pytest.fixture(scope="module")
def rough():
    """One snapshot on cells of unequal sides, with a Chebyshev axis."""
    axes = FourierAxis("x", 64, 0, 5), ChebyshevAxis("z", 48, 0, 1)
    return sample(axes, [turbulence(1, (64, 48))[name][0] for name in ("ux", "uy", "T")])


def with_stress(samples, stress):
    changed = replace(samples, rows=samples.rows.copy())
    changed["stress"][:] = stress
    return changed


def test_a_planted_mixed_model_comes_back_with_honest_errors(rough):
    even = replace(rough, rows=rough.rows.copy())
    even["variance"][:] = even["width"] ** 2 / 12
    planted = Gradient().predict(even) + Smagorinsky(c_s=0.02, c_c=0).predict(even)
    truth = {GRADIENT: 1 / 12, "Delta^2*|S|*dev(S)_ij": -0.04}
    exact = Discovered().fit(with_stress(rough, planted))
    assert exact.facts["formula"]["terms"] == pytest.approx(truth, rel=1e-9)
    np.testing.assert_allclose(exact.predict(rough), planted, atol=1e-12)
    rng, scores = np.random.default_rng(0), []
    for _ in range(8):
        noisy = planted + rng.normal(0, planted.std() / 2, planted.shape)
        formula = Discovered().fit(with_stress(rough, noisy)).facts["formula"]
        assert formula["terms"].keys() == truth.keys()
        scores += [
            (formula["terms"][name] - truth[name]) / formula["stderr"][name] for name in truth
        ]
    assert 0.5 < np.std(scores) < 2


def test_noise_is_not_taken_for_a_law(rough):
    noise = np.random.default_rng(1).normal(size=rough["stress"].shape)
    model = Discovered(fine_derivatives=True).fit(with_stress(rough, noise))
    assert len(model.facts["formula"]["terms"]) == 1
    assert "not even its first term is significant" in model.remarks
    assert any("leaves 100%" in remark for remark in model.remarks)


def test_terms_that_a_simple_flow_cannot_tell_apart_are_named():
    axes = FourierAxis("x", 16, 0, 1), FourierAxis("z", 64, 0, 1)
    z = 2 * np.pi * mesh(axes)[1]
    model = Discovered(fine_derivatives=True).fit(sample(axes, [0 * z, np.sin(z), 0 * z]))
    assert list(model.facts["formula"]["terms"]) == [GRADIENT]
    assert f"in these samples {GRADIENT} cannot be told from D_i(u_k)*D_j(u_k)" in model.remarks


def test_weighing_the_transfer_finds_a_small_term_that_carries_it(rough):
    gradient = Gradient().predict(rough)
    small = Smagorinsky(c_s=0.001, c_c=0).predict(rough)
    unrelated = np.random.default_rng(0).normal(0, gradient.std(), (len(rough), 1)) * [1, 1, 0]
    samples = with_stress(rough, gradient + small + unrelated)
    driver, misses = transfer_driver(rough, None), []
    for closure in (Discovered(), Discovered(transfer=True)):
        model = closure.fit(samples)
        misses.append(np.linalg.norm(((model.predict(rough) - samples["stress"]) * driver).sum(1)))
        assert ("Delta^2*|S|*dev(S)_ij" in model.facts["formula"]["terms"]) == closure.transfer
    assert misses[1] < misses[0]


def test_a_formula_is_scored_saved_compared_and_applied_like_any_closure(closure):
    arrays = turbulence()
    analyse(arrays, **{"subgrid.filters": ["block", "gaussian"], "subgrid.widths": [4, 2]})
    printed = closure("discover run --set closure.width=4 --set closure.fluxes=false")
    entries = {e["file"]: e for e in turbhpc.open_run("run").closures if "formula" in e}
    assert sorted(entries) == [
        f"models/discovered{variant}_{kind}-4.safetensors"
        for variant in ("-fine-derivatives", "")
        for kind in ("block", "gaussian")
    ]
    assert all(file in printed for file in entries)
    closure("compare run")
    compared = {e["variant"]: e for e in read_comparison(Path("run")) if "formula" in e}
    assert compared[""]["scores"] == entries[compared[""]["file"]]["scores"]

    # A coarse run has no exact derivatives, so this formula falls back on central differences.
    law = compared["fine derivatives"]
    [(name, coefficient)] = law["formula"]["terms"].items()
    coarse = block_stress([arrays["ux"][0], arrays["uy"][0]]).velocity
    np.savez("coarse.npz", ux=coarse[0], uy=coarse[1])
    flags = "--axes x,y --field u=ux,uy --periodic x,y --extent x=0:1 --extent y=0:1"
    closure(f"apply run/{law['file']} coarse.npz {flags}")
    steps = np.array([np.roll(coarse, -1, k) - np.roll(coarse, 1, k) for k in (1, 2)]) / 2
    expected = coefficient * packed(np.einsum("kixy,kjxy->xyij", steps, steps))
    assert name == GRADIENT
    assert load_model(f"run/{law['file']}").card.stencil == 3
    with h5py.File("applied/predicted.h5") as file:
        np.testing.assert_allclose(np.moveaxis(file["stress"][0], 0, -1), expected, atol=1e-14)
    assert "only of block-2" in closure("discover run --set closure.filter=box", expect=2)
