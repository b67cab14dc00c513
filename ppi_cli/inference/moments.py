"""Mergeable sums of the rows' scores: all that the correction needs from the unlabeled rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Keys, product
from ppi_cli.inference.keys import KeyIndex, distinct
from ppi_cli.inference.matrix import Matrix
from ppi_cli.inference.rows import Rows
from ppi_cli.limits import KEY_NUMBERS, MAX_CLUSTER_NUMBERS

# Any large odd number: it folds the stratum into the cluster's key, reversibly.
STRATUM_STRIDE = np.uint64(0x9E3779B97F4A7C15)

# A row's score is its row of the matrix times each factor in turn; None stands for 1.
Factors = Sequence[Floats | None]


class TooManyKeys(Exception):
    """Their sums would pass `MAX_CLUSTER_NUMBERS`."""


def _check_size(n_keys: int, width: int) -> None:
    if n_keys * (width + KEY_NUMBERS) > MAX_CLUSTER_NUMBERS:
        raise TooManyKeys


@dataclass
class KeyedSums:
    """Sums for each of some keys, which merge."""

    # An entry's number is its position in the arrays below, which only grow at the end.
    index: KeyIndex
    # Something that the rows of an entry share.
    tag: Array
    # An entry is a column, so that each row is updated in one sweep.
    sums: Floats

    @classmethod
    def of(cls, keys: Keys, tag: Array, count: Floats | None, matrix: Matrix, factors: Factors) -> Self:
        """The count of rows, and then each score."""
        keys, entry = distinct(keys)
        _check_size(len(keys), matrix.width * len(factors))
        tags = np.empty((len(keys), *tag.shape[1:]), dtype=tag.dtype)
        tags[entry] = tag
        scores = [sums for factor in factors for sums in matrix.sums_by(entry, len(keys), factor)]
        return cls(KeyIndex(keys), tags, np.array([np.bincount(entry, count), *scores], dtype=float))

    @property
    def totals(self) -> Floats:
        return self.sums[:, : len(self.index)]

    def merge(self, other: Self) -> Self:
        size = len(self.index)
        here, new = self.index.add(other.index.keys)
        there = other.index.numbers
        _check_size(len(self.index), len(self.sums) - 1)
        if len(self.index) > self.sums.shape[1]:
            # Pages that are never written take no memory, so doubling is cheap.
            self.sums, held = np.zeros((len(self.sums), 2 * len(self.index))), self.sums
            self.sums[:, :size] = held[:, :size]
        if len(new):
            self.tag = np.concatenate([self.tag, other.tag[there[new]]])
        destination = np.empty_like(here)
        destination[there] = here
        for own, added in zip(self.sums, other.sums, strict=True):
            np.add.at(own, destination, added[: len(here)])
        return self


class ClusterSums(KeyedSums):
    """The row count and summed scores of each cluster within each stratum, which is its tag.

    Without clusters, a survey's strata take their place.
    """

    @classmethod
    def within_strata(cls, cluster: Keys, count: Floats | None, matrix: Matrix, factors: Factors) -> Self:
        stratum = matrix.strata.codes
        return cls.of(cluster + stratum.astype(np.uint64) * STRATUM_STRIDE, stratum, count, matrix, factors)

    def entries(self) -> tuple[Keys, Ints, Floats, Floats]:
        """The cluster, stratum, row count and summed scores of each entry."""
        cluster = self.index.by_number() - self.tag.astype(np.uint64) * STRATUM_STRIDE
        return cluster, self.tag, self.totals[0], self.totals[1:].T


@dataclass
class Moments:
    """By stratum: the number of rows, Σ score and Σ score·scoreᵀ.

    Scores are taken about an origin near their mean, set by the labeled rows, so sums merge by
    addition and nothing large is ever subtracted.
    """

    count: Floats
    sums: Floats
    squares: Floats
    clusters: ClusterSums | None = None

    @classmethod
    def empty(cls, n_strata: int, width: int) -> Self:
        return cls(np.zeros(n_strata), np.zeros((n_strata, width)), np.zeros((n_strata, width, width)))

    def add(self, rows: Rows, matrix: Matrix, factors: Factors) -> None:
        strata, width = matrix.strata.ids, matrix.width
        self.count += rows.sizes
        counted = [product(factor, rows.count) for factor in factors]
        places = [slice(index * width, (index + 1) * width) for index in range(len(factors))]
        for columns, factor in zip(places, counted, strict=True):
            self.sums[strata, columns] += matrix.sums(factor)
        for one, other in combinations_with_replacement(range(len(factors)), 2):
            gram = matrix.gram(product(counted[one], factors[other]))
            self.squares[strata, places[one], places[other]] += gram
            if one != other:
                self.squares[strata, places[other], places[one]] += gram
        if rows.unit_key is not None:
            self.clusters = _merged(
                self.clusters, ClusterSums.within_strata(rows.unit_key, rows.count, matrix, counted)
            )

    def merge(self, other: Self) -> Self:
        self.count += other.count
        self.sums += other.sums
        self.squares += other.squares
        self.clusters = _merged(self.clusters, other.clusters)
        return self


def _merged(left: ClusterSums | None, right: ClusterSums | None) -> ClusterSums | None:
    return left.merge(right) if left and right else left or right
