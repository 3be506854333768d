"""`turbhpc inspect`: describe an archive and the command that would analyse it."""

import argparse
import shlex

from turbhpc.cli.data_options import data_flags, data_options
from turbhpc.cli.options import add_set_option
from turbhpc.cli.posthoc import add_input_arguments
from turbhpc.errors import InputError
from turbhpc.parallel import Ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add_set_option(parser)


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    ranks.on_leader(lambda: _inspect(arguments))


def _inspect(arguments: argparse.Namespace) -> None:
    """Data that only lacks flags is described with exit code 0. Damaged data gives 2."""
    from turbhpc.sources.archive import description
    from turbhpc.sources.archive.archive import Archive
    from turbhpc.sources.archive.catalog import DamageError, open_catalogs
    from turbhpc.study import load_study

    study = load_study(arguments.study, arguments.set, data_options(arguments))
    catalogs = open_catalogs(arguments.paths, study.data)
    print(description.of_files(catalogs))
    flags, archive = data_flags(arguments), None
    try:
        archive = Archive(catalogs, study.data, study.fields, study.start)
        print(description.of_archive(archive))
        print(description.check(archive))
    except InputError as error:
        if archive is None:
            print(description.of_variables(catalogs))
        if isinstance(error, DamageError):
            raise
        print(f"Problem\n  {error}")
        if needed := getattr(error, "flags", ()):
            choosing = needed[0].startswith("--field=")  # Those replace the user's own.
            flags = [flag for flag in flags if not (choosing and flag.startswith("--field "))]
            flags += [flag.replace("=", " ", 1) for flag in needed]
            advice = "To analyse it" if choosing else "Fill in the capitals and run"
            print(f"{advice}\n  {_command(arguments, flags)}")
        return
    print(f"To analyse it\n  {_command(arguments, flags)}")


def _command(arguments: argparse.Namespace, flags: list[str]) -> str:
    paths = [f"./{path}" if path.startswith("-") else path for path in arguments.paths]
    words = ["turbhpc", "posthoc", *paths, *["--study", arguments.study] * bool(arguments.study)]
    words += [word for assignment in arguments.set for word in ("--set", assignment)]
    return " ".join([shlex.join(words), *flags])
