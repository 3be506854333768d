"""Whole post-hoc commands. usage: archives.py length | cube | ranks"""

import sys
from pathlib import Path

import h5py
import inputs
from measure import Usage, header, python, row

# The posthoc command, after which each rank reports its own CPU time.
_TIMED = """
import sys, time
from turbhpc.cli import main
code = main(["posthoc", *sys.argv[1:]])
sys.stdout.write(f"\\nCPU {time.process_time()}\\n")
sys.exit(code)
"""
RUN = Path("archive-run")


def posthoc(archive: Path, *flags: str, ranks: int = 1, repeats: int = 1) -> Usage:
    with open(archive, "rb") as file:  # The disk is not what is measured.
        while file.read(1 << 24):
            pass
    command = "-c", _TIMED, archive, *flags, "-o", RUN, "--overwrite"
    return python(*command, ranks=ranks, repeats=repeats)


def busiest_rank(usage: Usage) -> float:
    return max(float(line[4:]) for line in usage.output.splitlines() if line.startswith("CPU "))


def discovery_megabytes(run: Path) -> float:
    with h5py.File(run / "run.h5") as file:
        return sum(dataset.nbytes for dataset in file["discovery"].values()) / 1e6


def length() -> None:
    posthoc(inputs.convection(1, 40))  # Kernels compile on first use.
    header("Frames of 256x96", "CPU s", "MB", "Discovery stores, MB")
    for count in (inputs.FRAMES, 10 * inputs.FRAMES):
        usage = posthoc(inputs.convection(1, count), "--only", "discovery")
        row(count, f"{usage.cpu:.1f}", f"{usage.megabytes:.0f}", f"{discovery_megabytes(RUN):.1f}")


def cube() -> None:
    usage = posthoc(inputs.cube(512), "--only", "subgrid", ranks=2, repeats=2)
    header("Stresses on 2 ranks", "Wall s", "Busier rank, CPU s", "Larger rank, MB")
    row("512^3", f"{usage.wall:.1f}", f"{busiest_rank(usage):.1f}", f"{usage.megabytes:.0f}")


def ranks() -> None:
    posthoc(inputs.convection(1, 40))
    header(
        "Archive",
        "Wall s on 1 and 2",
        "Ratio",
        "Busiest rank's CPU s",
        "Ratio",
        "Discovery stores, MB",
    )
    archives = {
        "2560x96x260": inputs.convection(10, inputs.FRAMES),
        "1024x384x400": inputs.paper_grid(400),
    }
    for name, archive in archives.items():
        usages = [posthoc(archive, ranks=count) for count in (1, 2)]
        pairs = [usage.wall for usage in usages], [*map(busiest_rank, usages)]
        cells = (text for a, b in pairs for text in (f"{a:.1f}, {b:.1f}", f"{a / b:.2f}"))
        row(name, *cells, f"{discovery_megabytes(RUN):.1f}")


if __name__ == "__main__":
    {part.__name__: part for part in (length, cube, ranks)}[sys.argv[1]]()
