"""The words that tables and plots share."""

from ppi_cli.output.text import plain
from ppi_cli.report import LABELS_ALONE, PREDICTIONS_ALONE, Estimate, EstimateReport, Report

LABELS_ONLY = "labels only"
PREDICTIONS_ONLY = "predictions only"
NO_ESTIMATE = "no estimate"
SIDES = {"two-sided": "two-sided", "greater": "lower bound", "less": "upper bound"}


def confidence(report: Report) -> str:
    return f"{100 * (1 - report.alpha):.12g}%"


def interval_kind(report: EstimateReport) -> str:
    kind = {"greater": "lower bounds", "less": "upper bounds"}.get(report.alternative, "intervals")
    return f"{confidence(report)} {'simultaneous ' if report.simultaneous else ''}confidence {kind}"


def level_and_method(report: Report) -> str:
    return f"{confidence(report)} confidence, {SIDES[report.alternative]}, method {report.method}"


def method_name(method: str) -> str:
    return {LABELS_ALONE: LABELS_ONLY, PREDICTIONS_ALONE: PREDICTIONS_ONLY}.get(method, method)


def row_counts(report: Report) -> str:
    counts = f"{report.n_labeled:,} labeled and {report.n_unlabeled:,} unlabeled rows"
    return f"{counts}, {report.n_dropped:,} dropped" if report.n_dropped else counts


def group_columns(report: EstimateReport) -> list[str]:
    return list(dict.fromkeys(name for row in report.estimates for name in row.group))


def group_values(row: Estimate) -> str:
    return plain(", ".join(row.group.values()))


def group_heading(row: Estimate) -> str:
    return plain(", ".join(f"{name} = {value}" for name, value in row.group.items()))


def named_by_group(report: EstimateReport) -> bool:
    """Whether a row needs no name but its group's, because the title names the only term."""
    terms = {row.term for row in report.estimates}
    return len(terms) == 1 and bool(report.estimates[0].group) and terms.pop() in report.title
