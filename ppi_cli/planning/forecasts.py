"""The interval that a typical study of n labeled and N unlabeled rows will report, for many sizes at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ppi_cli.inference.arrays import Floats, ratio
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.phantoms import N_POWERS, Share
from ppi_cli.inference.unseen import UNSEEN_DISAGREEMENTS
from ppi_cli.planning.influences import Influences
from ppi_cli.request import Method

# Past this, the first-order effect of leverage on the variance means nothing.
MOST_LEVERAGE = 0.5


class Precision(NamedTuple):
    variance: Floats
    # From the truth down to the lower end, and up to the upper end.
    lower_arm: Floats
    upper_arm: Floats


class Forecast(Protocol):
    def __call__(self, n: Floats, n_unlabeled: Floats, tail: float) -> Precision: ...


def large_sample_variance(influences: Influences, method: Method, n: Floats, n_unlabeled: Floats) -> Floats:
    """Var(label − λ·prediction)/n + λ²·Var(prediction)/N, at the method's λ."""
    label, shared, prediction = influences.moments
    lambda_ = influences.slope * n_unlabeled / (n + n_unlabeled)
    if method is not Method.AUTO:
        lambda_ = np.clip(lambda_, 0, 1) if method is Method.TUNED else 1.0 * (n_unlabeled > 0)
    rectifier = np.maximum(label - 2 * lambda_ * shared + lambda_**2 * prediction, 0)
    return rectifier / n + ratio(lambda_**2 * prediction, n_unlabeled)


def _about_zero(variance: Floats, tail: float, freedom: Floats | float, skew: Floats | float) -> Precision:
    low, high = Studentised(np.zeros_like(variance), variance, freedom, skew).ends(tail)
    return Precision(variance, -low, high)


@dataclass(frozen=True)
class PublishedForecast:
    influences: Influences
    method: Method

    def __call__(self, n: Floats, n_unlabeled: Floats, tail: float) -> Precision:
        variance = large_sample_variance(self.influences, self.method, n, n_unlabeled)
        return _about_zero(variance, tail, np.inf, 0.0)


@dataclass(frozen=True)
class StudentForecast:
    """The default mean or coefficient, with its t, leverage, skew and unseen disagreements."""

    influences: Influences
    # The squared size of an unseen disagreement among n labels.
    disagreement: Callable[[Floats], Floats]
    # A pilot can miss disagreements as any sample can, so it is taken to have missed one.
    pilot_size: float = np.inf
    # None for a mean.
    n_terms: int | None = None

    def __call__(self, n: Floats, n_unlabeled: Floats, tail: float) -> Precision:
        corrected, unlabeled_share = n_unlabeled > 0, n_unlabeled / (n + n_unlabeled)
        alone, left = self._shapes
        second, third, fourth, leverage = (
            np.where(corrected, unlabeled_share * own + (1 - unlabeled_share) * other, other)
            for own, other in zip(left, alone, strict=True)
        )
        unseen = self.disagreement(n) * self.influences.mean(self.influences.sensitivity**2) / n
        variance = large_sample_variance(self.influences, Method.AUTO, n, n_unlabeled)
        variance = variance + second / n * (
            1 / (1 - np.minimum(ratio(leverage, second * n), MOST_LEVERAGE)) - 1
        )
        variance = variance + unseen * (UNSEEN_DISAGREEMENTS / n + unlabeled_share / self.pilot_size)
        if self.n_terms is None:
            return _about_zero(variance, tail, n - 1 - corrected, ratio(third / n**2, variance))
        freedom = ratio(2 * variance**2, (fourth - second**2) / n**3, np.inf)
        return _about_zero(variance, tail, np.clip(freedom, 2, n - self.n_terms - 1), 0.0)

    @cached_property
    def _shapes(self) -> list[list[float]]:
        """Of the residuals without and with predictions: three moments, and the variance times leverage."""
        rows, shapes = self.influences, []
        for corrected in (False, True):
            residual, leverage = (
                rows.residual(corrected),
                rows.leverage + corrected * rows.prediction_leverage,
            )
            shapes.append(
                [*(rows.mean(residual**power) for power in (2, 3, 4)), rows.mean(residual**2 * leverage)]
            )
        return shapes


@dataclass(frozen=True)
class ShareForecast:
    """The default interval for a 0/1 label, on a sample that mirrors the pilot."""

    # Of the labels and predictions themselves.
    rows: Influences

    def __call__(self, n: Floats, n_unlabeled: Floats, tail: float) -> Precision:
        powers = self._powers
        used = (n_unlabeled > 0) & (powers[:, 1].sum() > 0)
        sums = powers[..., None] * n
        sums[:, 1:] *= used
        truth, (mean, square) = powers[1, 0], powers[:, 1:3].sum(axis=0)
        share = Share(sums, used, mean * used, (square - mean**2) * used / (n + n_unlabeled))
        low, high = share.ends(tail)
        return Precision(share.variance, truth - low, high - truth)

    @cached_property
    def _powers(self) -> Floats:
        label, prediction = self.rows.of_label, self.rows.of_prediction
        scaled = ratio(prediction - prediction.min(), np.ptp(prediction))
        return np.array(
            [
                [self.rows.mean(among * scaled**power) for power in range(N_POWERS)]
                for among in (1 - label, label)
            ]
        )


@dataclass(frozen=True)
class QuantileForecast:
    """The interval for the share below the quantile, stretched by the slope of the quantile function."""

    share: Forecast
    # The slope, measured over at least this distance on each side of the level.
    sparsity: Callable[[Floats], Floats]

    def __call__(self, n: Floats, n_unlabeled: Floats, tail: float) -> Precision:
        variance, lower_arm, upper_arm = self.share(n, n_unlabeled, tail)
        stretch = self.sparsity((lower_arm + upper_arm) / 2)
        # A share that may be higher means a quantile that may be lower.
        return Precision(variance * self.sparsity(np.zeros(1)) ** 2, upper_arm * stretch, lower_arm * stretch)
