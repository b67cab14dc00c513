"""The study design as arrays: each labeled row's unit, chance of being labeled, and weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Keys, Mask, column, ratio
from ppi_cli.inference.rows import Labeled
from ppi_cli.inference.segments import Segments, sort_codes


@dataclass(frozen=True)
class Units:
    """The independent units that entries (rows, or sums of rows) belong to, sorted by cell."""

    order: Ints
    runs: Segments
    cells: Segments
    cluster: Keys | None

    @classmethod
    def of(cls, cell: Ints, n_cells: int, cluster: Keys | None) -> Self:
        if cluster is None:
            alone = Segments.of_counts(np.ones(len(cell), dtype=int))
            return cls(sort_codes(cell, n_cells), alone, Segments.of_codes(cell, n_cells), None)
        order = np.argsort(cluster)
        order = order[sort_codes(cell[order], n_cells)]
        runs = Segments.of_changes(cell[order], cluster[order])
        first = order[runs.starts]
        return cls(order, runs, Segments.of_codes(cell[first], n_cells), cluster[first])

    def sum(self, values: Array) -> Array:
        if self.runs.size == len(values):
            return values.take(self.order, axis=0)
        # Most units have one entry, so only the others are added up.
        several, entries = self.runs.only(self.runs.counts > 1)
        totals = values.take(self.order[self.runs.starts], axis=0)
        totals[several.ids] = several.reduce(values.take(self.order[entries], axis=0))
        return totals

    def shared(self, values: Array) -> Array:
        """For each entry, the sum over its unit."""
        if self.runs.size == len(values):
            return values
        result = np.empty_like(values)
        result[self.order] = self.runs.spread(self.sum(values))
        return result

    def effective_number(self, values: Floats) -> Floats:
        """Kish's: how many equal units would share the total as evenly."""
        totals = self.sum(values)
        return ratio(self.cells.sum(totals) ** 2, self.cells.sum(totals**2), np.inf)

    def largest(self, values: Floats) -> Floats:
        return self.cells.max(self.sum(values))


@dataclass(frozen=True)
class Sampling:
    """How the labeled rows were drawn from all rows."""

    labeled: Labeled
    units: Units
    # By stratum.
    n_unlabeled: Ints
    # By labeled row. A row is `drawn` unless it was certain to be labeled.
    chance: Floats
    drawn: Mask
    weight: Floats

    @classmethod
    def of(cls, labeled: Labeled, units: Units, n_unlabeled: Ints) -> Self:
        """Chances are scaled so that the drawn rows of a stratum stand for exactly its other rows too."""
        strata, by_cell = labeled.rows.strata, labeled.strata_of_cells
        declared = np.ones(strata.n_rows) if labeled.probability is None else labeled.probability
        drawn = (declared < 1) | strata.spread(~strata.any(declared < 1))
        scale = strata.sum(drawn / declared) / (strata.sum(drawn) + n_unlabeled)
        has_pool = labeled.cells.spread(by_cell.sum(n_unlabeled) > 0)
        chance = np.where(drawn & has_pool, declared * strata.spread(scale), declared)
        drawn &= strata.spread(n_unlabeled > 0)
        return cls(labeled, units, n_unlabeled, chance, drawn, labeled.weight / chance)

    def within_strata(self, influence: Floats) -> tuple[Floats, Floats]:
        """Move each stratum's mean influence from its drawn rows to all of its rows.

        What a stratum's labels have in common is uncertain only through the stratum's share of the
        population. Returns what stays with the labeled rows, and by stratum what each row is given.
        """
        strata, by_cell, cells = self.labeled.rows.strata, self.labeled.strata_of_cells, self.labeled.cells
        if strata.size == cells.size and self.drawn.all():
            return influence, np.zeros((strata.size, *influence.shape[1:]))
        n_drawn, unit_rows, centred = strata.sum(self.drawn), self._unit_rows, self.centred_strata
        moved = self.drawn & strata.spread(centred)
        per_row = ratio(
            strata.sum(column(moved, influence) * influence), column(n_drawn + self.n_unlabeled, influence)
        )
        n_all = cells.sizes + by_cell.sum(self.n_unlabeled)
        overall = by_cell.spread(cells.sum(influence) / column(n_all, influence))
        given = column(centred, influence) * (per_row - overall)
        kept = influence - column(moved / self.chance, influence) * strata.spread(given)
        # Leverage so far allowed for one mean in the cell; each stratum has now fitted its own.
        free_in_cell = 1 - unit_rows / cells.spread(cells.sizes)
        free_in_stratum = 1 - ratio(unit_rows, strata.spread(n_drawn))
        inflation = np.where(moved, np.sqrt(ratio(free_in_cell, free_in_stratum, 1.0)), 1.0)
        return column(inflation, influence) * kept, given

    @cached_property
    def centred_strata(self) -> Mask:
        """Those with several drawn units. One alone shows no spread, so it keeps its whole influence."""
        strata = self.labeled.rows.strata
        return strata.any(self.drawn & (self._unit_rows < strata.spread(strata.sum(self.drawn))))

    def lonely_strata(self) -> Mask:
        """By cell: some stratum, among several, has unlabeled rows and a single drawn unit."""
        by_cell = self.labeled.strata_of_cells
        return by_cell.any((self.n_unlabeled > 0) & ~self.centred_strata) & (by_cell.sizes > 1)

    @cached_property
    def _unit_rows(self) -> Floats:
        """For each labeled row, the drawn rows in its unit and stratum."""
        rows = self.labeled.rows
        return Units.of(rows.strata.codes, rows.strata.size, rows.cluster).shared(self.drawn.astype(float))
