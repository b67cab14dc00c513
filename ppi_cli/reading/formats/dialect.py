"""The dialect that the leading lines of a CSV file show: its delimiter, header and decimal mark."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ppi_cli.errors import InputError
from ppi_cli.reading.formats.source import column_names
from ppi_cli.reading.formats.values import AMBIGUOUS_COMMA, COMMA_DECIMAL

DELIMITERS = ",\t;|"
# Enough to tell a habit of the whole file from a fault in one row.
LEADING_RECORDS = 50
# Fewer rows than this could count 1, 2, ..., or alternate with empty lines, by chance.
ROWS_TO_SHOW_A_PATTERN = 3
SURE_DECIMAL_COMMA = re.compile(f"(?!{AMBIGUOUS_COMMA}){COMMA_DECIMAL}")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: tuple[str, ...]
    width: int  # fields in each record
    trailing_delimiter: bool  # the last field is there in every record, and is no column
    decimal_commas: frozenset[int]
    double_spaced: bool  # an empty line follows each record, as when line ends were translated twice


def split_records(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The leading records that are not blank, each with the line on which it ends."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != " ")
    records: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # a cell too long for this module only ends the sample
        filled = ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
        records.extend(islice(filled, LEADING_RECORDS))
    return records


def choose_delimiter(name: str, text: str) -> str:
    """The delimiter under which the leading records agree with the header, and then give most fields."""

    def merit(delimiter: str) -> tuple[bool, int]:
        header, *rows = [len(cells) for _, cells in split_records(text, delimiter)] or [0]
        return 2 * sum(row >= header for row in rows) >= len(rows), header

    header = re.sub(r'"[^"]*"', "", text).partition("\n")[0]
    present = [delimiter for delimiter in DELIMITERS if delimiter in header]
    if len(present) <= 1:
        return present[0] if present else _delimiter_of_one_column(text)
    best, second = sorted(present, key=merit, reverse=True)[:2]
    if merit(best) == merit(second) and "\t" not in (best, second):
        # Decimal commas go with semicolons, so commas in the rows do not speak for the comma.
        raise InputError(f"{name}: columns could be divided by {best!r} or by {second!r}. Pass --delimiter.")
    return "\t" if merit(best) == merit(second) else best


def _delimiter_of_one_column(text: str) -> str:
    """A spreadsheet that divides by semicolons leaves the decimal commas of a lone column unquoted."""
    values = [line.strip() for line in text.split("\n")[1:LEADING_RECORDS] if "," in line]
    return ";" if values and all(re.match(COMMA_DECIMAL, value) for value in values) else ","


def learn_dialect(text: str, delimiter: str) -> Dialect:
    """The dialect of text that begins with its header."""
    names, *rows = [cells for _, cells in split_records(text, delimiter)] or [[]]
    widths = [len(cells) for cells in rows]
    usual = max(widths, key=widths.count, default=len(names))
    usual_rows = [cells for cells in rows if len(cells) == usual]
    width, trailing = len(names), False
    if usual == width + 1 and len(usual_rows) == len(rows) and _has_row_names(text, delimiter, rows):
        names, width = ["", *names], usual
    elif usual == width + 1 and all(not cells[-1].strip() for cells in usual_rows):
        width, trailing = usual, True
    elif usual < width and not "".join(names[usual:]).strip():
        names, width = names[:usual], usual
    # A last column without a name or a value is only the trace of a delimiter.
    while names and not any(cell.strip() for row in (names, *rows) for cell in row[len(names) - 1 :]):
        names = names[:-1]
    return Dialect(
        delimiter=delimiter,
        header=column_names(names),
        width=width,
        trailing_delimiter=trailing,
        decimal_commas=_decimal_commas(rows, delimiter, width),
        double_spaced=len(rows) >= ROWS_TO_SHOW_A_PATTERN and not any(text.split("\n")[1::2]),
    )


def _decimal_commas(rows: list[list[str]], delimiter: str, width: int) -> frozenset[int]:
    shown = frozenset(
        position
        for cells in rows
        for position, cell in enumerate(cells)
        if "," in cell and SURE_DECIMAL_COMMA.match(cell.strip())
    )
    # Semicolons are the sign of a locale, which holds for every column. Elsewhere 1,2 may be a list.
    return frozenset(range(width)) if shown and delimiter == ";" else shown


def _has_row_names(text: str, delimiter: str, rows: list[list[str]]) -> bool:
    """R's write.table gives the column of row names no heading; the names are quoted, or count from 1."""
    firsts = [cells[0] for cells in rows]
    counting = len(rows) >= ROWS_TO_SHOW_A_PATTERN and firsts == [str(n + 1) for n in range(len(rows))]
    if counting and delimiter != ",":  # with commas, it could be an id and then an unquoted 0,5
        return any(cells[-1].strip() for cells in rows)
    all_quoted = all(line.startswith('"') for line in text.split("\n", 2)[:2])
    return all_quoted and len(set(firsts)) == len(firsts) and all(cells[-1].strip() for cells in rows)
