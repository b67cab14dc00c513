"""A report as sentences and tables of text, which the terminal, Markdown and LaTeX all show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ppi_cli.output import text
from ppi_cli.output.figures import estimate_columns, marked, pivoted_columns
from ppi_cli.output.text import SHORT, Column, plain
from ppi_cli.report import LABELS_ALONE, BacktestReport, EstimateReport, Performance, Plan, PlanReport, Report


class Table(NamedTuple):
    columns: list[Column]
    # The rows that the reader should look at first.
    emphasised: Sequence[bool] = ()
    heading: str = ""


class Document(NamedTuple):
    title: str
    # Sentences above the tables, and below them.
    captions: list[str]
    tables: list[Table]
    notes: list[str]


def document_of(report: Report) -> Document:
    """A column whose entries are all empty is left out."""
    notes = list(report.notes)
    if isinstance(report, EstimateReport):
        captions = list(_estimate_captions(report))
        columns = pivoted_columns if report.pivot else estimate_columns
        tables = [Table(columns(report))] if report.shown else []
        if marked(report):
            notes.insert(0, f"{SHORT} marks the intervals that do not clear the gate.")
    elif isinstance(report, PlanReport):
        pilot = [f"Pilot: {text.row_counts(report)}"] if report.n_labeled else []
        captions = [f"Goal: {report.goal}", text.level_and_method(report), *pilot]
        tables = list(_plan_tables(report))
    else:
        assert isinstance(report, BacktestReport)
        captions, table = _backtest_table(report)
        tables, notes = [table], [*_legend(report), *notes]
    tables = [
        table._replace(columns=[each for each in table.columns if any(each.entries)]) for table in tables
    ]
    return Document(plain(report.title), list(map(plain, captions)), tables, list(map(plain, notes)))


def _estimate_captions(report: EstimateReport) -> Iterator[str]:
    yield f"{text.interval_kind(report)}, method {report.method}"
    yield text.row_counts(report)
    yield f"Design: {'; '.join(text.design_phrases(report.design))}"
    if report.null is not None and any(row.p_value is not None for row in report.shown) and not report.pivot:
        yield f"p-values test the value {report.null:.15g}"


def _plan_tables(report: PlanReport) -> Iterator[Table]:
    """The plan beside labels alone, then what other budgets would buy."""
    plans = [report.plan, *([report.labels_only] if report.labels_only else [])]
    names = Column("", ["plan", text.LABELS_ONLY][: len(plans)], left=True)
    yield Table([names, *_plan_columns(plans, report.plan)], [True])
    if len(report.trade_off) > 1:
        plans = [row.plan for row in report.trade_off]
        alone = _widths([row.labels_only for row in report.trade_off], report.plan)
        columns = [*_plan_columns(plans, report.plan), Column(f"with {text.LABELS_ONLY}", alone)]
        yield Table(columns, [plan == report.plan for plan in plans], "What other budgets buy")


def _plan_columns(plans: Sequence[Plan], chosen: Plan) -> list[Column]:
    cost = "{:,.0f}" if all(plan.cost.is_integer() or plan.cost >= 1000 for plan in plans) else "{:,.2f}"
    return [
        Column("cost", [(cost if plan.cost >= 1 else "{:.3g}").format(plan.cost) for plan in plans]),
        Column("labeled", [text.count(plan.n_labeled) for plan in plans]),
        Column("unlabeled", [text.count(plan.n_unlabeled) for plan in plans]),
        Column(text.WORTH, [text.count(plan.effective_n) for plan in plans]),
        Column("power", ["" if plan.power is None else f"{plan.power:.0%}" for plan in plans]),
        Column("half-width", _widths(plans, chosen)),
    ]


def _widths(plans: Sequence[Plan | None], chosen: Plan) -> list[str]:
    size = chosen.half_width or 0.0
    number = text.number_format(size, size / 10)
    return ["" if plan is None or plan.half_width is None else number(plan.half_width) for plan in plans]


def _backtest_table(report: BacktestReport) -> tuple[list[str], Table]:
    """How each method fared, in a block for each size of study."""
    rows, draws = report.results, report.details["draws"]
    size = min((row.median_width for row in rows if row.median_width), default=None)
    number = text.number_format(size or 0.0, size)
    truth = text.number_format(report.details["truth"], size)(report.details["truth"])
    dropped = f" ({report.n_dropped:,} more were dropped)" if report.n_dropped else ""
    captions = [
        f"{text.confidence(report)} intervals from {draws:,} studies of each size",
        f"The truth is {truth}, from all {report.n_labeled:,} rows{dropped}",
    ]
    first = [index == 0 or row.n_labeled != rows[index - 1].n_labeled for index, row in enumerate(rows)]
    heads = list(zip(rows, first, strict=True))
    columns = [
        Column("labeled", [text.count(row.n_labeled) if on else "" for row, on in heads]),
        Column("unlabeled", [text.count(row.n_unlabeled) if on else "" for row, on in heads]),
        Column("method", [text.method_name(row.method) for row in rows], left=True),
        Column("coverage", [_coverage(row) for row in rows]),
        Column(
            "median width", ["none" if row.median_width is None else number(row.median_width) for row in rows]
        ),
        Column("labels saved", [_saved(row) for row in rows]),
        Column("refused", [text.count(row.n_refused or None) for row in rows]),
    ]
    return captions, Table(columns, first)


def _legend(report: BacktestReport) -> Iterator[str]:
    yield "Coverage is in percent, with its Monte Carlo error in brackets."
    if any(row.falls_short for row in report.results):
        yield f"{SHORT} marks coverage clearly below {text.confidence(report)}; such savings are not real."
    if any(row.median_width is None for row in report.results):
        yield "There is no median width where most studies were refused or unbounded."
    yield "Labels saved: about how many more labels alone would take for the same width."


def _coverage(row: Performance) -> str:
    figure = f"{100 * row.coverage:4.1f} ({100 * row.coverage_error:.1f})"
    return f"{SHORT} {figure}" if row.falls_short else figure


def _saved(row: Performance) -> str:
    return "" if row.labels_saved is None or row.method == LABELS_ALONE else f"{row.labels_saved:z,.0f}"
