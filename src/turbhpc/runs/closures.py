"""Train and compare closures from a run's folder alone."""

import itertools
import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py

from turbhpc.closures.classical import baselines
from turbhpc.closures.details import Details
from turbhpc.closures.files import MODELS, Card, Model, fingerprint, load_model, save_model
from turbhpc.closures.formulas.discovered import Discovered
from turbhpc.closures.interface import Closure, DivergenceError
from turbhpc.closures.matching import describe
from turbhpc.closures.planning import check_training, chosen_table, matching_tables
from turbhpc.closures.registry import DEFAULT, key
from turbhpc.closures.scores import SCORED, Examiner, divide, fitted
from turbhpc.closures.trained import current_comparison, list_models, own_cards
from turbhpc.errors import InputError, TurbhpcError
from turbhpc.grid.domain import Domain
from turbhpc.report.page import publish
from turbhpc.results.result import Result
from turbhpc.runs.summarise import summarise_run
from turbhpc.storage.folder import (
    COMPARISON_FILE,
    SUMMARY_FILE,
    open_run_file,
    read_summary,
    write_file,
)
from turbhpc.study import Study, load_study
from turbhpc.subgrid.samples import Samples, open_samples

FEWEST_SAMPLES = 64
# A killed job loses at most this much of its training.
SAVE_EVERY_SECONDS = 5.0


class Table:
    """One table of a run, divided as the study says."""

    def __init__(self, group: h5py.Group, name: str, domain: Domain, study: Study) -> None:
        samples = open_samples(group[name], domain)
        self.name, self.study = name, study
        self.fingerprint = fingerprint(samples, study.subgrid.held_out)
        seed = study.seed if study.closure.split == "random" else None
        self.division = divide(samples, study.subgrid.held_out, seed)
        self.fields = (None, *samples.roles.scalars)
        self._judges: dict[str | None, tuple[Examiner, Details]] = {}
        if not len(self.division.test):
            raise InputError(f"the table {name} holds no usable sample; analyse more snapshots")

    def evaluate(
        self, closure: Closure, field: str | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its entry for the summary, and its details."""
        if field not in self._judges:
            examiner = Examiner(self.division.test, field)
            self._judges[field] = examiner, Details(examiner)
        examiner, details = self._judges[field]
        predicted = closure.predict(examiner.test, field)
        return examiner.entry(closure, predicted), details.of(predicted)

    def evaluated(self, model: Model, remarks: Sequence[str] = ()) -> Model:
        card = model.card
        entry, details = self.evaluate(model.closure, card.field)
        marks = ["random split"] * (card.split == "random") + ["unfinished"] * (not card.finished)
        entry["variant"] = ", ".join(filter(None, [entry["variant"], *marks]))
        entry["training"] = {"samples": card.samples, "seconds": card.seconds, "seed": card.seed}
        remarks = [*model.closure.remarks, *remarks]
        if card.samples < model.closure.enough_samples and model.closure.needs_fit:
            remarks.append(f"{card.samples} training samples are few; raise subgrid.samples")
        entry |= {"remarks": remarks} if remarks else {}
        return model._replace(card=card.model_copy(update={"entry": entry, "details": details}))

    @cached_property
    def training(self) -> Samples:
        training = self.division.training.thinned(self.study.closure.samples)
        if not len(training):
            raise InputError(
                "training needs 2 snapshots or more, so that later ones can be held out, and the "
                "run has 1; analyse more, or --set closure.split=random, which flatters the scores"
            )
        if len(training) < FEWEST_SAMPLES:
            raise InputError(
                f"{len(training)} samples are too few to train on; raise subgrid.samples, "
                "or analyse more snapshots"
            )
        return training

    @cached_property
    def targets(self) -> list[str | None]:
        """The stress, and the fluxes that are wanted and not zero."""
        moving = [field for field in self.fields if self.training.target(field).any()]
        if None not in moving:
            raise InputError("the stress is zero in every training sample: the flow is uniform")
        return moving if self.study.closure.fluxes else [None]

    def train(self, closure: Closure, field: str | None, folder: Path) -> Path:
        """Save the best fit so far as it goes, and whatever ends the training."""
        training, started = self.training, time.perf_counter()
        some = training.thinned(SCORED).loaded()

        def model(fit: Closure, finished: bool) -> Model:
            card = describe(fit, some, field, self.study, self.fingerprint, len(training))
            seconds = round(time.perf_counter() - started, 2)
            return Model(fit, card.model_copy(update={"finished": finished, "seconds": seconds}))

        best, saved_at = None, started
        try:
            for best in closure.improvements(training, field, self.study):
                if time.perf_counter() - saved_at > SAVE_EVERY_SECONDS:
                    save_model(folder, model(best, False))
                    saved_at = time.perf_counter()
        except (DivergenceError, KeyboardInterrupt) as error:
            reason = str(error) or "training was interrupted"
            if best is None:
                raise TurbhpcError(f"{key(closure)}: {reason}; there was no fit to keep") from error
            path = save_model(folder, self.evaluated(model(best, False), [reason]))
            raise TurbhpcError(f"{reason}; the best weights so far are in '{path}'") from error
        final = self.evaluated(model(best or closure, True))
        path = save_model(folder, final)
        draft = folder / final.card.model_copy(update={"finished": False}).file_name
        draft.unlink(missing_ok=True)
        return path


def train(folder: Path, names: Sequence[str] = (), assignments: Sequence[str] = ()) -> Result:
    """Train the named models, by default the study's or else ours, and update the summary."""
    with opened_samples(folder, assignments) as (group, domain, study):
        closures = check_training(names or study.closure.train or [DEFAULT], domain, study)
        table = Table(group, chosen_table(study, list(group)), domain, study)
        try:
            for closure in closures:
                for field in table.targets[: None if closure.has_flux else 1]:
                    target = "the stress" if field is None else f"the flux of {field}"
                    _say(f"Training {key(closure)} on {target}: {len(table.training)} samples ...")
                    _say(f"  wrote {table.train(closure, field, folder / MODELS)}")
        finally:
            result = _refreshed(folder, group, domain, study)
    return result


def discover(
    folder: Path, assignments: Sequence[str] = (), transfer: bool = False
) -> list[dict[str, Any]]:
    """Find formulas for every table that the study leaves, and return their summary's entries."""
    closures = [Discovered(fine, transfer) for fine in (True, False)]
    with opened_samples(folder, assignments) as (group, domain, study):
        check_training(list(map(key, closures)), domain, study)
        paths = []
        try:
            for name in matching_tables(study, list(group)):
                table = Table(group, name, domain, study)
                for field, closure in itertools.product(table.targets, closures):
                    paths.append(table.train(closure, field, folder / MODELS))
        finally:
            result = _refreshed(folder, group, domain, study)
    entries = {entry.get("file"): entry for entry in result.closures}
    return [entries[f"{MODELS}/{path.name}"] for path in paths]


def train_at_end(folder: Path) -> Result:
    """A training that fails must not fail the simulation that has just ended."""
    try:
        return train(folder)
    except TurbhpcError as error:
        summary = read_summary(folder)
        summary["skipped"]["training"] = str(error)
        publish(folder, summary)
        return Result(folder, summary)


def compare(folder: Path, assignments: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Every closure on one table's held-out samples, with details. Also writes closures.json."""
    with opened_samples(folder, assignments) as (group, domain, study):
        table = Table(group, chosen_table(study, list(group)), domain, study)
        results: list[tuple[dict[str, Any], Any]] = [
            table.evaluate(closure, field)
            for field in table.fields
            for closure in fitted(baselines(), table.division, field)
        ]
        for path, card in own_cards(group, domain, study)[0].items():
            if not _comparable(card, table):
                continue
            if card.entry is None:  # Its job was killed.
                model = table.evaluated(load_model(path, study.closure.plugins))
                path, card = save_model(path.parent, model), model.card
            results.append(((card.entry or {}) | {"file": f"{MODELS}/{path.name}"}, card.details))
        entries = [entry | {"details": details} for entry, details in results]
        content = {"table": table.name, "fingerprint": table.fingerprint, "closures": entries}
        write_file(folder / COMPARISON_FILE, json.dumps(content, allow_nan=False))
        _refreshed(folder, group, domain, study)
    return entries


def read_comparison(folder: Path) -> list[dict[str, Any]]:
    """What `compare` last wrote, or nothing if the run has been replaced since."""
    with open_run_file(folder) as (file, domain, study, _):
        content = current_comparison(folder, file, domain, study["subgrid"]["held_out"])
    return content["closures"] if content else []


def _comparable(card: Card, table: Table) -> bool:
    """Whether it was held to the same samples."""
    study = table.study
    same_draw = card.split == "time" or card.seed == study.seed
    return card.table_name == table.name and card.split == study.closure.split and same_draw


@contextmanager
def opened_samples(
    folder: Path, assignments: Sequence[str]
) -> Iterator[tuple[h5py.Group, Domain, Study]]:
    with open_run_file(folder) as (file, domain, saved, _):
        if not any(map(len, file.get("subgrid", {}).values())):
            raise InputError(f"the run '{folder}' holds no subgrid samples; its summary says why")
        before = load_study(None, (), saved)
        study = load_study(before, assignments)
        for name in Study.model_fields.keys() - {"closure", "seed"}:
            if getattr(before, name) != getattr(study, name):
                raise InputError(
                    f"only closure.* and seed can change here; for {name}, run the analysis again"
                )
        yield file["subgrid"], domain, study


def _refreshed(folder: Path, group: h5py.Group, domain: Domain, study: Study) -> Result:
    """Summarising afresh would undo a later `turbhpc discover`, so only our part is replaced."""
    if not (folder / SUMMARY_FILE).exists():
        return summarise_run(folder)
    summary = read_summary(folder)
    list_models(group, domain, study, summary)
    publish(folder, summary)
    return Result(folder, summary)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
