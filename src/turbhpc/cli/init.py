"""`turbhpc init`: write a commented study."""

import argparse

from turbhpc.cli.options import add_set_option
from turbhpc.errors import InputError
from turbhpc.parallel import Ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="study.toml", metavar="FILE", help="default: study.toml"
    )
    parser.add_argument("--study", metavar="NAME", help="start from this built-in study or file")
    add_set_option(parser)


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    ranks.on_leader(lambda: _write(arguments))


def _write(arguments: argparse.Namespace) -> None:
    from turbhpc.study import load_study
    from turbhpc.study.template import render

    text = render(load_study(arguments.study, arguments.set))
    try:
        with open(arguments.file, "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"'{arguments.file}' exists already; give another name") from None
    except OSError as error:
        raise InputError(f"cannot write '{arguments.file}': {error.strerror}") from None
    print(f"Wrote {arguments.file}. Run it with: turbhpc insitu {arguments.file}")
