"""The sheet: the chosen rows, a column for the label, and a record of the design."""

import io
from collections.abc import Collection, Sequence

import polars as pl

from ppi_cli.reading.files.json_lines import JsonLinesSource
from ppi_cli.reading.files.source import folded
from ppi_cli.reading.sampling.cells import defused, for_json, text_of, typed
from ppi_cli.reading.sampling.fetching import Chosen
from ppi_cli.reading.sampling.records import extended_records
from ppi_cli.reading.sheet import CLUSTER_COLUMN, PROBABILITY_COLUMN
from ppi_cli.request import SampleRequest, SheetFormat

# Leading zeros, more than 15 digits, or what looks like an exponent.
ALTERED_BY_SPREADSHEETS = r"^(?:0[0-9]+|-?[0-9]{16,}|[0-9]+[eE][0-9]+)$"


def render_sheet(chosen: Chosen, request: SampleRequest, sheet_format: SheetFormat) -> bytes:
    added = _added_columns(chosen, request)
    are_records = all(isinstance(source, JsonLinesSource) for source, _ in chosen.places)
    if are_records and sheet_format is SheetFormat.JSON_LINES:
        return extended_records(chosen.places, added)
    columns = {name: cells for name, cells in chosen.columns.items() if name not in added}
    if chosen.is_text and sheet_format is not SheetFormat.CSV:
        columns = {name: typed(cells) for name, cells in columns.items()}
    columns |= added
    sheet = io.BytesIO()
    match sheet_format:
        case SheetFormat.PARQUET:
            pl.DataFrame(columns).write_parquet(sheet)
        case SheetFormat.JSON_LINES:
            pl.DataFrame({name: for_json(cells) for name, cells in columns.items()}).write_ndjson(sheet)
        case SheetFormat.CSV:
            # The header is written as a row, since two names may be the same once defused.
            texts = [defused(pl.Series([name]).append(text_of(cells))) for name, cells in columns.items()]
            frame = pl.DataFrame({str(index): text for index, text in enumerate(texts)})
            frame.write_csv(sheet, include_header=False)
    return sheet.getvalue()


def fragile_keys(chosen: Chosen, request: SampleRequest) -> list[str]:
    """The id, stratum and cluster columns that a spreadsheet would take for numbers, and change."""
    keys = _matching(chosen.columns, [*request.id, *request.strata, *filter(None, [request.cluster])])
    return [key for key in keys if text_of(chosen.columns[key]).str.contains(ALTERED_BY_SPREADSHEETS).any()]


def _added_columns(chosen: Chosen, request: SampleRequest) -> dict[str, pl.Series]:
    columns, n_rows = {}, len(chosen.chances)
    if request.label:
        name = next(iter(_matching(chosen.columns, [request.label])), request.label)
        columns[name] = pl.repeat(None, n_rows, dtype=pl.Float64, eager=True)
    columns[PROBABILITY_COLUMN] = pl.Series(chosen.chances)
    if request.cluster:
        columns[CLUSTER_COLUMN] = pl.repeat(request.cluster, n_rows, eager=True)
    return columns


def _matching(columns: Collection[str], names: Sequence[str]) -> list[str]:
    loose = {folded(name) for name in names if name not in columns}
    return [column for column in columns if column in names or folded(column) in loose]
