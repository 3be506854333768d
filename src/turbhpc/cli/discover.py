"""`turbhpc discover RUN`: fit again from run.h5, and update the summary."""

import argparse
from pathlib import Path

from turbhpc.cli.options import add_set_option
from turbhpc.parallel import Ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", type=Path, help="the run's folder")
    parser.add_argument(
        "--method", choices=["spider", "miosr", "sindy"], help="default: the study's"
    )
    add_set_option(parser)


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    from turbhpc.runs.summarise import refit

    options = {"discovery.method": arguments.method} if arguments.method else {}
    ranks.on_leader(lambda: print(refit(arguments.folder, arguments.set, options)))
