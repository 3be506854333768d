"""The body of hpc/cluster/crashes. Given `job` first, it is the job that is killed."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import turbhpc
from turbhpc.cli import main
from turbhpc.pipeline.checkpoint import Checkpoint
from turbhpc.study import load_study

RUN, STEPS, LOG = Path("disk/run"), Path("steps"), Path("job.log")
INTERVAL = 0.5
CASE = ("grid=24,16", "rayleigh=2e4", "noise=1", "spin_up=0.5", "courant=0.2")
SETTINGS = [*(f"case.{setting}" for setting in CASE), "discovery.every=3", "discovery.complexity=2"]


def be_the_job(words):
    """The real command, with each rank noting when each step begins."""
    from turbhpc.sources.dedalus.attachment import Attachment

    step = Attachment._step

    def noted(self, dt):
        with open(STEPS, "a") as file:
            file.write(f"{os.getpid()} {self._solver.iteration} {time.monotonic()}\n")
        step(self, dt)

    Attachment._step = noted
    sys.exit(main(words))


def start(ranks, stop_time=1e6, output=RUN, interval=INTERVAL):
    STEPS.write_text("")
    settings = [*SETTINGS, f"case.stop_time={stop_time}", f"checkpoint.every={interval}"]
    words = ["insitu", "-o", output, *(f"--set={s}" for s in [*settings, "resume=auto"])]
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    with open(LOG, "w") as log:
        command = [*launcher, sys.executable, __file__, "job", *words]
        return subprocess.Popen(command, stdout=log, stderr=log)


def steps():
    rows = [line.split() for line in STEPS.read_text().splitlines()]
    return [(int(pid), int(number), float(when)) for pid, number, when in rows]


def wait_until(job, condition, pause=0.02):
    deadline = time.monotonic() + 600
    while not condition():
        if job.poll() is not None or time.monotonic() > deadline:
            job.terminate()
            raise SystemExit(f"FAILED: the job ended or hung:\n{LOG.read_text()}")
        time.sleep(pause)


def saved_clock():
    study = load_study(None, (), {"output": RUN, "resume": True})
    return Checkpoint.in_folder(study).notes["clock"]


def kill_once(chance):
    """Returns whether a file was being written, and the seconds of stepping that were lost."""
    job = start(chance.choice([1] * 8 + [2, 3]))
    wait_until(job, lambda: steps() and (RUN / "run.h5").exists())
    for partial in RUN.glob("*.part"):
        if partial.stat().st_mtime < time.time() - 1:  # From the last kill.
            partial.unlink(missing_ok=True)
    time.sleep(chance.uniform(0, 4 * INTERVAL))
    pids = sorted({pid for pid, *_ in steps()})
    if aim := chance.choice([None, None, "checkpoint.bin.part", "run.h5.part"]):
        wait_until(job, (RUN / aim).exists, pause=1e-4)
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    job.wait(600)
    assert turbhpc.open_run(RUN).summary["status"] == "unfinished"
    saved = saved_clock()["iteration"]
    lost = [when for pid, number, when in steps() if pid == pids[0] and number >= saved]
    print(".", end="", flush=True)
    return any(RUN.glob("*.part")), max(lost, default=0) - min(lost, default=0)


def fill_the_disk():
    job = start(2)
    wait_until(job, steps)
    filler = RUN.parent / "filler"
    with open(filler, "wb", buffering=0) as file:
        while "no checkpoint was written" not in LOG.read_text():
            with contextlib.suppress(OSError):  # Take whatever the job frees, too.
                while True:
                    file.write(bytes(1 << 16))
            assert job.poll() is None, LOG.read_text()
            time.sleep(0.05)
    good, reached = (RUN / "checkpoint.bin").read_bytes(), len(steps())
    wait_until(job, lambda: len(steps()) > reached + 40)
    job.send_signal(signal.SIGUSR1)
    assert job.wait(600) == 1, LOG.read_text()
    assert (RUN / "checkpoint.bin").read_bytes() == good
    assert turbhpc.open_run(RUN).summary["frames"] > 0
    filler.unlink()
    print("ok: a full disk left the last good state, and the job said:")
    print(
        *dict.fromkeys(line for line in LOG.read_text().splitlines() if "turbhpc:" in line),
        sep="\n",
    )


def check(kills):
    from runs import differences

    chance = random.Random(0)
    mid_write, lost = zip(*(kill_once(chance) for _ in range(kills)), strict=True)
    print(
        f"\n{kills} kills, {sum(mid_write)} in mid-write: the run always opened, and lost at most "
        f"{max(lost):.2f} s of steps with checkpoints {INTERVAL} s apart"
    )
    assert max(lost) < INTERVAL + 0.1  # A process may have to wait for a core.
    fill_the_disk()
    end = round(saved_clock()["time"] + 1)
    for ranks, output in ((2, RUN), (1, "whole")):
        assert start(ranks, end, output, interval=1e6).wait(600) == 0, LOG.read_text()
    worst = max(differences(RUN, "whole").values())
    print(f"After {saved_clock()['iteration']} steps an undisturbed run differs by {worst:.0e}")
    assert worst < 1e-9


if __name__ == "__main__":
    be_the_job(sys.argv[2:]) if sys.argv[1] == "job" else check(int(sys.argv[1]))
