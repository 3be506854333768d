"""`mpirun -n N python -m turbhpc.posthoc` is `turbhpc posthoc` on N ranks."""

import sys

from turbhpc.cli import main

if __name__ == "__main__":
    sys.exit(main(["posthoc", *sys.argv[1:]]))
