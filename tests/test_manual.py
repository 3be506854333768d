"""The manual's examples, taken from its pages: code is run, and commands and studies are parsed."""

import re
import shlex
import shutil
from pathlib import Path

import flows
import numpy as np
import pytest
from launch import mpirun
from laws import assert_laws

import turbhpc
from turbhpc.cli.main import build_parser
from turbhpc.closures.registry import find_closure
from turbhpc.jobs.site import load_site
from turbhpc.study import load_study

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
RUN_HERE = set()


def blocks(language, page):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def example(page, number=0):
    """Gives a test the example as `code`."""
    RUN_HERE.add((page, number))
    return pytest.mark.parametrize("code", [blocks("python", page)[number]], ids=[page])


def run(code, **names):
    namespace = {"turbhpc": turbhpc, "d3": flows.d3, "np": np, **names}
    exec(code, namespace)
    return namespace


@example("README.md")
def test_the_two_lines_of_the_readme(code, capsys):
    flow = flows.brusselator()
    flow.solver.stop_iteration = 120
    run(code, solver=flow.solver, dt=flow.dt)
    assert_laws(turbhpc.open_run("run"), flow.laws)
    assert "lap(a)" in capsys.readouterr().out


@pytest.fixture(scope="module")
def own_script(tmp_path_factory):
    """The first example of docs/dedalus.md, on a flow whose clock starts near its `start`."""
    flow = flows.layer((32, 16), step=0.02)

    class Problem:
        def build_solver(self, stepper):
            solver = flow.solver.problem.build_solver(stepper)
            solver.sim_time, solver.stop_sim_time = 19.6, 22
            return solver

    class Steps:
        def compute_timestep(self):
            return flow.dt

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("manual"))
        result = run(blocks("python", "docs/dedalus.md")[0], problem=Problem(), CFL=Steps())[
            "result"
        ]
        return flow.laws, result, result.folder.absolute()


@example("docs/dedalus.md")
def test_your_own_script(code, own_script):
    truth, result, _ = own_script
    assert_laws(result, truth)


@example("docs/dedalus.md", 1)
def test_a_root_on_its_own_rank(code):
    start = "import dedalus.public as d3, numpy as np, turbhpc\ncoords = d3.Coordinate('x')\n"
    assert mpirun(2, "-c", f"{start}{code}print(dist.comm.size)").stdout.split() == ["1"]


@example("docs/report.md")
def test_a_notebook(code, own_script):
    shutil.copytree(own_script[2], "run")
    *_, latex, table, spectrum = code.replace('"T"', '"theta"').splitlines()
    names = run(code.splitlines()[0])
    assert r"\theta" in eval(latex, names)
    assert "gradient" in set(eval(table, names)["model"])
    assert eval(spectrum, names).sum() > 0


@example("docs/clusters.md")
def test_a_script_that_resumes(code):
    resumed = []
    for steps in (60, 120):
        flow = flows.stirred_box((32, 32))
        flow.solver.stop_iteration = steps
        names = run(code, solver=flow.solver, u=flow.solver.state[0])
        resumed.append(names["analysis"].resumed)
    assert resumed == [False, True]
    assert_laws(names["result"], flow.laws)


@example("docs/archives.md")
def test_archives_from_python(code):
    flow, frames = flows.wave_train(stepper="RK443"), []
    (h,) = flow.solver.state
    flow.solver.evaluator.add_file_handler("snapshots", iter=5).add_task(h)
    for _ in range(60):
        flow.run(5)
        frames.append(h.copy()["g", 1])
    run(code, u=np.array(frames), x=np.arange(128) * 10 / 128, t=0.01 * np.arange(60))
    assert_laws(turbhpc.open_run("run"), flow.laws)
    renamed = {name.replace("h", "u"): value for name, value in flow.laws[0].items()}
    assert_laws(turbhpc.open_run("run-2"), [renamed])


@example("docs/cases.md")
def test_a_built_in_case_from_python(code, capsys):
    names = run(code)
    assert [names[name].name for name in "pTu"] == ["p", "T", "u"]
    assert float(capsys.readouterr().out.split()[-1]) >= 1 - 1e-9  # The Nusselt number.


@example("docs/closures.md")
def test_a_closure_of_your_own(code, monkeypatch):
    Path("manual_closures.py").write_text(code)
    monkeypatch.syspath_prepend(Path.cwd())
    assert type(find_closure("mixed", ["manual_closures"])).__name__ == "Mixed"


@example("docs/les.md")
def test_a_closure_in_your_own_problem(code):
    u, p, dye, gauge = flows.stirred_box((16, 16)).solver.state
    names = run(code, u=u, p=p, dye=dye, tau_p=gauge, nu=0, kappa=0)
    names["problem"].add_equation("div(u) + tau_p = 0")
    names["problem"].add_equation("integ(p) = 0")
    before = np.var(dye["g", 1])
    flows.Flow(names["problem"].build_solver("RK443"), 0.02, []).run(50)
    assert 0.5 < np.var(dye["g", 1]) / before < 0.999  # Advection alone keeps the variance.


@example("docs/subgrid.md")
def test_block_stresses_of_an_array(code):
    # White noise of unit variance, less the variance of its mean over 64 points.
    assert run(code)["coarse"].stress[0].mean() == pytest.approx(63 / 64, rel=0.02)


@example("docs/terms.md")
def test_corollaries(code):
    names = run(code)
    found = {names["library"][index].name for index in np.nonzero(names["rows"])[1]}
    assert found == {"div(u)", "T*div(u)", "dt(div(u))", "lap(div(u))"}


def test_every_python_example_is_run():
    there = {(page, n) for page in PAGES for n in range(len(blocks("python", page)))}
    assert there == RUN_HERE


def commands():
    for page, text in PAGES.items():
        indented = re.findall(r"^    \S.*", text.replace("\\\n", " "), re.MULTILINE)
        for line in [*indented, *"".join(blocks("sh", page)).splitlines()]:
            found = re.search(r"(?:^\s*turbhpc |python -m turbhpc\.)(\w.*)", line)
            if found and "[" not in found[1]:  # Brackets mark a synopsis.
                yield pytest.param(shlex.split(found[1], comments=True), id=f"{page}: {found[1]}")


@pytest.mark.parametrize("words", list(commands()))
def test_commands_parse_and_their_settings_exist(words):
    arguments = build_parser(words).parse_args(words)
    assert arguments.command == words[0]
    load_study(None, getattr(arguments, "set", ()))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks("toml", page)])
def test_studies_and_sites_load(page):
    for text in blocks("toml", page):
        Path("example.toml").write_text(text)
        is_site = page == "docs/clusters.md"
        loaded = load_site("example.toml", {}) if is_site else load_study("example.toml")
        assert loaded.model_fields_set


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        slugs = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
        assert anchor in {"", *slugs}, f"{target}#{anchor}"
