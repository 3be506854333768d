"""Job scripts run under bash with stand-ins for SLURM. hpc/cluster/slurm runs them under SLURM."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from turbhpc.cli import main
from turbhpc.jobs.site import Site
from turbhpc.jobs.templates import TEMPLATES, render

JOBSCRIPTS = Path(__file__).parents[2] / "jobscripts"
AWKWARD = "-it's a $(touch oops) `touch oops`\n#SBATCH * \"é\\"

LAUNCHER = """
import json, os, pathlib, signal, sys, time
pathlib.Path("words.json").write_text(json.dumps(sys.argv[1:]))
run = pathlib.Path(next(w for w in sys.argv if w.startswith("--output=")).partition("=")[2])
run.mkdir(parents=True)
status = "complete"
if os.environ.get("LIMIT"):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    time.sleep(0.2)
    os.kill(os.getppid(), signal.SIGUSR1)
    status = "interrupted" if signal.sigtimedwait([signal.SIGUSR1], 20) else "not signalled"
(run / "summary.json").write_text(json.dumps({"status": status, "frames": 0}, indent=1))
sys.exit(int(os.environ.get("CODE", 0)))
"""


def submit(words, **variables):
    """Fill in a script and run it. Returns its exit code, the launcher's words and scontrol's."""
    Path("launch.py").write_text(LAUNCHER)
    Path("scontrol").write_text('#!/bin/sh\necho "$@" > scontrol.log\n')
    Path("scontrol").chmod(0o755)
    site = ["--python", "my python", "--launcher", f"'{sys.executable}' launch.py"]
    assert main(["job", *words, *site, "--write", "job.sh"]) == 0
    slurm = {"SLURM_NTASKS": "4", "SLURM_JOB_ID": "7", "PATH": f".:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "job.sh", "--traceback"], env=slurm | variables, timeout=60)
    log = Path("scontrol.log")
    return (
        done.returncode,
        json.loads(Path("words.json").read_text()),
        log.exists() and log.read_text(),
    )


def test_the_checkouts_scripts_are_the_templates():
    found = {path.stem: path.read_text() for path in JOBSCRIPTS.glob("*.sbatch")}
    wanted = {name: render(name, Site(), {}, []) for name in TEMPLATES}
    assert found == wanted, "run hpc/cluster/write_jobscripts"
    assert "--nodes=10\n#SBATCH --ntasks=400\n" in found["rb3d"]


def test_paths_and_settings_reach_turbhpc_unchanged():
    setting, path = f"closure.units={AWKWARD}", str(Path(AWKWARD).absolute())
    words = ["posthoc", f"./{AWKWARD}", "b", f"--output={AWKWARD}", "--set", setting, "--axes=t,x"]
    code, seen, _ = submit(words)
    assert code == 0
    assert seen == [
        *("-n", "4", "my python", "-m", "turbhpc.posthoc", "--study=demo", f"--output={path}"),
        *(f"--set={setting}", "--axes=t,x", "--traceback", "--", path, str(Path("b").absolute())),
    ]
    assert not Path("oops").exists()


@pytest.mark.parametrize(
    ("template", "variables", "code", "requeued"),
    [
        ("rb2d", {}, 0, False),
        ("rb2d", {"LIMIT": "1"}, 0, "requeue 7\n"),
        ("rb2d", {"LIMIT": "1", "CODE": "2"}, 2, False),
        ("rb2d", {"LIMIT": "1", "SLURM_RESTART_COUNT": "50"}, 1, False),
        (
            "sweep",
            {"LIMIT": "1", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3"},
            0,
            "requeue 7_3\n",
        ),
    ],
)
def test_only_a_clean_stop_is_requeued(template, variables, code, requeued):
    outcome = submit([template, "--study=demo", "--set=only=subgrid"], **variables)
    assert (outcome[0], outcome[2]) == (code, requeued)
    assert ("--set=case.rayleigh=1e12" in outcome[1]) == (template == "sweep")


def test_flags_override_a_site_file(capsys):
    Path("site.toml").write_text(
        'account = "a1"\nranks_per_node = 64\nsetup = "module load x"\nsbatch = ["--qos=long"]'
    )
    assert main(["job", "posthoc", "--site=site.toml", "--nodes=2", "--account=b2"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {"#SBATCH --ntasks=128", "#SBATCH --account=b2", "#SBATCH --qos=long"} <= set(lines)
    assert "module load x" in lines
    assert any(line.startswith("launcher=(srun --mpi=pmi") for line in lines)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["posthoc", "--account", "a\nrm -r ."], "bad account"),
        (["posthoc", "--sbatch=--qos=a\nrm -r ."], "bad sbatch"),
        (["posthoc", "--time", "2h"], "HH:MM:SS"),
        (["posthoc", "--nodes", "0"], "bad nodes"),
        (["posthoc", "--site", "site.toml"], "nearest valid name is 'account'"),
        (["posthoc", "--write", "site.toml"], "File exists"),
        (["posthoc", "--rayleigh", "1e6"], "does not apply"),
        (["rb2d", "--set=only=subgrid", "--time", "0:05:00"], "leaves no time"),
        (["rb2d", "--set", "case.stop_time=1"], "nothing to analyse"),
        (["rb3d", "--set", "case.raleigh=1"], "case.rayleigh"),
        (["sweep", "--rayleigh", "1e6,../x"], "case.rayleigh"),
        (["stream", "--study", "demo"], "names no stream"),
    ],
)
def test_mistakes_are_found_before_the_queue(words, message, capsys):
    Path("site.toml").write_text('acount = "a"')
    assert main(["job", *words, "--python=python"]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["site.toml"]
