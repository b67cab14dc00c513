"""The regression of each prediction on the terms over all rows: Newton's method, one pass for each step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, column, diagonal, inverse, ratio, sandwich, times
from ppi_cli.inference.regression.fitting import shortened
from ppi_cli.inference.regression.models import Model
from ppi_cli.inference.regression.scores import Scorer, Scores
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.rows import HeldPool, Rows
from ppi_cli.inference.study import Study

# A fit to this many leading rows is near enough that one pass over the rest usually suffices.
LEADING_ROWS, LEADING_CELLS = 250_000, 2**23
MOST_PASSES = 25
# A step is measured by its squared length in standard deviations of one row, which is also about the
# error left after taking it. This much over √n leaves a thousandth of the labeled standard error.
NEGLIGIBLE, LARGEST_NEGLIGIBLE = 5e-3, 2e-4
# For each term. Least squares is exact after any step, which then matters only to its residuals.
NEGLIGIBLE_IF_LINEAR = 2e-5
# Rows in memory are cheap to pass over, so their fit goes on to rounding, or until a step this small
# stops shrinking.
EXACT, STALLED = 1e-18, 1e-8
# A leading fit this much further from the labeled one than chance allows means a sorted file.
IMPLAUSIBLE = 0.5
# Residuals below this share of the prediction's size are rounding error.
PERFECT_FIT = 1e-11
# While more than this share of the cells is unsettled, a pass summarises them all.
STRAGGLERS = 0.25

Fold = Callable[[Callable[[Rows], Scores]], Scores]


@dataclass(frozen=True)
class PoolFit:
    """By cell and prediction. The scores were taken one negligible step short of the coefficients."""

    scorer: Scorer
    pool: Scores
    bread: Floats
    coefficients: Floats
    # The variance of one row's influence, and the squared length of the last step in those units.
    row_variance: Floats
    step_length: Floats
    converged: Mask
    # The terms reproduce the prediction, which therefore adds nothing to them.
    is_perfect: Mask


class PoolFitter:
    def __init__(self, study: Study, model: Model, terms: Terms, design: Floats) -> None:
        self.study, self.model, self.terms, self.design = study, model, terms, design
        self.rows = replace(study.labeled.rows, cluster=None)
        self.leading = study.pool.leading(min(LEADING_ROWS, LEADING_CELLS // len(self.rows.columns)))
        negligible = np.minimum(NEGLIGIBLE / np.sqrt(study.n_labeled), LARGEST_NEGLIGIBLE)[:, None]
        if model.is_linear:
            negligible = np.maximum(negligible, NEGLIGIBLE_IF_LINEAR * design.shape[1])
        self.tolerance = EXACT if self.leading.is_whole else negligible

    def fit(self, start: Floats, linear: Mask, wanted: Mask) -> PoolFit:
        """From the labeled rows' coefficients, by way of the leading rows if those help."""
        if not self.leading.is_whole:
            early = self._newton(
                HeldPool(replace(self.leading.rows, cluster=None)).fold, start, linear, wanted
            )
            distance = ratio((early.coefficients - start) ** 2, early.row_variance).sum(axis=2)
            by_chance = 4 * start.shape[2] / self.study.n_labeled[:, None]
            start = np.where(
                (early.converged & (distance < IMPLAUSIBLE + by_chance))[..., None], early.coefficients, start
            )
        return self._newton(self.study.fold, start, linear, wanted)

    def _newton(self, fold: Fold, coefficients: Floats, linear: Mask, wanted: Mask) -> PoolFit:
        converged, previous = np.zeros_like(linear), np.full(linear.shape, np.inf)
        moving = np.ones(len(linear), dtype=bool)
        for _ in range(MOST_PASSES):
            only = moving if moving.mean() < STRAGGLERS else None
            fit = self._step(fold, coefficients, linear, only)
            length, taken = fit.step_length, True if only is None else only[:, None]
            converged |= taken & (fit.converged | ((length < STALLED) & (length > previous / 2)))
            coefficients, previous = (
                np.where(column(np.asarray(taken), coefficients), fit.coefficients, coefficients),
                length,
            )
            moving &= np.any(wanted & ~converged & np.isfinite(length), axis=1) & ~self.study.findings.refused
            if not moving.any():
                break
        return replace(
            fit if only is None else self._step(fold, coefficients, linear, None), converged=converged
        )

    def _step(self, fold: Fold, start: Floats, linear: Mask, only: Mask | None) -> PoolFit:
        cells, by_cell = self.study.cells, self.study.by_cell
        scorer = Scorer(self.model, self.terms, by_cell.spread(start), by_cell.spread(linear))
        pool = fold(scorer if only is None else partial(_score_only, scorer, by_cell.spread(only)))
        labeled, matrix = scorer(self.rows), self.terms(self.rows)
        bread = inverse(by_cell.sum(pool.hessian + labeled.hessian))
        step = times(bread, by_cell.sum(pool.moments.sums + labeled.moments.sums).reshape(start.shape))
        squares = by_cell.sum(pool.moments.squares + labeled.moments.squares)
        meat = np.einsum("ckikj->ckij", squares.reshape(*start.shape, *start.shape[1:]))
        n_rows = by_cell.sum(pool.moments.count + labeled.moments.count)
        row_variance = diagonal(sandwich(bread, meat)) * n_rows[:, None, None]
        length = np.where(np.isfinite(step).all(axis=2), ratio(step**2, row_variance).sum(axis=2), np.nan)
        is_perfect = np.empty_like(linear)
        for index, values in enumerate(self.rows.predictions):
            residual = scorer.residual(self.rows, matrix, index)[0]
            is_perfect[:, index] = cells.sum(residual**2) <= PERFECT_FIT**2 * cells.sum(values**2)
            short = shortened(self.model, cells, self.design, step[:, index])[0]
            step[:, index] = np.where(linear[:, index, None], step[:, index], short)
        converged = (length <= self.tolerance) | is_perfect
        return PoolFit(
            scorer, pool, bread, start + np.nan_to_num(step), row_variance, length, converged, is_perfect
        )


def _score_only(scorer: Scorer, strata: Mask, rows: Rows) -> Scores:
    return scorer(replace(rows, cluster=None).only(strata))
