"""`turbhpc closure`: find closures from a run, compare them, and apply or export one."""

import argparse
import signal
from pathlib import Path

from turbhpc.cli.data_options import data_options
from turbhpc.cli.options import add_set_option
from turbhpc.cli.posthoc import add_input_arguments
from turbhpc.parallel import Ranks

_ACTIONS = {
    "train": "train models on a run's samples, and add their scores to its summary",
    "discover": "find short formulas for the stress and the fluxes by sparse regression",
    "meanfield": "check the budgets of the plane-averaged second moments, and fit terms to them",
    "compare": "rank the classical and trained closures, and write every evaluation",
    "apply": "predict the stresses of an independent coarse run",
    "export": "write a closure as a Fortran module, with test vectors",
}
_MOMENTS = {"stress": "sqrt(R)*R_ij/L", "flux": "sqrt(R)*F_i/L", "variance": "sqrt(R)*Q/L"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    train, discover, meanfield, compare, apply, export = (
        actions.add_parser(name, help=purpose, description=purpose)
        for name, purpose in _ACTIONS.items()
    )
    for action in (train, discover, meanfield, compare, export):
        action.add_argument("folder", metavar="RUN", type=Path, help="the run's folder")
    train.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="NAME",
        help="invariant (the default), mlp, cnn1.1 ... cnn2.2 or another; may be repeated",
    )
    discover.add_argument(
        "--transfer", action="store_true", help="also fit the transfer to small scales"
    )
    for moment, example in _MOMENTS.items():
        meanfield.add_argument(
            f"--{moment}",
            action="append",
            metavar="TERM",
            help=f"a term for that budget, such as '{example}'; may be repeated",
        )
    apply.add_argument("model", metavar="MODEL", type=Path, help="a file from RUN/models/")
    add_input_arguments(apply)
    apply.add_argument("-o", "--output", metavar="FOLDER", help="default: applied")
    apply.add_argument("--overwrite", action="store_true", help="replace earlier predictions there")
    export.add_argument(
        "--model",
        default="invariant",
        metavar="NAME",
        help="invariant (the default), discovered, smagorinsky or another; or a model's file",
    )
    export.add_argument("--format", choices=["fortran"], default="fortran", help="the language")
    export.add_argument("-o", "--output", metavar="DIR", default="export", help="default: export")
    export.add_argument("--overwrite", action="store_true", help="replace an earlier export there")
    works = {
        train: _train,
        discover: _discover,
        meanfield: _meanfield,
        compare: _compare,
        apply: _apply,
        export: _export,
    }
    for action, work in works.items():
        add_set_option(action)
        action.add_argument("--traceback", action="store_true", help="show where it failed")
        action.set_defaults(work=work)


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    ranks.on_leader(lambda: arguments.work(arguments))


def _train(arguments: argparse.Namespace) -> None:
    from turbhpc.closures.text import ranking
    from turbhpc.runs.closures import train

    # A scheduler's time limit then keeps the best weights, as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = train(arguments.folder, arguments.model, arguments.set)
    finally:
        signal.signal(signal.SIGTERM, before)
    print(ranking([entry for entry in result.closures if "file" in entry]))
    for note in result.summary["subgrid"].get("model_notes", ()):
        print(f"Note: {note}")


def _discover(arguments: argparse.Namespace) -> None:
    from turbhpc.closures.text import formulas
    from turbhpc.runs.closures import discover

    print(formulas(discover(arguments.folder, arguments.set, arguments.transfer)))


def _meanfield(arguments: argparse.Namespace) -> None:
    from turbhpc.meanfield.text import meanfield_text
    from turbhpc.runs.meanfield import fit_terms

    terms = {name: given for name in _MOMENTS if (given := getattr(arguments, name))}
    print(meanfield_text(fit_terms(arguments.folder, arguments.set, {"meanfield": terms})))


def _compare(arguments: argparse.Namespace) -> None:
    from turbhpc.closures.text import ranking
    from turbhpc.runs.closures import compare
    from turbhpc.storage.folder import COMPARISON_FILE

    print(ranking(compare(arguments.folder, arguments.set)))
    print(f"\nComponents, distributions and clusters: {arguments.folder / COMPARISON_FILE}")


def _apply(arguments: argparse.Namespace) -> None:
    from turbhpc.closures.text import distributions
    from turbhpc.sources.archive.apply import COMPARISON_FILE, FIELDS_FILE, apply_model
    from turbhpc.sources.archive.archive import Archive
    from turbhpc.sources.archive.catalog import open_catalogs
    from turbhpc.storage.folder import check_free
    from turbhpc.study import load_study

    # A study's own output is a run's folder, not ours.
    output = {"output": arguments.output or "applied", "overwrite": arguments.overwrite}
    study = load_study(arguments.study, arguments.set, data_options(arguments) | output)
    check_free(study.output, study.overwrite)
    catalogs = open_catalogs(arguments.paths, study.data)
    archive = Archive(catalogs, study.data, study.fields, study.start)
    folder, comparison = apply_model(arguments.model, archive, study)
    print(distributions(comparison))
    print(f"Wrote {FIELDS_FILE} and {COMPARISON_FILE} to {folder}")


def _export(arguments: argparse.Namespace) -> None:
    from turbhpc.closures.export.folder import export_models
    from turbhpc.runs.export import chosen_models

    models = chosen_models(arguments.folder, arguments.model, arguments.set)
    module, check, vectors = export_models(models, arguments.output, arguments.overwrite)
    card, fields = models[0].card, (model.card.field for model in models[1:])
    targets = ", ".join(["the stress", *(f"the flux of {field}" for field in fields)])
    print(
        f"Wrote {card.closure} for {card.table_name} ({targets}) to {module}\n"
        f"To hold it to {vectors.name}, run this in that folder:\n"
        f"  gfortran -O2 {module.name} {check.name} -o check && ./check"
    )
