"""Gradient descent on tied weights. This is the only module that loads torch."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from turbhpc.closures.interface import DivergenceError
from turbhpc.closures.network import LEAK, Checkpoint, Parameter, Recipe, Weights
from turbhpc.errors import InputError, require
from turbhpc.grid.lagrange import Array
from turbhpc.parallel import Ranks
from turbhpc.study import Study

torch = require("torch", "learn")

Loss = Callable[..., Any]
"""The mean loss, from the weights and one batch of each table."""

# The last part of the training samples chooses the weights and is not descended on.
VALIDATION_SHARE = 1 / 8
_MOST_VALIDATED = 50_000
_VALIDATION_BATCH = 1024
# Matrices this small gain nothing from more.
_MOST_THREADS = 4


def activate_tensor(kind: str, values: Any) -> Any:
    if kind == "leaky":
        return torch.nn.functional.leaky_relu_(values, LEAK)
    return values.tanh_() if kind == "tanh" else values.relu_()


def choose_device(name: str) -> str:
    found = torch.cuda.is_available()
    if name == "cuda" and not found:
        raise InputError("closure.device is cuda, but torch finds no GPU; set it to auto or cpu")
    return "cuda" if found and name != "cpu" else "cpu"


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    if count is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        count = 1 if Ranks.world().size > 1 else min(cores or 1, _MOST_THREADS)
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


class Trainer:
    """Holds tables of float32, a row for each sample in order of time, for one descent or many."""

    def __init__(self, tables: Sequence[Array], study: Study) -> None:
        self._settings, self._rng = study.closure, np.random.default_rng(study.seed)
        self._device = choose_device(study.closure.device)
        self._tables = [self._tensor(table) for table in tables]
        count = len(tables[0])
        rows = self._rng.permutation(count) if study.closure.split == "random" else np.arange(count)
        held = min(math.ceil(VALIDATION_SHARE * count), _MOST_VALIDATED)
        self._fitted, self._validated = rows[:-held], rows[-held:]

    def _tensor(self, array: Any) -> Any:
        return None if array is None else torch.from_numpy(array).to(self._device)

    def descend(
        self, start: Mapping[str, Parameter], loss: Loss, recipe: Recipe
    ) -> Iterator[Checkpoint]:
        """A checkpoint whenever the validation loss is the lowest yet.

        closure.epochs and closure.learning_rate override the recipe.
        """
        recipe = recipe._replace(
            epochs=self._settings.epochs or recipe.epochs,
            rate=self._settings.learning_rate or recipe.rate,
        )
        free = {
            name: self._tensor(p.free.astype("f4")).requires_grad_() for name, p in start.items()
        }
        ties = {name: list(map(self._tensor, p[1:])) for name, p in start.items()}

        def weights() -> Weights:
            return {name: _expand(values, *ties[name]) for name, values in free.items()}

        optimiser = _optimiser(list(free.values()), recipe)
        best, waited, rate = math.inf, 0, recipe.rate
        losses: list[tuple[float, float]] = []
        with _threads(self._settings.threads):
            for epoch in range(recipe.epochs):
                total = 0.0
                batches = self._tensor(self._rng.permutation(self._fitted)).split(recipe.batch)
                for step, rows in enumerate(batches):
                    done = (epoch + (step + 0.5) / len(batches)) / recipe.epochs
                    annealing = min(20 * done, 1 - done) if recipe.schedule == "annealed" else 1
                    optimiser.param_groups[0]["lr"] = rate * annealing
                    optimiser.zero_grad()
                    (error := loss(weights(), *self._rows(rows))).backward()
                    total += len(rows) * error.detach()
                    if recipe.clip:
                        torch.nn.utils.clip_grad_norm_(free.values(), recipe.clip, foreach=True)
                    optimiser.step()
                with torch.no_grad():
                    now = weights()
                    value = self._validate(now, loss)
                if not math.isfinite(value):
                    raise DivergenceError(
                        f"the loss diverged in epoch {epoch + 1}; "
                        f"set closure.learning_rate below {recipe.rate:g}"
                    )
                losses.append((float(total) / len(self._fitted), value))
                waited += 1
                if value < best:
                    best, waited = value, 0
                    kept = {name: p._replace(free=_array(free[name])) for name, p in start.items()}
                    yield Checkpoint(value, {n: _array(w) for n, w in now.items()}, kept, losses)
                if waited >= recipe.patience:
                    if recipe.schedule != "adaptive" or rate <= 1e-6:
                        return
                    rate, waited = rate / 5, 0

    def _rows(self, rows: Any) -> list[Any]:
        return [table.index_select(0, rows) for table in self._tables]

    def _validate(self, weights: Weights, loss: Loss) -> float:
        batches = self._tensor(self._validated).split(_VALIDATION_BATCH)
        total = sum(len(rows) * float(loss(weights, *self._rows(rows))) for rows in batches)
        return total / len(self._validated)


def _optimiser(parameters: list[Any], recipe: Recipe) -> Any:
    options = {"lr": recipe.rate, "weight_decay": recipe.decay, "fused": True}
    if recipe.solver == "sgd":
        return torch.optim.SGD(parameters, momentum=0.9, nesterov=True, **options)
    return (torch.optim.AdamW if recipe.solver == "adamw" else torch.optim.Adam)(
        parameters, **options
    )


def _expand(free: Any, index: Any, factor: Any, offset: Any) -> Any:
    if index is None:
        return free
    tied = free.gather(0, index.view(-1)).view(index.shape)
    tied = tied if factor is None else tied * factor
    return tied if offset is None else tied + offset


def _array(tensor: Any) -> Array:
    return tensor.detach().cpu().numpy().copy()
