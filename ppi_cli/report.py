"""What a command found, frozen and in plain Python types, for any renderer.

A number that does not apply, and an unbounded end, is None: never NaN or an infinity.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Notice(NamedTuple):
    """A warning: a stable code for scripts and a sentence for people."""

    code: str
    message: str


class Interval(NamedTuple):
    estimate: float | None
    ci_low: float | None
    ci_high: float | None


class Estimate(NamedTuple):
    """One term of one group. A group that could not be estimated has `estimate` None."""

    group: Mapping[str, str]
    term: str
    estimate: float | None
    std_error: float | None
    ci_low: float | None
    ci_high: float | None
    p_value: float | None
    lambda_: float | None
    effective_n: float | None
    n_labeled: int
    n_unlabeled: int
    labels_only: Interval
    predictions_only: float | None


@dataclass(frozen=True, kw_only=True)
class Report:
    """What every command reports."""

    command: str
    method: str
    alpha: float
    alternative: str
    n_labeled: int
    n_unlabeled: int
    n_dropped: int
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()
    # For people only: a heading such as "Mean of human", and sentences under the table.
    title: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class EstimateReport(Report):
    estimates: tuple[Estimate, ...]
    simultaneous: bool = False
    # The value that the p-values test, on the scale of the printed estimates.
    null: float | None = None
    # Odds ratios and rate ratios are drawn on a logarithmic axis.
    ratios: bool = False
    # Whether the terms are in one unit (quantiles, classes, differences) and so can share an axis.
    shared_axis: bool = True


class Plan(NamedTuple):
    """A study's size, and what a typical study of that size will report."""

    n_labeled: int
    n_unlabeled: int
    cost: float
    std_error: float | None
    half_width: float | None
    effective_n: float
    power: float | None


class TradeOff(NamedTuple):
    """What one budget buys."""

    plan: Plan
    labels_only: Plan | None


@dataclass(frozen=True, kw_only=True)
class PlanReport(Report):
    """The row counts are the pilot's."""

    goal: str
    plan: Plan
    # For the same goal; None if labels alone cannot meet it.
    labels_only: Plan | None
    trade_off: tuple[TradeOff, ...]


# The rivals in a backtest, beside the methods themselves.
LABELS_ALONE, PREDICTIONS_ALONE = "labels_only", "predictions_only"


class Performance(NamedTuple):
    """How one method fared over the studies of one size."""

    method: str
    n_labeled: int
    n_unlabeled: int
    coverage: float
    coverage_error: float
    # By more than Monte Carlo error explains.
    falls_short: bool
    median_width: float | None
    effective_n: float | None
    labels_saved: float | None
    n_refused: int


@dataclass(frozen=True, kw_only=True)
class BacktestReport(Report):
    results: tuple[Performance, ...]
