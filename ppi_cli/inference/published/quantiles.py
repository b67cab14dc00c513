"""Quantiles as published: invert a test on F(unlabeled f) + F(labels) − F(labeled f), at every jump.

Between neighbouring labeled values the rectifier is constant and the predicted part only rises. So
one pass of counts finds the stretch in which an end lies, and the end is an order statistic there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, first_true, safe_divide
from ppi_cli.inference.intervals import Ends, Tail
from ppi_cli.inference.published.betting import LABELS_ALONE, WITH_PREDICTIONS, Mixture
from ppi_cli.inference.published.means import RectifiedMeans, Spreads, chosen_lambda
from ppi_cli.inference.quantiles import QuantileResult
from ppi_cli.inference.result import Inverted, Result
from ppi_cli.inference.selection import predicted_quantiles, select
from ppi_cli.inference.steps import ROUNDING, CountsBetween, Steps, count_between
from ppi_cli.inference.study import Estimator, Sample, Study

# Bounds on the distribution function at some points, from the shares at or below them.
Band = Callable[[RectifiedMeans, Tail], Ends]


def _lambda(fixed: float | None, spreads: Spreads) -> Floats:
    """If it is tuned, then on the labeled rows alone, so that it is constant along a stretch."""
    unlabeled_share = spreads.n_unlabeled / (spreads.n + spreads.n_unlabeled)
    return chosen_lambda(fixed, safe_divide(spreads.shared, spreads.prediction), unlabeled_share)


def _normal_band(lambda_: float | None, shares: RectifiedMeans, tail: Tail) -> Ends:
    return shares.normal(_lambda(lambda_, shares.spreads)).ends(tail)


def _finite_sample_band(mixture: Mixture, shares: RectifiedMeans, tail: Tail) -> Ends:
    """The pool's share is given the largest variance it could have, so that the band rises with it."""
    return replace(shares, spreads=replace(shares.spreads, pool=np.array(0.25))).bounds(mixture, tail)


@dataclass(frozen=True)
class _Stretches:
    """From each labeled value (label or prediction) up to the next."""

    study: Study
    steps: Steps
    # The unlabeled rows at or below the start of each, and below the start of the next.
    pool_at_start: Ints
    pool_at_end: Ints

    @cached_property
    def labeled_below(self) -> list[Ints]:
        """The rows whose label, whose prediction, and of which both, are at or below each step."""
        return [
            self.steps.cumulative(places) for places in (*self.steps.places, np.maximum(*self.steps.places))
        ]

    def shares(self, step: Ints, pool_below: Ints) -> RectifiedMeans:
        cell = self.steps.cells.codes[step]
        n, n_unlabeled = self.study.n_labeled[cell], self.study.n_unlabeled[cell]
        label, prediction, both = (count[step] / n for count in self.labeled_below)
        pool = safe_divide(pool_below, n_unlabeled)
        spreads = Spreads(
            n=n,
            n_unlabeled=n_unlabeled,
            label=label * (1 - label),
            shared=both - label * prediction,
            prediction=prediction * (1 - prediction),
            pool=pool * (1 - pool),
        )
        return RectifiedMeans(label, prediction, pool, spreads)

    def ends(self, band: Band, levels: Floats, exact: bool, tail: Tail) -> Ends:
        """From the first jump where the band reaches the level, to the first after which it stays above."""
        steps, every, n_levels = self.steps, np.arange(len(self.steps.values)), len(levels)
        at_start, at_end = self.shares(every, self.pool_at_start), self.shares(every, self.pool_at_end)
        step = np.hstack(
            steps.hull(lambda tail: (band(at_start, tail)[0], band(at_end, tail)[1]), levels, tail)
        )
        tails = np.tile(np.broadcast_to(tail, (steps.cells.size, n_levels)), 2)

        def has_passed(pool_below: Ints) -> Mask:
            lower, upper = band(self.shares(step, pool_below), tails)
            return np.hstack([upper[:, :n_levels] >= levels - ROUNDING, lower[:, n_levels:] > levels])

        start, end = self.pool_at_start[step], self.pool_at_end[step]
        rank = first_true(has_passed, start, end + 1)
        inside = np.nextafter(steps.values[step], np.inf), np.nextafter(steps.following[step], -np.inf)
        low, high = (
            np.where(rank == start, steps.values[step], np.where(rank > end, steps.following[step], limit))
            for limit in inside
        )
        ends = select(self.study, rank.astype(float), low, high, with_labeled=False) if exact else low
        return ends[:, :n_levels], ends[:, n_levels:]


def published_quantile_estimator(
    sample: Sample, levels: Floats, lambda_: float | None, null: float | None
) -> Estimator[CountsBetween]:
    """If λ is None, the estimate tunes it, and the interval is the finite-sample bound."""
    sample.require_units(2, "a quantile")
    labeled = sample.labeled
    # With the null among the knots, p-values need no further pass.
    marks = (-np.inf,) if null is None else (-np.inf, null)
    steps = Steps.of(sample.cells, labeled.label, labeled.rows.predictions[0], marks=marks)
    knots = np.array([steps.values, np.nextafter(steps.following, -np.inf)])

    def conclude(study: Study, pool: CountsBetween) -> Result:
        stretches = _Stretches(study, steps, *map(steps.cells.running_sum, pool.between))

        def invert(fixed: float | None, mixture: Mixture) -> Inverted:
            normal = partial(_normal_band, fixed)
            band = partial(_finite_sample_band, mixture) if lambda_ is None else normal
            # At a tail of a half, the normal band is the estimate itself.
            estimate = stretches.ends(normal, levels, True, 0.5)[0]
            exact, rough = (partial(stretches.ends, band, levels, exact) for exact in (True, False))
            return Inverted(estimate, np.full(estimate.shape, np.nan), exact, rough)

        corrected = invert(lambda_, WITH_PREDICTIONS)
        step = np.column_stack(
            [steps.last(steps.values <= steps.cells.spread(at)) for at in corrected.estimate.T]
        )
        spreads = stretches.shares(step, stretches.pool_at_start[step]).spreads
        weight = _lambda(lambda_, spreads)
        label, prediction, both = (count[step] for count in stretches.labeled_below)
        return QuantileResult(
            corrected,
            invert(0, LABELS_ALONE),
            predicted_quantiles(
                study, levels, (steps, knots[1], stretches.pool_at_end + stretches.labeled_below[1])
            ),
            weight,
            variance_ratio=safe_divide(spreads.variance(0), spreads.variance(weight), np.nan),
            wrong_side=(label + prediction - 2 * both) / spreads.n,
        )

    return Estimator(partial(count_between, steps.cells, knots), conclude)
