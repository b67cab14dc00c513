"""The report as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import singledispatch

from ppi_cli.formulas import FORMULA_START, SIGNED_NUMBER
from ppi_cli.output.labels import group_columns
from ppi_cli.output.text import plain
from ppi_cli.report import BacktestReport, EstimateReport, Performance, Plan, PlanReport, Report

ESTIMATE_COLUMNS = (
    "term",
    "estimate",
    "std_error",
    "ci_low",
    "ci_high",
    "p_value",
    "lambda",
    "effective_n",
    "n_labeled",
    "n_unlabeled",
    "labels_only_estimate",
    "labels_only_ci_low",
    "labels_only_ci_high",
    "predictions_only_estimate",
    "n_dropped",
    "method",
    "alpha",
    "alternative",
)


def render_csv(report: Report) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [inert(cell) if isinstance(cell, str) else cell for cell in record] for record in records(report)
    )
    return text.getvalue()


def inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    text = plain(text)
    return f"'{text}" if FORMULA_START.match(text) and not SIGNED_NUMBER.fullmatch(text) else text


@singledispatch
def records(report: Report) -> Iterator[Sequence[object]]:
    """The header, then the rows. None is an empty cell."""
    raise NotImplementedError(type(report))


@records.register
def _estimates(report: EstimateReport) -> Iterator[Sequence[object]]:
    groups = group_columns(report)
    yield (*_renamed_apart(groups, ESTIMATE_COLUMNS), *ESTIMATE_COLUMNS)
    for row in report.estimates:
        yield (
            *(row.group.get(name) for name in groups),
            row.term,
            row.estimate,
            row.std_error,
            row.ci_low,
            row.ci_high,
            row.p_value,
            row.lambda_,
            row.effective_n,
            row.n_labeled,
            row.n_unlabeled,
            *row.labels_only,
            row.predictions_only,
            report.n_dropped,
            report.method,
            report.alpha,
            report.alternative,
        )


@records.register
def _plans(report: PlanReport) -> Iterator[Sequence[object]]:
    alone = [f"labels_only_{name}" for name in Plan._fields]
    yield ("row", *Plan._fields, *alone, "method", "alpha", "alternative")
    rows = [("plan", report.plan, report.labels_only), *(("trade_off", *row) for row in report.trade_off)]
    for kind, plan, labels_only in rows:
        yield (
            kind,
            *plan,
            *(labels_only or [None] * len(alone)),
            report.method,
            report.alpha,
            report.alternative,
        )


@records.register
def _backtest(report: BacktestReport) -> Iterator[Sequence[object]]:
    yield (*Performance._fields, *report.details, "alpha")
    for row in report.results:
        yield (*row, *report.details.values(), report.alpha)


def _renamed_apart(names: Sequence[str], fixed: Sequence[str]) -> Iterator[str]:
    """Prefix `group_` to names that clash with a fixed column, ignoring case as SQL does."""
    taken = {name.casefold() for name in (*names, *fixed)}
    for name in names:
        if name.casefold() in fixed:
            while name.casefold() in taken:
                name = f"group_{name}"
            taken.add(name.casefold())
        yield name
