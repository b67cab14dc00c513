"""Excel workbooks. A sheet has at most a million rows, so it is read whole."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import polars as pl
lazy import fastexcel
lazy from fastexcel import CalamineError, ExcelReader

from ppi_cli.errors import InputError
from ppi_cli.reading.formats.margins import TYPICAL_ROWS, footer_of
from ppi_cli.reading.formats.source import (
    ROW,
    TITLE_ROWS,
    File,
    ReadOptions,
    Selection,
    Source,
    column_names,
    folded,
    quoted,
    unreadable,
)
from ppi_cli.reading.formats.values import looks_numeric

WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
WORKBOOK_PART, ODS_PART = "xl/workbook.xml", "content.xml"
# fastexcel tells nothing of errors, formulas and merged cells, so these find them in a sheet's XML.
CELL = rb'<(?:\w+:)?c (?=[^>]*?\br="([A-Z]+)([0-9]+)")'
ERROR_CELL = re.compile(CELL + rb'[^>]*\bt="e"[^>]*(?<!/)>.*?<(?:\w+:)?v>([^<]*)<', re.DOTALL)
FORMULA_CELL = re.compile(
    CELL + rb'([^>]*)(?<!/)>\s*<(?:\w+:)?f\b(?:[^>]*?\bsi="([0-9]+)")?[^>]*?(?:/>|>([^<]*)<[^>]*>)'
    rb"\s*(?:<(?:\w+:)?v>([^<]*))?"
)
MERGED_CELLS = re.compile(rb'mergeCell ref="([A-Z]+)([0-9]+):([A-Z]+)([0-9]+)"')
ODS_MERGED_ROWS = re.compile(rb'number-rows-spanned="(?!1")')
# In a formula: rows of a column of the same sheet, and a whole column of a table.
COLUMN_RANGE = re.compile(rb"(?<![!$\w])\$?([A-Z]+)\$?[0-9]+:\$?\1\$?[0-9]")
TABLE_COLUMN = re.compile(rb"(?:SUBTOTAL|SUM|AVERAGE|MEDIAN|COUNTA?)\([\w,]*\[[^\[@]")
UNCALCULATED = (
    "its formula has never been calculated. Open the workbook in a spreadsheet, recalculate and save it."
)
TOTAL_AMONG_VALUES = "its formula sums up the column, and is no row's value. Move it to another sheet."

Columns = dict[int, pl.Series]  # by their index in the sheet


@dataclass(eq=False)
class WorkbookSource(Source):
    """`ROW` is the row as the spreadsheet numbers it. Cells are text, since a column may mix types."""

    sheet: str
    rows: pl.DataFrame
    faults: dict[int, tuple[int, str]]  # by position: the row that keeps the column from being read, and why
    has_notes: bool = False  # which were cut from the end

    def locate(self, row: int) -> str:
        return f"{self.name}, sheet {self.sheet}, row {row}"

    def leading_rows(self) -> list[tuple[int, list[str]]]:
        return [(row, [cell or "" for cell in cells]) for row, *cells in self.rows.head(TITLE_ROWS).rows()]

    def cells(self, selection: Selection) -> Iterator[pl.DataFrame]:
        for position in sorted(self.faults.keys() & selection.positions):
            row, problem = self.faults[position]
            raise InputError(f"{self.locate(row)}, column {quoted(self.header[position])}: {problem}")
        filled = _filled_rows(self.rows.drop(ROW))
        rows = self.rows.select(ROW, *map(str, selection.positions))
        self.cut_last_rows = self.has_notes and self.keeps_empty_rows
        if len(filled) and len(filled) <= filled[-1] and self.keeps_empty_rows:
            # As in the sheet's export to CSV.
            self.kept_empty_rows = True
            yield rows[filled[0] if len(self.header) == 1 else 0 : filled[-1] + 1]
        else:
            yield rows[filled]

    def leading_cells(self, n_rows: int) -> pl.DataFrame:
        return self.rows[:n_rows]


def open_workbook(file: File, options: ReadOptions) -> WorkbookSource:
    try:
        name, columns = _load(fastexcel.read_excel(file.path.read_bytes()), file, options.sheet)
        xml, awaits_calculation = _sheet_xml(file, name)
    except (fastexcel.FastExcelError, BadZipFile, ParseError, KeyError, NotImplementedError) as error:
        raise unreadable(file.name, error) from error
    _show_errors(columns, xml)
    columns = {at: cells for at, cells in columns.items() if _filled(cells[options.skip_rows :]).any()}
    if not columns:
        return WorkbookSource(file=file, header=(), sheet=name, rows=pl.DataFrame(), faults={})
    top = options.skip_rows + _filled_rows(cells[options.skip_rows :] for cells in columns.values())[0]
    formulas = _formulas(xml, awaits_calculation).filter(pl.col("row") > top)
    totals = _total_rows(columns, formulas)
    _fill_merged(columns, xml, top)
    positions = {at: position for position, at in enumerate(columns)}
    grid = pl.DataFrame({str(positions[at]): cells for at, cells in columns.items()})
    rows = grid.with_row_index(ROW, 1).cast({ROW: pl.Int64})[top + 1 :]
    rows = rows.filter(~(rows[ROW] - 1).is_in(totals))
    last = rows.drop(ROW).tail(TYPICAL_ROWS).rows()
    start, has_total = footer_of([[(cell or "").strip() for cell in row] for row in last])
    rows = rows[: len(rows) - len(last) + start]
    faults = formulas.filter((pl.col("row") + 1).is_in(rows[ROW].implode()))
    faults = faults.drop_nulls("fault").unique("column", keep="first")
    return WorkbookSource(
        file=file,
        header=column_names([cell or "" for cell in grid.row(top)]),
        sheet=name,
        rows=rows,
        has_notes=start < len(last) and not (has_total or totals),
        faults={positions[at]: (row + 1, fault) for row, at, fault in faults.rows() if at in positions},
    )


def _filled(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") != ""


def _filled_rows(columns: Iterable[pl.Series]) -> pl.Series:
    return reduce(or_, map(_filled, columns)).arg_true()


def _load(book: ExcelReader, file: File, wanted: str | None) -> tuple[str, Columns]:
    """The chosen sheet's name, and its cells from the first row on."""

    def standing(name: str) -> tuple[bool, bool]:
        try:
            sheet = book.load_sheet(name, header_row=None, n_rows=1, dtypes="string")
        except CalamineError:  # a fault in one sheet must not hide the others
            return True, True
        return sheet.width > 0, sheet.visible == "visible"

    names = chosen = book.sheet_names
    if wanted is not None:
        chosen = [name for name in names if folded(name) == folded(wanted)]
    elif len(names) > 1:
        standings = {name: standing(name) for name in names}
        best = max(standings.values())
        chosen = [name for name in names if standings[name] == best] if best[0] else names[:1]
    if len(chosen) != 1:
        fault = "there are several sheets" if wanted is None else f"there is no sheet {quoted(wanted)}"
        raise InputError(f"{file.name}: {fault}. Pass --sheet with one of {', '.join(map(quoted, names))}.")
    as_text = book.load_sheet(chosen[0], header_row=None, skip_rows=0, dtypes="string")
    as_numbers = book.load_sheet(chosen[0], header_row=None, skip_rows=0, dtypes="float")
    cells = map(_at_full_precision, as_text.to_polars(), as_numbers.to_polars(), strict=True)
    indexes = (column.absolute_index for column in as_text.selected_columns)
    return chosen[0], dict(zip(indexes, cells, strict=True))


def _at_full_precision(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number when it spells it."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)


def _sheet_xml(file: File, sheet: str) -> tuple[bytes, bool]:
    """The XML of an .xlsx or .xlsm sheet, and whether its writer left the formulas to whoever opens it."""
    if not zipfile.is_zipfile(file.path):
        return b"", False
    with zipfile.ZipFile(file.path) as archive:
        if ODS_PART in archive.namelist() and ODS_MERGED_ROWS.search(archive.read(ODS_PART)):
            raise InputError(f"{file.name}: merged cells are read only from .xlsx. Save it as that.")
        if WORKBOOK_PART not in archive.namelist():
            return b"", False
        book = ElementTree.fromstring(archive.read(WORKBOOK_PART))
        attributes = {entry.get("name"): entry.attrib for entry in book.iterfind(".//{*}sheet")}[sheet]
        [link] = (value for key, value in attributes.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return xml, book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None


@cache
def _column_index(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1])) - 1


def _show_errors(columns: Columns, xml: bytes) -> None:
    """Put in the text of errors such as #DIV/0!, which fastexcel reads as empty."""
    errors: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for letters, row, text in ERROR_CELL.findall(xml) if b't="e"' in xml else []:
        errors[_column_index(letters)][int(row) - 1] = text.decode()
    for at, texts in errors.items():
        columns[at] = columns[at].scatter(list(texts), list(texts.values()))


def _fill_merged(columns: Columns, xml: bytes, top: int) -> None:
    """Below the header, give each cell of a merged range the value that the range shows."""
    origins: defaultdict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for left, first, right, last in MERGED_CELLS.findall(xml):
        corner, rows = _column_index(left), range(int(first) - 1, int(last))
        if corner in columns and rows.start > top:
            for at in columns.keys() & range(corner, _column_index(right) + 1):
                origins[at, corner] |= {row: rows.start for row in rows if row < len(columns[at])}
    for (at, corner), origin in origins.items():
        columns[at] = columns[at].scatter(list(origin), columns[corner].gather(list(origin.values())))


def _formulas(xml: bytes, awaits_calculation: bool) -> pl.DataFrame:
    """The row and column of each formula, both from 0, and the fault in taking it for a value, if any."""
    found = []
    shared: dict[bytes, bool] = {}
    for letters, row, attributes, group, text, value in FORMULA_CELL.findall(xml) if b"f>" in xml else []:
        sums_up = letters in COLUMN_RANGE.findall(text) or TABLE_COLUMN.search(text) is not None
        if group:  # a formula that was filled into a range is written only in its first cell
            sums_up = shared.setdefault(group, sums_up)
        is_absent = not value and b't="str"' not in attributes
        found.append((int(row) - 1, _column_index(letters), sums_up, is_absent, value == b"0"))
    schema = {"row": int, "column": int, "sums_up": bool, "is_absent": bool, "is_zero": bool}
    # A formula that looks at its column on most rows, such as a running count, is no total.
    is_total = pl.col("sums_up") & (2 * pl.col("sums_up").sum().over("column") < xml.count(b"row>"))
    # openpyxl stores no result for a formula, and XlsxWriter a 0.
    is_unknown = pl.col("is_absent") | (pl.col("is_zero").all().over("column") & awaits_calculation)
    fault = pl.when(is_total).then(pl.lit(TOTAL_AMONG_VALUES)).when(is_unknown).then(pl.lit(UNCALCULATED))
    return pl.DataFrame(found, schema, orient="row").select("row", "column", fault=fault)


def _total_rows(columns: Columns, formulas: pl.DataFrame) -> list[int]:
    """Rows of only formulas and a caption, with a total among them."""
    totals = []
    for row in formulas.filter(fault=TOTAL_AMONG_VALUES)["row"].unique():
        typed = columns.keys() - set(formulas.filter(row=row)["column"])
        others = pl.Series([cell for at in typed for cell in columns[at][row : row + 1]], dtype=pl.String)
        if _filled(others).sum() <= 1 and not looks_numeric(others).any():
            totals.append(row)
    return totals
