"""Aligned columns that never cut a cell. Rich's own Table takes seconds on ten thousand rows."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from ppi_cli.output.screen import Screen

GAP = "  "


class Column(NamedTuple):
    """A heading may have several lines. A column whose cells are all empty is left out."""

    heading: str
    cells: Sequence[str]
    left: bool = False


def text_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def columns_of(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Column]:
    return [Column(*pair) for pair in zip(headings, zip(*rows, strict=True), strict=True)]


def grid_width(columns: Sequence[Column]) -> int:
    return sum(_width(column) + len(GAP) for column in _filled(columns)) - len(GAP)


def grid(columns: Sequence[Column], screen: Screen, styles: Sequence[str] = ()) -> list[str]:
    """The headings, a rule, and a line for each row in its style."""
    columns = _filled(columns)
    depth = max((column.heading.count("\n") + 1 for column in columns), default=0)
    rule = "─" if screen.width and screen.unicode else "-"
    lines = zip(*(_padded(column, depth, rule) for column in columns), strict=True)
    return [
        screen.paint(GAP.join(cells).rstrip(), style)
        for cells, style in zip_longest(lines, [*[""] * depth, "dim", *styles], fillvalue="")
    ]


def _filled(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if any(column.cells)]


def _width(column: Column) -> int:
    return max(map(text_width, (*column.heading.split("\n"), *column.cells)))


def _padded(column: Column, depth: int, rule: str) -> Iterator[str]:
    width = _width(column)
    heading = column.heading.split("\n")
    for cell in (*[""] * (depth - len(heading)), *heading, rule * width, *column.cells):
        padding = " " * (width - text_width(cell))
        yield cell + padding if column.left else padding + cell
