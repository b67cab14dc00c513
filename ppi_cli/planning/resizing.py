"""The interval that a typical study of n labeled and N unlabeled rows will report, for many sizes at once.

The pilot is fitted as the estimating command would fit it, with its labels alone, with its own pool, and with
a vast one. Each of those intervals is resized to n labels. Between them, variance is linear in N/(n + N).
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from ppi_cli.analysis.estimands.base import Estimand
from ppi_cli.analysis.messages import worded
from ppi_cli.analysis.notices import FEW_LABELS
from ppi_cli.errors import NotEstimableError
from ppi_cli.inference.arrays import Floats
from ppi_cli.inference.design import Design
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.inference.forecast import blended
from ppi_cli.inference.published.means import PublishedResult, chosen_lambda
from ppi_cli.inference.result import Intervals, Result
from ppi_cli.inference.rows import HeldPool, Labeled, Pool, Rows, Summary
from ppi_cli.request import Method

# A pool that is doubled this often has no sampling error to speak of.
DOUBLINGS = 24


class Precision(NamedTuple):
    variance: Floats
    # From the estimate down to the lower end, and up to the upper end.
    lower_arm: Floats
    upper_arm: Floats

    @classmethod
    def of(cls, intervals: Intervals, tail: float, term: int) -> Precision:
        low, high = intervals.ends(tail)
        centre = np.clip(intervals.estimate, low, high)
        arrays = np.broadcast_arrays(intervals.variance, centre - low, high - centre)
        return cls(*(values[:, term] for values in arrays))


@dataclass(frozen=True, kw_only=True)
class Forecast:
    # From n, N and the tail.
    precision: Callable[[Floats, Floats, float], Precision]
    # Of the influences of labels and predictions.
    correlation: float
    # The standard error of the widths, as a share of them.
    error: float
    fewest_labels: int = FEW_LABELS
    # If widths cannot be given in the label's units: why, and the remedy.
    unitless: str | None = None
    # Labels come in whole clusters of about this size, and alone are each worth this many independent ones.
    rows_per_unit: float = 1.0
    design_gain: float = 1.0


def gain_by_design(result: Result, term: int) -> float:
    return float(np.nan_to_num(result.worth / result.gain, nan=1.0)[0, term])


@dataclass(frozen=True)
class PilotRows:
    """A uniform sample and its pool."""

    labeled: Labeled
    pool: Pool
    n_unlabeled: int
    # The labels that it rests on.
    n_pilot: float

    @classmethod
    def alone(cls, labeled: Labeled, n_pilot: float) -> PilotRows:
        return cls(replace(labeled, probability=None), HeldPool(labeled.rows.none()), 0, n_pilot)

    def fitted(self, estimand: Estimand, vast: bool = False) -> Result:
        """A pool that is smaller than the sample says less of the predictions than the sample does."""
        is_small = vast and self.n_unlabeled < len(self.labeled.rows)
        pool = HeldPool(self.labeled.rows) if is_small else self.pool
        # Repeating a pool makes its clusters larger, not more, so its error is taken away outright.
        is_fixed = vast and self.labeled.rows.cluster is not None
        design = Design(assume_same_population=True, finite_population=is_fixed)
        found = estimand.fit(self.labeled, _Vast(pool) if vast else pool, design)
        if found.found is None:
            raise NotEstimableError(worded(found.diagnostics)[0].message)
        return found.found[1]


@dataclass(frozen=True)
class _Vast:
    """A pool, repeated."""

    pool: Pool

    def fold[S: Summary](self, summarise: Callable[[Rows], S]) -> S:
        summary = self.pool.fold(summarise)
        for _ in range(DOUBLINGS):
            summary = summary.merge(deepcopy(summary))
        return summary

    def leading(self, n_rows: int) -> HeldPool:
        return self.pool.leading(n_rows)

    def diagnostics(self) -> Sequence[Diagnostic]:
        return ()


def resized_fits(estimand: Estimand, rows: PilotRows, term: int) -> Forecast:
    default, size = replace(estimand, method=Method.AUTO), len(rows.labeled.rows)
    vast = rows.fitted(default, vast=True)
    knots: dict[float, Any] = {0.0: vast.labels_only, 1.0: vast.intervals}
    if estimand.method is not Method.AUTO:
        precision = partial(
            _published, estimand.fixed_lambda, rows.fitted(estimand, vast=not rows.n_unlabeled), term
        )
    else:
        if rows.n_unlabeled:
            knots[rows.n_unlabeled / (size + rows.n_unlabeled)] = rows.fitted(default).intervals
        precision = partial(_between, dict(sorted(knots.items())), size, rows.n_pilot, term)
    # With unlimited labels, the allowances are gone and the ratio of the variances is 1 − correlation².
    alone, corrected = (
        knots[share].resized(np.array([[1e9]]), 0.0).variance[0, term] for share in (0.0, 1.0)
    )
    sign = 1 if vast.lambda_ is None else np.sign(vast.lambda_[0, term])
    # The relative error of a standard deviation is half that of its variance; normal residuals give 1/√(2n).
    error = sqrt(size / rows.n_pilot) * knots[1.0].variance_error[0, term] / 2
    return Forecast(
        precision=precision,
        correlation=float(sign * np.sqrt(max(1 - corrected / alone, 0))),
        error=float(np.clip(error, (2 * rows.n_pilot) ** -0.5, 0.5)),
        design_gain=1.0 if rows.labeled.rows.cluster is None else gain_by_design(vast, term),
    )


def _between(
    knots: dict[float, Any], size: int, n_pilot: float, term: int, n: Floats, n_unlabeled: Floats, tail: float
) -> Precision:
    share = n_unlabeled / (n + n_unlabeled)
    weights = [np.interp(share, list(knots), own)[:, None] for own in np.eye(len(knots))]
    return Precision.of(
        blended(list(knots.values()), weights, n[:, None] / size, n[:, None] / n_pilot), tail, term
    )


def _published(
    fixed: float | None, result: Result, term: int, n: Floats, n_unlabeled: Floats, tail: float
) -> Precision:
    assert isinstance(result, PublishedResult)
    lambda_ = chosen_lambda(fixed, result.slope, (n_unlabeled / (n + n_unlabeled))[:, None])
    spreads = replace(result.spreads, n=n[:, None], n_unlabeled=n_unlabeled[:, None])
    return Precision.of(spreads.normal(np.zeros((1, 1)), lambda_), tail, term)
