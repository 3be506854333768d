"""`turbhpc report RUN`: write report.html again, and export its figures, equations and tables."""

import argparse
from pathlib import Path

from turbhpc.errors import InputError, require, suggestion
from turbhpc.parallel import Ranks

EXPORT_FOLDER = "export"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", type=Path, help="the run's folder")
    parser.add_argument(
        "--export",
        action="append",
        default=[],
        metavar="KINDS",
        help=f"also write RUN/{EXPORT_FOLDER}/: any of pdf,png (figures), tex and csv",
    )
    parser.add_argument("-o", "--output", metavar="FOLDER", help="write everything there instead")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier files there")


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    ranks.on_leader(lambda: _write(arguments))


def _write(arguments: argparse.Namespace) -> None:
    from turbhpc.report.export import exports
    from turbhpc.report.page import page
    from turbhpc.results.les_record import LES_FILE
    from turbhpc.runs.summarise import open_run
    from turbhpc.storage.folder import REPORT_FILE, RUN_FILE, claim_folder, write_file
    from turbhpc.storage.lock import check_unlocked

    kinds, folder = _kinds(arguments.export), arguments.folder
    own = arguments.output is None
    if own:
        check_unlocked(folder)
    only_coupled = (folder / LES_FILE).exists() and not (folder / RUN_FILE).exists()
    summary = None if only_coupled else open_run(folder).summary
    content = page(folder, summary)
    home = folder if own else claim_folder(arguments.output, arguments.overwrite)
    write_file(home / REPORT_FILE, content)
    print(f"Wrote {home / REPORT_FILE}")
    if kinds:
        home = claim_folder(str(folder / EXPORT_FOLDER), overwrite=True) if own else home
        files = dict(exports(folder, summary, kinds))
        for name, exported in files.items():
            write_file(home / name, exported)
        print(f"Exported to {home}: {', '.join(files) or 'nothing of that kind'}")


def _kinds(given: list[str]) -> set[str]:
    from turbhpc.report.export import KINDS

    kinds = {kind.strip().lower() for text in given for kind in text.split(",")}
    for kind in kinds.difference(KINDS):
        raise InputError(
            f"--export takes {', '.join(KINDS)}, not '{kind}'{suggestion(kind, KINDS)}"
        )
    if kinds & {"pdf", "png"}:
        require("matplotlib", "figures")
    return kinds
