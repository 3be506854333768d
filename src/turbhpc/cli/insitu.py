"""`turbhpc insitu`: analyse a built-in simulation or an ADIOS2 stream while it runs."""

import argparse

import turbhpc
from turbhpc.cli.options import add_run_options, study_from
from turbhpc.parallel import Ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "study",
        nargs="?",
        metavar="STUDY",
        help="a TOML file, or a built-in study: demo (the default), rb2d, rb3d or couette",
    )
    add_run_options(parser)
    parser.add_argument(
        "--own-root",
        action="store_true",
        help="keep the last rank for collecting and fitting; launch one more than the solver needs",
    )


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    from turbhpc.cases.run import run_case

    study = study_from(arguments, ranks)
    if arguments.own_root:
        ranks = Ranks(turbhpc.split(ranks.comm))
    result = run_case(study, ranks)
    if ranks.leads:
        print(result)
