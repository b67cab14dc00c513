"""Means as published: prediction-powered, semi-supervised least squares, and the finite-sample bound."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, diagonal, inverse, ratio, times
from ppi_cli.inference.betting import mean_bounds, rectifier_share
from ppi_cli.inference.intervals import Ends, Inverted, Studentised, Tail
from ppi_cli.inference.mean.auto import known_pool, label_correlation
from ppi_cli.inference.mean.features import Basis, Predictors, pool_moments
from ppi_cli.inference.rank import refuse_collinear
from ppi_cli.inference.result import Result
from ppi_cli.inference.study import Study


@dataclass(frozen=True)
class _Samples:
    """By cell, as columns: what the published formulas need. Variances divide by the sample size."""

    n: Floats
    n_unlabeled: Floats
    label_mean: Floats
    label_variance: Floats
    covariance: Floats
    prediction_mean: Floats
    prediction_variance: Floats
    pool_mean: Floats
    pool_variance: Floats

    @classmethod
    def of(cls, study: Study) -> Self:
        labeled, cells, predictors = study.labeled, study.cells, Predictors.of(study.labeled)
        study.require_units(2, "a mean")
        pool = pool_moments(study, predictors)
        pair = np.column_stack([labeled.label, labeled.rows.predictions[0]])
        deviations, means = cells.centred(pair), cells.mean(pair)
        moments = cells.gram(deviations, deviations) / cells.sizes[:, None, None]
        shift = ratio(pool.sums[:, 1], pool.count)
        columns = (
            *(
                cells.sizes,
                pool.count,
                means[:, 0],
                moments[:, 0, 0],
                moments[:, 0, 1],
                means[:, 1],
                moments[:, 1, 1],
            ),
            *(
                predictors.origin[:, 0] + shift,
                np.maximum(ratio(pool.squares[:, 1, 1], pool.count) - shift**2, 0),
            ),
        )
        return cls(*(values[:, None].astype(float) for values in columns))

    @property
    def overall_mean(self) -> Floats:
        return self.pool_mean + (self.prediction_mean - self.pool_mean) * self.n / (self.n + self.n_unlabeled)

    def tuned_lambda(self) -> Floats:
        n, n_all = self.n, self.n + self.n_unlabeled
        between = n * self.n_unlabeled / n_all * (self.pool_mean - self.prediction_mean) ** 2
        pooled = (n * self.prediction_variance + self.n_unlabeled * self.pool_variance + between) / (
            n_all - 1
        )
        return np.clip(ratio(self.covariance * self.n_unlabeled / n_all, pooled), 0, 1)

    def rectifier(self, lambda_: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of y − λf."""
        variance = self.label_variance - 2 * lambda_ * self.covariance + lambda_**2 * self.prediction_variance
        return self.label_mean - lambda_ * self.prediction_mean, np.maximum(variance, 0)

    def normal(self, lambda_: Floats) -> Studentised:
        estimate = self.label_mean + lambda_ * (self.pool_mean - self.prediction_mean)
        from_pool = lambda_**2 * ratio(self.pool_variance, self.n_unlabeled)
        return Studentised(estimate, self.rectifier(lambda_)[1] / self.n + from_pool)


def published_mean(study: Study, lambda_: float | None) -> Result:
    """ȳ + λ(f̄ unlabeled − f̄ labeled) with a normal interval; λ is tuned if it is None."""
    samples = _Samples.of(study)
    weight = (samples.tuned_lambda() if lambda_ is None else lambda_) * (samples.n_unlabeled > 0)
    intervals = samples.normal(1.0 * weight), samples.normal(0.0 * weight)
    return Result(*intervals, samples.overall_mean, 1.0 * weight, correlation=label_correlation(study))


def finite_sample_mean(study: Study, bounds: tuple[float, float]) -> Result:
    """A bound for the mean of y − f plus a bound for the mean of f, sharing the error rate."""
    samples, (lowest, highest) = _Samples.of(study), bounds
    extent, has_pool = highest - lowest, samples.n_unlabeled > 0
    share = rectifier_share(study.n_labeled, study.n_unlabeled)[:, None]

    def bound(n: Floats, mean: Floats, variance: Floats, start: float, length: float, tail: Tail) -> Floats:
        return start + length * np.array(mean_bounds(n, (mean - start) / length, variance / length**2, tail))

    def labels_only(tail: Tail) -> Ends:
        low, high = bound(samples.n, samples.label_mean, samples.label_variance, lowest, extent, tail)
        return low, high

    def ends(tail: Tail) -> Ends:
        rectifier = bound(samples.n, *samples.rectifier(np.ones(1)), -extent, 2 * extent, tail * share)
        pool = samples.n_unlabeled, samples.pool_mean, samples.pool_variance
        predicted = bound(*pool, lowest, extent, tail * (1 - share))
        low, high = np.where(has_pool, np.clip(rectifier + predicted, *bounds), labels_only(tail))
        return low, high

    normal, alone = samples.normal(1.0 * has_pool), samples.normal(0.0 * has_pool)
    return Result(
        Inverted(np.clip(normal.estimate, *bounds), normal.variance, ends),
        Inverted(alone.estimate, alone.variance, labels_only),
        samples.overall_mean,
        1.0 * has_pool,
        correlation=label_correlation(study),
    )


def published_ssls(study: Study, basis: Basis, known_means: Floats | None) -> Result:
    """ȳ − β̂ᵀ(x̄ − μ̂), with variance (N·MSE + n·s²)/((n + N)·n)."""
    labeled, cells, predictors = study.labeled, study.cells, Predictors.of(study.labeled, basis)
    n_terms = len(predictors.names)
    study.require_units(n_terms + 2, f"least squares with {n_terms} terms")
    features = predictors(labeled.rows).dense()
    gram = cells.gram(features, features)
    present = diagonal(gram) > 0
    is_level = np.arange(1 + n_terms) > n_terms - sum(predictors.widths)
    refuse_collinear(study, gram, ["intercept", *predictors.names], present | ~is_level)
    pool = (
        pool_moments(study, predictors) if known_means is None else known_pool(study, predictors, known_means)
    )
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
