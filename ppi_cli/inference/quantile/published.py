"""Quantiles as published: invert a test on F(unlabeled f) + F(labels) − F(labeled f), at every jump.

Between neighbouring labeled values the rectifier is constant and the predicted part only rises. So
one pass of counts finds the stretch in which an end lies, and the end is an order statistic there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri

from ppi_cli.inference.arrays import Floats, Ints, first_true, ratio
from ppi_cli.inference.betting import mean_bounds, rectifier_share
from ppi_cli.inference.intervals import Ends, Inverted, Tail
from ppi_cli.inference.quantile.selection import ROUNDING, bracketed_quantiles, select
from ppi_cli.inference.quantile.steps import Steps, count_between
from ppi_cli.inference.result import Result
from ppi_cli.inference.study import Study


@dataclass(frozen=True)
class _Parts:
    """The two parts of the corrected distribution function, at some points."""

    n: Ints
    n_unlabeled: Ints
    lambda_: Floats
    rectifier: Floats
    rectifier_variance: Floats
    predicted: Floats

    @property
    def estimate(self) -> Floats:
        return self.rectifier + self.lambda_ * self.predicted

    @property
    def variance(self) -> Floats:
        from_pool = ratio(self.predicted * (1 - self.predicted), self.n_unlabeled)
        return self.rectifier_variance / self.n + self.lambda_**2 * from_pool


Band = Callable[[_Parts, Tail], Ends]


def normal_band(parts: _Parts, tail: Tail) -> Ends:
    half = -ndtri(tail) * np.sqrt(parts.variance)
    return parts.estimate - half, parts.estimate + half


def finite_sample_band(parts: _Parts, tail: Tail) -> Ends:
    """For λ of 1, where the rectifier lies in [−1, 1], or of 0, where it lies in [0, 1]."""
    share = rectifier_share(parts.n, parts.n_unlabeled * (parts.lambda_ > 0))
    length = 1 + parts.lambda_
    scaled = (parts.rectifier + parts.lambda_) / length, parts.rectifier_variance / length**2
    rectifier = length * np.array(mean_bounds(parts.n, *scaled, tail * share)) - parts.lambda_
    variance = parts.predicted * (1 - parts.predicted)
    predicted = np.array(mean_bounds(parts.n_unlabeled, parts.predicted, variance, tail * (1 - share)))
    low, high = rectifier + parts.lambda_ * predicted
    return low, high


def _no_band(parts: _Parts, tail: Tail) -> Ends:
    return parts.estimate, parts.estimate


class _Stretches:
    """From each labeled value (label or prediction) up to the next."""

    def __init__(self, study: Study, null: float | None) -> None:
        self.study, label, prediction = study, study.labeled.label, study.labeled.rows.predictions[0]
        # With the null among the knots, p-values need no further pass.
        marks = (-np.inf,) if null is None else (-np.inf, null)
        self.steps = steps = Steps.of(study.cells, label, prediction, marks=marks)
        knots = np.array([steps.values, np.nextafter(steps.following, -np.inf)])
        counts = study.fold(partial(count_between, steps.cells, knots))
        self.pool_at_start, self.pool_at_end = (steps.cells.running_sum(part) for part in counts.between)
        self.label_below, self.prediction_below = (steps.cumulative(places) for places in steps.places)
        self.both_below = steps.cumulative(np.maximum(*steps.places))

    def parts(self, lambda_: float, step: Ints, pool_below: Ints) -> _Parts:
        cell = self.steps.cells.codes[step]
        n, n_unlabeled = self.study.n_labeled[cell], self.study.n_unlabeled[cell]
        weight = float(lambda_) * (n_unlabeled > 0)
        label, prediction, both = (
            count[step] / n for count in (self.label_below, self.prediction_below, self.both_below)
        )
        rectifier = label - weight * prediction
        variance = np.maximum(label - 2 * weight * both + weight**2 * prediction - rectifier**2, 0)
        return _Parts(n, n_unlabeled, weight, rectifier, variance, ratio(pool_below, n_unlabeled))

    def hull(self, band: Band, lambda_: float, levels: Floats, exact: bool, tail: Tail) -> Ends:
        """From the first jump where the band reaches the level, to the first after which it stays above."""
        steps, every = self.steps, np.arange(len(self.steps.values))
        tails = np.broadcast_to(tail, (steps.cells.size, len(levels)))
        first, last = np.empty((2, *tails.shape), dtype=int)
        for index, level in enumerate(levels):
            own = steps.cells.spread(tails[:, index])
            upper = band(self.parts(lambda_, every, self.pool_at_end), own)[1]
            lower = band(self.parts(lambda_, every, self.pool_at_start), own)[0]
            first[:, index], last[:, index] = (
                steps.first(upper >= level - ROUNDING),
                steps.last(lower <= level),
            )
        step = np.hstack([first, last])

        def has_passed(pool_below: Ints) -> np.ndarray:
            lower, upper = band(self.parts(lambda_, step, pool_below), np.hstack([tails, tails]))
            return np.hstack([upper[:, : len(levels)] >= levels - ROUNDING, lower[:, len(levels) :] > levels])

        start, end = self.pool_at_start[step], self.pool_at_end[step]
        rank = first_true(has_passed, start, end + 1)
        inside = np.nextafter(steps.values[step], np.inf), np.nextafter(steps.following[step], -np.inf)
        low, high = (
            np.where(rank == start, steps.values[step], np.where(rank > end, steps.following[step], limit))
            for limit in inside
        )
        ends = select(self.study, rank.astype(float), low, high, with_labeled=False) if exact else low
        return ends[:, : len(levels)], ends[:, len(levels) :]


def published_quantiles(
    study: Study, levels: Floats, lambda_: float, band: Band, null: float | None
) -> Result:
    study.require_units(2, "a quantile")
    stretches = _Stretches(study, null)
    steps = stretches.steps

    def invert(lambda_: float) -> Inverted:
        estimate = stretches.hull(_no_band, lambda_, levels, True, 0.5)[0]
        exact, rough = (partial(stretches.hull, band, lambda_, levels, exact) for exact in (True, False))
        return Inverted(estimate, np.full(estimate.shape, np.nan), exact, rough)

    corrected = invert(lambda_)
    step = np.column_stack(
        [steps.last(steps.values <= steps.cells.spread(at)) for at in corrected.estimate.T]
    )
    used, unused, disagreement = (
        stretches.parts(weight, step, stretches.pool_at_start[step]) for weight in (lambda_, 0, 1)
    )
    all_below = stretches.pool_at_end + stretches.prediction_below
    return Result(
        corrected,
        invert(0),
        bracketed_quantiles(study, levels, steps, np.nextafter(steps.following, -np.inf), all_below),
        used.lambda_,
        gain=ratio(unused.variance, used.variance, np.nan),
        wrong_side=disagreement.rectifier_variance + disagreement.rectifier**2,
    )
