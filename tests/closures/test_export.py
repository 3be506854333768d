import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from closures.flows import analyse, turbulence
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.closures.export.folder import export_models
from turbhpc.closures.export.module import write_routines
from turbhpc.closures.export.source import comment, identifiers
from turbhpc.closures.export.vectors import vector_text
from turbhpc.closures.files import Model, save_model
from turbhpc.closures.solar import Mlp, mlp_grid
from turbhpc.errors import InputError
from turbhpc.results import les_record as record
from turbhpc.runs import closures as runs
from turbhpc.runs.export import chosen_models
from turbhpc.storage.folder import open_run_file
from turbhpc.study import load_study
from turbhpc.subgrid.samples import read_samples

QUICK = ["closure.epochs=2", "closure.threads=1"]
TRAINED = {
    2: ["invariant", "gradient-rescaled", "cnn1.1", "cnn2.2", "cnn1.1-no-log"],
    3: ["invariant", "invariant-paper-inputs", "invariant-spectral"],
}
LOCAL = ["invariant", "discovered", "discovered-fine-derivatives", "smagorinsky", "vreman"]
ODD_NAMES = ["θ", "Heat", "heat", "x" * 70]

pytestmark = pytest.mark.skipif(not shutil.which("gfortran"), reason="gfortran is not installed")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """2D with wide stencils and third derivatives, and 3D with the default ones."""
    folders = {d: tmp_path_factory.mktemp("export") / "run" for d in (2, 3)}
    wide = {"subgrid.stencil": 5, "subgrid.derivatives": 3, "subgrid.samples": 400}
    analyse(turbulence(4, (24, 32)), folders[2], **wide)
    analyse(turbulence(4, (12, 16, 20)), folders[3], **{"subgrid.samples": 400})
    for dimension, folder in folders.items():
        runs.train(folder, TRAINED[dimension], QUICK)
        runs.discover(folder, ["closure.gain=1.0001", "closure.terms=4"])
    return folders


def check(folder="export", build=True):
    if build:
        [program], [module] = (Path(folder).glob(f"{start}*.f90") for start in ("check", "turbhpc"))
        flags = ["-std=f2008", "-Wall", "-Wextra", "-Werror", "-fcheck=all", "-finit-real=snan"]
        command = ["gfortran", *flags, module.name, program.name, "-o", "check"]
        built = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert built.returncode == 0, built.stderr
    program = Path(folder, "check").absolute()
    return subprocess.run(program, cwd=folder, capture_output=True, text=True, check=False)


def assert_matches_python(models, folder):
    """On the vectors that ship, and on real samples against the prediction that was scored."""
    *_, vectors = export_models(models, "export")
    assert "agrees" in check().stdout
    with open_run_file(folder) as (file, domain, _, _):
        samples = read_samples(file["subgrid/block-4"], domain, 60).narrowed(models[0].card.stencil)
    vectors.write_text(
        "".join(
            vector_text(routine, samples, routine.model.closure.predict(samples, routine.field))
            for routine in write_routines(models)
        )
    )
    done = check(build=False)
    assert done.returncode == 0, done.stdout
    errors = [float(line.split()[-1]) for line in done.stdout.splitlines()[:-1]]
    assert len(errors) == len(models)
    assert max(errors) < 1e-6


@pytest.mark.parametrize(
    ("dimension", "name"),
    [
        *((2, name) for name in dict.fromkeys(LOCAL + TRAINED[2])),
        *((3, name) for name in dict.fromkeys([*LOCAL, *TRAINED[3], "gradient"])),
    ],
)
def test_the_module_compiles_without_warnings_and_matches_python(folders, dimension, name):
    models = chosen_models(folders[dimension], name)
    assert [model.card.field for model in models] == [None, *["T"] * models[0].closure.has_flux]
    assert_matches_python(models, folders[dimension])


def test_the_papers_mlp_and_an_eddy_term_match_too(folders):
    with open_run_file(folders[2]) as (file, domain, _, _):
        samples = read_samples(file["subgrid/block-4"], domain)
    *_, mlp = Mlp(mlp_grid()[:1]).improvements(samples, None, load_study(None, QUICK))
    card = chosen_models(folders[2], "cnn1.1")[0].card
    assert_matches_python([Model(mlp, card)], folders[2])
    shutil.rmtree("export")
    mixed = []
    for closure, card in chosen_models(folders[3], "discovered"):
        facts, arrays = closure.state()
        mixed.append(Model(closure.restore(facts, arrays | {"eddy": np.array(-0.05)}), card))
    assert_matches_python(mixed, folders[3])


def test_a_wrong_module_fails_its_check(folders, closure):
    closure(f"export {folders[3]} --model smagorinsky --format fortran -o export")
    source = Path("export/turbhpc_smagorinsky.f90")
    source.write_text(source.read_text().replace("stress = -2*", "stress = -2.0001_dp*"))
    assert "does not agree" in check().stdout


def test_any_names_give_valid_source(closure):
    arrays = turbulence()
    scalars = {name: arrays["T"] ** power for power, name in enumerate(ODD_NAMES, 1)}
    analyse({"ux": arrays["ux"], "uy": arrays["uy"]} | scalars, **{"subgrid.samples": 100})
    models = chosen_models(Path("run"), "smagorinsky-C=0.1")
    stress = models[0].card.model_copy(update={"axes": ["x\nend module", "é" * 200]})
    assert_matches_python([Model(models[0].closure, stress), *models[1:]], Path("run"))


@given(st.lists(st.text() | st.sampled_from(["a", "A", "a_2", "a 2"]), unique=True))
def test_identifiers_are_valid_and_distinct_and_comments_stay_comments(names):
    endings = identifiers(names).values()
    assert len({ending.lower() for ending in endings}) == len(names)
    assert all(f"d3_field_{e}".isidentifier() and e.isascii() and len(e) < 50 for e in endings)
    for line in "\n".join(comment(" ".join(names))).splitlines():
        assert line.startswith("!")
        assert line.isascii()
        assert len(line) <= 100


def test_a_network_with_layers_that_are_new_is_refused(folders):
    closure, card = chosen_models(folders[3], "invariant")[0]
    facts, weights = closure.state()
    for change in ({"third": weights["second"]}, {"first": weights["first"][:, 1:]}):
        with pytest.raises(InputError, match="cannot be exported"):
            write_routines([Model(closure.restore(facts, weights | change), card)])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--model smagorinsky-dynamic", "these can: invariant"),
        ("--model mlp", "`turbhpc closure train --model mlp` makes one"),
        ("--model discovered-transfer", "`turbhpc closure discover --transfer` makes one"),
        ("--model invarient", "nearest valid name is 'invariant'"),
        ("--model models/invariant_block-4_flux-T.safetensors", "models a flux"),
        ("--set closure.width=8", "no invariant model of block-8"),
        ("--format c", "invalid choice"),
    ],
)
def test_bad_requests_write_nothing(folders, closure, words, message):
    assert message in closure(f"export {folders[3]} {words}", expect=2)
    assert not Path("export").exists()


def test_a_model_that_a_coupled_run_trained_is_found_by_name(folders, closure):
    Path("les").mkdir()
    for model, card in chosen_models(folders[3], "invariant-spectral"):
        cutoff = card.model_copy(update={"filter": "cutoff", "width": 1})
        save_model(Path("les", record.MODELS), Model(model, cutoff))
    assert "cutoff-1 (the stress, the flux of T)" in closure(
        "export les --model invariant-spectral"
    )


def test_a_folder_keeps_its_other_files_and_an_earlier_export(folders, closure):
    Path("src").mkdir()
    Path("src/solver.f90").write_text("mine")
    command = f"export {folders[3]} --model models/discovered_block-4.safetensors -o src"
    assert "the stress, the flux of T" in closure(command)
    assert "--overwrite" in closure(command, expect=2)
    closure(f"{command} --overwrite")
    assert Path("src/solver.f90").read_text() == "mine"
