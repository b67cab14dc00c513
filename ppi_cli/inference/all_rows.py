"""The auxiliary estimates γ̂ from all rows, and the units, labeled or not, that influence them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Keys, Mask, column, diagonal, outer, safe_divide
from ppi_cli.inference.design import Units
from ppi_cli.inference.matrix import Matrix
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.segments import Segments, sort_codes
from ppi_cli.inference.study import Study
from ppi_cli.inference.survey import SurveyStrata

# Directions with less than this share of their raw second moment are rounding error.
REDUNDANT = 1e-10


class _Entries(NamedTuple):
    """Sets of unlabeled rows, each in one unit and one stratum, with their number and summed scores."""

    stratum: Ints
    n_rows: Floats
    sums: Floats


@dataclass(frozen=True)
class AllRows:
    """The scores of all rows, labeled or not, from which γ̂ on all rows follows."""

    study: Study
    # A labeled row's score, of width m, is its row of the matrix times each factor in turn.
    matrix: Matrix
    factors: tuple[Floats, ...]
    pool: Moments
    entries: _Entries
    # (strata, m, m): Σ score·scoreᵀ of the pool, so far as its entries do not carry it.
    scatter: Floats
    # Of the labeled rows, and then the entries.
    units: Units
    survey: SurveyStrata | None

    @classmethod
    def of(cls, study: Study, matrix: Matrix, factors: tuple[Floats, ...], pool: Moments) -> Self:
        by_cell, rows = study.by_cell, study.labeled.rows
        key, stratum, count, sums = _sums_by_key(study, pool)
        root, scatter = np.ones(len(count)), np.zeros_like(pool.squares)
        if rows.cluster is None and len(count):
            # N independent rows have the same squares as one entry of their sum over √N, plus their scatter.
            root, scatter = np.sqrt(count), pool.squares.copy()
            np.subtract.at(scatter, stratum, outer(sums, sums / count[:, None]))
            count, sums = root, sums / root[:, None]
        own_key = np.zeros(len(rows), dtype=np.uint64) if rows.unit_key is None else rows.unit_key
        cell, key = np.r_[study.cells.codes, by_cell.codes[stratum]], np.concatenate([own_key, key])
        units, survey = Units.of(cell, by_cell.size, None if rows.cluster is None else key), None
        if study.design.survey_units is not None:
            root = np.r_[np.ones(len(rows)), root]
            survey = SurveyStrata.of(study.design, units, units.first(key), units.first(root))
            # The scatter is known for each stratum of the labeling only, so it gets their mean inflation.
            inflated = (units.spread(survey.inflation) * root)[len(rows) :] ** 2
            scatter *= safe_divide(np.bincount(stratum, inflated, len(scatter)), pool.count)[:, None, None]
        return cls(study, matrix, factors, pool, _Entries(stratum, count, sums), scatter, units, survey)

    def of_labeled(self, by_row: Floats | Mask) -> Floats:
        """By unit, the sum over its labeled rows."""
        return self.units.sum(np.concatenate([by_row, np.zeros(len(self.entries.n_rows))]))

    @cached_property
    def stratum(self) -> Ints:
        """By unit; for a cluster that spans several, one of them."""
        return self.units.first(np.concatenate([self.study.labeled.rows.strata.codes, self.entries.stratum]))

    @cached_property
    def is_labeled(self) -> Mask:
        """By unit: it has a labeled row that was not certain to be so."""
        return self.of_labeled(self.study.uncertainty > 0) > 0

    def by_unit(self, influence: Floats, projection: Floats | None = None) -> Floats:
        """From the labeled rows' influences on an estimate to all units' influences on it.

        With a `projection`, the units' influences on the same estimate from all rows are subtracted.
        """
        totals = self.uncentred(influence, projection)
        return self.survey.centred(totals) if self.survey else totals

    def uncentred(self, influence: Floats, projection: Floats | None = None) -> Floats:
        """The same, without regard to a survey's strata."""
        study, entries = self.study, self.entries
        within, between = study.inclusion.within_strata(influence)
        if study.design.finite_population:
            # The rows are fixed, so neither the strata's shares nor anything computed from all rows varies.
            return self.units.sum(column(np.sqrt(study.uncertainty), within) * within)
        both = np.empty((len(within) + len(entries.n_rows), *within.shape[1:]))
        labeled, unlabeled = both[: len(within)], both[len(within) :]
        labeled[:] = within + column(study.inclusion.drawn, within) * study.labeled.rows.strata.spread(
            between
        )
        np.multiply(column(entries.n_rows, within), between[entries.stratum], out=unlabeled)
        if projection is not None:
            flat = projection.reshape(len(projection), -1, projection.shape[-1]).swapaxes(1, 2)
            matrix = replace(self.matrix, strata=study.cells)
            for factor, part in zip(self.factors, np.split(flat, len(self.factors), axis=1), strict=True):
                labeled -= (matrix.apply(part) * factor[:, None]).reshape(labeled.shape)
            order, cells = self._entries_by_cell
            unlabeled[order] -= cells.apply(entries.sums[order], flat).reshape(unlabeled.shape)
        return self.units.sum(both)

    @cached_property
    def _entries_by_cell(self) -> tuple[Ints | slice, Segments]:
        cell, n_cells = self.study.by_cell.codes[self.entries.stratum], self.study.cells.size
        return sort_codes(cell, n_cells) if n_cells > 1 else slice(None), Segments.of_codes(cell, n_cells)

    @cached_property
    def expected_spread(self) -> tuple[Floats, Floats, Floats]:
        """By stratum: the Σ score·scoreᵀ in a gap if the labeled rows were typical of all rows, (m, m).

        That is (unlabeled / drawn rows) × the scatter of them all. Also the same without centring, (m,),
        which sets the scale of rounding error; and, by cell, the share of it that any design must have.
        """
        inclusion, strata, by_cell = self.study.inclusion, self.study.labeled.rows.strata, self.study.by_cell
        # Known means come as a pool of their own, for which every labeled row counts as drawn.
        drawn = inclusion.drawn | strata.spread((inclusion.n_unlabeled == 0) & (self.pool.count > 0))
        own, n_drawn = Moments.empty(*self.pool.sums.shape), strata.sum(drawn)
        own.add(Rows(strata), replace(self.matrix, strata=strata), [each * drawn for each in self.factors])
        squares, odds = self.pool.squares + own.squares, safe_divide(self.pool.count, n_drawn)
        scatter = _scatter(self.pool.count + n_drawn, self.pool.sums + own.sums, squares)
        # Probabilities are known on labeled rows only; the largest gives a spread that cannot be too high.
        least_odds = np.maximum(1 / strata.max(np.where(inclusion.drawn, inclusion.probability, 0)) - 1, 0)
        return (
            odds[:, None, None] * scatter,
            odds[:, None] * diagonal(squares),
            by_cell.min(np.minimum(safe_divide(least_odds, odds, 1.0), 1)),
        )

    @cached_property
    def stratum_shares(self) -> Floats:
        """Each stratum's share of its cell's expected spread, averaged over the scores."""
        expected, raw_scale, _ = self.expected_spread
        by_cell = self.study.by_cell
        spread = np.where(diagonal(expected) > REDUNDANT * raw_scale, diagonal(expected), 0)
        return by_cell.shares(by_cell.shares(spread).sum(axis=1))


def _sums_by_key(study: Study, pool: Moments) -> tuple[Keys, Ints, Floats, Floats]:
    """The key, stratum, number and summed scores of each set of unlabeled rows that adds to the variance."""
    if pool.clusters and not study.design.finite_population:
        return pool.clusters.entries()
    is_random = study.labeled.rows.cluster is None and not study.design.finite_population
    stratum = np.flatnonzero(pool.count * is_random)
    return np.zeros(len(stratum), dtype=np.uint64), stratum, pool.count[stratum], pool.sums[stratum]


def _scatter(count: Floats, sums: Floats, squares: Floats) -> Floats:
    return squares - outer(sums, safe_divide(sums, count[:, None]))


@dataclass(frozen=True)
class Auxiliaries:
    # (cells, J, K): on labeled rows minus on all rows.
    gap: Floats
    # (labeled rows, J, K): on γ̂ from the labeled rows.
    influence: Floats
    # (cells, J, K, m): turns a row's score into its influence on γ̂ from all rows.
    projection: Floats
    all_rows: AllRows

    @classmethod
    def none(cls, all_rows: AllRows, n_terms: int) -> Self:
        """One that has no gap."""
        cells, width = all_rows.study.cells, all_rows.pool.sums.shape[1]
        gap, influence = np.zeros((cells.size, n_terms, 1)), np.zeros((cells.n_rows, n_terms, 1))
        return cls(gap, influence, np.zeros((*gap.shape, width)), all_rows)
