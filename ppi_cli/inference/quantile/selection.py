"""Exact quantiles of the streamed predictions, by narrowing a bracket with one histogram per pass."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, ratio
from ppi_cli.inference.quantile.steps import Steps
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.study import Study

# Bins in all, and for one bracket: enough that a bin rarely holds two distinct values after one pass.
TOTAL_BINS, MOST_BINS, FEWEST_BINS = 2**19, 2**16, 16
# Sums of weights that should equal the target may fall short of it by rounding.
ROUNDING = 1e-12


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

    Arrays are (cells, brackets). A bracket with equal ends is returned as it is.
    """
    lowest, highest = (end[:, :1] for end in study.prediction_range)
    is_open = (low < high) & ~study.findings.refused[:, None]
    low = np.where(is_open, np.maximum(low, lowest), low)
    high = np.where(is_open, np.minimum(high, highest), low)
    n_bins = int(np.clip(TOTAL_BINS // low.size, FEWEST_BINS, MOST_BINS))
    while (is_open := low < high).any():
        summarise = partial(_histogram, study.by_cell, low.T, high.T, n_bins)
        histogram = study.fold(summarise)
        if with_labeled:
            histogram = histogram.merge(summarise(study.labeled.rows))
        reached = histogram.below[..., None] + histogram.weight.cumsum(axis=2)
        wanted = np.minimum(target.T[..., None] * (1 - ROUNDING), reached[..., -1:])
        chosen = ((reached >= wanted) & (histogram.weight > 0)).argmax(axis=2)[..., None]
        low, high = (
            np.where(is_open, np.take_along_axis(end, chosen, axis=2)[..., 0].T, low)
            for end in (histogram.low, histogram.high)
        )
    return low


def _histogram(by_cell: Segments, low: Floats, high: Floats, n_bins: int, rows: Rows) -> _Histogram:
    cells = Segments.of_counts(by_cell.sum(rows.strata.sizes))
    values, shape = rows.predictions[0], (*low.shape, n_bins)
    result = _Histogram(np.zeros(low.shape), np.zeros(shape), np.full(shape, np.inf), np.full(shape, -np.inf))
    for bracket in np.flatnonzero((low < high).any(axis=1)):
        start, stop = low[bracket], high[bracket]
        below = values < cells.spread(start)
        result.below[bracket] = cells.sum(rows.weighted(below))
        inside = np.flatnonzero(~below & (values <= cells.spread(stop)))
        kept, cell = values[inside], cells.ids[np.searchsorted(cells.stops, inside, "right")]
        place = ratio(kept - start[cell], (stop - start)[cell]) * n_bins
        bins = cell * n_bins + np.minimum(place.astype(int), n_bins - 1)
        np.add.at(result.weight[bracket].ravel(), bins, 1.0 if rows.weight is None else rows.weight[inside])
        np.minimum.at(result.low[bracket].ravel(), bins, kept)
        np.maximum.at(result.high[bracket].ravel(), bins, kept)
    return result


def predicted_quantiles(study: Study, levels: Floats, low: Floats, high: Floats) -> Floats:
    """What trusting the predictions of all rows would give."""
    return select(
        study, study.by_cell.sum(study.census.weight)[:, None] * levels, low, high, with_labeled=True
    )


def bracketed_quantiles(study: Study, levels: Floats, steps: Steps, knots: Floats, at_most: Floats) -> Floats:
    """The same, given how many of all rows lie at or below each knot."""
    n_all = steps.cells.spread(study.n_labeled + study.n_unlabeled)
    reaching = [at_most >= level * n_all * (1 - ROUNDING) for level in levels]
    step = np.column_stack([steps.first(reached) for reached in reaching])
    found = np.column_stack([steps.cells.any(reached) for reached in reaching])
    before = np.where(step > steps.cells.starts[:, None], np.nextafter(knots[step - 1], np.inf), -np.inf)
    return predicted_quantiles(study, levels, before, np.where(found, knots[step], np.inf))
