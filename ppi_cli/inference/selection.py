"""Exact quantiles of the streamed predictions, by narrowing a bracket with one histogram per pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, safe_divide
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.steps import ROUNDING, Steps
from ppi_cli.inference.study import Study

# Bins in all, and for one bracket: enough that a bin rarely holds two distinct values after one pass.
TOTAL_BINS, MOST_BINS, FEWEST_BINS = 2**19, 2**16, 16
# Comparing every row with more brackets than this takes longer than sorting the rows.
FEW_BRACKETS = 12


@dataclass(frozen=True)
class _Histogram:
    # (brackets, cells)
    below: Floats
    # (brackets, cells, bins)
    weight: Floats
    low: Floats
    high: Floats

    def merge(self, other: Self) -> Self:
        np.add(self.below, other.below, out=self.below)
        np.add(self.weight, other.weight, out=self.weight)
        np.minimum(self.low, other.low, out=self.low)
        np.maximum(self.high, other.high, out=self.high)
        return self


def select(study: Study, target: Floats, low: Floats, high: Floats, with_labeled: bool) -> Floats:
    """The smallest prediction with at least `target` weight at or below it, known to lie in [low, high].

    Arrays are (cells, brackets). A bracket with equal ends is returned as it is. Missing predictions are
    in no bracket.
    """
    lowest, highest = (end[:, :1] for end in study.prediction_range)
    is_open = (low < high) & ~study.diagnostics.refused[:, None]
    low = np.where(is_open, np.maximum(low, lowest), low)
    high = np.where(is_open, np.minimum(high, highest), low)
    while np.any(low < high):
        # At first all levels have the same bracket.
        ends = np.stack([low.T, high.T], axis=1)
        starts_anew = np.r_[True, np.any(ends[1:] != ends[:-1], axis=(1, 2))]
        ends, which = ends[starts_anew], np.cumsum(starts_anew) - 1
        n_bins = int(np.clip(TOTAL_BINS // ends[:, 0].size, FEWEST_BINS, MOST_BINS))
        summarise = partial(_histogram, study.by_cell, ends[:, 0], ends[:, 1], n_bins)
        histogram = study.pool.as_given.fold(summarise)
        if with_labeled:
            histogram = histogram.merge(summarise(study.rows_as_given))
        reached = histogram.below[..., None] + histogram.weight.cumsum(axis=2)
        cell = np.arange(len(low))
        for at, own in enumerate(which):
            wanted = np.minimum(target[:, at, None] * (1 - ROUNDING), reached[own, :, -1:])
            chosen = own, cell, ((reached[own] >= wanted) & (histogram.weight[own] > 0)).argmax(axis=1)
            is_open = low[:, at] < high[:, at]
            low[:, at], high[:, at] = (
                np.where(is_open, end[chosen], low[:, at]) for end in (histogram.low, histogram.high)
            )
    return low


def _histogram(by_cell: Segments, low: Floats, high: Floats, n_bins: int, rows: Rows) -> _Histogram:
    cells = Segments.of_counts(by_cell.sum(rows.strata.sizes))
    values, shape = rows.predictions[0], (*low.shape, n_bins)
    result = _Histogram(np.zeros(low.shape), np.zeros(shape), np.full(shape, np.inf), np.full(shape, -np.inf))
    brackets = np.flatnonzero((low < high).any(axis=1))
    find = _by_sorting if len(brackets) > FEW_BRACKETS and len(cells.ids) == 1 else _by_comparing
    for bracket, (below, inside) in zip(
        brackets, find(cells, rows, low[brackets], high[brackets]), strict=True
    ):
        start = low[bracket]
        stop = high[bracket]
        result.below[bracket] = below
        cell = cells.ids[np.searchsorted(cells.stops, inside, "right")]
        # `ufunc.at` is twenty times slower on the dtype of an array that has been pickled.
        kept = values[inside].view(float)
        mass = 1.0 if rows.mass is None else rows.mass[inside].view(float)
        place = safe_divide(kept - start[cell], (stop - start)[cell]) * n_bins
        bins = cell * n_bins + np.minimum(place.astype(int), n_bins - 1)
        np.add.at(result.weight[bracket].ravel(), bins, mass)
        np.minimum.at(result.low[bracket].ravel(), bins, kept)
        np.maximum.at(result.high[bracket].ravel(), bins, kept)
    return result


def _by_comparing(cells: Segments, rows: Rows, low: Floats, high: Floats) -> Iterator[tuple[Floats, Ints]]:
    """For each bracket, the weight below it by cell, and the rows inside it."""
    for start, stop in zip(low, high, strict=True):
        below = rows.predictions[0] < cells.spread(start)
        yield (
            cells.sum(rows.weighted(below)),
            np.flatnonzero(~below & (rows.predictions[0] <= cells.spread(stop))),
        )


def _by_sorting(cells: Segments, rows: Rows, low: Floats, high: Floats) -> Iterator[tuple[Floats, Ints]]:
    """The same, for the rows of one cell."""
    order = np.argsort(rows.predictions[0])
    (cell,) = cells.ids
    values, weight = rows.predictions[0][order], np.r_[0, rows.weighted(np.ones(len(rows)))[order].cumsum()]
    for start, stop in zip(
        np.searchsorted(values, low[:, cell]), np.searchsorted(values, high[:, cell], "right"), strict=True
    ):
        yield cells.dense(weight[start : start + 1]), order[start:stop]


def predicted_quantiles(
    study: Study, levels: Floats, counted: tuple[Steps, Floats, Ints] | None = None
) -> Floats:
    """What trusting the predictions of all rows would give.

    `counted` saves a pass: some steps, a knot for each, and how many of all rows lie at or below it.
    """
    target = study.predicted_weight[:, None] * levels
    low, high = np.full(target.shape, -np.inf), np.full(target.shape, np.inf)
    if counted and not study.counts.without_prediction.any():
        steps, knots, at_most = counted
        for index in range(len(levels)):
            reached = at_most >= steps.cells.spread(target[:, index]) * (1 - ROUNDING)
            step = steps.first(reached)
            low[:, index] = np.where(
                step > steps.cells.starts, np.nextafter(knots[step - 1], np.inf), -np.inf
            )
            high[:, index] = np.where(steps.cells.any(reached), knots[step], np.inf)
    return np.where(target > 0, select(study, target, low, high, with_labeled=True), np.nan)
