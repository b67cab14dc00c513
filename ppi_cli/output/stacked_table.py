"""The terminal's table: each estimate above its two rivals, so that numbers and bars compare at a glance."""

from collections.abc import Iterator, Sequence

from ppi_cli.output import labels
from ppi_cli.output.bars import draw_bars
from ppi_cli.output.estimate_cells import WORTH_HEADING, Cells, interval_heading
from ppi_cli.output.grid import GAP, Column, columns_of, grid, grid_width, text_width
from ppi_cli.output.screen import Screen
from ppi_cli.output.text import plain
from ppi_cli.report import EstimateReport

# Narrower bars show nothing, and wider ones lead the eye away from the numbers.
NARROWEST_BAR = 10
WIDEST_BAR = 41

RIVALS = (f"  {labels.LABELS_ONLY}", f"  {labels.PREDICTIONS_ONLY}")
STYLES = ("bold cyan", "", "dim")


def stacked_table(report: EstimateReport, cells: Sequence[Cells], screen: Screen, width: int) -> list[str]:
    headings = ("estimate", interval_heading(report), "p-value", WORTH_HEADING)
    numbers = columns_of(headings, [line for row in cells for line in _stack(row)])
    room = width - grid_width(numbers) - 2 * len(GAP)

    heading, names, groups = _names(report)
    name_room = max(len(RIVALS[-1]), room - NARROWEST_BAR)
    too_long = {name for name in (heading, *names) if text_width(name) > name_room}
    name_cells = [cell for name in names for cell in ("" if name in too_long else name, *RIVALS)]
    columns = [Column("group" if heading in too_long else heading, name_cells, left=True), *numbers]

    bar_width = min(WIDEST_BAR, room - grid_width(columns[:1]))
    if bar_width >= NARROWEST_BAR:
        bar_heading, bars = draw_bars(report, bar_width, screen)
        columns.append(Column(bar_heading, [bar for three in bars for bar in three], left=True))

    table = grid(columns, screen, STYLES * len(names))
    lines = table[: -len(name_cells)]
    # Line by line, leaving out the rivals that have no estimate.
    body = zip(table[-len(name_cells) :], numbers[0].cells, strict=True)
    for index, (name, group) in enumerate(zip(names, groups, strict=True)):
        if group and (index == 0 or group != groups[index - 1]):
            lines += [*([""] if index else []), *screen.wrap(group, "bold underline")]
        if name in too_long:
            lines += screen.wrap(name, STYLES[0])
        lines += [line for line, estimate in (next(body) for _ in STYLES) if estimate]
    return lines


def _stack(row: Cells) -> Iterator[tuple[str, str, str, str]]:
    yield row.estimate, row.interval, row.p_value, row.worth
    yield row.labels_estimate, row.labels_interval, "", row.n_labeled if row.worth else ""
    yield row.predictions, "", "", ""


def _names(report: EstimateReport) -> tuple[str, list[str], list[str]]:
    """The first column's heading, each estimate's name, and the group heading that it comes under."""
    rows = report.estimates
    if labels.named_by_group(report):
        heading = plain(", ".join(labels.group_columns(report)))
        return heading, [labels.group_values(row) for row in rows], [""] * len(rows)
    return "term", [plain(row.term) for row in rows], [labels.group_heading(row) for row in rows]
