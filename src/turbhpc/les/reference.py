"""The filtered fine run: its statistics, its states, and samples of its exact subgrid terms."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from turbhpc.cases.convection import case_domain, case_fluid
from turbhpc.cases.layer import Layer
from turbhpc.cases.monitor import evaluate_means
from turbhpc.cases.state import SavedState
from turbhpc.coupling.cells import Cells
from turbhpc.coupling.spectral import Spectral
from turbhpc.grid.domain import box_slices
from turbhpc.grid.lagrange import Array
from turbhpc.les.averages import Average
from turbhpc.les.cutoff import Cutoff
from turbhpc.les.statistics import Statistics
from turbhpc.parallel import Ranks
from turbhpc.study.case import CaseSettings
from turbhpc.subgrid.filters import CUTOFF
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import Samples, row_type


class Reference:
    """Every method is collective."""

    def __init__(
        self,
        fine: CaseSettings,
        coarse: CaseSettings,
        snapshots: Sequence[SavedState],
        ranks: Ranks,
    ) -> None:
        self.snapshots, self._ranks, self._fluid = snapshots, ranks, case_fluid(fine)
        self._layer = Layer(fine, self._fluid.scalar, ranks)
        grids = Spectral(self._layer.p), Spectral(Layer(coarse, self._fluid.scalar, ranks).p)
        self.cutoff = Cutoff(*grids)
        self.statistics = Statistics(self.cutoff.coarse, coarse)
        self.domain, self.roles = case_domain(coarse), Roles("u", None, (self._fluid.scalar,))

    def fine_state(self, snapshot: SavedState) -> Array:
        """This rank's coefficients of the velocity and the scalar."""
        _, scalar, *velocity = snapshot.coefficients()
        own = box_slices(self.cutoff.fine.modes)
        return np.stack([part[own] for part in (*velocity, scalar)])

    @cached_property
    def average(self) -> Average:
        """The Nusselt number is the fine run's own, since a closure must carry what is filtered."""
        layer, measures = self._layer, []
        fluxes = self._fluid.heat_fluxes(layer.scalar, layer.u)
        for snapshot in self.snapshots:
            state = self.fine_state(snapshot)
            layer.u["c"], layer.scalar["c"] = state[:-1], state[-1]
            flux, conducted = evaluate_means(fluxes, self._ranks)
            measures.append(self.statistics.measure(self.cutoff(state), flux / conducted))
        times = [snapshot.time for snapshot in self.snapshots]
        return Average(times, measures, "case.stop_time")

    def samples(self, limit: int, stencil: int, derivatives: int, seed: int) -> Samples | None:
        """About `limit` cells, the same on any ranks and in order of time, on the leader alone."""
        grid, d = self.cutoff.coarse, self.domain.dimension
        cells = Cells(grid, self.domain, self.roles, CUTOFF, stencil, derivatives)
        kind = row_type(self.domain, self.roles, stencil, derivatives)
        share = limit / (len(self.snapshots) * np.prod(grid.shape))
        tables = []
        for number, snapshot in enumerate(self.snapshots):
            state = self.fine_state(snapshot)
            exact = grid.values(self.cutoff.transport(state))
            described = cells.samples(self.cutoff(state))
            if described is None:
                continue
            draws = np.random.default_rng([seed, number]).random(grid.shape)
            kept = np.flatnonzero(draws[box_slices(grid.cells())] < share)
            rows = np.zeros(len(kept), kind)
            for name, column in described.rows.columns.items():
                rows[name] = column[kept]
            rows["number"], rows["time"] = number, snapshot.time
            rows["draw"] = np.ravel_multi_index(rows["anchor"].T, grid.shape)
            targets = np.split(exact.reshape(len(exact), -1)[:, kept].T, [len(stress_pairs(d))], 1)
            rows["stress"], rows[f"flux:{self._fluid.scalar}"] = targets
            tables.append(rows)
        merged = self._ranks.merge_to_leader(tables, list.__add__)
        if merged is None:
            return None
        rows = np.concatenate(merged)
        rows = rows[np.lexsort((rows["draw"], rows["number"]))]
        return Samples(rows, CUTOFF, False, self.roles, self.domain)
