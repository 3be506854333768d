"""Time and memory of post-hoc runs, each in a job of its own. usage: archives.py SCRATCH_FOLDER"""

import os
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np


def measure(label: str, ranks: int, *arguments: object) -> None:
    launcher = ["mpiexec", "-n", str(ranks)] * (ranks > 1)
    command = [*launcher, sys.executable, "-m", "turbhpc.posthoc", *map(str, arguments)]
    started = time.perf_counter()
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    print(
        f"{label}: {time.perf_counter() - started:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} "
        f"CPU s in all, {usage.ru_maxrss / 1024:.0f} MB on the largest rank, exit status {status}"
    )


def write_cube(path: Path, size: int = 512) -> None:
    x = np.linspace(0, 2 * np.pi, size, endpoint=False)
    with h5py.File(path, "w") as file:
        file.update(x=x, y=x, z=x)
        file.attrs["axes"] = "z,y,x"
        for k, name in enumerate(["ux", "uy", "uz", "rho"], 1):
            cube = file.create_dataset(name, (size,) * 3, "f4")
            plane = np.outer(np.cos(k * x + 1), np.sin(3 * x + k))
            for at, z in enumerate(x):
                cube[at] = 2 + plane * np.sin(k * z + 0.3)


def write_series(path: Path, frames: int) -> None:
    """Four smooth fields, which obey no law, on 256x96 Fourier-Chebyshev points."""
    x, t = 4 * np.arange(256) / 256, 0.01 * np.arange(frames)
    z = np.sin(np.pi * (np.arange(96) + 0.5) / 192) ** 2
    with h5py.File(path, "w") as file:
        file.update(x=x, z=z, t=t)
        for k, name in enumerate(["ux", "uz", "p", "T"], 1):
            series = file.create_dataset(name, (frames, 256, 96), float)
            for at, now in enumerate(t):
                series[at] = np.exp(np.outer(np.sin(np.pi * x * k / 2 - now), np.cos(k * z + now)))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    data, run = folder / "benchmark.h5", ["-o", folder / "benchmark-run", "--overwrite"]
    write_cube(data)
    measure("stresses of a 512^3 cube, 2 ranks", 2, data, "--only", "subgrid", *run)
    for count in 260, 2600:
        write_series(data, count)
        measure(f"discovery, {count} frames of 256x96", 1, data, "--only", "discovery", *run)
    data.unlink()
