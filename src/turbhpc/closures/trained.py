"""The models under RUN/models/, as the summary shows them. Only their cards are read."""

import json
from pathlib import Path
from typing import Any

import h5py

from turbhpc.closures.files import MODELS, SUFFIX, Card, fingerprint, read_card
from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain
from turbhpc.storage.folder import COMPARISON_FILE
from turbhpc.study import Study
from turbhpc.subgrid.samples import open_samples


def own_cards(
    group: h5py.Group, domain: Domain, study: Study
) -> tuple[dict[Path, Card], list[str]]:
    """The cards of the models that were made from this run's samples, and notes on the others."""
    cards, notes = {}, []
    for path in sorted(Path(group.file.filename).parent.glob(f"{MODELS}/*{SUFFIX}")):
        try:
            card = read_card(path)
        except InputError as error:
            notes.append(f"A model was left out: {error}.")
            continue
        samples = card.table_name in group and open_samples(group[card.table_name], domain)
        if samples and card.table == fingerprint(samples, study.subgrid.held_out):
            cards[path] = card
        else:
            notes.append(f"{MODELS}/{path.name} was made from other samples, and is left out.")
    return cards, notes


def list_models(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
    """Bring the trained models' entries and notes up to date, and leave the rest as it is."""
    cards, notes = own_cards(group, domain, study)
    entries = [entry for entry in summary["closures"] if "file" not in entry]
    for path, card in cards.items():
        file = f"{MODELS}/{path.name}"
        if card.entry is None:
            notes.append(f"{file} has no scores yet; `turbhpc closure compare` adds them.")
            continue
        entries.append(card.entry | {"file": file})
        notes += [f"{file}: {remark}." for remark in card.entry.get("remarks", ())]
    earlier = summary["subgrid"].pop("model_notes", [])
    summary["closures"] = entries
    summary["notes"] = [note for note in summary["notes"] if note not in earlier] + notes
    if notes:
        summary["subgrid"]["model_notes"] = notes


def current_comparison(
    folder: Path, file: h5py.File, domain: Domain, held_out: float
) -> dict[str, Any] | None:
    """What `closure compare` last wrote, unless the run has been replaced since."""
    path = folder / COMPARISON_FILE
    if not path.is_file():
        return None
    content = json.loads(path.read_text(encoding="utf-8"))
    dataset = file.get(f"subgrid/{content['table']}")
    now = dataset and fingerprint(open_samples(dataset, domain), held_out)
    return content if now == content["fingerprint"] else None
