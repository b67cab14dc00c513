"""The report as JSON, which result.schema.json describes, and as CSV that is safe in a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import ppi_cli
from ppi_cli.formulas import FORMULA_START, SIGNED_NUMBER
from ppi_cli.output.text import group_columns, plain, ranks_of
from ppi_cli.report import (
    BacktestReport,
    Estimate,
    EstimateReport,
    Interval,
    Performance,
    Plan,
    PlanReport,
    Report,
)

SCHEMA_VERSION = 1

_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode
# An estimate's fields are its keys, but for the underscore that Python needs after `lambda`.
ESTIMATE_KEYS = [name.removesuffix("_") for name in Estimate._fields]
ESTIMATE_COLUMNS = [
    *(key for key in ESTIMATE_KEYS if key not in ("group", "labels_only", "predictions_only")),
    *(f"labels_only_{name}" for name in Interval._fields),
    "predictions_only_estimate",
    "n_dropped",
    "method",
    "alpha",
    "alternative",
]


def json_document(report: Report) -> dict[str, Any]:
    """What a reader of the JSON gets. It shares nothing with the report."""
    return json.loads(render_json(report))


def render_json(report: Report) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "version": ppi_cli.__version__,
        "command": report.command,
        "method": report.method,
        "alpha": report.alpha,
        "alternative": report.alternative,
        "n_labeled": report.n_labeled,
        "n_unlabeled": report.n_unlabeled,
        "n_dropped": report.n_dropped,
        "n_missing_predictions": report.n_missing_predictions,
        **_results(report),
        "details": dict(report.details),
        "warnings": [warning._asdict() for warning in report.warnings],
    }
    members = ",\n".join(f"  {_encode(key)}: {_member(value)}" for key, value in document.items())
    return f"{{\n{members}\n}}\n"


def _member(value: object) -> str:
    """A list gets one line per item: readable, and far faster than `indent`, which skips the C encoder."""
    if not isinstance(value, list | Iterator):
        return _encode(value)
    items = ",\n    ".join(map(_encode, value))
    return f"[\n    {items}\n  ]" if items else "[]"


def _results(report: Report) -> dict[str, Any]:
    """The keys particular to this kind of report. A long list is an iterator."""
    if isinstance(report, EstimateReport):
        gate_keys = "verdict", "fail_under", "fail_over", "more_labels"
        gate = report.gate and {key: getattr(report.gate, key) for key in gate_keys}
        design = {key.removesuffix("_"): value for key, value in report.design._asdict().items()}
        return {
            "design": design,
            "estimates": map(_estimate, report.estimates),
            "gate": gate,
            "sequential": report.sequential,
        }
    if isinstance(report, PlanReport):
        trade_off = [_plan(*row) for row in report.trade_off]
        return {"plan": _plan(report.plan, report.labels_only), "trade_off": trade_off}
    assert isinstance(report, BacktestReport)
    return {"results": [row._asdict() for row in report.results]}


def _estimate(row: Estimate) -> dict[str, Any]:
    keys: dict[str, Any] = dict(zip(ESTIMATE_KEYS, row, strict=True))
    keys["group"] = dict(row.group)
    keys["labels_only"] = row.labels_only._asdict()
    keys["predictions_only"] = {"estimate": row.predictions_only}
    return keys


def _plan(plan: Plan, labels_only: Plan | None) -> dict[str, Any]:
    return {**plan._asdict(), "labels_only": labels_only and labels_only._asdict()}


def render_csv(report: Report) -> str:
    header, rows = csv_rows(report)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_inert(each) if isinstance(each, str) else each for each in row] for row in chain([header], rows)
    )
    return text.getvalue()


def _inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    text = plain(text)
    return f"'{text}" if FORMULA_START.match(text) and not SIGNED_NUMBER.fullmatch(text) else text


def csv_rows(report: Report) -> tuple[list[str], Iterable[tuple[object, ...]]]:
    """The header, and the rows to go through once. Text is not escaped, and None is an empty field."""
    if isinstance(report, EstimateReport):
        groups = group_columns(report)
        own = [*ESTIMATE_COLUMNS, "best_rank", "worst_rank"] if report.is_leaderboard else ESTIMATE_COLUMNS
        return [*_renamed_apart(groups, own), *own], _estimate_rows(report, groups)
    if isinstance(report, PlanReport):
        alone = [f"labels_only_{name}" for name in Plan._fields]
        return ["row", *Plan._fields, *alone, "method", "alpha", "alternative"], _plan_rows(report)
    assert isinstance(report, BacktestReport)
    rows = [(*row, *report.details.values(), report.alpha) for row in report.results]
    return [*Performance._fields, *report.details, "alpha"], rows


def _estimate_rows(report: EstimateReport, groups: Sequence[str]) -> Iterator[tuple[object, ...]]:
    settings = report.n_dropped, report.method, report.alpha, report.alternative
    ranks = ranks_of(report) if report.is_leaderboard else [()] * len(report.estimates)
    for (group, *own, labels_only, predictions_only), rank in zip(report.estimates, ranks, strict=True):
        yield (*map(group.get, groups), *own, *labels_only, predictions_only, *settings, *rank)


def _plan_rows(report: PlanReport) -> Iterator[tuple[object, ...]]:
    rows = [("plan", report.plan, report.labels_only), *(("trade_off", *row) for row in report.trade_off)]
    for kind, plan, labels_only in rows:
        alone = labels_only or [None] * len(plan)
        yield (kind, *plan, *alone, report.method, report.alpha, report.alternative)


def _renamed_apart(names: Sequence[str], fixed: Sequence[str]) -> Iterator[str]:
    """Prefix `group_` to names that clash with a fixed column, ignoring case as SQL does."""
    taken = {name.casefold() for name in (*names, *fixed)}
    for name in names:
        if name.casefold() in fixed:
            while name.casefold() in taken:
                name = f"group_{name}"
            taken.add(name.casefold())
        yield name
