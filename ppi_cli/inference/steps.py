"""The places where an empirical distribution function jumps, and counts of rows up to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask, first_true
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.segments import Segments, sort_codes

# About how many operations a row saves when its cell is sorted in one call, not searched row by row.
SEARCH_COST = 12
# Shares that agree to this many digits are tied, so rounding error in weights decides nothing.
TIE_DIGITS = 10
# Sums of weights that should equal a level may fall short of it by rounding.
ROUNDING = 1e-12
# See `Steps.crossing`.
FEW_STEPS, GUIDED_FITS = 2_000, 8


@dataclass(frozen=True)
class Steps:
    """Each cell's distinct values in order. A step is named by its index in `values`."""

    values: Floats
    cells: Segments
    # For each of the given arrays, the step of each entry.
    places: Ints

    @classmethod
    def of(cls, rows: Segments, *columns: Floats, marks: tuple[float, ...] = ()) -> Self:
        """From columns of the rows, and from `marks` that every cell gets."""
        cell = np.concatenate([rows.codes] * len(columns) + [np.repeat(rows.ids, len(marks))])
        values = np.concatenate([*columns, np.tile(marks, len(rows.ids))])
        order = np.argsort(values)
        order = order[sort_codes(cell[order], rows.size)]
        runs = Segments.of_changes(cell[order], values[order])
        places = np.empty_like(order)
        places[order] = runs.codes
        first = order[runs.starts]
        by_column = places[: len(columns) * rows.n_rows].reshape(len(columns), -1)
        return cls(values[first], Segments.of_codes(cell[first], rows.size), by_column)

    @cached_property
    def following(self) -> Floats:
        """The next step's value; infinite after a cell's last."""
        following = np.roll(self.values, -1)
        following[self.cells.stops - 1] = np.inf
        return following

    @cached_property
    def midpoints(self) -> Floats:
        middle = self.values / 2 + self.following / 2
        return np.where((middle < self.following) | np.isinf(middle), middle, self.values)

    def cumulative(self, places: Ints, weight: Floats | None = None) -> Array:
        """How much lies at or below each step."""
        return self.cells.running_sum(np.bincount(places, weight, len(self.values)))

    def first(self, holds: Mask) -> Ints:
        """By cell, the first step that qualifies, or else the last of all."""
        index = np.where(holds, np.arange(len(holds)), len(holds))
        return np.minimum(self.cells.reduce(index, np.minimum), self.cells.stops - 1)

    def last(self, holds: Mask) -> Ints:
        """By cell, the last step that qualifies, or else the first of all."""
        index = np.where(holds, np.arange(len(holds)), 0)
        return np.maximum(self.cells.reduce(index, np.maximum), self.cells.starts)

    def hull(
        self, band: Callable[[Floats], tuple[Floats, Floats]], levels: Floats, tail: Floats | float
    ) -> tuple[Ints, Ints]:
        """Invert a test: the first step whose share could reach each level, and the last that may not.

        `band` gives, from each step's tail, the lower and upper bounds of the share at or below it.
        """
        tails = np.broadcast_to(tail, (self.cells.size, len(levels)))
        first, last = np.empty((2, *tails.shape), dtype=int)
        for index, level in enumerate(levels):
            if index == 0 or np.any(tails[:, index] != tails[:, index - 1]):
                lower, upper = band(self.cells.spread(tails[:, index]))
            first[:, index] = self.first(upper >= level - ROUNDING)
            last[:, index] = self.last(lower <= level)
        return first, last

    def crossing(
        self, guide: Floats, value: Callable[[Ints], Floats], target: Floats, low: Ints, high: Ints
    ) -> Ints:
        """By cell and target: the first step in [low, high) whose `value` reaches it, or else `high`.

        A value takes a whole fit. Among many steps it rises nearly as the `guide` does, so Newton's method on
        the guide finds the step in a few fits. Among few, or if that fails, bisection does.
        """
        has_many, wanted = self.cells.counts[:, None] > FEW_STEPS, target
        for attempt in count():
            if not np.any(low < high):
                break
            guess = first_true(lambda step, wanted=wanted: guide.take(step, mode="clip") >= wanted, low, high)  # type: ignore[misc]
            is_guided = has_many & (attempt < GUIDED_FITS) & (low < high)
            step = np.where(is_guided, np.minimum(guess, high - 1), (low + high) >> 1)
            shortfall = target - value(step)
            found = (shortfall <= 0) | (low == high)
            low, high = np.where(found, low, step + 1), np.where(found, step, high)
            wanted = guide.take(step, mode="clip") + shortfall
        return high

    def nearest_gap(self, cumulative: Array, cell: Ints, target: Array) -> Ints:
        """The step after which a cut has nearest `target` below it; the last step only if it is alone."""
        start = np.broadcast_to(self.cells.starts[cell], target.shape)
        last = np.maximum(self.cells.stops[cell] - 2, start)
        above = first_true(lambda step: cumulative[step] >= target, start, last)
        below = np.maximum(above - 1, start)
        return np.where(
            np.round(2 * target - cumulative[below] - cumulative[above], TIE_DIGITS) <= 0, below, above
        )


@dataclass(frozen=True)
class CountsBetween:
    # (sets of knots, knots): the rows whose prediction lies above the knot before, and at most this one.
    between: Ints

    def merge(self, other: Self) -> Self:
        return type(self)(self.between + other.between)


def count_between(cells: Segments, knots: Floats, rows: Rows) -> CountsBetween:
    """For rows whose strata are cells. Each set of knots rises within a cell."""
    values, runs = rows.predictions[0], rows.strata
    between = np.zeros(knots.shape, dtype=int)
    if rows.count is None and runs.has_long_runs(SEARCH_COST):
        for cell, run in zip(runs.ids.tolist(), runs.slices(), strict=True):
            own = slice(cells.starts[cell], cells.stops[cell])
            at_most = np.searchsorted(np.sort(values[run]), knots[:, own], "right")
            between[:, own] = at_most
            between[:, own][:, 1:] -= at_most[:, :-1]
        return CountsBetween(between)
    starts, stops = runs.spread(cells.starts), runs.spread(cells.stops)
    for counts, marks in zip(between, knots, strict=True):
        place = first_true(lambda step, marks=marks: marks.take(step, mode="clip") >= values, starts, stops)  # type: ignore[misc]
        counts[:] = np.bincount(np.where(place < stops, place, len(marks)), rows.count, len(marks) + 1)[:-1]
    return CountsBetween(between)
