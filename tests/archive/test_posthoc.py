"""From files and arrays to results, through `analyze` and the commands."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from archive.stored import GRID, flow, write_hdf5
from launch import mpirun
from scipy.io import savemat

import turbhpc
from turbhpc.cli import main
from turbhpc.errors import InputError


def burgers():
    """An exact solution of dt(u) + u*dx(u) = 0.1 dx(dx(u)), by the Cole-Hopf transform."""
    x, t = 2 * np.pi * np.arange(128) / 128, np.linspace(0, 4, 80)
    k = np.arange(1, 4)[:, None, None]
    modes = np.array([0.3, 0.15, 0.1])[:, None, None] * np.exp(-0.1 * k**2 * t[:, None])
    phase = k * x + k**2
    u = 0.2 * (k * modes * np.sin(phase)).sum(0) / (1 + (modes * np.cos(phase)).sum(0))
    return {"u": u, "x": x, "t": t}


def assert_is_burgers(result):
    (relation,) = result.relations
    assert relation.terms == pytest.approx({"dt(u)": 1, "u*dx(u)": 1, "dx(dx(u))": -0.1}, rel=1e-5)


def test_arrays_and_datasets(capsys):
    data = burgers()
    coords = {"x": data["x"], "t": data["t"]}
    assert_is_burgers(turbhpc.analyze({"a": data["u"].T}, fields={"u": "a"}, coords=coords))
    assert "x is periodic" in capsys.readouterr().err
    dataset = pytest.importorskip("xarray").Dataset({"u": (("t", "x"), data["u"])}, coords)
    result = turbhpc.analyze(dataset, start=1, only="discovery")
    assert_is_burgers(result)
    assert result.summary["frames"] == 60


def test_results_do_not_depend_on_ranks_and_slabs_agree():
    np.savez("a.npz", **burgers())
    options = {"memory": 6e-6, "only": "discovery"}
    serial = turbhpc.analyze("a.npz", **options)
    assert serial.summary["data"]["slabs"] == 4
    assert_is_burgers(serial)
    flags = "--set", "data.memory=6e-6", "--only", "discovery", "-o", "three"
    done = mpirun(3, "-m", "turbhpc.posthoc", "a.npz", *flags)
    assert done.stderr.count("Reading u") == 1
    terms = turbhpc.open_run("three").relations[0].terms
    assert terms == pytest.approx(serial.relations[0].terms, rel=1e-10)


@pytest.mark.parametrize("frame", [3, 70])
def test_bad_values_keep_what_was_reduced_or_leave_nothing(frame):
    data = burgers()
    data["u"][frame, 5] = np.nan
    with pytest.raises(InputError, match=f"'u' in 'the arrays' at t = {data['t'][frame]:g}"):
        turbhpc.analyze(data, only="discovery", periodic="x")
    if frame == 3:
        assert not Path("run").exists()
    else:
        assert turbhpc.open_run("run").summary["status"] == "stopped"
        assert_is_burgers(turbhpc.open_run("run"))


def test_an_error_on_one_rank_is_printed_once():
    data = burgers()
    data["u"][21, 5] = np.inf
    write_hdf5("a.h5", data)
    done = mpirun(2, "-m", "turbhpc.posthoc", "a.h5", "--only", "discovery", expect=2)
    assert done.stderr.count("'u' in 'a.h5' at t = 1.06") == 1
    assert not Path("run").exists()


def test_inspect_prints_a_command_that_runs(capsys):
    data = burgers()
    write_hdf5("it's here.h5", {"my u": data["u"]})
    assert main(["inspect", "it's here.h5", "--axes", "t,x", "--dt", "1"]) == 0
    assert "--extent x=START:STOP" in capsys.readouterr().out
    flags = ["--axes", "t,x", "--extent", f"x=0:{2 * np.pi}", "--dt", str(data["t"][1])]
    assert main(["inspect", "it's here.h5", *flags, "--field", "u=my u"]) == 0
    out = capsys.readouterr().out
    assert "128 points, 0 to 6.28319, uniform, periodic" in out and "80 frames" in out
    assert main(shlex.split(out.splitlines()[-1])[1:]) == 0
    assert_is_burgers(turbhpc.open_run("run"))


def test_inspect_reports_damage(capsys):
    arrays = flow()
    arrays["uy"][4, 0, 0, 0] = np.nan
    assert main(["inspect", str(write_hdf5("a.h5", arrays | GRID))]) == 2
    assert "'uy' in 'a.h5' at t = 0.4" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
@pytest.mark.parametrize("flags", [[], ["--periodic", "none", "--field", "psi"]])
def test_inspect_gives_the_flags_for_a_complex_field(options, flags, capsys):
    data = burgers()
    savemat("a.mat", {"t": data["t"], "psi": data["u"] * (1 + 2j), "x": data["x"]}, **options)
    assert main(["inspect", "a.mat", *flags]) == 0
    out = capsys.readouterr().out
    assert flags or ("psi  complex128" in out and "x    float64" in out)
    command = shlex.split(out.splitlines()[-1])
    assert command[-4:] == ["--field", "a=psi.real", "--field", "b=psi.imag"]
    assert main(["inspect", *command[2:]]) == 0
    assert "none found" in capsys.readouterr().out


def test_a_line_called_capital_t_may_be_the_times_or_a_temperature(capsys):
    data = burgers()
    savemat("a.mat", {"T": data["t"], "u": data["u"], "X": data["x"]})
    assert main(["inspect", "a.mat"]) == 0
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert command[-2:] == ["--coord", "t=T"]
    assert main(command[1:]) == 0
    assert_is_burgers(turbhpc.open_run("run"))
