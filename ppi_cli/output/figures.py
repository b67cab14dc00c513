"""The estimates as cells of text."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ppi_cli.output import text
from ppi_cli.output.text import Column, plain
from ppi_cli.report import Estimate, EstimateReport, Interval

Show = Callable[[float], str]
# Rows whose precisions differ by more than so many decimals are on scales of their own.
SPARE_DECIMALS = 2


class Figures(NamedTuple):
    """An estimate's numbers, for any layout."""

    estimate: str
    std_error: str
    interval: str
    p_value: str
    rank: str
    worth: str
    labels_estimate: str
    labels_interval: str
    n_labeled: str
    predictions: str


def figures_of(report: EstimateReport) -> list[Figures]:
    figures, has_error = [], report.shows_errors and not report.ratios
    for row, show, rank in zip(report.shown, _formats(report), text.ranks(report), strict=True):
        figures.append(
            Figures(
                estimate=text.NO_ESTIMATE if row.estimate is None else show(row.estimate),
                std_error=show(row.std_error) if has_error and row.std_error else "",
                interval=_ends(Interval(row.estimate, row.ci_low, row.ci_high), show, report.ratios),
                p_value=text.p_value(row.p_value),
                rank=rank,
                worth=text.count(row.effective_n),
                labels_estimate="" if row.labels_only.estimate is None else show(row.labels_only.estimate),
                labels_interval=_ends(row.labels_only, show, report.ratios),
                n_labeled=text.count(row.n_labeled),
                predictions="" if row.predictions_only is None else show(row.predictions_only),
            )
        )
    if all((row.estimate, row.interval) == (row.labels_estimate, row.labels_interval) for row in figures):
        figures = [row._replace(labels_estimate="", labels_interval="") for row in figures]
    for at in marked(report):
        figures[at] = figures[at]._replace(estimate=f"{text.SHORT} {figures[at].estimate}")
    return figures


def marked(report: EstimateReport) -> frozenset[int]:
    """Of several rows, those that miss the gate."""
    return report.gate.misses if report.gate and len(report.estimates) > 1 else frozenset()


def estimate_columns(report: EstimateReport) -> list[Column]:
    figures = figures_of(report)
    has_own_counts = any(row.n_labeled != report.n_labeled for row in report.shown)
    return [
        *_name_columns(report),
        Column("estimate", [row.estimate for row in figures]),
        Column(text.STD_ERROR, [row.std_error for row in figures]),
        Column(f"{text.confidence(report)} interval", [row.interval for row in figures]),
        Column("p-value", [row.p_value for row in figures]),
        Column("rank", [row.rank for row in figures]),
        Column(text.LABELS_ONLY, [f"{row.labels_estimate} {row.labels_interval}".strip() for row in figures]),
        Column(text.predictions_only(report), [row.predictions for row in figures]),
        Column("labels", [row.n_labeled * has_own_counts for row in figures]),
        Column(text.WORTH, [row.worth for row in figures]),
    ]


def pivoted_columns(report: EstimateReport) -> list[Column]:
    """A column of estimates and intervals for each value of the pivot."""
    groups, rows = text.group_columns(report), report.shown
    is_term = report.pivot not in groups
    across = [row.term if is_term else row.group[str(report.pivot)] for row in rows]
    if not any(map(str.isalpha, "".join(across))):
        across = [f"{report.term_heading if is_term else report.pivot}={value}" for value in across]
    names = _name_columns(report, without=len(groups) if is_term else groups.index(str(report.pivot)))
    labels, _, rests = zip(*(row.term.partition(": ") for row in rows), strict=True)
    if is_term and all(rests) and set(labels) <= set(report.design.label):
        # Several labels go across, and their terms down.
        across = list(labels)
        names = [*names, Column(plain(report.term_heading), list(map(plain, rests)), left=True)]
    down = list(zip(*(column.entries for column in names), strict=True)) or [()] * len(rows)
    entries = (f"{row.estimate} {row.interval}".strip() for row in figures_of(report))
    cells = dict(zip(zip(down, across, strict=True), entries, strict=True))
    lines = list(dict.fromkeys(down))
    return [
        *(column._replace(entries=[line[at] for line in lines]) for at, column in enumerate(names)),
        *(
            Column(plain(value), [cells.get((line, value), "") for line in lines])
            for value in dict.fromkeys(across)
        ),
    ]


def _name_columns(report: EstimateReport, without: int | None = None) -> list[Column]:
    rows = report.shown
    columns = [
        Column(plain(name), [plain(row.group.get(name, "")) for row in rows], left=True)
        for name in text.group_columns(report)
    ]
    if not text.named_by_group(report):
        columns.append(Column(plain(report.term_heading), [plain(row.term) for row in rows], left=True))
    return [column for at, column in enumerate(columns) if at != without]


def _formats(report: EstimateReport) -> Iterator[Show]:
    """One for all rows if their precisions are alike; or else for each term, or for each row."""
    rows = report.shown
    margins, by_term = [_margin(row, report.ratios) for row in rows], defaultdict(list)
    for row, margin in zip(rows, margins, strict=True):
        by_term[row.term].append((row, margin))

    def common(pairs: list[tuple[Estimate, float | None]]) -> Show | None:
        known = [margin for _, margin in pairs if margin]
        if not known or text.exponent(max(known)) - text.exponent(min(known)) > SPARE_DECIMALS:
            return None
        return text.number_format(max(abs(row.estimate or 0) for row, _ in pairs), min(known))

    for_all = common([*pairs for pairs in by_term.values()])
    for_term = {term: common(pairs) for term, pairs in by_term.items()}
    for row, margin in zip(rows, margins, strict=True):
        yield for_all or for_term[row.term] or text.number_format(row.estimate or 0, margin)


def _margin(row: Estimate, ratios: bool) -> float | None:
    """Of the first interval that has a width."""
    for estimate, *ends in (Interval(row.estimate, row.ci_low, row.ci_high), row.labels_only):
        if estimate is not None and (
            arms := [abs(end - estimate) for end in ends if end is not None and end != estimate]
        ):
            # A ratio's lower arm can be far shorter than its upper one, and must not round away.
            return min(arms) if ratios else max(arms)
    return None


def _ends(interval: Interval, show: Show, ratios: bool) -> str:
    if interval.estimate is None:
        return ""
    low = ("(0" if ratios else "(-inf") if interval.ci_low is None else f"[{show(interval.ci_low)}"
    high = "inf)" if interval.ci_high is None else f"{show(interval.ci_high)}]"
    return f"{low}, {high}"
