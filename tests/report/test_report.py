"""The page, the exports and the notebook views of real runs."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from blocks import ArrayBlock

import turbhpc
from turbhpc.cli.main import main
from turbhpc.discovery.relations import relation_entry
from turbhpc.grid.axes import FourierAxis
from turbhpc.grid.domain import Domain, Field
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.parallel import Ranks
from turbhpc.pipeline.reduction import Reduction
from turbhpc.report import contents, page
from turbhpc.runs.closures import read_comparison
from turbhpc.storage.lock import RunLock
from turbhpc.study import load_study

ODD_NAME = '=1+1 <img src="x"> $\\bad{$ & %'


@pytest.fixture(scope="module")
def _runs(tmp_path_factory):
    home = tmp_path_factory.mktemp("runs")
    x, t = np.arange(64)[:, None] * np.pi / 32, np.linspace(0, 1, 41)
    heat = sum(np.exp(-0.1 * k**2 * t) * np.sin(k * x + k**2) for k in (1, 2, 3, 4))
    axes = {"axes": "x,t", "periodic": "x", "coords": {"x": x[:, 0], "t": t}}
    turbhpc.analyze({"theta": heat}, output=home / "heat", **axes)

    noise = np.random.default_rng(0).normal(size=(4, 8, 32, 32))
    k = np.hypot(*np.meshgrid(*[np.fft.fftfreq(32, 1 / 32)] * 2))
    values = np.fft.ifft2(np.fft.fft2(noise) * np.exp(-k / 2)).real * 10
    values[-1] = np.exp(values[-1])
    # An archive would refuse this name, but a Dedalus field may have any.
    fields = Field("u", 1), Field(ODD_NAME), Field("rho")
    domain = Domain((FourierAxis("x", 32, 0, 1), FourierAxis("y", 32, 0, 1)), fields)
    options = {"only": ["subgrid", "diagnostics"], "subgrid": {"filters": "block", "samples": 800}}
    study = load_study(None, (), options | {"output": home / "stirred"})
    reduction = Reduction(domain, study, Ranks())
    for number, arrays in enumerate(values.swapaxes(0, 1)):
        block = ArrayBlock(domain, dict(zip(domain.components, arrays, strict=True)))
        reduction.reduce(Frame(Stamp(number, number), block), reduction.analyses)
        reduction.deliver()
    reduction.finish(0.0)
    return home


@pytest.fixture
def heat(_runs):
    return shutil.copytree(_runs / "heat", Path("heat run"))


@pytest.fixture
def stirred(_runs):
    return shutil.copytree(_runs / "stirred", Path("stirred"))


def body_of(folder):
    html = (folder / "report.html").read_text(encoding="utf-8")
    assert "the report lacks" not in html
    body = html[html.index("<body") : html.index("</html>")]
    return ElementTree.fromstring(body.replace("<wbr>", ""))


def figures_of(folder):
    return [figure.get("id") for figure in body_of(folder).iter("figure")]


def words_of(element):
    return "".join(element.itertext())


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_run_opens_with_its_equation_and_verdict_and_needs_nothing_outside(heat):
    body = body_of(heat)
    equations, verdict, *_ = body.iter("section")
    assert "∂tθ\N{MINUS SIGN}0.1∂x2θ=0" in words_of(equations)
    assert "The simulation is resolved" in words_of(verdict)
    expected = ["space-time", "flow", "residual-curves", "window-sweep", "spectra", "correlations"]
    assert figures_of(heat) == expected
    links = [element.get("href") for element in body.iter() if element.get("href")]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert not re.search(r"<script|<link|src=|url\(|@import", (heat / "report.html").read_text())
    assert str(turbhpc.open_run(heat)).endswith(f"Figures: {heat / 'report.html'}")


def test_what_qualifies_a_result_is_shown_and_exported(heat):
    summary = json.loads((heat / "summary.json").read_text())
    summary["relations"][0] |= {"unresolved": {"theta**2": 0.03}, "proven": False}
    summary["withheld"] = [relation_entry({"theta**3": 1.0}, 0.1, reason="it is a fluke")]
    summary |= {"status": "stopped", "error": "the disk <b>filled</b>"}
    (heat / "summary.json").write_text(json.dumps(summary))
    assert main(["report", str(heat), "--export", "tex,csv"]) == 0
    shown, latex = words_of(body_of(heat)), (heat / "export/equations.tex").read_text()
    for text in (shown, latex):
        assert "may be present, with a coefficient up to" in text
        assert "NOT PROVEN OPTIMAL" in text
    assert "not complete: the disk <b>filled</b>" in shown
    assert "it is a fluke" in shown
    assert r"\theta^{2}" in latex and r"\theta^{3}" not in latex
    _, diffusion, bound = rows_of(heat / "export/terms.csv")
    assert float(diffusion["coefficient"]) == summary["relations"][0]["terms"]["dx(dx(theta))"]
    assert (bound["term"], bound["coefficient"], bound["bound"]) == ("theta**2", "", "0.03")


def test_a_refit_writes_the_report_again_without_matplotlib(heat):
    script = (
        "import sys; from turbhpc.cli.main import main;"
        "main(['discover', 'heat run', '--set', 'discovery.forbid=dx(dx(theta))']);"
        "assert not {'matplotlib', 'pandas', 'sklearn', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    assert "0.1∂x2θ" not in words_of(body_of(heat))


def test_a_report_that_fails_loses_no_result_and_leaves_no_stale_page(heat, monkeypatch, capsys):
    monkeypatch.setattr(page, "page", lambda *_: 1 / 0)
    (heat / "summary.json").unlink()
    assert main(["discover", str(heat)]) == 0
    assert "the results are saved, but not their report" in capsys.readouterr().err
    assert sorted(path.name for path in heat.iterdir()) == ["run.h5", "summary.json"]
    assert len(turbhpc.open_run(heat).relations) == 1


def test_a_figure_that_fails_costs_only_itself(heat, monkeypatch, capsys):
    def histories(run):
        raise KeyError("time")

    monkeypatch.setitem(contents._OF_A_RUN, "The flow", [histories])
    assert main(["report", str(heat)]) == 0
    assert "lacks its histories" in capsys.readouterr().err
    html = (heat / "report.html").read_text()
    assert "lacks its histories" in html and 'id="spectra"' in html


def test_bad_requests_are_refused(heat, capsys):
    Path("paper").mkdir()
    Path("paper/equations.tex").write_text("mine")
    for words, message in [
        (["nowhere"], "is not a run"),
        ([str(heat), "--export", "pfd"], "nearest valid name is 'pdf'"),
        ([str(heat), "--export", "tex", "-o", "paper"], "not empty"),
    ]:
        assert main(["report", *words]) == 2
        assert message in capsys.readouterr().err
    assert Path("paper/equations.tex").read_text() == "mine"
    lock = RunLock(heat)
    assert main(["report", str(heat)]) == 2
    assert main(["report", str(heat), "-o", "so far"]) == 0
    lock.release()
    assert figures_of(Path("so far")) == figures_of(heat)


def test_an_odd_name_stays_text_everywhere(stirred):
    for root in (body_of(stirred), body_of_notebook(turbhpc.open_run(stirred))):
        assert not list(root.iter("img"))
        assert f"flux {ODD_NAME}" in words_of(root)
    assert main(["report", str(stirred), "--export", "csv"]) == 0
    cells = [c for path in stirred.glob("export/*") for row in rows_of(path) for c in row.values()]
    assert f"'{ODD_NAME}" in cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)


def body_of_notebook(result):
    return ElementTree.fromstring(result._repr_html_().replace("<wbr>", ""))


def test_closure_commands_add_their_figures(stirred):
    classical = ["flow", "spectra", "distributions", "predicted-true", "log-errors", "by-density"]
    assert figures_of(stirred) == classical
    quick = ["--set=closure.epochs=3", "--set=closure.fluxes=false"]
    assert main(["closure", "train", str(stirred), *quick]) == 0
    assert figures_of(stirred) == [*classical, "learning-curves"]
    assert main(["closure", "compare", str(stirred)]) == 0
    assert main(["closure", "discover", str(stirred), *quick]) == 0
    assert figures_of(stirred) == [*classical, "by-cluster", "learning-curves", "formula-lengths"]
    assert "τij≈" in words_of(body_of(stirred))

    assert main(["report", str(stirred), "--export", "csv", "--export", "tex"]) == 0
    assert r"\tau_{ij} \approx" in (stirred / "export/equations.tex").read_text()
    losses = rows_of(stirred / "export/figure-learning-curves.csv")
    assert [row["series"] for row in losses] == ["training"] * 3 + ["validation"] * 3
    assert float(losses[2]["y"]) < float(losses[0]["y"])
    dots = rows_of(stirred / "export/figure-predicted-true.csv")
    pairs = [(r["x"], r["y"]) for r in dots if r["panel"] == "gradient: stress xy"]
    scored = read_comparison(stirred)[0]["details"]["components"]["xy"]["correlation"]
    assert np.corrcoef(np.array(pairs, float).T)[0, 1] == pytest.approx(scored)
    assert "invariant: stress xy" in {row["panel"] for row in dots}


def test_each_figure_exports(heat):
    assert main(["report", str(heat), "--export", "png", "-o", "figures"]) == 0
    assert {path.stem for path in Path("figures").glob("*.png")} == set(figures_of(heat))


def test_results_convert_to_pandas_and_xarray(heat, stirred):
    result = turbhpc.open_run(heat)
    terms = result.to_pandas().set_index("term")
    assert terms.loc["dx(dx(theta))", "coefficient"] == pytest.approx(-0.1)
    dataset = result.to_xarray()
    assert dataset.coefficient.sel(term="dx(dx(theta))").item() == pytest.approx(-0.1)
    x = dataset.along_x
    last = sum(np.exp(-0.1 * k**2) * np.sin(k * x + k**2) for k in (1, 2, 3, 4))
    np.testing.assert_allclose(dataset.picture.sel(field="theta"), last, atol=1e-6)
    assert dataset.spectrum.squeeze().argmax("mode") == 1
    with pytest.raises(turbhpc.InputError, match="'closures'"):
        result.to_pandas("closure")

    result = turbhpc.open_run(stirred)
    expected = [entry["scores"]["mse"] for entry in result.closures]
    assert list(result.to_pandas("closures").mse) == expected
    assert list(result.to_xarray().scores.sel(score="mse")) == expected
