"""Every command and public function as a whole process. usage: commands.py small | large

The small input is 40 frames of 256x96, and the large one 260 frames of 2560x96. Solvers run on
32x16 or 400x160 points: a twelfth of the demo's, and ten times.
"""

import shlex
import shutil
import sys
from pathlib import Path

import inputs
from measure import JobError, Usage, header, python, row

_SOLVER = """
import turbhpc
from turbhpc.cases.convection import build_solver
from turbhpc.study.case import CaseSettings
solver = build_solver(CaseSettings(grid=({grid}), closure=CLOSURE))
"""
_STEPS = "for _ in range(30): solver.step(0.004)"
_CASE = "--set case.grid={grid} --set case.dt=0.004 --set case.spin_up=0 --set case.stop_time=0.12"
_LES = (
    "--set case.stop_time=0.4 --set les.warm_up=0 --set les.spin_up=0 --set les.duration=0.4 "
    "--set les.interval=0.04 --set les.cache={name}-fine"
)

COMMANDS = {
    "--help": "",
    "init": "{name}.toml",
    "doctor": "",
    "job": "posthoc {archive} --nodes 1 --ranks-per-node 2",
    "inspect": "{archive}",
    "posthoc --dry-run": "{archive} -o {name}-unused",
    "posthoc": "{archive} -o {name} --overwrite",
    "discover --method sindy": "{name}",
    "discover --method miosr": "{name}",
    "discover": "{name}",
    "closure train": "{name}",
    "closure discover": "{name}",
    "posthoc --only meanfield": "{archive} -o {name}-means --overwrite",
    "closure meanfield": "{name}-means",
    "closure compare": "{name}",
    "closure apply": "{name}/models/{model} {frames} -o {name}-applied --overwrite",
    "report": "{name}",
    "insitu": f"{_CASE} -o {{name}}-live --overwrite",
    "les": f"demo {_CASE} {_LES} --model smagorinsky -o {{name}}-les --overwrite",
}
FUNCTIONS = {
    "open_run": "import turbhpc; str(turbhpc.open_run('{name}'))",
    "analyze": "import turbhpc; turbhpc.analyze('{archive}', output='{name}-call', overwrite=True)",
    "30 Dedalus steps alone": _SOLVER.replace("CLOSURE", "None") + _STEPS,
    "with attach": _SOLVER.replace("CLOSURE", "None")
    + f"with turbhpc.attach(solver, output='{{name}}-live', overwrite=True):\n    {_STEPS}",
    "with couple": _SOLVER.replace("CLOSURE", "'smagorinsky'") + _STEPS,
}


def once(arguments: list[str], name: str) -> Usage:
    Path(f"{name}.toml").unlink(missing_ok=True)
    shutil.rmtree(f"{name}-fine", ignore_errors=True)
    return python(*arguments)


def main(size: str) -> None:
    copies, count, grid = {"small": (1, 40, "32,16"), "large": (10, inputs.FRAMES, "400,160")}[size]
    words = {"name": f"commands-{size}", "grid": grid, "model": "invariant_block-4.safetensors"}
    words |= {"archive": inputs.convection(copies, count), "frames": inputs.convection(copies, 4)}
    jobs = {
        name: ["-m", "turbhpc", *shlex.split(f"{name} {rest.format(**words)}")]
        for name, rest in COMMANDS.items()
    } | {name: ["-c", code.format(**words)] for name, code in FUNCTIONS.items()}
    header("Command or function", "CPU s", "MB")
    for name, arguments in jobs.items():
        try:
            # The first of the small runs may compile.
            usage = min(once(arguments, words["name"]) for _ in range(1 + (size == "small")))
            row(name, f"{usage.cpu:.2f}", f"{usage.megabytes:.0f}")
        except JobError as error:
            row(name, f"failed: {error}")


if __name__ == "__main__":
    main(sys.argv[1])
