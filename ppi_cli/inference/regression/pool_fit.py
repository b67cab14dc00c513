"""The regression of each prediction on the terms over all rows: Newton's method, one pass for each step."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal, inverse, ratio, sandwich, times
from ppi_cli.inference.regression.fitting import shortened
from ppi_cli.inference.regression.models import Model
from ppi_cli.inference.regression.scores import Scorer, Scores
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.study import Study

# A fit to this many leading rows is near enough that one pass over the rest usually suffices.
LEADING_ROWS = 2**18
MOST_PASSES = 25
# A step is measured by its squared length in standard deviations of one row, which is also about the
# error left after taking it. This much over √n leaves a thousandth of the labeled standard error.
NEGLIGIBLE, LARGEST_NEGLIGIBLE = 5e-3, 2e-4
# Rows in memory are cheap to pass over, so their fit is taken to rounding.
EXACT = 1e-18
# A leading fit further than this from the labeled one, in the same measure, means a sorted file.
IMPLAUSIBLE = 0.5
# Residuals below this share of the prediction's size are rounding error.
PERFECT_FIT = 1e-11

Fold = Callable[[Callable[[Rows], Scores]], Scores]


@dataclass(frozen=True)
class PoolFit:
    """Arrays are by cell and prediction. The scores were taken one negligible `step` short of the solution."""

    scorer: Scorer
    pool: Scores
    bread: Floats
    coefficients: Floats
    # The covariance of one row's influence.
    row_covariance: Floats
    converged: Mask
    # The terms reproduce the prediction, which therefore adds nothing to them.
    is_perfect: Mask


class PoolFitter:
    def __init__(self, study: Study, model: Model, terms: Terms) -> None:
        self.study, self.model, self.terms = study, model, terms
        self.design = terms(study.labeled.rows).dense()
        self.leading = study.pool.leading(LEADING_ROWS)
        negligible = np.minimum(NEGLIGIBLE / np.sqrt(study.n_labeled), LARGEST_NEGLIGIBLE)[:, None]
        self.tolerance = EXACT if self.leading.is_whole else negligible

    def fit(self, start: Floats, linear: Mask, wanted: Mask) -> PoolFit:
        """From the labeled rows' coefficients, by way of the leading rows if those help."""
        if not self.leading.is_whole:
            early = self._newton(self.leading.fold, start, linear, wanted, self.tolerance)
            distance = _squared_length(early.coefficients - start, early.row_covariance)
            chance = 4 * start.shape[2] / self.study.n_labeled[:, None]
            start = np.where(
                (early.converged & (distance < IMPLAUSIBLE + chance))[..., None], early.coefficients, start
            )
        return self._newton(self.study.fold, start, linear, wanted, self.tolerance)

    def _newton(
        self, fold: Fold, start: Floats, linear: Mask, wanted: Mask, tolerance: Floats | float
    ) -> PoolFit:
        study, by_cell = self.study, self.study.by_cell
        size = np.stack([study.cells.mean(values**2) for values in study.labeled.rows.predictions], axis=1)
        coefficients, previous = start, np.full(linear.shape, np.inf)
        converged, n_terms = np.zeros_like(linear), start.shape[2]
        for _ in range(MOST_PASSES):
            scorer = Scorer(self.model, self.terms, by_cell.spread(coefficients), by_cell.spread(linear))
            pool, labeled = fold(scorer), scorer(replace(study.labeled.rows, cluster=None))
            bread = inverse(by_cell.sum(pool.hessian + labeled.hessian))
            step = times(bread, by_cell.sum(pool.moments.sums + labeled.moments.sums).reshape(start.shape))
            squares = by_cell.sum(pool.moments.squares + labeled.moments.squares)
            meat = np.einsum("ckikj->ckij", squares.reshape(*start.shape, -1, n_terms))
            n_rows = by_cell.sum(pool.moments.count + labeled.moments.count)
            row_covariance = sandwich(bread, meat) * n_rows[:, None, None, None]
            length = _squared_length(step, row_covariance)
            residual = np.stack(
                [
                    study.cells.mean(
                        scorer.residual(study.labeled.rows, self.terms(study.labeled.rows), index)[0] ** 2
                    )
                    for index in range(linear.shape[1])
                ],
                axis=1,
            )
            is_perfect = residual <= PERFECT_FIT**2 * size
            # Rounding error may stop a fit short of the tolerance; then its steps no longer shrink.
            converged |= (length <= tolerance) | is_perfect | ((length < 1e-8) & (length > previous / 2))
            for index in range(linear.shape[1]):
                short = shortened(self.model, study.cells, self.design, step[:, index])[0]
                step[:, index] = np.where(linear[:, index, None], step[:, index], short)
            coefficients, previous = coefficients + np.nan_to_num(step), length
            if np.all(converged | ~wanted | np.isnan(length) | study.findings.refused[:, None]):
                break
        return PoolFit(scorer, pool, bread, coefficients, row_covariance, converged, is_perfect)


def _squared_length(step: Floats, row_covariance: Floats) -> Floats:
    return ratio(step**2, diagonal(row_covariance)).sum(axis=2) + 0 * step.sum(axis=2)
