"""Means as published: prediction-powered, semi-supervised least squares, and the finite-sample bound."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, column, diagonal, inverse, safe_divide, times
from ppi_cli.inference.intervals import Ends, Studentised, Tail
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import Basis, Predictors, feature_moments, known_moments
from ppi_cli.inference.published.betting import LABELS_ALONE, WITH_PREDICTIONS, Mixture, lower_bound
from ppi_cli.inference.regression.models import refuse_collinear
from ppi_cli.inference.result import Inverted, Result
from ppi_cli.inference.small_sample import is_share
from ppi_cli.inference.study import Estimator, Sample, Study


@dataclass(frozen=True, kw_only=True)
class Spreads:
    """Of one row's influence on an estimate of the form (y − λf on labeled rows) + (λf on unlabeled rows).

    They are variances, or covariance matrices; the sizes and λ broadcast against them.
    """

    n: Floats | Ints
    n_unlabeled: Floats | Ints
    # Among labeled rows: of y, between y and f, and of f. Then of f in the pool.
    label: Floats
    shared: Floats
    prediction: Floats
    pool: Floats

    def mapped(self, function: Callable[[Floats], Floats]) -> Self:
        label, shared, prediction, pool = map(function, (self.label, self.shared, self.prediction, self.pool))
        return replace(self, label=label, shared=shared, prediction=prediction, pool=pool)

    def rectifier(self, lambda_: Floats | float) -> Floats:
        return self.label - 2 * lambda_ * self.shared + lambda_**2 * self.prediction

    def variance(self, lambda_: Floats | float) -> Floats:
        """Var(y − λf)/n + λ²·Var(f)/N."""
        return self.rectifier(lambda_) / self.n + lambda_**2 * safe_divide(self.pool, self.n_unlabeled)

    def normal(self, estimate: Floats, lambda_: Floats | float) -> Studentised:
        return Studentised(estimate, np.maximum(self.variance(lambda_), 0))


def chosen_lambda(fixed: float | None, slope: Floats, unlabeled_share: Floats) -> Floats:
    """The given λ, or else the one in [0, 1] that minimises the variance; 0 without unlabeled rows."""
    return np.clip(slope * unlabeled_share, 0, 1) if fixed is None else fixed * (unlabeled_share > 0)


@dataclass(frozen=True)
class PublishedResult(Result):
    # By cell and term.
    spreads: Spreads = field(kw_only=True)
    # The best λ if unlabeled rows were unlimited, (cells, 1).
    slope: Floats = field(kw_only=True)


@dataclass(frozen=True)
class RectifiedMeans:
    """Of J outcomes, each with one prediction: (cells, J)."""

    label: Floats
    prediction: Floats
    pool: Floats
    spreads: Spreads

    @classmethod
    def of(cls, study: Study, outcomes: Floats, predictions: Floats, pool: Moments) -> Self:
        """`pool` has the moments of a column of ones and the predictions."""
        cells, count = study.cells, pool.count[:, None]
        y = cells.centred(outcomes)
        f = cells.centred(predictions)
        pool_mean = safe_divide(pool.sums[:, 1:], count)
        spreads = Spreads(
            n=cells.sizes[:, None],
            n_unlabeled=count,
            label=cells.mean(y * y),
            shared=cells.mean(y * f),
            prediction=cells.mean(f * f),
            pool=np.maximum(safe_divide(diagonal(pool.squares)[:, 1:], count) - pool_mean**2, 0),
        )
        return cls(cells.mean(outcomes), cells.mean(predictions), pool_mean, spreads)

    def normal(self, lambda_: Floats | float) -> Studentised:
        """ȳ + λ(f̄ unlabeled − f̄ labeled)."""
        return self.spreads.normal(self.label + lambda_ * (self.pool - self.prediction), lambda_)

    def bounds(self, mixture: Mixture, tail: Tail) -> Ends:
        """For y and f in [0, 1]: each end misses with chance at most `tail`, at every sample size."""
        spreads, n_dealt = self.spreads, self.spreads.n_unlabeled // self.spreads.n
        lambdas, shares = (column(each, self.label[None]) for each in np.array(list(mixture.items())).T)
        lambda_ = lambdas * n_dealt / (n_dealt + 1)
        estimate = self.label + lambda_ * (self.pool - self.prediction)
        variance = np.maximum(spreads.rectifier(lambda_) + lambda_**2 * safe_divide(spreads.pool, n_dealt), 0)
        low, high = (
            lower_bound(spreads.n, lambda_, mean + lambda_, variance, shares * tail)
            for mean in (estimate, 1 - estimate)
        )
        return low, 1 - high

    @property
    def slope(self) -> Floats:
        """Cov(y, f) among labeled rows, over Var(f) among all rows."""
        n, n_unlabeled, spreads = self.spreads.n, self.spreads.n_unlabeled, self.spreads
        between = n * n_unlabeled / (n + n_unlabeled) * (self.pool - self.prediction) ** 2
        pooled = (n * spreads.prediction + n_unlabeled * spreads.pool + between) / (n + n_unlabeled - 1)
        return safe_divide(spreads.shared, pooled)


def published_mean_estimator(
    sample: Sample, lambda_: float | None, bounds: tuple[float, float] | None
) -> Estimator[Moments]:
    """λ is tuned if it is None. With `bounds` on labels and predictions, the finite-sample bound."""
    sample.require_units(2, "a mean")
    labeled, predictors = sample.labeled, Predictors.of(sample.labeled)
    outcome, origin = labeled.outcomes[0], predictors.origin[:, :1]

    def conclude(study: Study, pool: Moments) -> Result:
        means = RectifiedMeans.of(
            study, labeled.label[:, None], predictors(labeled.rows).numeric[:, 1:], pool
        )
        unlabeled_share, share = study.unlabeled_share[:, None], is_share(study, outcome)[:, None]
        weight = chosen_lambda(lambda_, means.slope, unlabeled_share)
        normal, alone = means.normal(weight), means.normal(0.0)
        result = PublishedResult(
            normal,
            alone,
            predictions_only=origin + means.prediction + unlabeled_share * (means.pool - means.prediction),
            lambda_=weight,
            support=(np.where(share, 0.0, outcome.support[0]), np.where(share, 1.0, outcome.support[1])),
            spreads=means.spreads,
            slope=means.slope,
        )
        if bounds is None:
            return result
        lowest, extent = bounds[0], bounds[1] - bounds[0]
        # Only the difference between the two means of f is used, so their origin does not matter.
        scaled = RectifiedMeans(
            (means.label - lowest) / extent,
            means.prediction / extent,
            means.pool / extent,
            means.spreads.mapped(lambda variance: variance / extent**2),
        )

        def bounded(normal: Studentised, mixture: Mixture) -> Inverted:
            def ends(tail: Tail) -> Ends:
                low, high = scaled.bounds(mixture, tail)
                return lowest + extent * low, lowest + extent * high

            return Inverted(np.clip(normal.estimate, *bounds), normal.variance, ends)

        return replace(
            result, intervals=bounded(normal, WITH_PREDICTIONS), labels_only=bounded(alone, LABELS_ALONE)
        )

    return Estimator(partial(feature_moments, predictors), conclude)


def ssls_estimator(sample: Sample, basis: Basis, known_means: Floats | None) -> Estimator[Moments]:
    """ȳ − β̂ᵀ(x̄ − μ̂), with variance (N·MSE + n·s²)/((n + N)·n)."""
    labeled, cells, predictors = sample.labeled, sample.cells, Predictors.of(sample.labeled, basis)
    sample.require_units(len(predictors.names) + 2, f"least squares with {len(predictors.names)} terms")
    features = predictors(labeled.rows).dense()
    gram = cells.gram(features, features)
    present = diagonal(gram) > 0
    refuse_collinear(sample, gram, ["intercept", *predictors.names], present | ~predictors.is_level)

    def conclude(study: Study, pool: Moments) -> Result:
        if known_means is not None:
            pool = known_moments(labeled, predictors, known_means)
        study.refuse_unlabeled_levels(list(predictors.names), present[:, 1:], pool.sums[:, 1:] > 0)
        n, n_all = cells.sizes, cells.sizes + pool.count
        label, deviations = cells.centred(labeled.label), cells.centred(features)
        slope = times(inverse(cells.gram(deviations, deviations)), cells.sum(deviations * label[:, None]))
        mean_square = cells.sum((label - cells.dot(deviations, slope)) ** 2) / (n - present.sum(axis=1))
        gap = cells.mean(features) - (pool.sums + cells.sum(features)) / n_all[:, None]
        label_mean, label_variance = cells.mean(labeled.label), cells.sum(label**2) / (n - 1)
        variance = (pool.count * mean_square + n * label_variance) / (n_all * n)
        return Result(
            Studentised((label_mean - (slope * gap).sum(axis=1))[:, None], variance[:, None]),
            Studentised(label_mean[:, None], (label_variance / n)[:, None]),
        )

    return Estimator(partial(feature_moments, predictors), conclude, predicts_from_covariates=True)
