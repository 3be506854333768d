"""The command line. Each command is a module with `add_arguments` and `run`."""

from turbhpc.cli.main import main

__all__ = ["main"]
