"""From an archive to equations, beside PySPIDER and pysindy. usage: peers.py COPIES

The data is that many copies of 256x96x260 side by side, with 256 windows for each.
"""

import json
import os
import sys
from pathlib import Path

import inputs
from measure import JobError, header, python, row

CONTESTANTS = Path(__file__).with_name("contestants.py")
PEERS = Path("peers").resolve()
# Only what its continuous part imports. The environment's NumPy and SciPy serve.
PYSPIDER = ["pyspider-sr==2.1.0", "z3-solver", "findiff", "sympy", "mpmath"]
GIGABYTES = 8.5
TOOLS = {
    "pyspider": "PySPIDER",
    "turbhpc_matched": "turbhpc, the same terms and windows",
    "pysindy": "pysindy",
    "turbhpc_componentwise": "turbhpc `miosr`, the same terms and windows",
    "turbhpc_default": "turbhpc, no settings",
}


def accuracy(relations: list[dict[str, float]]) -> tuple[str, str, str]:
    """How many equations have exactly their terms; the worst diffusivity and other coefficient."""
    found = {
        name: law
        for law in relations
        for name in law
        if name.count("dt(") == 1 and "grad" not in name
    }
    laws = inputs.true_laws(componentwise="dt(u)" not in found)
    exact, diffusive, others = 0, [], []
    for truth in laws:
        rate = next(iter(truth))
        law = found.get(rate, {rate: 1.0})
        exact += law.keys() == truth.keys()
        for name, value in truth.items():
            error = abs(law.get(name, 0.0) / law[rate] / value - 1)
            (diffusive if value == -inputs.DIFFUSIVITY else others).append(error)
    return f"{exact} of {len(laws)}", f"{max(diffusive):.1e}", f"{max(others):.1e}"


def main(copies: int) -> None:
    if not (PEERS / "PySPIDER").exists():
        python("-m", "pip", "install", "-q", "--no-deps", "--target", PEERS, *PYSPIDER)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(PEERS)]))
    header(
        "Tool", "CPU s", "With start-up", "GB", "Exact equations", "Diffusivities", "Other terms"
    )
    for name, label in TOOLS.items():
        ours = name.startswith("turbhpc")
        archive = inputs.convection(copies, inputs.FRAMES) if ours else inputs.for_peers(copies)
        try:
            repeats = 3 if ours and copies == 1 else 1
            usage = python(CONTESTANTS, name, archive, 256 * copies, GIGABYTES, repeats=repeats)
        except JobError as error:
            row(label, f"failed, with {GIGABYTES} GB allowed: {error}")
            continue
        result = json.loads(usage.output)
        costs = f"{result['cpu']:.2f}", f"{usage.cpu:.1f}", f"{usage.megabytes / 1000:.2f}"
        row(label, *costs, *accuracy(result["relations"]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
