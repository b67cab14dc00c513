"""A model matrix whose categorical columns stay as codes, so that 200 levels cost little more than 2."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.segments import Segments

# A block of this many numbers stays in the processor's cache between operations.
BLOCK_NUMBERS = 2**18
# Below this many rows a block spends more time in calls than in arithmetic.
MIN_BLOCK_ROWS = 2_048
# From this many columns on, the half of the work that symmetry saves outweighs a square root.
WIDE = 16
# Merging into a long list of clusters costs more than missing the cache, so it is done less often.
CLUSTERED_BLOCK_NUMBERS = 2**22


@dataclass(frozen=True)
class Matrix:
    """Numeric columns, then an indicator for each code below each width. Results are by run of `strata`."""

    strata: Segments
    numeric: Floats
    codes: tuple[Ints, ...] = ()
    widths: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return self.numeric.shape[1] + sum(self.widths)

    def take(self, rows: Mask, strata: Segments) -> Self:
        codes = tuple(each[rows] for each in self.codes)
        return replace(self, strata=strata, numeric=self.numeric[rows], codes=codes)

    def dense(self) -> Floats:
        indicators = [codes[:, None] == np.arange(width) for codes, width, _ in self._categories()]
        return np.hstack([self.numeric, *indicators]) if indicators else self.numeric

    def apply(self, matrices: Floats) -> Floats:
        """Each row times the matrix of its stratum, (strata, width, columns)."""
        n_numeric = self.numeric.shape[1]
        result = self.strata.apply(self.numeric, matrices[:, :n_numeric]) if n_numeric else None
        for codes, width, columns in self._categories():
            by_level = np.pad(matrices[self.strata.ids, columns], ((0, 0), (0, 1), (0, 0)))
            found = by_level.reshape(len(by_level) * (width + 1), matrices.shape[2]).take(
                self._run_and_level(codes, width), axis=0
            )
            result = found if result is None else np.add(result, found, out=result)
        return np.zeros((len(self.numeric), matrices.shape[2])) if result is None else result

    def dot(self, coefficients: Floats) -> Floats:
        """Each row times the coefficients of its stratum."""
        return self.apply(coefficients[:, :, None])[:, 0]

    def dot_by(self, bins: Ints, vectors: Floats) -> Floats:
        """Each row times the vector of its bin."""
        result = np.einsum("ni,ni->n", self.numeric, vectors[bins, : self.numeric.shape[1]])
        for codes, width, columns in self._categories():
            result += np.where(codes < width, vectors[bins, columns.start + np.minimum(codes, width - 1)], 0)
        return result

    def quadratic(self, matrices: Floats) -> Floats:
        """Each row's xᵀ·M·x, for the symmetric matrix of its stratum."""
        n_numeric = self.numeric.shape[1]
        # The products of numbers with indicators occur twice.
        twice = np.where(np.arange(matrices.shape[1]) < n_numeric, 1, 2)[:, None]
        result = np.einsum("ni,ni->n", Matrix.apply(self, matrices[:, :, :n_numeric] * twice), self.numeric)
        for (codes, width, columns), (others, other_width, other_columns) in product(
            self._categories(), repeat=2
        ):
            table = np.pad(matrices[:, columns, other_columns], ((0, 0), (0, 1), (0, 1)))
            result += table[self.strata.codes, np.minimum(codes, width), np.minimum(others, other_width)]
        return result

    def sums(self, factor: Floats | None) -> Floats:
        """Σ factor·x."""
        if factor is None:
            numeric = self.strata.reduce(self.numeric)
        else:
            numeric = self.strata.products(self.numeric, factor[:, None])[:, :, 0]
        levels = [self._by_level(codes, width, factor) for codes, width, _ in self._categories()]
        return np.hstack([numeric, *levels])

    def gram(self, factor: Floats | None) -> Floats:
        """Σ factor·x·xᵀ."""
        if not self.codes and factor is not None and self.width >= WIDE and factor.min() >= 0:
            rooted = self.numeric * np.sqrt(factor)[:, None]
            return self.strata.products(rooted, rooted)
        scaled = self.numeric if factor is None else self.numeric * factor[:, None]
        head = self.strata.products(self.numeric, scaled)
        if not self.codes:
            return head
        n_numeric = self.numeric.shape[1]
        size = n_numeric + sum(self.widths)
        gram = np.zeros((len(head), size, size))
        gram[:, :n_numeric, :n_numeric] = head
        categories = list(self._categories())
        for position, (codes, width, columns) in enumerate(categories):
            levels = np.arange(columns.start, columns.stop)
            gram[:, levels, levels] = self._by_level(codes, width, factor)
            for index in range(n_numeric):
                gram[:, index, columns] = self._by_level(codes, width, scaled[:, index])
                gram[:, columns, index] = gram[:, index, columns]
            for other_codes, other_width, other_columns in categories[:position]:
                pairs = np.minimum(codes, width) * (other_width + 1) + np.minimum(other_codes, other_width)
                table = self._by_level(pairs, (width + 1) * (other_width + 1), factor)
                table = table.reshape(-1, width + 1, other_width + 1)[:, :-1, :-1]
                gram[:, columns, other_columns], gram[:, other_columns, columns] = table, table.swapaxes(1, 2)
        return gram

    def sums_by(self, bins: Ints, n_bins: int, factor: Floats | None) -> Iterator[Array]:
        """For each column in turn, Σ factor·x within each bin."""
        for values in self.numeric.T:
            yield np.bincount(bins, values if factor is None else values * factor, n_bins)
        for codes, width, _ in self._categories():
            totals = np.bincount(
                np.minimum(codes, width) * np.int64(n_bins) + bins, factor, (width + 1) * n_bins
            )
            yield from totals.reshape(width + 1, n_bins)[:width]

    def _categories(self) -> Iterator[tuple[Ints, int, slice]]:
        start = self.numeric.shape[1]
        for codes, width in zip(self.codes, self.widths, strict=True):
            if width:
                yield codes, width, slice(start, start + width)
            start += width

    def _run_and_level(self, codes: Ints, width: int) -> Ints:
        offsets = np.arange(len(self.strata.ids)) * (width + 1)
        return np.minimum(codes, width) + (
            offsets.repeat(self.strata.counts) if len(offsets) > 1 else offsets
        )

    def _by_level(self, codes: Ints, width: int, factor: Floats | None) -> Array:
        n_runs = len(self.strata.ids)
        totals = np.bincount(self._run_and_level(codes, width), factor, n_runs * (width + 1))
        return totals.reshape(n_runs, width + 1)[:, :width]


class _Recombined(Matrix, ABC):
    """Its columns are linear combinations of those of the plain matrix, which does the work on the rows."""

    @abstractmethod
    def _combined(self, values: Array, axis: int) -> Floats:
        """From something for each plain column to the same for each of its own."""

    @abstractmethod
    def _expanded(self, coefficients: Floats, axis: int) -> Floats:
        """The transpose: from its own coefficients to those of the plain columns."""

    def dense(self) -> Floats:
        return self._combined(super().dense(), 1)

    def apply(self, matrices: Floats) -> Floats:
        return super().apply(self._expanded(matrices, 1))

    def dot_by(self, bins: Ints, vectors: Floats) -> Floats:
        return super().dot_by(bins, self._expanded(vectors, 1))

    def quadratic(self, matrices: Floats) -> Floats:
        return super().quadratic(self._expanded(self._expanded(matrices, 1), 2))

    def sums(self, factor: Floats | None) -> Floats:
        return self._combined(super().sums(factor), 1)

    def gram(self, factor: Floats | None) -> Floats:
        return self._combined(self._combined(super().gram(factor), 1), 2)

    def sums_by(self, bins: Ints, n_bins: int, factor: Floats | None) -> Iterator[Array]:
        return iter(self._combined(np.array(list(super().sums_by(bins, n_bins, factor))), 0))


class Contest(_Recombined):
    """Two categories with the same levels, which share their columns: +1 for one, and −1 for the other."""

    @property
    def width(self) -> int:
        return self.widths[0]

    def _combined(self, values: Array, axis: int) -> Floats:
        return np.subtract(*np.split(values, 2, axis), dtype=float)

    def _expanded(self, coefficients: Floats, axis: int) -> Floats:
        return np.concatenate([coefficients, -coefficients], axis)


class Cumulative(_Recombined):
    """A level's column is 1 for every code up to its own."""

    def _combined(self, values: Array, axis: int) -> Floats:
        return self._running_sums(values, axis, 1)

    def _expanded(self, coefficients: Floats, axis: int) -> Floats:
        return self._running_sums(coefficients, axis, -1)

    def _running_sums(self, values: Array, axis: int, direction: int) -> Floats:
        sums = np.moveaxis(values.astype(float), axis, 0)
        for _, _, columns in self._categories():
            np.cumsum(part := sums[columns][::direction], axis=0, out=part)
        return np.moveaxis(sums, 0, axis)


def numeric_block(rows: Rows, n_columns: int, intercept: bool = True) -> Floats:
    """Space for the columns, each contiguous, after a column of ones if there is an intercept."""
    block = np.empty((len(rows), intercept + n_columns), order="F")
    block[:, : int(intercept)] = 1.0
    return block


def block_rows(rows: Rows, shape: Matrix) -> int:
    """Rows to a block: few enough for the cache, and enough to outweigh the summary that each one adds."""
    if rows.cluster is not None:
        return max(CLUSTERED_BLOCK_NUMBERS // shape.width, MIN_BLOCK_ROWS)
    return max(
        BLOCK_NUMBERS // max(shape.numeric.shape[1], 1), MIN_BLOCK_ROWS, min(sum(shape.widths) ** 2, 2**16)
    )
