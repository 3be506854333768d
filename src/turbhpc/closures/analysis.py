"""The subgrid analysis: sample stresses on every rank, and score closures on the root."""

import math
from typing import Any, NamedTuple, get_args

import h5py
import numpy as np

from turbhpc.closures.classical import baselines
from turbhpc.closures.live import Scorekeeper, list_scored
from turbhpc.closures.planning import check_training, chosen_table
from turbhpc.closures.scores import divide, score_closures
from turbhpc.closures.trained import list_models
from turbhpc.errors import InputError, UnsupportedError
from turbhpc.grid.domain import Component, Domain
from turbhpc.grid.frames import Block, Frame, Stamp
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
from turbhpc.study.subgrid import FilterKind
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.region import Region, check_density, fetch_region
from turbhpc.subgrid.reservoir import Reservoir, quota
from turbhpc.subgrid.roles import choose_roles
from turbhpc.subgrid.sampler import Sampler
from turbhpc.subgrid.samples import Samples, open_samples, table_name, write_samples

DEFAULT_BYTES = 5_000_000
# In 3D that holds too few stencils to train on, so samples may take as much as two frames do.
CUBE_FRAMES, CUBE_BYTES = 2, 40_000_000
# The same for a run that trains when it ends.
TRAINING_BYTES = 200_000_000
# Beyond this many points of the fine grid, filters that need it must be asked for.
LARGE_GRID = 2**22
# Beside a solver, a snapshot's stencils cover its grid at most this often, so that their cost is
# a fixed share of a step's. Further samples would mostly repeat these.
LIVE_COVERAGE = 6

Tables = dict[tuple[Filter, bool], list[Array]]
"""Rows of samples, by filter and by whether they are weighted by density."""


class Share(NamedTuple):
    tables: Tables
    lowest_density: float


def _default_bytes(domain: Domain) -> int:
    frames = CUBE_FRAMES * 8 * math.prod(domain.shape) * len(domain.components)
    return max(DEFAULT_BYTES, min(frames, CUBE_BYTES) * (domain.dimension == 3))


class SubgridAnalysis:
    dense = False

    def __init__(self, domain: Domain, study: Study) -> None:
        settings = study.subgrid
        self.every = settings.every
        self._domain, self._settings, self._seed = domain, settings, study.seed
        try:
            self._roles = choose_roles(domain, settings)
            self._sampler = Sampler(domain, self._roles, settings)
        except UnsupportedError as error:
            if study.closure.train or study.closure.score:
                raise InputError(f"closure.train and closure.score need samples: {error}") from None
            raise
        self._notes: list[str] = []
        kinds = settings.filters or get_args(FilterKind)
        if not settings.filters and math.prod(domain.fine_shape) > LARGE_GRID:
            kinds = ("block",)
            self._notes.append("On a grid this large, box and gaussian need subgrid.filters.")
        filters = dict.fromkeys(Filter(kind, width) for width in settings.widths for kind in kinds)
        self._filters = list(filters)
        weightings = (False, True) if self._roles.density and settings.favre else (False,)
        sets = [(filter, favre) for favre in weightings for filter in filters]
        budget = TRAINING_BYTES if study.closure.train else _default_bytes(domain)
        row_bytes = sum(self._sampler.row_type(filter).itemsize for filter, _ in sets)
        self._cap = settings.samples or max(1, budget // row_bytes)
        self._per_live_snapshot = self._per_snapshot = settings.per_snapshot or self._cap
        if not (settings.samples or settings.per_snapshot or study.closure.train):
            stencil_points = (settings.stencil * max(settings.widths)) ** domain.dimension
            covering = LIVE_COVERAGE * math.prod(domain.shape) // stencil_points
            # So a larger cap fills over several snapshots, and a lone cube costs no more.
            self._per_snapshot = max(1, DEFAULT_BYTES // row_bytes)
            self._per_live_snapshot = min(covering, self._per_snapshot)
        self.most_bytes = self._cap * row_bytes
        self._sets, self._kept_roles = sets, self._roles
        self._reservoirs = {key: Reservoir(self._cap, study.seed) for key in sets}
        tables = [table_name(*key) for key in sets]
        if study.closure.train:
            check_training(study.closure.train, domain, study)
            chosen_table(study, tables)
        self._scorekeeper = Scorekeeper(domain, self._roles, tables, study)
        # A lower bound on the run's frames. It saves work and does not change what is kept.
        self._frames, self._latest = 0, -math.inf

    def reduce(self, frame: Frame) -> Share:
        stamp, box = frame.stamp, frame.block.box
        regions = self._fetch(frame.block)
        lowest = math.inf
        if self._roles.density:
            density = regions[False].arrays[Component(self._roles.density)]
            lowest = float(density.min(initial=math.inf))
            if self._settings.density:
                check_density(density, self._roles.density, f" at t = {stamp.time:g}")
        if stamp.number > self._latest:
            self._frames, self._latest = self._frames + 1, stamp.number
        most = self._per_live_snapshot if stamp.live else self._per_snapshot
        count = min(quota(self._cap, self._frames), most)
        draws = {
            width: self._sampler.draw(box, width, count, self._seed, stamp.number)
            for width in {filter.width for filter in self._filters}
        }
        tables = {
            (filter, favre): [
                self._sampler.rows(
                    stamp, box, draws[filter.width], filter, favre, regions[filter.fine]
                )
            ]
            for filter, favre in self._sets
        }
        return Share(tables, lowest)

    def _fetch(self, block: Block) -> dict[bool, Region]:
        """The fields on the grid and on the fine grid, each read once, and only if it is used."""
        regions = {}
        for fine in sorted({filter.fine for filter in self._filters}):
            filters = [filter for filter in self._filters if filter.fine == fine]
            # A slope's band covers its mean's.
            uses = [[c.slope for c in self._sampler.cells(block.box, filter)] for filter in filters]
            axes, components = self._domain.axes, self._sampler.components
            regions[fine] = fetch_region(block, axes, components, uses, fine)
        if self._roles.density and False not in regions:  # It is checked on the grid itself.
            density = Component(self._roles.density)
            regions[False] = Region(block.box, {density: block.fetch(density, block.box)})
        return regions

    def merge(self, first: Share, second: Share) -> Share:
        tables = {key: rows + second.tables[key] for key, rows in first.tables.items()}
        return Share(tables, float(np.minimum(first.lowest_density, second.lowest_density)))

    def collect(self, stamp: Stamp, reduced: Share) -> None:
        if self._kept_roles.density and not reduced.lowest_density > 0:
            self._drop_density(reduced.lowest_density, stamp)
        for key, reservoir in self._reservoirs.items():
            tables = reduced.tables[key]
            draws = np.sort(np.concatenate([table["draw"] for table in tables]))
            rows = np.empty(len(draws), self._sampler.row_type(key[0]))
            for table in tables:
                rows[np.searchsorted(draws, table["draw"])] = table
            rows = rows[: reservoir.next_quota()]  # Ranks that have just resumed send more.
            reservoir.add(stamp.number, rows)
            self._scorekeeper.observe(stamp, Samples(rows, *key, self._kept_roles, self._domain))

    def _drop_density(self, lowest: float, stamp: Stamp) -> None:
        """The name misled us. Only the root knows, so the ranks go on sampling as before."""
        self._notes.append(
            f"'{self._roles.density}' reaches {lowest:.3g} at t = {stamp.time:g}, so it was not "
            'taken for a density. With subgrid.density="" it gets a flux like any other scalar.'
        )
        self._kept_roles = self._roles._replace(density=None)
        self._reservoirs = {key: kept for key, kept in self._reservoirs.items() if not key[1]}

    def save(self, group: h5py.Group) -> None:
        roles = self._kept_roles
        group.attrs.update(cap=self._cap, notes=[roles.describe(), *self._notes])
        for (filter, favre), reservoir in self._reservoirs.items():
            kind = self._sampler.row_type(filter, roles)
            tables = [rows[list(kind.names or ())] for rows in reservoir.tables()]
            write_samples(group, filter, favre, roles, kind, tables)
        self._scorekeeper.save(group)

    def state(self) -> Any:
        held = {table_name(*key): kept.state() for key, kept in self._reservoirs.items()}
        return held, self._kept_roles.density, self._notes, self._scorekeeper.history

    def restore(self, state: Any) -> None:
        held, density, self._notes, self._scorekeeper.history = state
        self._kept_roles = self._roles._replace(density=density)
        self._reservoirs = {k: r for k, r in self._reservoirs.items() if table_name(*k) in held}
        for key, reservoir in self._reservoirs.items():
            reservoir.restore(held[table_name(*key)])

    @staticmethod
    def summarise(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
        sizes = {name: len(dataset) for name, dataset in group.items()}
        if not any(sizes.values()):
            raise UnsupportedError(
                "no snapshot was sampled for subgrid stresses; run longer or lower subgrid.every"
            )
        notes = list(group.attrs["notes"])
        for name in sorted(sizes, key=lambda n: (group[n].attrs["favre"], group[n].attrs["width"])):
            division = divide(open_samples(group[name], domain), study.subgrid.held_out)
            entries, remarks = score_closures(baselines(), division)
            summary["closures"] += entries
            notes += remarks
        summary["notes"] += dict.fromkeys(notes)
        summary["subgrid"] = {"cap": int(group.attrs["cap"]), "samples": sizes}
        list_scored(group, summary)
        list_models(group, domain, study, summary)
