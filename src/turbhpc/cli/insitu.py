"""`turbhpc insitu`: analyse a built-in simulation or an ADIOS2 stream while it runs."""

import argparse

import turbhpc
from turbhpc.cli.data_options import add_data_options, data_options
from turbhpc.cli.options import add_run_options, dry_run_ranks, study_from
from turbhpc.errors import InputError
from turbhpc.parallel import Ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "study",
        nargs="?",
        metavar="STUDY",
        help="a TOML file, or a built-in study such as demo (the default), rb2d or stellarbox",
    )
    add_run_options(parser)
    parser.add_argument(
        "--own-root",
        action="store_true",
        help="keep the last rank for collecting and fitting; launch one more than the solver needs",
    )
    parser.add_argument(
        "--resume", action="store_true", help="continue the run from its checkpoint, on any ranks"
    )
    parser.add_argument(
        "--wall-time", type=float, metavar="SECONDS", help="then write a checkpoint and stop"
    )
    parser.add_argument("--stream", metavar="NAME", help="analyse this ADIOS2 stream, not a case")
    add_data_options(parser)


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    description = data_options(arguments)
    flags = {
        "stream.name": arguments.stream,
        "resume": arguments.resume or None,
        "checkpoint.wall_time": arguments.wall_time,
    }
    given = {key: value for key, value in flags.items() if value is not None}
    study = study_from(arguments, ranks, description | given)
    planned = dry_run_ranks(arguments, ranks, 1 + arguments.own_root)
    if study.stream.name is not None:
        if planned:
            raise InputError("a stream's grid is unknown until it runs, so it has no --dry-run")
        if study.resume:
            raise InputError("a stream cannot be resumed; analyse the rest of it in a new folder")
        from turbhpc.sources.stream import analyse_stream as analyse
    elif description:
        raise InputError("the flags that describe data apply only to a stream; add --stream NAME")
    elif planned:
        from turbhpc.jobs.forecast import forecast_case

        ranks.on_leader(lambda: print(forecast_case(study, planned, arguments.own_root)))
        return
    else:
        from turbhpc.cases.run import run_case as analyse
    if arguments.own_root:
        ranks = Ranks(turbhpc.split(ranks.comm))
    result = analyse(study, ranks)
    if ranks.leads:
        print(result)
