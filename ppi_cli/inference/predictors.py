"""Columns that every row has, and whose means can therefore correct a mean of the labels."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, outer
from ppi_cli.inference.formula import Product, numeric_terms
from ppi_cli.inference.matrix import Matrix, block_rows, numeric_block
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.rows import Labeled, Rows

# Builds a matrix whose first column is all ones.
Features = Callable[[Rows], Matrix]
# A spline is linear between these labeled quantiles.
KNOT_LEVELS = np.array([1 / 3, 2 / 3])
# Known means act as a pool so large that its own sampling error is below rounding.
KNOWN_POOL_SIZE = 1e18


@dataclass(frozen=True)
class Basis:
    """Non-linear terms: powers up to `degree`, or a three-piece linear spline."""

    degree: int = 1
    spline: bool = False

    @property
    def n_extra(self) -> int:
        return len(KNOT_LEVELS) if self.spline else self.degree - 1


LINEAR = Basis()


@dataclass(frozen=True)
class Predictors:
    """Ones, predictions and numeric covariates, their non-linear terms, then category indicators."""

    # By stratum. The origin is the labeled median, so a constant column is exactly 0, as is a filled gap.
    origin: Floats
    knots: Floats
    scale: Floats
    basis: Basis
    curved: tuple[int, ...]
    widths: tuple[int, ...]
    names: tuple[str, ...]
    covariates: tuple[Product, ...]

    @classmethod
    def of(cls, labeled: Labeled, basis: Basis = LINEAR) -> Self:
        """The basis applies to the predictions or, if there are none, to the covariates."""
        rows, cells, names = labeled.rows, labeled.cells, labeled.names
        covariates = numeric_terms(names)
        columns = (*rows.predictions, *(each.of(rows) for each in covariates))
        straight = (*names.predictions, *(each.name for each in covariates))
        marks = np.empty((cells.size, len(columns), 1 + len(KNOT_LEVELS)))
        scale = np.empty(marks.shape[:2])
        for index, values in enumerate(columns):
            marks[:, index] = cells.quantiles(values, np.r_[0.5, KNOT_LEVELS])
            extent = cells.max(values) - cells.min(values)
            scale[:, index] = np.where(extent > 0, extent, 1)
        candidates = (rows.predictions or columns) if basis.n_extra else ()
        # A line already fits a column with two values exactly.
        curved = tuple(index for index, values in enumerate(candidates) if len(np.unique(values)) > 2)
        kind = "knot" if basis.spline else "power"
        extra = [
            f"{straight[index]} ({kind} {term + (1 if basis.spline else 2)})"
            for index in curved
            for term in range(basis.n_extra)
        ]
        marks, scale = labeled.strata_of_cells.spread(marks), labeled.strata_of_cells.spread(scale)
        return cls(
            marks[:, :, 0],
            marks[:, :, 1:] - marks[:, :, :1],
            scale,
            basis,
            curved,
            tuple(category.width for category in names.coded),
            (*straight, *extra, *names.level_terms),
            covariates,
        )

    @property
    def is_level(self) -> Mask:
        """By feature, the ones included."""
        return np.arange(1 + len(self.names)) > len(self.names) - sum(self.widths)

    def __call__(self, rows: Rows) -> Matrix:
        columns = (*rows.predictions, *(each.of(rows) for each in self.covariates))
        spread = rows.strata.spread
        block = numeric_block(rows, len(columns) + len(self.curved) * self.basis.n_extra)
        for index, values in enumerate(columns):
            np.subtract(values, spread(self.origin[:, index]), out=block[:, 1 + index])
        for position, (index, term) in enumerate(product(self.curved, range(self.basis.n_extra))):
            centred = block[:, 1 + index]
            if self.basis.spline:
                extra = np.maximum(centred - spread(self.knots[:, index, term]), 0)
            else:
                lower_power = block[:, len(columns) + position] if term else centred
                extra = lower_power * centred / spread(self.scale[:, index])
            block[:, 1 + len(columns) + position] = extra
        return Matrix(rows.strata, block, (*rows.categories, *rows.predicted_classes), self.widths)


def feature_moments(features: Features, rows: Rows) -> Moments:
    """The moments of weight × features."""
    shape = features(rows.none())
    moments = Moments.empty(rows.strata.size, shape.width)
    for block in rows.blocks(block_rows(rows, shape)):
        moments.add(block, features(block), [block.weight])
    return moments


def known_moments(labeled: Labeled, predictors: Predictors, known_means: Floats) -> Moments:
    """Of a vast pool with the known means (of numeric covariates, then levels) and the labeled covariance."""
    cells = labeled.cells
    deviations = cells.centred(predictors(labeled.rows).dense())
    covariance = cells.gram(deviations, deviations) / cells.sizes[:, None, None]
    centre = np.tile(np.r_[1.0, known_means], (cells.size, 1))
    centre[:, 1 : 1 + predictors.origin.shape[1]] -= predictors.origin
    count = np.full(cells.size, KNOWN_POOL_SIZE)
    return Moments(count, KNOWN_POOL_SIZE * centre, KNOWN_POOL_SIZE * (covariance + outer(centre, centre)))
