"""Counts and ranges of a set of rows, gathered alongside whatever else the first pass computes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints
from ppi_cli.inference.rows import Rows


@dataclass(frozen=True)
class Census:
    """By stratum."""

    count: Ints
    weight: Floats
    largest_weight: Floats
    # Of each prediction.
    low: Floats
    high: Floats
    # The weight at or below each cut of each screened column.
    below: Floats

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count,
            self.weight + other.weight,
            np.maximum(self.largest_weight, other.largest_weight),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.below + other.below,
        )


def take_census(screened: tuple[int, ...], cuts: Floats, rows: Rows) -> Census:
    strata = rows.strata
    low, high = np.empty((2, strata.size, len(rows.predictions)))
    for index, values in enumerate(rows.predictions):
        low[:, index], high[:, index] = strata.min(values), strata.max(values)
    below = np.empty(cuts.shape)
    for index, cut in np.ndindex(*cuts.shape[1:]):
        at_most = rows.columns[screened[index]] <= strata.spread(cuts[:, index, cut])
        below[:, index, cut] = strata.sum(rows.weighted(at_most))
    if rows.weight is None:
        return Census(strata.sizes, strata.sizes.astype(float), np.ones(strata.size), low, high, below)
    return Census(strata.sizes, strata.sum(rows.weight), strata.max(rows.weight), low, high, below)
