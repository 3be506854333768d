"""`turbhpc les`: run closures in coarse simulations, and judge them against a fine one."""

import argparse

from turbhpc.cli.options import add_set_option
from turbhpc.parallel import Ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "study",
        nargs="?",
        default="rb3d-les",
        metavar="STUDY",
        help="a TOML file or a built-in study, whose case is the fine run (default: rb3d-les)",
    )
    parser.add_argument(
        "--model",
        action="append",
        metavar="MODEL",
        help="a closure's name, a model file, or a sum such as gradient+vreman; may be repeated",
    )
    add_set_option(parser)
    parser.add_argument("-o", "--output", metavar="RUN", help="where les.json goes (default: les)")
    parser.add_argument(
        "--overwrite", action="store_true", default=None, help="replace an earlier les.json there"
    )


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    from turbhpc.les.compare import compare
    from turbhpc.report.page import refresh_report
    from turbhpc.results.les_record import tables
    from turbhpc.study import load_study

    flags = {
        "output": arguments.output,
        "overwrite": arguments.overwrite,
        "les.models": arguments.model,
    }
    given = {key: value for key, value in flags.items() if value is not None}
    study = ranks.on_leader(lambda: load_study(arguments.study, arguments.set, given))
    path, record = compare(study, ranks)
    if ranks.leads:
        refresh_report(path.parent)
        print(f"{tables(record)}\nProfiles and spectra: {path}")
