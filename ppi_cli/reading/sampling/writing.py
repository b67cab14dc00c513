"""The sheet: the chosen rows, a column for the label, and a record of the design."""

import io
from collections.abc import Sequence

import polars as pl

from ppi_cli.planning.sampling.request import SampleRequest, SheetFormat
from ppi_cli.reading.files.json_lines import JsonLinesSource
from ppi_cli.reading.files.source import folded
from ppi_cli.reading.sampling.cells import defused, text_of, typed
from ppi_cli.reading.sampling.fetching import Chosen
from ppi_cli.reading.sampling.records import extended_records
from ppi_cli.reading.sheet import CLUSTER_COLUMN, PROBABILITY_COLUMN

# Leading zeros, more than 15 digits, or what looks like an exponent.
ALTERED_BY_SPREADSHEETS = r"^(?:0[0-9]+|-?[0-9]{16,}|[0-9]+[eE][0-9]+)$"


def render_sheet(chosen: Chosen, request: SampleRequest, sheet_format: SheetFormat) -> bytes:
    added = _added_columns(chosen, request)
    are_records = all(isinstance(source, JsonLinesSource) for source, _ in chosen.places)
    if are_records and sheet_format is SheetFormat.JSON_LINES:
        return extended_records(chosen.places, added)
    columns = [column for column in chosen.columns if column.name not in added]
    if chosen.is_text and sheet_format is not SheetFormat.CSV:
        columns = [typed(column) for column in columns]
    columns += added.get_columns()
    sheet = io.BytesIO()
    match sheet_format:
        case SheetFormat.PARQUET:
            pl.DataFrame(columns).write_parquet(sheet)
        case SheetFormat.JSON_LINES:
            pl.DataFrame([_for_json(column) for column in columns]).write_ndjson(sheet)
        case SheetFormat.CSV:
            header = defused(pl.Series([column.name for column in columns]))
            # The header is written as a row, since two names may be the same once defused.
            cells = [header[index : index + 1].append(defused(each)) for index, each in enumerate(columns)]
            frame = pl.DataFrame({str(index): column for index, column in enumerate(cells)})
            frame.write_csv(sheet, include_header=False)
    return sheet.getvalue()


def fragile_keys(chosen: Chosen, request: SampleRequest) -> list[str]:
    """The id, stratum and cluster columns that a spreadsheet would take for numbers, and change."""
    keys = _named(chosen.columns, [*request.id, *request.strata, *filter(None, [request.cluster])])
    return [key.name for key in keys if text_of(key).str.contains(ALTERED_BY_SPREADSHEETS).any()]


def _added_columns(chosen: Chosen, request: SampleRequest) -> pl.DataFrame:
    columns, n_rows = [pl.Series(PROBABILITY_COLUMN, chosen.chances)], len(chosen.chances)
    if request.label:
        name = next((column.name for column in _named(chosen.columns, [request.label])), request.label)
        columns.insert(0, pl.repeat(None, n_rows, dtype=pl.Float64, eager=True).alias(name))
    if request.cluster:
        columns.append(pl.repeat(request.cluster, n_rows, eager=True).alias(CLUSTER_COLUMN))
    return pl.DataFrame(columns)


def _named(columns: Sequence[pl.Series], names: Sequence[str]) -> list[pl.Series]:
    loose = {folded(name) for name in set(names) - {column.name for column in columns}}
    return [column for column in columns if column.name in names or folded(column.name) in loose]


def _for_json(column: pl.Series) -> pl.Series:
    return text_of(column) if column.dtype == pl.Binary else column
