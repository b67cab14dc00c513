"""How each method fared, in a block for each size of study."""

from collections.abc import Iterator
from itertools import groupby

from ppi_cli.output import digits, labels
from ppi_cli.output.grid import Column, grid
from ppi_cli.output.screen import Screen
from ppi_cli.report import LABELS_ALONE, BacktestReport, Performance

SHORT = "!"


def backtest_table(report: BacktestReport, screen: Screen) -> list[str]:
    rows, draws = report.results, report.details["draws"]
    size = min((row.median_width for row in rows if row.median_width), default=None)
    number = digits.number_format(size or 0.0, size)
    truth = digits.number_format(report.details["truth"], size)(report.details["truth"])
    dropped = f" ({report.n_dropped:,} more were dropped)" if report.n_dropped else ""
    lines = screen.wrap(f"{labels.confidence(report)} intervals from {draws:,} studies of each size")
    lines += screen.wrap(f"The truth is {truth}, from all {report.n_labeled:,} rows{dropped}")
    blocks = [len(list(block)) for _, block in groupby(rows, key=lambda row: row.n_labeled)]
    first = [index == 0 for length in blocks for index in range(length)]
    heads = list(zip(rows, first, strict=True))
    columns = [
        Column("labeled", [digits.count(row.n_labeled) if on else "" for row, on in heads]),
        Column("unlabeled", [digits.count(row.n_unlabeled) if on else "" for row, on in heads]),
        Column("method", [labels.method_name(row.method) for row in rows], left=True),
        Column("coverage", [_coverage(row) for row in rows]),
        Column(
            "median\nwidth",
            ["none" if row.median_width is None else number(row.median_width) for row in rows],
        ),
        Column("labels\nsaved", [_saved(row) for row in rows]),
        Column("refused", [digits.count(row.n_refused or None) for row in rows]),
    ]
    table = grid(columns, screen, ["bold cyan" if on else "" for on in first])
    lines += ["", *table[: -len(rows)]]
    for index, line in enumerate(table[-len(rows) :]):
        lines += ["", line] if index and first[index] else [line]
    return [*lines, "", *(line for sentence in _legend(report) for line in screen.wrap(sentence))]


def _legend(report: BacktestReport) -> Iterator[str]:
    yield "Coverage is in percent, with its Monte Carlo error in brackets."
    if any(row.falls_short for row in report.results):
        yield f"{SHORT} marks coverage clearly below {labels.confidence(report)}; such savings are not real."
    if any(row.median_width is None for row in report.results):
        yield "There is no median width where most studies were refused or unbounded."
    yield "Labels saved: about how many more labels alone would take for the same width."


def _coverage(row: Performance) -> str:
    figure = f"{100 * row.coverage:4.1f} ({100 * row.coverage_error:.1f})"
    return f"{SHORT} {figure}" if row.falls_short else figure


def _saved(row: Performance) -> str:
    return "" if row.labels_saved is None or row.method == LABELS_ALONE else f"{row.labels_saved:z,.0f}"
