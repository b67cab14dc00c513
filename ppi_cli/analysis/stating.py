"""The kernel's result at the level, on the side and in the units that were asked for."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask, ratio
from ppi_cli.inference.intervals import Intervals
from ppi_cli.inference.result import Result
from ppi_cli.report import Estimate, Interval
from ppi_cli.request import Alternative, Statement


@dataclass(frozen=True)
class Stated:
    """Arrays are (groups, terms). NaN, and an infinite end, is printed as null."""

    # Estimate, low end, high end.
    interval: Floats
    labels_only: Floats
    std_error: Floats
    p_value: Floats
    lambda_: Floats
    gain: Floats
    predictions_only: Floats

    @classmethod
    def of(
        cls,
        result: Result,
        statement: Statement,
        estimable: Mask,
        n_together: Ints | int,
        scale: Floats | float = 1.0,
    ) -> Self:
        """`n_together` intervals share the error rate; `scale` turns a mean into a total."""
        tail, intervals = statement.tail / np.maximum(n_together, 1), result.intervals

        def printed(values: Floats) -> Floats:
            # An open end stays open: exp(−∞) would print as a bound of 0.
            return (
                np.where(np.isinf(values), values, np.exp(values))
                if statement.exponentiate
                else values * scale
            )

        def kept(values: Floats | None) -> Floats:
            return np.where(estimable, np.nan if values is None else values, np.nan)

        p_value = None
        if statement.null is not None:
            null = np.log(statement.null) if statement.exponentiate else statement.null / scale
            p_value = np.minimum(_p_value(intervals, null, statement.alternative) * n_together, 1)
        gain = (
            ratio(result.labels_only.variance, intervals.variance, np.nan)
            if result.gain is None
            else result.gain
        )
        return cls(
            printed(kept(interval(intervals, tail, statement.alternative))),
            printed(kept(interval(result.labels_only, tail, statement.alternative))),
            kept(np.sqrt(intervals.variance) * scale),
            kept(p_value),
            kept(result.lambda_),
            kept(gain),
            printed(kept(result.predictions_only)),
        )

    def rows(
        self, groups: list[dict[str, str]], terms: list[str], n_labeled: Ints, n_unlabeled: Ints
    ) -> list[list[Estimate]]:
        """By group, then by term."""
        shape = self.gain.shape
        n_labeled, n_unlabeled = (np.broadcast_to(count, shape).ravel() for count in (n_labeled, n_unlabeled))
        estimate, low, high = map(plain_numbers, self.interval.reshape(3, -1))
        flat = list(
            map(
                Estimate,
                [group for group in groups for _ in terms],
                terms * len(groups),
                estimate,
                plain_numbers(self.std_error.ravel()),
                low,
                high,
                plain_numbers(self.p_value.ravel()),
                plain_numbers(self.lambda_.ravel()),
                plain_numbers(self.gain.ravel() * n_labeled),
                n_labeled.tolist(),
                n_unlabeled.tolist(),
                map(Interval, *map(plain_numbers, self.labels_only.reshape(3, -1))),
                plain_numbers(self.predictions_only.ravel()),
            )
        )
        return [flat[start : start + len(terms)] for start in range(0, len(flat), len(terms))]


def interval(intervals: Intervals, tail: Floats | float, alternative: Alternative) -> Floats:
    """The estimate, kept inside the interval, and the two ends."""
    low, high = intervals.ends(tail)
    if alternative is Alternative.GREATER:
        high = np.full_like(high, np.inf)
    if alternative is Alternative.LESS:
        low = np.full_like(low, -np.inf)
    return np.array([np.clip(intervals.estimate, low, high), low, high])


def null_row(group: dict[str, str], term: str, n_unlabeled: int) -> Estimate:
    return Estimate(
        group,
        term,
        None,
        None,
        None,
        None,
        None,
        None,
        None,
        0,
        n_unlabeled,
        Interval(None, None, None),
        None,
    )


def plain_numbers(values: Array) -> Any:
    """Nested lists, with None for whatever is not finite."""
    return np.where(np.isfinite(values), values + 0.0, None).tolist()  # type: ignore[call-overload]


def _p_value(intervals: Intervals, null: Floats | float, alternative: Alternative) -> Floats:
    greater, less = intervals.p_values(null)
    if alternative is Alternative.TWO_SIDED:
        return 2 * np.minimum(greater, less)
    return greater if alternative is Alternative.GREATER else less
