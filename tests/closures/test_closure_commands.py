import json
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from closures.flows import analyse, turbulence
from launch import mpirun

import turbhpc
from turbhpc.closures.files import load_model, read_card
from turbhpc.closures.invariant import Invariant
from turbhpc.errors import InputError
from turbhpc.runs import closures as runs
from turbhpc.runs.closures import read_comparison
from turbhpc.runs.summarise import summarise_run
from turbhpc.storage.folder import open_run_file
from turbhpc.subgrid.fields import block_stress
from turbhpc.subgrid.samples import read_samples

QUICK = "--set closure.epochs=2 --set closure.threads=1"
OURS, CNN = (f"run/models/{name}_block-4.safetensors" for name in ("invariant", "cnn1.1"))
PLUGIN = """
from turbhpc.closures.interface import Closure

class Mean(Closure):
    name, needs_fit, has_flux = "mean", True, False

    def fit(self, samples, field=None):
        return self.restore({}, {"mean": samples.target(field).mean(axis=0)})

    def predict(self, samples, field=None):
        return self.mean[None].repeat(len(samples), axis=0)

    def state(self):
        return {}, {"mean": self.mean}

    def restore(self, facts, arrays):
        model = Mean()
        model.mean = arrays["mean"]
        return model

CLOSURES = [Mean()]
"""


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    analyse(turbulence(), folder)
    runs.train(folder, ["invariant", "cnn1.1", "cnn2.1"], ["closure.epochs=2", "closure.threads=1"])
    return folder


@pytest.fixture
def run(trained_run):
    return Path(shutil.copytree(trained_run, "run"))


def learned(folder="run"):
    return [entry for entry in turbhpc.open_run(folder).closures if "file" in entry]


def held_out():
    with open_run_file(Path("run")) as (file, domain, _, _):
        return read_samples(file["subgrid/block-4"], domain).split(0.25)[1]


def test_scores_are_those_of_the_saved_model_on_the_last_snapshot(run):
    test = held_out()
    assert [(e["model"], e["target"]) for e in learned()] == [
        ("cnn1.1", "stress"), ("cnn2.1", "stress"), ("invariant", "stress"), ("invariant", "flux"),
    ]  # fmt: skip
    for entry in learned():
        field = entry.get("field")
        error = load_model(run / entry["file"]).closure.predict(test, field) - test.target(field)
        assert entry["scores"]["mse"] == pytest.approx((error**2).mean())
        assert (entry["samples"], entry["training"]["samples"]) == (200, 600)


def test_scores_survive_a_new_summary_but_not_a_new_run(run, closure):
    before = learned()
    closure("compare run")
    summarise_run(run)
    assert learned() == before
    assert read_comparison(run)
    for seed, held_out in [(1, 0.25), (0, 0.5)]:
        result = analyse(turbulence(seed=seed), overwrite=True, **{"subgrid.held_out": held_out})
        assert learned() == read_comparison(run) == []
        assert any("made from other samples" in note for note in result.summary["notes"])


def test_compare_writes_every_evaluation(run, closure):
    assert "smagorinsky dynamic" in closure("compare run")
    entries = read_comparison(run)
    assert {"gradient", "cnn1.1", "invariant"} <= {entry["model"] for entry in entries}
    for entry in entries:
        details, mse = entry["details"], entry["scores"]["mse"]
        assert np.mean([c["mse"] for c in details["components"].values()]) == pytest.approx(mse)
        for parts, count in ((details["clusters"], 5), (details["density_bins"], 8)):
            assert len(parts) == count
            assert sum(p["samples"] * p["mse"] for p in parts) / 200 == pytest.approx(mse)
        for each in details["components"].values():
            assert sum(each["distribution"]["predicted"]) == 200
            assert sum(each["log_error"]["counts"]) + each["log_error"]["zeros"] == 200


def test_one_snapshot_needs_the_random_split_which_is_labelled(closure):
    analyse(turbulence(1))
    assert "needs 2 snapshots" in closure("train run", expect=2)
    closure(f"train run {QUICK} --set closure.split=random --set closure.fluxes=false")
    assert [entry["variant"] for entry in learned()] == ["random split"]
    assert "invariant" not in closure("compare run")
    assert "invariant" in closure("compare run --set closure.split=random")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train run --model cnn11", "nearest valid name is 'cnn1.1'"),
        ("train run --set closure.width=8", "only of block-4"),
        ("train run --set subgrid.held_out=0.5", "run the analysis again"),
        ("train run --set closure.vertical=q", "no axis 'q'"),
        ("train run --set closure.plugins=json", "needs CLOSURES"),
        ("compare nowhere", "is not a run"),
    ],
)
def test_bad_requests_say_what_to_change(run, closure, words, message):
    assert message in closure(words, expect=2)


def test_a_uniform_flow_has_nothing_to_learn(closure):
    analyse({name: np.ones_like(values) for name, values in turbulence().items()})
    assert "stress is zero" in closure("train run --model cnn1.1", expect=2)


def test_a_diverging_loss_leaves_the_earlier_model(run, closure):
    before = learned()
    printed = closure(f"train run {QUICK} --set closure.learning_rate=1e30", expect=1)
    assert "diverged" in printed
    assert learned() == before


@pytest.mark.parametrize("ending", [KeyboardInterrupt, SystemExit])
def test_interrupted_or_killed_training_keeps_its_best_weights(run, closure, monkeypatch, ending):
    whole, seen = Invariant.improvements, []

    def interrupted(*arguments):
        for model in whole(*arguments):
            seen.append(model)
            yield model
        raise ending

    monkeypatch.setattr(Invariant, "improvements", interrupted)
    finished = Path(OURS).read_bytes()
    if ending is SystemExit:  # Nothing catches it, so only what was saved on the way remains.
        monkeypatch.setattr(runs, "SAVE_EVERY_SECONDS", 0)
        with pytest.raises(SystemExit):
            closure(f"train run {QUICK}")
        closure("compare run")
    else:
        assert "best weights so far" in closure(f"train run {QUICK}", expect=1)
    [entry] = [entry for entry in learned() if entry["variant"] == "unfinished"]
    kept = load_model(run / entry["file"]).closure
    assert (kept.predict(held_out()) == seen[-1].predict(held_out())).all()
    assert Path(OURS).read_bytes() == finished


def test_a_closure_of_the_users_own(run, closure, monkeypatch):
    Path("my_closures.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(".")
    closure("train run --model mean --set closure.plugins=my_closures")
    entry = next(entry for entry in learned() if entry["model"] == "mean")
    mean = load_model(run / entry["file"], ["my_closures"]).closure.mean
    assert entry["scores"]["mse"] == pytest.approx(((held_out()["stress"] - mean) ** 2).mean())
    with pytest.raises(InputError, match=r"closure\.plugins"):
        load_model(run / entry["file"])


def test_only_sound_model_files_load(run):
    content = Path(OURS).read_bytes()
    for bad, message in [
        (pickle.dumps({"weights": [1.0]}), "pickles are never loaded"),
        (content[:-100], "as safetensors"),
        (content[:-4] + b"\0\0\xc0\x7f", "damaged"),
        (content.replace(b'"turbhpc"', b'"another"'), "no valid description"),
    ]:
        Path(OURS).write_bytes(bad)
        with pytest.raises(InputError, match=message):
            load_model(OURS)
    assert any("was left out" in note for note in summarise_run(run).summary["notes"])


def coarse_file(length=1.0, speed=1.0, density=1.0, without=(), frames=None):
    """The block means of the last training snapshot, as if they were a coarse run."""
    arrays = {name: values[-1] for name, values in (frames or turbulence()).items()}
    means = block_stress([arrays["ux"], arrays["uy"]], 4, [arrays["T"], density * arrays["rho"]])
    fields = dict(zip(arrays, [*speed * means.velocity, *means.scalars], strict=True))
    np.savez("coarse.npz", **{name: fields[name] for name in fields if name not in without})
    flags = " ".join(f"--field {name}" for name in ("T", "rho") if name not in without)
    return (
        f"coarse.npz --axes x,y --field u=ux,uy {flags} --extent x=0:{length} --extent y=0:{length}"
    )


@pytest.mark.parametrize("model", [OURS, CNN, OURS.replace("4.", "4_flux-T.")])
@pytest.mark.parametrize("periodic", ["x,y", "x"])
def test_apply_gives_what_the_model_gives_on_the_same_cells(run, closure, model, periodic):
    flags = f"--periodic {periodic}" + " --points y=centred" * (periodic == "x")
    closure(f"apply {model} {coarse_file()} {flags}")
    test, field = held_out(), read_card(Path(model)).field
    margin = int(periodic == "x")
    i, j = (test["anchor"] // 4).T
    chosen = (test["anchor"] % 4 == 0).all(axis=1) & (j >= margin) & (j < 6 - margin)
    assert chosen.sum() > 3
    with h5py.File("applied/predicted.h5") as file:
        values = file["flux_T" if field else "stress"][0]
        assert values.shape[1:] == (6, len(file["y"])) == (6, 6 - 2 * margin)
    expected = load_model(model).closure.predict(test.select(chosen), field)
    np.testing.assert_allclose(values[:, i[chosen], j[chosen] - margin].T, expected, 1e-4, 1e-8)
    comparison = json.loads(Path("applied/comparison.json").read_text())
    # Without the cells at the walls, the thinnest are missing.
    assert (comparison["inputs"]["density"]["distance"] > 0.3) == bool(margin)


@pytest.mark.parametrize(
    ("model", "changes", "code", "message"),
    [
        (CNN, {"length": 100}, 2, "depends on units and on the grid"),
        (CNN, {"speed": 1e5}, 2, "typical velocity"),
        (CNN, {"without": ["rho"]}, 2, "needs a density"),
        (CNN, {"density": -1}, 2, "must be positive"),
        (CNN, {"speed": 5}, 0, "outside its training data"),
        (OURS, {"without": ["T"]}, 2, "reads a field 'T'"),
        (OURS, {"speed": 1e5, "length": 100}, 0, "need not agree"),
        (OURS, {"density": -1}, 0, "Wrote"),
        ("run", {}, 2, "invariant_block-4.safetensors"),
    ],
)
def test_apply_to_data_that_differs(run, closure, model, changes, code, message):
    assert message in closure(f"apply {model} {coarse_file(**changes)} --periodic x,y", code)
    assert Path("applied").exists() == (code == 0)


def test_saved_models_are_scored_on_each_snapshot(run):
    result = analyse(turbulence(), "again", **{"closure.score": [CNN, OURS]})
    scored = {e["model"]: e for e in result.closures if "source" in e}
    for entry in (entry for entry in learned() if entry["file"] in CNN + OURS):
        again = scored.pop(entry["model"])
        assert again["scores"] == entry["scores"]
        assert [point["time"] for point in again["history"]] == [0, 1, 2, 3]
        assert again["history"][-1]["mse"] == pytest.approx(entry["scores"]["mse"])
    assert not scored


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((12, 12, 12), {"closure.score": OURS}, "for 2D data"),
        ((24, 24), {"closure.score": OURS, "subgrid.widths": 2}, "samples of block-4"),
        ((24, 24), {"closure.score": OURS, "subgrid.scalars": []}, r"subgrid\.inputs"),
        ((24, 24), {"closure.score": CNN, "closure.units": "cgs"}, "its units are ''"),
        ((48, 48), {"closure.score": CNN}, "on the grid"),
        ((24, 24), {"closure.train": "invarient"}, "'invariant'"),
        ((8, 8), {"closure.train": "invariant"}, "need samples"),
    ],
)
def test_a_mismatch_stops_the_run_before_any_frame(run, shape, options, message):
    with pytest.raises(InputError, match=message):
        analyse(turbulence(2, shape), "again", **options)
    assert not Path("again").exists()


def test_a_training_that_cannot_start_does_not_fail_the_run():
    result = analyse(turbulence(1), **{"closure.train": "invariant"})
    assert "2 snapshots" in result.summary["skipped"]["training"]
    assert result.closures


def test_a_root_of_its_own_scores_and_trains_while_the_solver_never_loads_torch(run):
    Path("script.py").write_text(f"""
import sys
from turbhpc.cli import main
settings = '''case.grid=24,24 case.spin_up=0 case.stop_time=0.4 case.dt=0.02 subgrid.every=5
    subgrid.samples=400 subgrid.filters=block closure.train=invariant closure.epochs=1
    closure.score={OURS}'''.split()
words = [word for setting in settings for word in ("--set", setting)]
code = main(["insitu", "--own-root", "--only", "subgrid", "-o", "live", *words])
sys.exit(code or "torch" in sys.modules)
""")
    assert "outside its training data" in mpirun(2, "script.py").stdout
    assert [entry["target"] for entry in learned("live")] == ["stress", "flux"]
    [scored] = [entry for entry in turbhpc.open_run("live").closures if "source" in entry]
    assert len(scored["history"]) == 4
