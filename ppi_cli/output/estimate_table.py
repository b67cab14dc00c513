"""The table of estimates: one line each in a pipe, three lines with bars on a terminal."""

from collections.abc import Sequence

from ppi_cli.output import labels
from ppi_cli.output.estimate_cells import WORTH_HEADING, Cells, estimate_cells, interval_heading
from ppi_cli.output.grid import Column, grid
from ppi_cli.output.screen import Screen
from ppi_cli.output.stacked_table import stacked_table
from ppi_cli.output.text import plain
from ppi_cli.report import EstimateReport


def estimate_table(report: EstimateReport, screen: Screen) -> list[str]:
    lines = screen.wrap(f"{labels.interval_kind(report)}, method {report.method}")
    lines += screen.wrap(labels.row_counts(report))
    if report.null is not None and any(row.p_value is not None for row in report.estimates):
        lines += screen.wrap(f"p-values test the value {report.null:.15g}")
    if not report.estimates:
        return lines
    cells = [estimate_cells(row, report.ratios) for row in report.estimates]
    table = (
        stacked_table(report, cells, screen, screen.width) if screen.width else _flat(report, cells, screen)
    )
    return [*lines, "", *table]


def _flat(report: EstimateReport, cells: Sequence[Cells], screen: Screen) -> list[str]:
    rows = report.estimates
    columns = [
        Column(plain(name), [plain(row.group.get(name, "")) for row in rows], left=True)
        for name in labels.group_columns(report)
    ]
    if not labels.named_by_group(report):
        columns.append(Column("term", [plain(row.term) for row in rows], left=True))
    columns += [
        Column("estimate", [row.estimate for row in cells]),
        Column(interval_heading(report), [row.interval for row in cells]),
        Column("p-value", [row.p_value for row in cells]),
        Column(labels.LABELS_ONLY, [f"{row.labels_estimate} {row.labels_interval}".strip() for row in cells]),
        Column(labels.PREDICTIONS_ONLY.replace(" ", "\n"), [row.predictions for row in cells]),
    ]
    if any(row.n_labeled != report.n_labeled for row in rows):
        columns.append(Column("labels", [row.n_labeled for row in cells]))
    return grid([*columns, Column(WORTH_HEADING, [row.worth for row in cells])], screen)
