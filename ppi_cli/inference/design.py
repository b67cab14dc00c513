"""The study design as arrays: each labeled row's unit, inclusion probability and weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Keys, Mask, column, safe_divide
from ppi_cli.inference.rows import Labeled
from ppi_cli.inference.segments import Segments, sort_codes


@dataclass(frozen=True)
class Design:
    """What is said of a study beyond the weights, strata, clusters and probabilities in its rows."""

    # The target is these very rows, so only the labeling is random.
    finite_population: bool = False
    # The result will be multiplied by the number of rows, so all must be there.
    total: bool = False
    # Labeled and unlabeled rows are not to be tested for a difference.
    assume_same_population: bool = False
    # Textbook variances: none of the small-sample rules widens the interval.
    is_plain: bool = False
    # The cells are simulated studies, each to be treated exactly as it would be alone.
    separate_studies: bool = False
    # If the rows are a survey: the units, clusters or rows, that were drawn in each of its strata.
    survey_units: Ints | None = None
    # The labeled rows were chosen by their label.
    sampled_by_label: bool = False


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
        return self.spread(self.sum(values))

    def spread(self, by_unit: Array) -> Array:
        """For each entry, the value of its unit."""
        result = np.empty((len(self.order), *by_unit.shape[1:]), dtype=by_unit.dtype)
        result[self.order] = self.runs.spread(by_unit)
        return result

    @cached_property
    def codes(self) -> Ints:
        """For each entry, the number of its unit."""
        return self.spread(np.arange(self.runs.size))

    def first(self, by_entry: Array) -> Array:
        """For each unit, the value of one of its entries."""
        return by_entry[self.order[self.runs.starts]]

    def effective_number(self, values: Floats) -> Floats:
        """Kish's: how many equal units would share the total as evenly."""
        totals = self.sum(values)
        return safe_divide(self.cells.sum(totals) ** 2, self.cells.sum(totals**2), np.inf)

    def largest(self, values: Floats) -> Floats:
        return self.cells.max(self.sum(values))


@dataclass(frozen=True)
class Inclusion:
    """How the labeled rows were drawn from all rows. Arrays are by labeled row, but for `n_unlabeled`."""

    labeled: Labeled
    # By stratum.
    n_unlabeled: Ints
    probability: Floats
    # Not certain to be labeled.
    drawn: Mask
    # The row's own weight over its probability.
    weight: Floats

    @classmethod
    def of(cls, labeled: Labeled, n_unlabeled: Ints) -> Self:
        """Probabilities are scaled so that a stratum's drawn rows stand for exactly its other rows too."""
        strata, by_cell = labeled.rows.strata, labeled.strata_of_cells
        declared = np.ones(strata.n_rows) if labeled.probability is None else labeled.probability
        drawn = (declared < 1) | strata.spread(~strata.any(declared < 1))
        scale = strata.sum(drawn / declared) / (strata.sum(drawn) + n_unlabeled)
        has_pool = labeled.cells.spread(by_cell.sum(n_unlabeled) > 0)
        probability = np.where(drawn & has_pool, declared * strata.spread(scale), declared)
        drawn &= strata.spread(n_unlabeled > 0)
        return cls(labeled, n_unlabeled, probability, drawn, labeled.weight / probability)

    def within_strata(self, influence: Floats) -> tuple[Floats, Floats]:
        """Split the labeled rows' influences u into what varies within strata, and what varies between.

        What the labels of stratum h have in common is uncertain only through the stratum's share of the
        population, which all of its M_h rows decide. So each of those rows, labeled or not, has the influence

            between_h = (Σ u over the drawn rows of h) / M_h − (Σ u over the cell) / M,

        and a drawn row keeps within = u − between_h / probability. Returns (within by row, between by
        stratum).
        """
        strata, by_cell, cells = self.labeled.rows.strata, self.labeled.strata_of_cells, self.labeled.cells
        if strata.size == cells.size and self.drawn.all():
            return influence, np.zeros((strata.size, *influence.shape[1:]))
        n_drawn, centred = strata.sum(self.drawn), self.drawn & strata.spread(self.centred_strata)
        n_in_stratum = n_drawn + self.n_unlabeled
        n_in_cell = cells.sizes + by_cell.sum(self.n_unlabeled)
        of_stratum = safe_divide(
            strata.sum(column(centred, influence) * influence), column(n_in_stratum, influence)
        )
        of_cell = by_cell.spread(cells.sum(influence) / column(n_in_cell, influence))
        between = column(self.centred_strata, influence) * (of_stratum - of_cell)
        within = influence - column(centred / self.probability, influence) * strata.spread(between)
        # The influences allow for the leverage of one mean in the cell; each stratum has now fitted its own.
        free_in_cell = 1 - self._rows_in_unit / cells.spread(cells.sizes)
        free_in_stratum = 1 - safe_divide(self._rows_in_unit, strata.spread(n_drawn))
        inflation = np.where(centred, np.sqrt(safe_divide(free_in_cell, free_in_stratum, 1.0)), 1.0)
        return column(inflation, influence) * within, between

    @cached_property
    def typical(self) -> tuple[Segments, Mask]:
        """Their cells, and the rows. Preselected rows are often the giants, and say nothing of the others."""
        cells = self.labeled.cells
        typical = self.drawn | cells.spread(~cells.any(self.drawn))
        return Segments.of_counts(cells.sum(typical)), typical

    @cached_property
    def centred_strata(self) -> Mask:
        """Those with several drawn units. One alone shows no spread, so it keeps its whole influence."""
        strata = self.labeled.rows.strata
        return strata.any(self.drawn & (self._rows_in_unit < strata.spread(strata.sum(self.drawn))))

    @cached_property
    def _rows_in_unit(self) -> Floats:
        """For each labeled row, the drawn rows in its unit and stratum."""
        rows = self.labeled.rows
        return Units.of(rows.strata.codes, rows.strata.size, rows.cluster).shared(self.drawn.astype(float))
