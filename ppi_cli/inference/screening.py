"""Whether labeled and unlabeled rows come from different populations.

Each screened column is divided into bins, and the design-weighted share of the labeled rows in each bin, and
up to each cut, is compared with that of all rows. Unlike means, such counts cannot be moved by one outlier.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, rel_entr

from ppi_cli.inference.arrays import Array, Floats, Ints, safe_divide
from ppi_cli.inference.missing import is_missing
from ppi_cli.inference.rows import Labeled, Rows

# How often a run on honest samples may be refused, and warned, however many cells and columns it has.
REFUSAL_RATE, WARNING_RATE = 1e-3, 1e-2
# A column with at most this many labeled values, such as a score from 0 to 10, has a bin for each.
MOST_LEVELS = 11
CUT_LEVELS = np.array([0.1, 0.5, 0.9])


@dataclass(frozen=True)
class Bins:
    """Of one column: up to each cut and beyond the last, or each code; then one bin for missing values."""

    column: int
    # (strata, cuts), or (1, cuts) if all strata have the same.
    cuts: Floats | None = None
    n_codes: int = 0

    @property
    def is_common(self) -> bool:
        return self.cuts is None or len(self.cuts) == 1

    def weigh(self, rows: Rows, total: Floats) -> Floats:
        """(strata, bins), given the weight of each stratum."""
        values, strata = rows.columns[self.column], rows.strata
        if self.cuts is None:
            # The code of a missing value is −1, so its bin comes first, and is moved to the end.
            width = self.n_codes + 1
            places = (
                values + 1 if strata.size == 1 else values + strata.spread(width * np.arange(strata.size) + 1)
            )
            return np.roll(np.bincount(places, rows.mass, strata.size * width).reshape(-1, width), -1, axis=1)
        cuts = (cut if self.is_common else strata.spread(cut) for cut in self.cuts.T)
        at_most = [strata.sum(rows.weighted(values <= cut)) for cut in cuts]
        gaps = is_missing(values)
        present = total - strata.sum(rows.weighted(gaps)) if gaps.any() else total
        return np.diff(np.column_stack([*at_most, present, total]), prepend=0)


def bins_of(labeled: Labeled, columns: list[int], across_cells: bool) -> tuple[Bins, ...]:
    """A cut on each side of a tied value, so that ties cannot hide a gap."""
    names, cells, found = labeled.names, labeled.cells, []
    first_coded = len(names.columns) - len(names.coded)
    for index in columns:
        values = labeled.rows.columns[index]
        if index >= first_coded:
            found.append(Bins(index, n_codes=len(names.coded[index - first_coded].levels) + 1))
            continue
        present = values[~is_missing(values)]
        if len(levels := np.unique(present)) <= MOST_LEVELS:
            found.append(Bins(index, _both_sides(levels[None, :])))
            continue
        marks = cells.quantiles(np.where(is_missing(values), np.median(present), values), CUT_LEVELS)
        has_ties = np.any(cells.sum(values[:, None] == cells.spread(marks)) > 1)
        found.append(Bins(index, labeled.strata_of_cells.spread(_both_sides(marks) if has_ties else marks)))
        if across_cells:
            found.append(Bins(index, _both_sides(np.array([[np.median(present)]]))))
    return tuple(found)


def _both_sides(values: Floats) -> Floats:
    return np.sort(np.hstack([np.nextafter(values, -np.inf), values]), axis=1)


@dataclass(frozen=True)
class Counts:
    """By stratum: what every fit needs to know of a set of rows, whatever it estimates."""

    count: Ints
    weight: Floats
    largest_weight: Floats
    # (strata, predictions): their range, or NaN if there are none.
    low: Floats
    high: Floats
    # The weight of the rows that lack their first prediction.
    without_prediction: Floats
    # For each of the `Bins`.
    binned: tuple[Floats, ...]

    @classmethod
    def of(cls, bins: tuple[Bins, ...], stand_ins: list[int], rows: Rows) -> Self:
        strata, lacking = rows.strata, np.zeros(rows.strata.size)
        weight = strata.sizes.astype(float) if rows.mass is None else strata.sum(rows.mass)
        low, high = np.empty((2, strata.size, len(rows.predictions)))
        for index, values in enumerate(rows.predictions):
            low[:, index] = strata.dense(strata.reduce(values, np.fmin), np.nan)
            high[:, index] = strata.dense(strata.reduce(values, np.fmax), np.nan)
        if stand_ins and (gaps := is_missing(rows.columns[stand_ins[0]])).any():
            lacking = 1.0 * strata.sum(rows.weighted(gaps))
        return cls(
            count=rows.sizes,
            weight=weight,
            largest_weight=np.ones(strata.size) if rows.weight is None else strata.max(rows.weight),
            low=low,
            high=high,
            without_prediction=lacking,
            binned=tuple(each.weigh(rows, weight) for each in bins),
        )

    def merge(self, other: Self) -> Self:
        return type(self)(
            count=self.count + other.count,
            weight=self.weight + other.weight,
            largest_weight=np.maximum(self.largest_weight, other.largest_weight),
            low=np.fmin(self.low, other.low),
            high=np.fmax(self.high, other.high),
            without_prediction=self.without_prediction + other.without_prediction,
            binned=tuple(map(np.add, self.binned, other.binned, strict=True)),
        )


@dataclass(frozen=True)
class _Table:
    """Two-by-two tables, (cells, sets): labeled or not, against in a set of bins or not."""

    # The labeled rows count as a simple random sample of n out of `n_all`.
    n: Floats
    n_all: Floats
    labeled_share: Floats
    overall_share: Floats
    # Labeled rows by which the difference is not counted.
    slack: Floats

    @cached_property
    def p_value(self) -> Floats:
        """Two-sided, from the likelihood ratio, whose signed root is normal far into the tails."""
        expected, gap = self.overall_share, self.labeled_share - self.overall_share
        gap = np.sign(gap) * np.maximum(np.abs(gap) - safe_divide(self.slack, self.n), 0)
        n_rest = self.n_all - self.n
        rest = expected - gap * safe_divide(self.n, n_rest)
        statistic = 2 * (
            self.n * _divergence(expected + gap, expected) + n_rest * _divergence(rest, expected)
        )
        return 2 * ndtr(-np.sqrt(np.fmax(statistic, 0)))

    def pooled(self, cells: Array) -> _Table:
        """One table for the chosen cells, each compared with its own rows (as by Mantel and Haenszel)."""
        n = self.n * cells[:, None]
        return _Table(
            n=n.sum(axis=0),
            n_all=cells @ self.n_all,
            labeled_share=safe_divide((n * self.labeled_share).sum(axis=0), n.sum(axis=0)),
            overall_share=safe_divide((n * self.overall_share).sum(axis=0), n.sum(axis=0)),
            slack=cells @ self.slack,
        )


def _divergence(share: Floats, expected: Floats) -> Floats:
    share, expected = np.clip(share, 0, 1), np.clip(expected, 1e-12, 1 - 1e-12)
    return rel_entr(share, expected) + rel_entr(1 - share, 1 - expected)


class Evidence(NamedTuple):
    """(cells, `Bins`): p-values that allow for all the tests of the run."""

    of_cell: Floats
    # Of the cells together, which shows a small difference that they share.
    of_all_cells: Floats


def evidence_of_difference(
    bins: tuple[Bins, ...],
    labeled: Labeled,
    design_weight: Floats,
    unit_weight: Floats,
    everyone: Counts,
    heaviest: Floats,
    across_cells: bool,
) -> Evidence:
    """`unit_weight` is Σ weight·(1 − probability) over each labeled row's unit; `heaviest`, a cell's most."""
    by_cell, strata = labeled.strata_of_cells, labeled.rows.strata
    n_labeled, n_all = labeled.cells.sizes, by_cell.sum(everyone.count)
    fraction, tables, n_tests = (n_labeled / n_all)[:, None], [], np.zeros(by_cell.size)
    for each, binned in zip(bins, everyone.binned, strict=True):
        weight, squares = (
            by_cell.sum(each.weigh(replace(labeled.rows, weight=factor), strata.sum(factor)))
            for factor in (design_weight, design_weight * unit_weight)
        )
        overall = by_cell.sum(binned)
        tables.append(_table(each, weight, squares, overall, heaviest[:, None], fraction))
        n_filled = np.count_nonzero(overall > 1e-12 * overall.sum(axis=1, keepdims=True), axis=1)
        # Two bins make one test. Each further one adds a test of its own, and one of all up to it.
        n_tests += np.maximum(2 * n_filled - 3, 0)
    of_cell = np.column_stack([table.p_value.min(axis=1) for table in tables])
    has_pool, of_all_cells = n_all > n_labeled, np.ones(of_cell.shape)
    if not across_cells:
        return Evidence(of_cell * np.maximum(n_tests, 1)[:, None], of_all_cells)
    # Half of the error rate goes to the cells one by one, and half to those that remain, together.
    of_cell = of_cell * max(2 * n_tests[has_pool].sum(), 1)
    remain = has_pool & (of_cell.min(axis=1) >= REFUSAL_RATE)
    for index, (each, table) in enumerate(zip(bins, tables, strict=True)):
        if each.is_common:
            of_all_cells[remain, index] = table.pooled(remain).p_value.min() * max(2 * n_tests.max(), 1)
    return Evidence(of_cell, of_all_cells)


def _table(
    bins: Bins, weight: Floats, squares: Floats, overall: Floats, heaviest: Floats, fraction: Floats
) -> _Table:
    """From the labeled rows' Σ weight and Σ weight × unit's weight, and all rows' weight, by cell and bin.

    If a set holds the share p of all rows, and units weigh h₁ inside it and h₀ outside it, its labeled share
    has the variance p(1 − p)·((1 − p)·h₁ + p·h₀)/total weight, at most: as if a unit's rows were all alike.
    """

    def sets(by_bin: Floats) -> Floats:
        return by_bin if bins.cuts is None else np.hstack([by_bin.cumsum(axis=1), by_bin])

    total, total_squares = weight.sum(axis=1, keepdims=True), squares.sum(axis=1, keepdims=True)
    weight = sets(weight)
    squares = sets(squares)
    share = sets(overall) / overall.sum(axis=1, keepdims=True)
    # The labels may have missed the heaviest unit, on either side.
    inside = (squares + heaviest**2) / (weight + heaviest)
    outside = (total_squares - squares + heaviest**2) / (total - weight + heaviest)
    n = (1 - fraction) * total / ((1 - share) * inside + share * outside)
    # Half a row corrects for continuity. A bin that a labeled value defines holds that row by construction.
    is_bin = np.arange(share.shape[1]) >= share.shape[1] - overall.shape[1]
    defines = is_bin & (weight / total > share) & (bins.cuts is not None or bins.n_codes > 3)
    return _Table(
        n=n, n_all=n / fraction, labeled_share=weight / total, overall_share=share, slack=0.5 + defines
    )
