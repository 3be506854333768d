"""The models that `--model` names: one of the stress, then one of each flux."""

from collections.abc import Sequence
from pathlib import Path

from turbhpc.closures.export.module import check_exportable
from turbhpc.closures.files import SUFFIX, Model, load_model, read_card
from turbhpc.closures.formulas.discovered import Discovered
from turbhpc.closures.matching import describe
from turbhpc.closures.planning import chosen_table
from turbhpc.closures.registry import find_closure
from turbhpc.closures.scores import SCORED
from turbhpc.closures.trained import own_cards
from turbhpc.errors import InputError
from turbhpc.results.les_record import MODELS as LES_MODELS
from turbhpc.runs.closures import Table, opened_samples
from turbhpc.storage.folder import RUN_FILE


def chosen_models(folder: Path, name: str, assignments: Sequence[str] = ()) -> list[Model]:
    if name.endswith(SUFFIX):
        return _with_fluxes(folder / name if (folder / name).is_file() else Path(name))
    coupled = _trained_for_les(folder, name)
    if coupled and not (folder / RUN_FILE).exists():
        return _with_fluxes(coupled)
    with opened_samples(folder, assignments) as (group, domain, study):
        closure, settings = find_closure(name, study.closure.plugins), study.closure
        check_exportable(closure)
        if not closure.needs_fit:
            table = Table(group, chosen_table(study, list(group)), domain, study)
            some = table.division.test.thinned(SCORED)
            return [
                Model(closure, describe(closure, some, field, study, table.fingerprint, 0))
                for field in table.fields[: None if settings.fluxes else 1]
            ]
        cards = own_cards(group, domain, study)[0]
        paths = {
            card.table_name: path
            for path, card in cards.items()
            if (card.closure, card.field, card.split) == (name, None, settings.split)
            and card.finished
        }
    if not paths and coupled:
        return _with_fluxes(coupled)
    if not paths:
        command = f"train --model {name}"
        if isinstance(closure, Discovered):
            command = "discover" + " --transfer" * closure.transfer
        raise InputError(
            f"the run '{folder}' has no finished {name} model of its samples; "
            f"`turbhpc closure {command}` makes one, and --model also takes a model's file"
        )
    if len(paths) == 1 and not (settings.filter or settings.width or settings.favre):
        [path] = paths.values()
    else:
        path = paths[chosen_table(study, list(paths), f"{name} model")]
    models = _with_fluxes(path)
    return models[: None if settings.fluxes else 1]


def _trained_for_les(folder: Path, name: str) -> Path | None:
    cards = {path: read_card(path) for path in folder.glob(f"{LES_MODELS}/*{SUFFIX}")}
    return next(
        (p for p, card in cards.items() if (card.closure, card.field) == (name, None)), None
    )


def _with_fluxes(path: Path) -> list[Model]:
    """The files beside it that the same closure made from the same samples."""
    stress = load_model(path)
    if stress.card.field is not None:
        raise InputError(f"'{path}' models a flux; name the stress's file, which lies beside it")
    start = stress.card.model_copy(update={"split": "time", "finished": True}).file_name
    models = [stress]
    for other in sorted(path.parent.glob(f"{start.removesuffix(SUFFIX)}_flux-*{SUFFIX}")):
        card = read_card(other)
        same = ("closure", "table", "split", "finished")
        if all(getattr(card, key) == getattr(stress.card, key) for key in same):
            models.append(load_model(other))
    return models
