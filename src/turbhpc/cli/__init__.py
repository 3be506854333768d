"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments, ranks)`."""

from turbhpc.cli.main import main

__all__ = ["main"]
