"""The words and numbers that tables and plots share."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ppi_cli.report import LABELS_ALONE, PREDICTIONS_ALONE, AppliedDesign, Estimate, EstimateReport, Report

# Control characters, line separators, bidirectional overrides, and the surrogates of undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

LABELS_ONLY = "labels only"
PREDICTIONS_ONLY = "predictions only"
WORTH, STD_ERROR = "worth in labels", "std. error"
NO_ESTIMATE = "no estimate"
# Marks coverage that falls short, and an interval that misses a gate.
SHORT = "!"
SIDES = {"two-sided": "two-sided", "greater": "lower bound", "less": "upper bound"}

# Beyond these, a run of zeros is harder to read than an exponent.
SMALLEST_FIXED = 1e-4
LARGEST_FIXED = 1e15
# A year or an Elo score has no separator.
SMALLEST_SEPARATED = 10_000
DOUBLE_DIGITS = 17
SMALLEST_P_VALUE = 0.001


class Column(NamedTuple):
    heading: str
    entries: Sequence[str]
    # It holds names, not numbers.
    left: bool = False


def plain(text: str) -> str:
    """The text on one line, with anything that a terminal would obey spelled as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def confidence(report: Report) -> str:
    return f"{100 * (1 - report.alpha):.12g}%"


def interval_kind(report: EstimateReport) -> str:
    kind = {"greater": "lower bounds", "less": "upper bounds"}.get(report.alternative, "intervals")
    looks = f" for every look up to {report.sequential:,} labels" if report.sequential else ""
    together = "simultaneous " if report.simultaneous and not report.standings else ""
    return f"{confidence(report)} {together}confidence {kind}{looks}"


def level_and_method(report: Report) -> str:
    return f"{confidence(report)} confidence, {SIDES[report.alternative]}, method {report.method}"


def method_name(method: str) -> str:
    return {LABELS_ALONE: LABELS_ONLY, PREDICTIONS_ALONE: PREDICTIONS_ONLY}.get(method, method)


def row_counts(report: Report) -> str:
    counts = f"{report.n_labeled:,} labeled and {report.n_unlabeled:,} unlabeled rows"
    others = ((report.n_missing_predictions, "with no prediction"), (report.n_dropped, "dropped"))
    return ", ".join([counts, *(f"{count:,} {what}" for count, what in others if count)])


def design_phrases(design: AppliedDesign) -> Iterator[str]:
    ways = {
        f"within {', '.join(design.strata)}": design.strata,
        f"with the chances in {design.label_prob}": design.label_prob,
        "within each class of the label": design.sampled_by_label,
    }
    yield f"labels drawn {' and '.join(way for way, applies in ways.items() if applies) or 'uniformly'}"
    references = ", ".join(f"{name}={level}" for name, level in design.reference.items())
    phrases = {
        f"rows where {' and '.join(design.where)}": design.where,
        f"rows counted by {design.count_}": design.count_,
        f"survey strata {', '.join(design.survey_strata)}": design.survey_strata,
        f"weights {design.weight}": design.weight,
        f"{design.n_clusters or 0:,} labeled clusters of {design.cluster}": design.cluster,
        f"paired by {design.cluster or 'row'}": design.paired,
        "finite population": design.finite_population,
        f"exposure {design.exposure}": design.exposure,
        f"fixed effects of {', '.join(design.absorb)}": design.absorb,
        f"reference {references}": references,
    }
    yield from (phrase for phrase, applies in phrases.items() if applies)


def predictions_only(report: EstimateReport) -> str:
    """Of several predictions of one label, it is the first."""
    design = report.design
    has_several = len(design.predictions) > len(design.label)
    return f"{plain(design.predictions[0])} only" if has_several else PREDICTIONS_ONLY


def ranks_of(report: EstimateReport) -> list[tuple[int | None, int | None]]:
    """The best and the worst of each row that is shown, if it is a player or a level."""
    entries = report.details.get("ranks", ()) if report.standings or report.is_leaderboard else ()
    found = {}
    for each in entries:
        term = ": ".join(filter(None, (each.get("label"), each["level"])))
        found[*each["group"].values(), term] = each["best"], each["worst"]
    return [found.get((*row.group.values(), row.term), (None, None)) for row in report.shown]


def ranks(report: EstimateReport) -> list[str]:
    return ["-".join(str(rank) for rank in dict.fromkeys(ends) if rank) for ends in ranks_of(report)]


def group_columns(report: EstimateReport) -> list[str]:
    return list(dict.fromkeys(name for row in report.shown for name in row.group))


def group_values(row: Estimate) -> str:
    return plain(", ".join(row.group.values()))


def group_heading(row: Estimate) -> str:
    return plain(", ".join(f"{name} = {value}" for name, value in row.group.items()))


def named_by_group(report: EstimateReport) -> bool:
    """Whether a row needs no name but its group's, because the title names the only term."""
    terms = {row.term for row in report.shown}
    return len(terms) == 1 and bool(report.shown[0].group) and terms.pop() in report.title


def number_format(value: float, margin: float | None) -> Callable[[float], str]:
    """A format for `value` and its neighbours that shows two significant digits of `margin`."""
    if not margin or not math.isfinite(margin):
        return "{:z.12g}".format
    size = max(abs(value), margin)
    decimals = 1 - exponent(margin)
    if SMALLEST_FIXED <= size < LARGEST_FIXED:
        separator = "," if size >= SMALLEST_SEPARATED else ""
        return f"{{:z{separator}.{max(0, min(decimals, DOUBLE_DIGITS - 1 - exponent(size)))}f}}".format
    return f"{{:z.{min(exponent(size) + decimals, DOUBLE_DIGITS - 1)}e}}".format


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return f"<{SMALLEST_P_VALUE}" if value < SMALLEST_P_VALUE else f"{value:.3f}"


def count(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value < LARGEST_FIXED else f"{value:.1e}"


def exponent(size: float) -> int:
    return math.floor(math.log10(size))
