"""What a command found, frozen and in plain Python types, for any renderer.

A number that does not apply, and an unbounded end, is None: never NaN or an infinity.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from math import inf
from typing import Any, NamedTuple

lazy import polars as pl

from ppi_cli.destination import SheetFormat
lazy from ppi_cli.output.data_formats import csv_rows, json_document
lazy from ppi_cli.output.table import render_table


class Notice(NamedTuple):
    """A warning: a stable code for scripts and a sentence for people."""

    code: str
    message: str


class Interval(NamedTuple):
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


class Estimate(NamedTuple):
    """One term of one group. A group that could not be estimated has `estimate` None."""

    group: Mapping[str, str]
    term: str
    estimate: float | None = None
    std_error: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    lambda_: float | None = None
    effective_n: float | None = None
    n_labeled: int = 0
    n_unlabeled: int = 0
    labels_only: Interval = Interval()
    predictions_only: float | None = None

    @property
    def from_highest(self) -> float:
        """A key to sort by."""
        return inf if self.estimate is None else -self.estimate

    @property
    def ends(self) -> tuple[float, float]:
        """Infinite where there is none."""
        return -inf if self.ci_low is None else self.ci_low, inf if self.ci_high is None else self.ci_high


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """What every command reports."""

    command: str
    method: str
    alpha: float
    alternative: str
    n_labeled: int
    n_unlabeled: int
    n_dropped: int
    n_missing_predictions: int = 0
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()
    # For people only: a heading such as "Mean of human", and sentences under the table.
    title: str = ""
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The JSON."""
        return json_document(self)

    def to_polars(self) -> pl.DataFrame:
        """The rows of the CSV, with text as it is."""
        header, rows = csv_rows(self)
        frame = pl.DataFrame(list(rows), schema=header, orient="row", infer_schema_length=None)
        return frame.cast({pl.Null: pl.Float64})

    def __repr__(self) -> str:

        return render_table(self).rstrip("\n")


class Gate(NamedTuple):
    # pass, fail or undecided.
    verdict: str
    fail_under: float | None
    fail_over: float | None
    # If it is undecided: about how many would settle it, where some number would.
    more_labels: int | None = None
    # The places among the estimates of those that do not clear the bars.
    misses: frozenset[int] = frozenset()
    # Unless it passes: the first estimate that does not clear its bar, and then any advice.
    reason: str = ""


class AppliedDesign(NamedTuple):
    """The columns and the assumptions that the estimates rest on."""

    label: tuple[str, ...] = ()
    predictions: tuple[str, ...] = ()
    label_prob: str | None = None
    strata: tuple[str, ...] = ()
    survey_strata: tuple[str, ...] = ()
    weight: str | None = None
    # Not `count`, which a tuple has already.
    count_: str | None = None
    cluster: str | None = None
    # Those with a label.
    n_clusters: int | None = None
    paired: bool = False
    finite_population: bool = False
    sampled_by_label: bool = False
    exposure: str | None = None
    absorb: tuple[str, ...] = ()
    reference: Mapping[str, str] = {}
    where: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class EstimateReport(Report):
    estimates: tuple[Estimate, ...]
    # For people, in place of very many differences: the levels' own means, the highest first.
    standings: tuple[Estimate, ...] = ()
    gate: Gate | None = None
    simultaneous: bool = False
    sequential: int | None = None
    # The value that the p-values test, on the scale of the printed estimates.
    null: float | None = None
    # Odds ratios and rate ratios are drawn on a logarithmic axis.
    ratios: bool = False
    # Whether the terms are in one unit (quantiles, classes, differences) and so can share an axis.
    shared_axis: bool = True
    design: AppliedDesign = field(default_factory=AppliedDesign)
    # What the terms are, and what their numbers are: the heading of a column, and the label of an axis.
    term_heading: str = "term"
    quantity: str = "estimate"
    shows_errors: bool = False
    # The terms measure different things in one unit; or they are players, each with its ranks.
    has_metrics: bool = False
    is_leaderboard: bool = False
    # The group column, or "term", that a table spreads across the page.
    pivot: str | None = None

    @property
    def shown(self) -> tuple[Estimate, ...]:
        return self.standings or self.estimates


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


@dataclass(frozen=True, kw_only=True, repr=False)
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


@dataclass(frozen=True, kw_only=True, repr=False)
class BacktestReport(Report):
    results: tuple[Performance, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Sheet:
    """The rows that `sample` drew, as the bytes of their file."""

    content: bytes
    format: SheetFormat
    # Sentences on the draw.
    notes: tuple[str, ...]
    warnings: tuple[Notice, ...]

    def to_polars(self) -> pl.DataFrame:
        """From CSV every column is text, so that ids keep their leading zeros."""
        if self.format is SheetFormat.CSV:
            return pl.read_csv(BytesIO(self.content), infer_schema=False)
        read = pl.read_parquet if self.format is SheetFormat.PARQUET else pl.read_ndjson
        return read(BytesIO(self.content))

    def __repr__(self) -> str:
        return "\n".join(self.notes)
