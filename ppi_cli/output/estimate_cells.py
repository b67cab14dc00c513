"""An estimate's numbers as text, for either layout of the table."""

from collections.abc import Callable
from typing import NamedTuple

from ppi_cli.output import digits, labels
from ppi_cli.report import Estimate, EstimateReport, Interval

WORTH_HEADING = "worth in\nlabels"


class Cells(NamedTuple):
    estimate: str
    interval: str
    p_value: str
    worth: str
    labels_estimate: str
    labels_interval: str
    n_labeled: str
    predictions: str


def interval_heading(report: EstimateReport) -> str:
    return f"{labels.confidence(report)} interval"


def estimate_cells(row: Estimate, ratios: bool) -> Cells:
    own = Interval(row.estimate, row.ci_low, row.ci_high)
    show = _number_format(own, row.labels_only, ratios=ratios)
    return Cells(
        estimate=labels.NO_ESTIMATE if row.estimate is None else show(row.estimate),
        interval=_ends(own, show, ratios),
        p_value=digits.p_value(row.p_value),
        worth=digits.count(row.effective_n),
        labels_estimate="" if row.labels_only.estimate is None else show(row.labels_only.estimate),
        labels_interval=_ends(row.labels_only, show, ratios),
        n_labeled=digits.count(row.n_labeled),
        predictions="" if row.predictions_only is None else show(row.predictions_only),
    )


def _number_format(*intervals: Interval, ratios: bool) -> Callable[[float], str]:
    """The digits that suit the first interval that has a width."""
    for estimate, low, high in intervals:
        if estimate is not None:
            arms = [abs(end - estimate) for end in (low, high) if end is not None and end != estimate]
            if arms:
                # A ratio's lower arm can be far shorter than its upper one, and must not round away.
                return digits.number_format(estimate, min(arms) if ratios else max(arms))
    return digits.number_format(0, None)


def _ends(interval: Interval, show: Callable[[float], str], ratios: bool) -> str:
    if interval.estimate is None:
        return ""
    low = ("(0" if ratios else "(-inf") if interval.ci_low is None else f"[{show(interval.ci_low)}"
    high = "inf)" if interval.ci_high is None else f"{show(interval.ci_high)}]"
    return f"{low}, {high}"
