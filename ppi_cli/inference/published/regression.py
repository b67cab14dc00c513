"""Regressions as published: two least-squares fits, or the root of the corrected score."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal, inverse, outer, safe_divide, sandwich, times
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.published.joint import least_p_value
from ppi_cli.inference.published.means import PublishedResult, Spreads, chosen_lambda
from ppi_cli.inference.regression.models import Model, Terms, is_collinear
from ppi_cli.inference.regression.newton import (
    Adjustment,
    Equations,
    Problem,
    fit_labels,
    fit_rows,
    refuse_constant_labels,
    solve,
)
from ppi_cli.inference.regression.predicted import MOST_PASSES, Pass, PoolFitter, Scores
from ppi_cli.inference.result import Result
from ppi_cli.inference.rows import Pool
from ppi_cli.inference.study import Estimator, Sample, Study

# A step of this many standard errors is the last; the error it leaves is about its square.
NEGLIGIBLE = 0.02
# Rows in memory are cheap to pass over, so their fit goes further.
NEGLIGIBLE_IN_MEMORY = 1e-6


@dataclass(frozen=True)
class PublishedRegressionResult(PublishedResult):
    # By cell, if a joint null was given: see `joint`.
    least_p_value: Floats | None = field(kw_only=True)


class _Fit(NamedTuple):
    """In centred coordinates."""

    coefficients: Floats
    converged: Mask
    spreads: Spreads
    # The last pass, if there was one. It was a negligible step from the coefficients.
    last: _Scored | None = None


class _Scored(NamedTuple):
    coefficients: Floats
    pool: Scores

    def mean_score(self, coefficients: Floats) -> Floats:
        """Near its own coefficients, to first order."""
        moved = self.pool.sums - times(self.pool.hessian[:, 0], coefficients - self.coefficients)
        return safe_divide(moved, self.pool.count[:, None])


@dataclass(frozen=True)
class _Published:
    study: Study
    fitter: PoolFitter
    # The fit to the labels.
    start: Floats

    def pool_scores(self, pool: Pool, coefficients: Floats) -> Scores:
        return pool.fold(
            self.fitter.scorer(coefficients[:, None], np.zeros((len(coefficients), 1), dtype=bool))
        )

    def labeled_scores(self, of_label: Floats, of_prediction: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's score for its label and for its prediction, at their coefficients; and the Hessian."""
        problem, model = self.fitter.labeled, self.fitter.model
        y, f = (problem.mean(model, each) for each in (of_label, of_prediction))
        design = problem.design.dense()
        return (
            design * (problem.outcome - y)[:, None],
            design * (self.study.labeled.rows.predictions[0] - f)[:, None],
            problem.hessian(model.slope(y)),
        )

    def spreads(self, of_label: Floats, of_prediction: Floats, pool: Scores | None) -> Spreads:
        """The covariances of the scores."""
        cells = self.study.cells
        n, y, f = cells.sizes[:, None, None], cells.centred(of_label), cells.centred(of_prediction)
        shared, count = cells.gram(y, f) / n, 0 * n if pool is None else pool.count[:, None, None]
        in_pool = 0 * shared
        if pool is not None:
            in_pool = pool.squares - outer(pool.sums, safe_divide(pool.sums, count[:, 0]))
        return Spreads(
            n=n,
            n_unlabeled=count,
            label=cells.gram(y, y) / n,
            shared=(shared + shared.swapaxes(1, 2)) / 2,
            prediction=cells.gram(f, f) / n,
            pool=safe_divide(in_pool, count),
        )

    def corrected_root(self, lambda_: Floats, known: _Scored) -> _Fit:
        """The root of λ·(pool's mean score of f) + (labeled mean of the score of y − λ·score of f)."""
        if self.fitter.leading.is_whole or not lambda_.any():
            return self._root(lambda_, self.start, self.study.pool, NEGLIGIBLE_IN_MEMORY)
        # The leading rows, less their error in a pass that is `known`, come so near that one more pass does.
        leading = _Scored(known.coefficients, self.pool_scores(self.fitter.leading, known.coefficients))

        def early(pool: Pool) -> tuple[Floats, Mask, Floats]:
            found = self._root(
                lambda_,
                self.start,
                pool,
                NEGLIGIBLE,
                lambda at: leading.mean_score(at) - known.mean_score(at),
            )
            return found.coefficients, found.converged, diagonal(found.spreads.label)

        return self._root(lambda_, self.fitter.warm_start(self.start, early), self.study.pool, NEGLIGIBLE)

    def _root(
        self,
        lambda_: Floats,
        start: Floats,
        pool: Pool,
        negligible: float,
        error: Callable[[Floats], Floats] = np.zeros_like,
    ) -> _Fit:
        cells, weight = self.study.cells, lambda_[:, :, None]

        def equations_at(coefficients: Floats, moving: Mask) -> Equations[tuple[Spreads, _Scored | None]]:
            of_label, of_prediction, hessian = self.labeled_scores(coefficients, coefficients)
            score = cells.mean(of_label) - lambda_ * cells.mean(of_prediction)
            hessian = (1 - weight) * hessian / cells.sizes[:, None, None]
            scored = _Scored(coefficients, self.pool_scores(pool, coefficients)) if lambda_.any() else None
            if scored:
                score += lambda_ * (scored.mean_score(coefficients) - error(coefficients))
                hessian += weight * safe_divide(scored.pool.hessian[:, 0], scored.pool.count[:, None, None])
            bread = inverse(hessian)
            meats = self.spreads(of_label, of_prediction, scored.pool if scored else None)
            spreads = meats.mapped(partial(sandwich, bread))
            small = negligible**2 * diagonal(spreads.variance(weight))
            return Equations(
                score,
                bread,
                (spreads, scored),
                self.fitter.labeled,
                is_negligible=lambda step: np.all(step**2 <= small, axis=1),
            )

        wanted = ~self.study.diagnostics.refused
        found = solve(equations_at, start, wanted, is_linear=False, most_steps=MOST_PASSES)
        return _Fit(found.coefficients, found.converged, *found.last.extra)

    def two_fits(self, on_all: Pass, present: Mask) -> tuple[_Fit, Floats]:
        """The labeled fit of y, with all three fits' spreads; and f's fit to the pool less its labeled one.

        Least squares is linear in its outcome, so the estimate at any λ is the first plus λ times the second.
        """
        problem = self.fitter.labeled
        prediction = self.study.labeled.rows.predictions[0]
        hessian = on_all.pool.hessian[:, 0]
        wanted = ~self.study.diagnostics.refused
        on_labeled = fit_rows(
            self.fitter.model, replace(problem, outcome=prediction), wanted, Adjustment.NONE
        ).coefficients
        # One step from the fit to all rows, and a pass for the residuals there.
        bread = np.nan_to_num(inverse(hessian))
        near = on_all.scorer.coefficients[:, 0] + times(bread, on_all.pool.sums)
        pool = self.pool_scores(self.study.pool, near)
        of_label, of_prediction, gram = self.labeled_scores(self.start, on_labeled)
        meats = self.spreads(of_label, of_prediction, pool)
        spreads = replace(
            meats.mapped(partial(sandwich, meats.n * inverse(gram))),
            pool=sandwich(meats.n_unlabeled * bread, meats.pool),
        )
        gap = near + times(bread, pool.sums) - on_labeled
        return _Fit(self.start, ~is_collinear(hessian, present), spreads), gap

    def best_slope(self, fit: _Fit, uncentring: Floats) -> Floats:
        """The λ that would minimise the coefficients' summed variance, with unlimited unlabeled rows."""
        cells, coefficients = self.study.cells, np.where(fit.converged[:, None], fit.coefficients, self.start)
        last = fit.last if fit.converged.all() else None
        pool = last.pool if last else self.pool_scores(self.study.pool, coefficients)
        of_label, of_prediction, hessian = self.labeled_scores(coefficients, coefficients)
        n_all = (cells.sizes + pool.count)[:, None, None]
        bread = uncentring @ inverse((hessian + pool.hessian[:, 0]) / n_all)
        total = pool.sums + cells.sum(of_prediction)
        pooled = (pool.squares + cells.gram(of_prediction, of_prediction) - outer(total, total) / n_all) / (
            n_all - 1
        )
        meats = self.spreads(of_label, of_prediction, None).shared, pooled
        shared, own = (diagonal(sandwich(bread, meat)).sum(axis=1, keepdims=True) for meat in meats)
        return np.nan_to_num(safe_divide(shared, own))


def published_regression_estimator(
    sample: Sample, model: Model, terms: Terms, lambda_: float | None, joint_null: Floats | None
) -> Estimator[Scores]:
    """λ is tuned at the λ = 1 solution if it is None."""
    labeled, uncentring = sample.labeled, terms.uncentring(sample.labeled)
    problem = Problem.of(labeled, terms(labeled.rows))
    present = terms.identified(sample, problem.design)
    refuse_constant_labels(sample, model)
    on_labels = fit_labels(sample, model, terms, problem).coefficients
    fitter = PoolFitter(sample, model, terms, problem)
    # The model itself is fitted to the predictions, never least squares in its place.
    linear = np.zeros((sample.cells.size, 1), dtype=bool)
    start = fitter.start(on_labels[:, None], linear, ~linear)

    def conclude(study: Study, first_pass: Scores) -> Result:
        study.refuse_unlabeled_levels(list(terms.names), present, diagonal(first_pass.hessian[:, 0]) > 0)
        on_all = fitter.fit(study.pool, start, linear, ~linear, first_pass)
        published = _Published(study, fitter, on_labels)
        fits = published.two_fits(on_all.last.extra, present) if model.is_linear else None

        def solved(weight: Floats, known: _Scored | None = None) -> _Fit:
            if fits is None:
                last = on_all.last.extra
                return published.corrected_root(
                    weight, known or _Scored(last.scorer.coefficients[:, 0], last.pool)
                )
            (coefficients, identified, spreads, _), gap = fits
            return _Fit(coefficients + weight * gap, identified | (weight[:, 0] == 0), spreads)

        def reported(fit: _Fit, weight: Floats) -> tuple[Studentised, Spreads, Floats]:
            matrices = fit.spreads.mapped(partial(sandwich, uncentring))
            by_term = replace(
                matrices.mapped(diagonal), n=matrices.n[:, 0], n_unlabeled=matrices.n_unlabeled[:, 0]
            )
            estimate = np.where(fit.converged[:, None], times(uncentring, fit.coefficients), np.nan)
            return by_term.normal(estimate, weight), by_term, matrices.variance(weight[:, :, None])

        unlabeled_share = study.unlabeled_share[:, None]
        slope: Floats = np.ones(linear.shape)
        weight = chosen_lambda(1.0 if lambda_ is None else lambda_, slope, unlabeled_share)
        solution = solved(weight)
        if lambda_ is None:
            slope = published.best_slope(solution, uncentring)
            weight = chosen_lambda(None, slope, unlabeled_share)
            solution = solved(weight, solution.last)
        study.diagnostics.refuse("no-convergence:pool" if fits else "no-convergence", ~solution.converged)
        intervals, spreads, covariance = reported(solution, weight)
        least = (
            None if joint_null is None else least_p_value(study, model, terms, joint_null, present, weight)
        )
        return PublishedRegressionResult(
            intervals,
            reported(solved(0 * weight), 0 * weight)[0],
            np.where(on_all.converged, times(uncentring, on_all.coefficients[:, 0]), np.nan),
            weight,
            present=present,
            covariance=covariance,
            least_p_value=least,
            spreads=spreads,
            slope=slope,
        )

    return Estimator(fitter.scorer(start, linear), conclude)
