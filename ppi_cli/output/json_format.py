"""The report as JSON; result.schema.json describes it."""

import json
from collections.abc import Iterator
from functools import singledispatch
from typing import Any

from ppi_cli.report import BacktestReport, Estimate, EstimateReport, Plan, PlanReport, Report

SCHEMA_VERSION = 1

_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def render_json(report: Report) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "command": report.command,
        "method": report.method,
        "alpha": report.alpha,
        "alternative": report.alternative,
        "n_labeled": report.n_labeled,
        "n_unlabeled": report.n_unlabeled,
        "n_dropped": report.n_dropped,
        **body(report),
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


@singledispatch
def body(report: Report) -> dict[str, Any]:
    """The keys particular to this kind of report. A long list may be an iterator."""
    raise NotImplementedError(type(report))


@body.register
def _estimates(report: EstimateReport) -> dict[str, Any]:
    return {"estimates": map(_estimate, report.estimates)}


def _estimate(row: Estimate) -> dict[str, Any]:
    return {
        "group": dict(row.group),
        "term": row.term,
        "estimate": row.estimate,
        "std_error": row.std_error,
        "ci_low": row.ci_low,
        "ci_high": row.ci_high,
        "p_value": row.p_value,
        "lambda": row.lambda_,
        "effective_n": row.effective_n,
        "n_labeled": row.n_labeled,
        "n_unlabeled": row.n_unlabeled,
        "labels_only": row.labels_only._asdict(),
        "predictions_only": {"estimate": row.predictions_only},
    }


@body.register
def _plans(report: PlanReport) -> dict[str, Any]:
    return {
        "plan": _plan(report.plan, report.labels_only),
        "trade_off": [_plan(*row) for row in report.trade_off],
    }


def _plan(plan: Plan, labels_only: Plan | None) -> dict[str, Any]:
    return {**plan._asdict(), "labels_only": labels_only and labels_only._asdict()}


@body.register
def _backtest(report: BacktestReport) -> dict[str, Any]:
    return {"results": [row._asdict() for row in report.results]}
