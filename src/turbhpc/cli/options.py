"""Options that several commands share."""

import argparse
from typing import TYPE_CHECKING, Any

from turbhpc.errors import InputError
from turbhpc.parallel import Ranks

if TYPE_CHECKING:
    from turbhpc.study import Study


def add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change one setting"
    )


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_set_option(parser)
    parser.add_argument("-o", "--output", metavar="RUN", help="the run's folder (default: run)")
    parser.add_argument(
        "--overwrite", action="store_true", default=None, help="replace an earlier run there"
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=["discovery", "subgrid", "diagnostics", "meanfield"],
        help="run only this analysis; may be repeated",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the mesh, memory and output size, and stop"
    )
    parser.add_argument("--ranks", type=int, metavar="N", help="for --dry-run; none is started")


def dry_run_ranks(arguments: argparse.Namespace, ranks: Ranks, fewest: int = 1) -> int | None:
    """How many ranks to plan for, or None for a real run."""
    if not arguments.dry_run:
        if arguments.ranks is not None:
            raise InputError("--ranks goes with --dry-run; a real run gets its ranks from mpirun")
        return None
    count = ranks.size if arguments.ranks is None else arguments.ranks
    if count < fewest:
        raise InputError(f"--ranks must be {fewest} or more")
    return count


def study_from(
    arguments: argparse.Namespace, ranks: Ranks, options: dict[str, Any] | None = None
) -> "Study":
    """The study that the command line asks for, read once and checked before any work starts."""
    from turbhpc.storage.folder import check_free
    from turbhpc.study import load_study

    flags = {key: getattr(arguments, key) for key in ("output", "overwrite", "only")}
    given = {key: value for key, value in flags.items() if value is not None} | (options or {})

    def load() -> "Study":
        study = load_study(arguments.study, arguments.set, given)
        if study.resume and arguments.study is None:
            study = _resumed_study(study, arguments.set, given)
        check_free(study.output, study.overwrite or bool(study.resume))
        return study

    return ranks.on_leader(load)


def _resumed_study(study: "Study", assignments: list[str], options: dict[str, Any]) -> "Study":
    """With no study named, a run goes on with its own."""
    from turbhpc.pipeline.checkpoint import Checkpoint
    from turbhpc.study import load_study

    checkpoint = Checkpoint.in_folder(study)
    if checkpoint is None:
        return study
    return load_study(load_study(None, (), checkpoint.settings), assignments, options)
