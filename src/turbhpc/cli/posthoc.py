"""`turbhpc posthoc`: analyse archived data."""

import argparse

from turbhpc.cli.data_options import add_data_options, data_options
from turbhpc.cli.options import add_run_options, dry_run_ranks, study_from
from turbhpc.parallel import Ranks


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="data files, or folders of them")
    parser.add_argument("--study", metavar="STUDY", help="a TOML file or a built-in study")
    add_data_options(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add_run_options(parser)


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    study = study_from(arguments, ranks, data_options(arguments))
    if planned := dry_run_ranks(arguments, ranks):
        from turbhpc.jobs.forecast import forecast_archive

        ranks.on_leader(lambda: print(forecast_archive(arguments.paths, study, planned)))
        return
    from turbhpc.sources.archive.catalog import open_catalogs
    from turbhpc.sources.archive.driver import analyse_archive

    result = analyse_archive(
        lambda: open_catalogs(arguments.paths, study.data), study, ranks, talk=True
    )
    if ranks.leads:
        print(result)
