"""The kernel's result at the level, on the side and in the units that were asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ppi_cli.analysis.gates import Prospect, refuse_idle_bars, refuse_impossible_null
from ppi_cli.inference.arrays import Array, Floats, Ints, Mask
from ppi_cli.inference.forecast import growth_until
from ppi_cli.inference.intervals import Ends
from ppi_cli.inference.result import Intervals, Result
from ppi_cli.inference.sequential import ONLY_LOOK, Look
from ppi_cli.inference.simultaneous import Family
from ppi_cli.inference.study import Study
from ppi_cli.report import Estimate, Interval
from ppi_cli.request import Alternative, Statement


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """Arrays are (groups, terms). NaN, and an infinite end, is printed as null."""

    # Estimate, low end, high end.
    interval: Floats
    labels_only: Floats
    std_error: Floats
    p_value: Floats
    lambda_: Floats
    gain: Floats
    worth: Floats
    predictions_only: Floats
    # For a gate: how many times the labels it takes to pass, and to fail.
    growth: Floats

    @classmethod
    def of(
        cls,
        result: Result,
        statement: Statement,
        study: Study,
        estimable: Mask,
        family: Family | None = None,
        unlabeled_share: Floats | None = None,
    ) -> Self:
        """A `family` of simultaneous intervals shares the error rate. The share is by default the cell's."""
        look, intervals = look_at(study, statement), result.intervals
        tail = family.tail(statement.tail) if family else statement.tail
        scale = study.population_size[:, None] if statement.total else 1.0

        def printed(values: Floats) -> Floats:
            # An open end stays open: exp(−∞) would print as a bound of 0.
            if statement.exponentiate:
                return np.where(np.isinf(values), values, np.exp(values))
            return values * scale

        def kept(values: Floats | float | None) -> Floats:
            return np.where(estimable, np.nan if values is None else values, np.nan)

        def holds(test: Callable[..., Mask], ends: Ends) -> Mask:
            return test(*map(printed, ends))

        interval = printed(kept(ends_of(intervals, look.tail(tail), statement.alternative)))
        growth, p_value = np.ones((2, *estimable.shape)), None
        if estimable.any():
            low, high = (
                np.exp(end) if statement.exponentiate else end * scale for end in map(kept, result.support)
            )
            refuse_idle_bars(statement, float(np.nanmin(low)), float(np.nanmax(high)))
            refuse_impossible_null(statement, float(np.nanmin(low)), float(np.nanmax(high)))
        if statement.has_gate:
            share = study.unlabeled_share[:, None] if unlabeled_share is None else unlabeled_share
            forecast = partial(growth_until, result, share, study.design.finite_population, tail, look)
            for own, test in zip(growth, (statement.passes, statement.fails), strict=True):
                own[:] = np.where(test(*interval[1:]), 1, forecast(partial(holds, test)))
        if statement.null is not None:
            null = np.log(statement.null) if statement.exponentiate else statement.null / scale
            p_value = np.minimum(_p_value(intervals, null, statement.alternative, look, family), 1)
        return cls(
            interval=interval,
            labels_only=printed(kept(ends_of(result.labels_only, look.tail(tail), statement.alternative))),
            std_error=kept(np.sqrt(intervals.variance) * scale),
            p_value=kept(p_value),
            lambda_=kept(result.lambda_),
            gain=kept(result.gain),
            worth=kept(result.worth),
            growth=kept(growth),
            predictions_only=printed(kept(result.predictions_only)),
        )

    def prospects(self) -> list[Prospect]:
        return list(map(Prospect, *self.growth[:, ~np.isnan(self.growth[0])].tolist(), strict=True))

    def rows(
        self, groups: list[dict[str, str]], terms: list[str], n_labeled: Ints, n_unlabeled: Ints
    ) -> list[list[Estimate]]:
        """By group, then by term."""
        n_labeled, n_unlabeled = (
            np.broadcast_to(count, self.gain.shape).ravel() for count in (n_labeled, n_unlabeled)
        )
        estimate, low, high = map(plain_numbers, self.interval.reshape(3, -1))
        columns = {
            "group": [group for group in groups for _ in terms],
            "term": terms * len(groups),
            "estimate": estimate,
            "std_error": plain_numbers(self.std_error.ravel()),
            "ci_low": low,
            "ci_high": high,
            "p_value": plain_numbers(self.p_value.ravel()),
            "lambda_": plain_numbers(self.lambda_.ravel()),
            "effective_n": plain_numbers(self.worth.ravel() * n_labeled),
            "n_labeled": n_labeled.tolist(),
            "n_unlabeled": n_unlabeled.tolist(),
            "labels_only": map(Interval, *map(plain_numbers, self.labels_only.reshape(3, -1)), strict=True),
            "predictions_only": plain_numbers(self.predictions_only.ravel()),
        }
        flat = list(map(Estimate, *(columns[name] for name in Estimate._fields), strict=True))
        return [flat[start : start + len(terms)] for start in range(0, len(flat), len(terms))]


def look_at(study: Study, statement: Statement) -> Look:
    """Groups are taken to be labeled at one pace, so the whole run's labels measure the progress."""
    return Look(study.cells.n_rows / statement.sequential) if statement.sequential else ONLY_LOOK


def ends_of(intervals: Intervals, tail: Floats | float, alternative: Alternative) -> Floats:
    """The estimate, kept inside the interval, and the two ends."""
    low, high = intervals.ends(tail)
    if alternative is Alternative.GREATER:
        high = np.full_like(high, np.inf)
    if alternative is Alternative.LESS:
        low = np.full_like(low, -np.inf)
    return np.array([np.clip(intervals.estimate, low, high), low, high])


def plain_numbers(values: Array) -> Any:
    """Nested lists, with None for whatever is not finite."""
    return np.where(np.isfinite(values), values + 0.0, None).tolist()  # type: ignore[call-overload]


def _p_value(
    intervals: Intervals, null: Floats | float, alternative: Alternative, look: Look, family: Family | None
) -> Floats:
    greater, less = map(look.p_value, intervals.p_values(null))
    if family:
        greater, less = map(family.p_value, (greater, less))
    if alternative is Alternative.TWO_SIDED:
        return 2 * np.minimum(greater, less)
    return greater if alternative is Alternative.GREATER else less
