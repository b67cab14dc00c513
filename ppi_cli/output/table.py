"""The report as text for people. An estimate takes one line in a pipe, and three with bars on a terminal."""

from collections.abc import Iterator

from ppi_cli.output import text
from ppi_cli.output.bars import draw_bars
from ppi_cli.output.document import document_of
from ppi_cli.output.figures import Figures, figures_of
from ppi_cli.output.screen import FILE, GAP, Screen, grid, grid_width, text_width
from ppi_cli.output.text import Column, plain
from ppi_cli.report import EstimateReport, Report

# Narrower bars show nothing, and wider ones lead the eye away from the numbers.
NARROWEST_BAR = 10
WIDEST_BAR = 41

EMPHASIS = "bold cyan"
STYLES = (EMPHASIS, "", "dim")


def render_table(report: Report, screen: Screen = FILE) -> str:
    title, captions, tables, notes = document_of(report)
    lines = [*(screen.wrap(title, "bold") if title else []), *(*screen.wrap(each) for each in captions)]
    for columns, emphasised, heading in tables:
        lines += ["", *(screen.wrap(heading, "bold") if heading else [])]
        if isinstance(report, EstimateReport) and screen.width and not report.pivot:
            lines += _stacked(report, screen, screen.width)
        else:
            lines += grid(columns, screen, [EMPHASIS * on for on in emphasised])
    if notes:
        lines += ["", *(*screen.wrap(note) for note in notes)]
    return "\n".join(lines) + "\n"


def _stacked(report: EstimateReport, screen: Screen, width: int) -> list[str]:
    """Each estimate above its two rivals, so that numbers and bars compare at a glance."""
    headings = ("estimate", text.STD_ERROR, f"{text.confidence(report)} interval", "p-value", "rank", "worth")
    stacks = [*_stack(row) for row in figures_of(report)]
    rivals = f"  {text.LABELS_ONLY}", f"  {text.predictions_only(report)}"
    numbers = [Column(heading, [line[place] for line in stacks]) for place, heading in enumerate(headings)]
    room = width - grid_width(numbers) - 2 * len(GAP)

    heading, names, groups = _names(report)
    name_room = max(text_width(rivals[-1]), room - NARROWEST_BAR)
    too_long = {name for name in (heading, *names) if text_width(name) > name_room}
    entries = [entry for name in names for entry in ("" if name in too_long else name, *rivals)]
    columns = [Column("group" if heading in too_long else heading, entries, left=True), *numbers]

    bar_width = min(WIDEST_BAR, room - grid_width(columns[:1]))
    if bar_width >= NARROWEST_BAR:
        bar_heading, bars = draw_bars(report, bar_width, screen)
        columns.append(Column(bar_heading, [bar for three in bars for bar in three], left=True))

    table = grid(columns, screen, STYLES * len(names))
    lines = table[: -len(entries)]
    # Line by line, leaving out the rivals that have no estimate.
    body = zip(table[-len(entries) :], numbers[0].entries, strict=True)
    for index, (name, group) in enumerate(zip(names, groups, strict=True)):
        if group and (index == 0 or group != groups[index - 1]):
            lines += [*([""] if index else []), *screen.wrap(group, "bold underline")]
        if name in too_long:
            lines += screen.wrap(name, EMPHASIS)
        lines += [line for line, estimate in (next(body) for _ in STYLES) if estimate]
    return lines


def _stack(row: Figures) -> Iterator[tuple[str, ...]]:
    yield (
        row.estimate,
        row.std_error,
        row.interval,
        row.p_value,
        row.rank,
        row.worth and f"{row.worth} labels",
    )
    yield row.labels_estimate, "", row.labels_interval, "", "", row.worth and f"{row.n_labeled} labels"
    yield row.predictions, "", "", "", "", ""


def _names(report: EstimateReport) -> tuple[str, list[str], list[str]]:
    """The first column's heading, each estimate's name, and the group heading that it comes under."""
    rows = report.shown
    if text.named_by_group(report):
        heading = plain(", ".join(text.group_columns(report)))
        return heading, [text.group_values(row) for row in rows], [""] * len(rows)
    return (
        plain(report.term_heading),
        [plain(row.term) for row in rows],
        [text.group_heading(row) for row in rows],
    )
