"""`mpirun -n N python -m turbhpc.insitu` is `turbhpc insitu` on N ranks."""

import sys

from turbhpc.cli import main

if __name__ == "__main__":
    sys.exit(main(["insitu", *sys.argv[1:]]))
