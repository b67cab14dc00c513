"""One pass of a regression of the predictions on the terms: its scores and Hessian at given coefficients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask
from ppi_cli.inference.matrix import Matrix, block_rows
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.regression.models import Model
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.rows import Rows


@dataclass
class Scores:
    """By stratum. A row's score joins those of all the predictions, end to end."""

    moments: Moments
    # (strata, predictions, terms, terms)
    hessian: Floats

    def merge(self, other: Self) -> Self:
        self.moments.merge(other.moments)
        self.hessian += other.hessian
        return self


@dataclass(frozen=True)
class Scorer:
    model: Model
    terms: Terms
    # (strata, predictions, terms)
    coefficients: Floats
    # (strata, predictions): where least squares stands in for the model.
    linear: Mask

    def __call__(self, rows: Rows) -> Scores:
        n_strata, n_predictions, n_terms = self.coefficients.shape
        moments = Moments.empty(n_strata, n_predictions * n_terms)
        hessian = np.zeros((n_strata, n_predictions, n_terms, n_terms))
        for block in rows.blocks(block_rows(rows, self.terms(rows.none()))):
            matrix = self.terms(block)
            residuals = []
            for index in range(n_predictions):
                residual, slope = self.residual(block, matrix, index)
                residuals.append(block.weighted(residual))
                hessian[block.strata.ids, index] += matrix.gram(
                    block.weight if slope is None else block.weighted(slope)
                )
            moments.add(block, matrix, residuals)
        return Scores(moments, hessian)

    def residual(self, rows: Rows, matrix: Matrix, index: int) -> tuple[Floats, Floats | None]:
        """Of one prediction, with the slope of the mean function unless that is 1."""
        predictor, linear = matrix.dot(self.coefficients[:, index]), self.linear[rows.strata.ids, index]
        if self.model.is_linear or linear.all():
            return rows.predictions[index] - predictor, None
        mean = self.model.mean(predictor)
        slope = self.model.slope(mean)
        if linear.any():
            linear = rows.strata.spread(self.linear[:, index])
            mean, slope = np.where(linear, predictor, mean), np.where(linear, 1.0, slope)
        return rows.predictions[index] - mean, slope
