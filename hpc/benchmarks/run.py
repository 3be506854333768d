"""Run benchmarks and print their tables. With no PART, all of them: about 40 minutes and 8 GB.

SCRATCH keeps the simulated inputs (14 GB) and the peers, so that a second run starts at once.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent

# Each is a script beside this one, with its arguments. They run in the scratch folder.
PARTS = {
    "peers": ["peers.py 1"],
    "peers-large": ["peers.py 10"],
    "commands": ["commands.py small"],
    "commands-large": ["commands.py large"],
    "length": ["archives.py length"],
    "cube": ["archives.py cube"],
    "ranks": ["archives.py ranks"],
    "sweep": ["sweep.py"],
    "insitu": ["insitu_overhead.py 256,96 1000"],
    "insitu-large": [
        f"insitu_overhead.py {grid} 128 discovery.every=8" for grid in ("1024,384", "64,64,48")
    ],
    "stress": ["block_stress.py fields"],
    "samples": [f"block_stress.py {part}" for part in ("samples", "live", "many")],
    "subsets": ["subset_search.py"],
    "terms": ["term_libraries.py"],
    "diagnostics": ["diagnostics.py"],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", metavar="SCRATCH", type=Path)
    parser.add_argument("parts", metavar="PART", nargs="*", help=", ".join(PARTS))
    arguments = parser.parse_args()
    for part in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part '{part}'")
    scratch = arguments.scratch.resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    # Start-up is timed with bytecode at hand, as after any ordinary install.
    environment = dict(os.environ, OMP_NUM_THREADS="1", PYTHONPYCACHEPREFIX=str(scratch / "pyc"))
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    failed = False
    for part in arguments.parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        for script, *words in map(str.split, PARTS[part]):
            command = [sys.executable, HERE / script, *words]
            failed |= bool(subprocess.run(command, cwd=scratch, env=environment).returncode)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
