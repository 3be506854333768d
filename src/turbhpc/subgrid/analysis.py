"""The subgrid analysis: sample stresses on every rank, and score closures on the root."""

import math
from typing import Any, get_args

import h5py
import numpy as np

from turbhpc.closures.classical import baselines
from turbhpc.closures.scores import score_closures
from turbhpc.errors import UnsupportedError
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
from turbhpc.subgrid.samples import read_samples, write_samples

DEFAULT_BYTES = 6_000_000
# Beyond this many points of the fine grid, filters that need it must be asked for.
LARGE_GRID = 2**22
# Samples of one filter that the summary reads. More would hardly change a classical score.
SCORED = 100_000

Tables = dict[tuple[Filter, bool], list[Array]]
"""Rows of samples, by filter and by whether they are weighted by density."""


class SubgridAnalysis:
    dense = False

    def __init__(self, domain: Domain, study: Study) -> None:
        settings = study.subgrid
        self.every = settings.every
        self._axes, self._seed = domain.axes, study.seed
        self._roles = choose_roles(domain, settings)
        self._sampler = Sampler(domain, self._roles, settings)
        self._notes = [self._roles.describe()]
        kinds = settings.filters or get_args(FilterKind)
        if not settings.filters and math.prod(domain.fine_shape) > LARGE_GRID:
            kinds = ("block",)
            self._notes.append("On a grid this large, box and gaussian need subgrid.filters.")
        filters = dict.fromkeys(Filter(kind, width) for width in settings.widths for kind in kinds)
        self._filters = list(filters)
        weightings = (False, True) if self._roles.density and settings.favre else (False,)
        sets = [(filter, favre) for favre in weightings for filter in filters]
        fitting = DEFAULT_BYTES // (len(sets) * self._sampler.row_type.itemsize)
        self._cap = settings.samples or max(1, fitting)
        self._per_snapshot = settings.per_snapshot or self._cap
        self._reservoirs = {key: Reservoir(self._cap, study.seed) for key in sets}
        # A lower bound on the run's frames. It saves work and does not change what is kept.
        self._frames, self._latest = 0, -math.inf

    def reduce(self, frame: Frame) -> Tables:
        stamp, box = frame.stamp, frame.block.box
        regions = self._fetch(frame.block)
        if self._roles.density:
            density = regions[False].arrays[Component(self._roles.density)]
            check_density(density, self._roles.density, f" at t = {stamp.time:g}")
        if stamp.number > self._latest:
            self._frames, self._latest = self._frames + 1, stamp.number
        count = min(quota(self._cap, self._frames), self._per_snapshot)
        draws = {
            width: self._sampler.draw(box, width, count, self._seed, stamp.number)
            for width in {filter.width for filter in self._filters}
        }
        return {
            (filter, favre): [
                self._sampler.rows(
                    stamp, box, draws[filter.width], filter, favre, regions[filter.fine]
                )
            ]
            for filter, favre in self._reservoirs
        }

    def _fetch(self, block: Block) -> dict[bool, Region]:
        """The fields on the grid and on the fine grid, each read once, and only if it is used."""
        regions = {}
        for fine in sorted({filter.fine for filter in self._filters}):
            filters = [filter for filter in self._filters if filter.fine == fine]
            # A slope's band covers its mean's.
            uses = [[c.slope for c in self._sampler.cells(block.box, filter)] for filter in filters]
            regions[fine] = fetch_region(block, self._axes, self._sampler.components, uses, fine)
        if self._roles.density and False not in regions:  # It is checked on the grid itself.
            density = Component(self._roles.density)
            regions[False] = Region(block.box, {density: block.fetch(density, block.box)})
        return regions

    def merge(self, first: Tables, second: Tables) -> Tables:
        return {key: tables + second[key] for key, tables in first.items()}

    def collect(self, stamp: Stamp, reduced: Tables) -> None:
        for key, tables in reduced.items():
            draws = np.sort(np.concatenate([table["draw"] for table in tables]))
            rows = np.empty(len(draws), self._sampler.row_type)
            for table in tables:
                rows[np.searchsorted(draws, table["draw"])] = table
            self._reservoirs[key].add(stamp.number, rows)

    def save(self, group: h5py.Group) -> None:
        group.attrs.update(cap=self._cap, notes=self._notes)
        for (filter, favre), reservoir in self._reservoirs.items():
            kind = self._sampler.row_type
            write_samples(group, filter, favre, self._roles, kind, reservoir.tables())

    @staticmethod
    def summarise(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
        sizes = {name: len(dataset) for name, dataset in group.items()}
        if not any(sizes.values()):
            raise UnsupportedError(
                "no snapshot was sampled for subgrid stresses; run longer or lower subgrid.every"
            )
        notes = list(group.attrs["notes"])
        for name in sorted(sizes, key=lambda n: (group[n].attrs["favre"], group[n].attrs["width"])):
            samples = read_samples(group[name], domain, SCORED)
            entries, remarks = score_closures(baselines(), samples, study.subgrid.held_out)
            summary["closures"] += entries
            notes += remarks
        summary["notes"] += dict.fromkeys(notes)
        summary["subgrid"] = {"cap": int(group.attrs["cap"]), "samples": sizes}
