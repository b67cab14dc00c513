"""Regressions as published: two least-squares fits, or the root of the corrected score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal, inverse, outer, ratio, sandwich, times
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.mean.auto import label_correlation
from ppi_cli.inference.rank import is_collinear
from ppi_cli.inference.regression.fitting import Adjustment, Problem, fit, shortened
from ppi_cli.inference.regression.models import Model
from ppi_cli.inference.regression.pool_fit import MOST_PASSES, Fold, PoolFit, PoolFitter
from ppi_cli.inference.regression.scores import Scorer, Scores
from ppi_cli.inference.regression.separation import check_separation, refuse_constant_labels
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.result import Result
from ppi_cli.inference.study import Study

# A step of this many standard errors is the last; the error it leaves is about its square.
NEGLIGIBLE = 0.02
# Rows in memory are cheap to pass over, so their fit goes further.
NEGLIGIBLE_IN_MEMORY = 1e-6
# Standard errors of the labeled fit within which a start is believed.
PLAUSIBLE = 6


@dataclass(frozen=True)
class _Fit:
    """In centred coordinates."""

    coefficients: Floats
    covariance: Floats
    converged: Mask


class _Published:
    def __init__(self, study: Study, model: Model, terms: Terms) -> None:
        self.study, self.model, self.terms, labeled = study, model, terms, study.labeled
        self.problem = Problem(study.cells, terms(labeled.rows).dense(), labeled.label, labeled.weight)
        self.present = terms.identified(study, self.problem.design)
        refuse_constant_labels(study, model)
        self.start = fit(model, self.problem, ~study.findings.refused, Adjustment.FIRTH)[0]
        if not model.is_linear:
            check_separation(study, model, self.problem, self.start, list(terms.names))
        # The published methods fit the model itself to the predictions, never least squares in its place.
        self.uses_stand_in = np.zeros((study.cells.size, 1), dtype=bool)
        self.n = study.n_labeled[:, None, None]
        self.fitter = PoolFitter(study, model, terms, self.problem.design)

    def pool_scores(self, coefficients: Floats, fold: Fold | None = None) -> Scores:
        return (fold or self.study.fold)(
            Scorer(self.model, self.terms, coefficients[:, None], self.uses_stand_in)
        )

    def labeled_scores(self, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """Each labeled row's score for its label and for its prediction, and the Hessian."""
        design, labeled = self.problem.design, self.study.labeled
        mean = self.model.mean(self.study.cells.dot(design, coefficients))
        scores = (
            design * (values - mean)[:, None] for values in (labeled.label, labeled.rows.predictions[0])
        )
        return next(scores), next(scores), self.problem.hessian(self.model.slope(mean))

    def corrected_root(self, lambda_: Floats) -> _Fit:
        """The root of λ·(pool's mean score of f) + (labeled mean of the score of y − λ·score of f)."""
        if (leading := self.fitter.leading).is_whole or not lambda_.any():
            return self._newton(lambda_, self.start, self.study.fold, NEGLIGIBLE_IN_MEMORY)
        early = self._newton(lambda_, self.start, leading.fold, NEGLIGIBLE)
        # In a sorted file the leading rows mislead, and show it by disagreeing with the labels.
        is_near = np.all(
            (early.coefficients - self.start) ** 2 < PLAUSIBLE**2 * diagonal(self.start_covariance), axis=1
        )
        start = np.where((early.converged & is_near)[:, None], early.coefficients, self.start)
        return self._newton(lambda_, start, self.study.fold, NEGLIGIBLE)

    @cached_property
    def start_covariance(self) -> Floats:
        return self.corrected_root(np.zeros(len(self.start))).covariance

    def _newton(self, lambda_: Floats, start: Floats, fold: Fold, negligible: float) -> _Fit:
        cells, coefficients, weight = self.study.cells, start, lambda_[:, None, None]
        for _ in range(MOST_PASSES):
            of_label, of_prediction, hessian = self.labeled_scores(coefficients)
            rectifier = of_label - cells.spread(lambda_)[:, None] * of_prediction
            score, deviations = cells.mean(rectifier), cells.centred(rectifier)
            meat, hessian = cells.gram(deviations, deviations) / self.n**2, (1 - weight) * hessian / self.n
            if lambda_.any():
                pool = self.pool_scores(coefficients, fold)
                per_row = ratio(1.0, pool.moments.count)[:, None, None]
                mean = pool.moments.sums * per_row[:, 0]
                score, hessian = (
                    score + lambda_[:, None] * mean,
                    hessian + weight * pool.hessian[:, 0] * per_row,
                )
                meat += weight**2 * (pool.moments.squares * per_row - outer(mean, mean)) * per_row
            bread = inverse(hessian)
            step, covariance = times(bread, score), sandwich(bread, meat)
            short, length = shortened(self.model, cells, self.problem.design, step)
            converged = np.all(step**2 <= negligible**2 * diagonal(covariance), axis=1) | (length < 1e-10)
            if np.all(converged | np.isnan(length) | self.study.findings.refused):
                break
            coefficients = coefficients + np.nan_to_num(short)
        return _Fit(coefficients + step, covariance, converged)

    def pool_least_squares(self, on_all: PoolFit) -> _Fit:
        """One step from the fit to all rows, and a pass for the residuals there."""
        bread, first = inverse(on_all.pool.hessian[:, 0]), on_all.pool
        coefficients = on_all.scorer.coefficients[:, 0] + np.nan_to_num(times(bread, first.moments.sums))
        second = self.pool_scores(coefficients).moments
        identified = ~is_collinear(first.hessian[:, 0], self.present)
        return _Fit(coefficients + times(bread, second.sums), sandwich(bread, second.squares), identified)

    def two_fits(self, lambda_: Floats, on_pool: _Fit) -> _Fit:
        """λ·(fit of f on the pool) + (fit of y − λf on the labeled rows)."""
        cells, design, labeled = self.study.cells, self.problem.design, self.study.labeled
        outcome = labeled.label - cells.spread(lambda_) * labeled.rows.predictions[0]
        problem = Problem(cells, design, outcome, labeled.weight)
        coefficients = fit(self.model, problem, ~self.study.findings.refused, Adjustment.NONE)[0]
        scores = design * (outcome - cells.dot(design, coefficients))[:, None]
        covariance = sandwich(inverse(cells.gram(design, design)), cells.gram(scores, scores))
        return _Fit(
            coefficients + lambda_[:, None] * np.nan_to_num(on_pool.coefficients),
            covariance + lambda_[:, None, None] ** 2 * np.nan_to_num(on_pool.covariance),
            on_pool.converged | (lambda_ == 0),
        )

    def tuned_lambda(self, coefficients: Floats, uncentring: Floats) -> Floats:
        """The λ in [0, 1] that minimises the summed variance of the coefficients."""
        cells, pool = self.study.cells, self.pool_scores(coefficients)
        of_label, of_prediction, hessian = self.labeled_scores(coefficients)
        n_all = self.n + pool.moments.count[:, None, None]
        bread = uncentring @ inverse((hessian + pool.hessian[:, 0]) / n_all)
        covariance = cells.gram(cells.centred(of_label), cells.centred(of_prediction)) / self.n
        total = pool.moments.sums + cells.sum(of_prediction)
        squares = pool.moments.squares + cells.gram(of_prediction, of_prediction)
        pooled = (squares - outer(total, total) / n_all) / (n_all - 1)
        shared, own = (diagonal(sandwich(bread, meat)).sum(axis=1) for meat in (covariance, pooled))
        return np.clip(np.nan_to_num(ratio(shared * self.study.unlabeled_share, own)), 0, 1)


def published_regression(study: Study, model: Model, terms: Terms, lambda_: float | None) -> Result:
    """λ is tuned at the λ = 1 solution if it is None."""
    published, uncentring = _Published(study, model, terms), terms.uncentring(study)
    on_all = published.fitter.fit(published.start[:, None], published.uses_stand_in, ~published.uses_stand_in)
    in_pool = diagonal(on_all.pool.hessian[:, 0]) > 0
    study.refuse_unlabeled_levels(list(terms.names), published.present, in_pool)
    on_pool = published.pool_least_squares(on_all) if model.is_linear else None

    def solve(weight: Floats) -> _Fit:
        return published.two_fits(weight, on_pool) if on_pool else published.corrected_root(weight)

    def reported(fit: _Fit) -> tuple[Studentised, Floats]:
        covariance = sandwich(uncentring, fit.covariance)
        estimate = np.where(fit.converged[:, None], times(uncentring, fit.coefficients), np.nan)
        return Studentised(estimate, diagonal(covariance)), covariance

    weight = (1.0 if lambda_ is None else lambda_) * (study.n_unlabeled > 0)
    solution = solve(weight)
    if lambda_ is None:
        at = np.where(solution.converged[:, None], solution.coefficients, published.start)
        weight = published.tuned_lambda(at, uncentring)
        solution = solve(weight)
    study.findings.refuse(
        "no-convergence",
        ~solution.converged,
        "the terms are collinear among the unlabeled rows"
        if on_pool
        else "the published fit did not converge",
    )
    intervals, covariance = reported(solution)

    return Result(
        intervals,
        reported(solve(0 * weight))[0],
        np.where(on_all.converged, times(uncentring, on_all.coefficients[:, 0]), np.nan),
        weight[:, None],
        covariance=covariance,
        correlation=label_correlation(study),
        present=published.present,
    )
