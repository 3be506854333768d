"""`python -m turbhpc` is the `turbhpc` command, for job scripts that name their interpreter."""

import sys

from turbhpc.cli import main

if __name__ == "__main__":
    sys.exit(main())
