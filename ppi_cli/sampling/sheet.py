"""The sheet: the chosen rows as the pool holds them, a column for the label, and a record of the design."""

import io
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ppi_cli.destination import SheetFormat
from ppi_cli.formulas import FORMULA_START, SIGNED_NUMBER
from ppi_cli.inference.arrays import Floats, Ints
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.keys import KeyIndex
from ppi_cli.plans import SampleRequest
from ppi_cli.reading.cleaning import Tally
from ppi_cli.reading.formats import ROW, Field, Kind, Source, fingerprints
from ppi_cli.reading.formats.json_lines import JsonLinesSource, first_values
from ppi_cli.reading.formats.source import folded
from ppi_cli.reading.formats.text import blocks
from ppi_cli.reading.formats.values import as_text, with_decimal_points
from ppi_cli.reading.roles import CLUSTER_COLUMN, PROBABILITY_COLUMN, ROUND_COLUMN
from ppi_cli.request import refuse_if
from ppi_cli.sampling.frame import Candidates
from ppi_cli.sampling.schemes import Draw

# The Arrow format from before strings could share a buffer.
COPYING = pl.CompatLevel.oldest()
# Leading zeros, more than 15 digits, or what looks like an exponent.
ALTERED_BY_SPREADSHEETS = r"^(?:0[0-9]+|-?[0-9]{16,}|[0-9]+[eE][0-9]+)$"
# Only spellings that a number gives back: no leading zeros, and no more digits than a float holds.
INTEGER = r"^(?:0|-?[1-9][0-9]{0,14})$"
FRACTION = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,24})?(?:[eE][+-][0-9]{1,2})?$"
TRUTH = r"^(?:true|false)$"

# The columns of the rows that one batch gave, and the number of those rows.
Piece = tuple[dict[str, pl.Series], int]
Record = dict[str, Any]


@dataclass(frozen=True)
class Chosen:
    """The rows in the order of the draw, with those of a cluster together."""

    # By name; a series itself cannot be called * or ^a$, which Polars reads as patterns.
    columns: dict[str, pl.Series]
    inclusion_probabilities: Floats
    # Whether the files held everything as text, so that types are still to be told.
    is_text: bool
    # Where each row is: its file, and its `ROW` there.
    places: list[tuple[Source, int]]


def fetch(pool: Candidates, draw: Draw, clusters: KeyIndex) -> Chosen:
    """The second pass: the rows of the units that were drawn, with all their columns."""
    by_unit = np.argsort(draw.units)
    units = draw.units[by_unit]
    wanted = KeyIndex(np.sort(clusters.by_number()[units])) if pool.cluster else KeyIndex()
    names: dict[str, str] = {}
    pieces: list[Piece] = []
    found: list[Ints] = []
    places: list[tuple[Source, int]] = []
    start = 0
    for source in pool.sources:
        names = _names(source, names)
        fields = [Field(f"column{index}", name, Kind.VERBATIM) for index, name in enumerate(source.columns)]
        numbers = _comma_numbers(pool, source)
        for frame in pool.frames(source, fields):
            rows = pool.drawable(frame, source, Tally())
            if pool.cluster:
                keys = fingerprints(rows[pool.cluster.alias])
                positions: Ints = np.flatnonzero(wanted.holds(keys))
                found.append(clusters.find(keys[positions]))
            else:
                found.append(units[slice(*np.searchsorted(units, [start, start + len(rows)]))])
                positions = found[-1] - start
            start += len(rows)
            if len(positions):
                places += [(source, row) for row in rows[ROW].gather(positions)]
                piece = {
                    names[field.column]: _taken(rows[field.alias], positions, index in numbers)
                    for index, field in enumerate(fields)
                }
                pieces.append((piece, len(positions)))
    place = by_unit[np.searchsorted(units, np.concatenate(found))]
    order = np.argsort(place, kind="stable")
    columns = {name: _joined(pieces, name).gather(order) for name in dict.fromkeys(names.values())}
    is_text = not all(source.columnar for source in pool.sources)
    return Chosen(columns, draw.probabilities[place[order]], is_text, [places[index] for index in order])


def _names(source: Source, known: dict[str, str]) -> dict[str, str]:
    """Each column's name in the sheet: that of an earlier file, where the two differ only by case."""
    others = {folded(name): name for name in known.values() if name not in source.columns}
    return known | {name: others.pop(folded(name), name) for name in source.columns if name not in known}


def _comma_numbers(pool: Candidates, source: Source) -> set[int]:
    """The columns in which 1,5 is known to be a number. In any other it may be a list, and stays as it is."""
    prediction = pool.prediction if pool.prediction and pool.prediction.kind is Kind.NUMBER else None
    name = source.find(prediction.column) if prediction else None
    return {
        position
        for position, column in enumerate(source.header)
        if source.has_comma_locale or (column == name and position in source.decimal_commas)
    }


def _taken(values: pl.Series, positions: Ints, decimal_comma: bool) -> pl.Series:
    values = values.gather(positions)
    if not values.dtype.is_numeric():
        # Gathered text points into its batch, and would keep all of it in memory.
        copy = values.to_frame().write_ipc_stream(None, compat_level=COPYING).getvalue()
        values = pl.read_ipc_stream(copy).to_series()
    return with_decimal_points(values) if decimal_comma else values


def _joined(pieces: list[Piece], name: str) -> pl.Series:
    """A column's pieces end to end; as text if their files disagree on the type, since text loses nothing."""
    parts = [piece[name] if name in piece else pl.Series([None] * n) for piece, n in pieces]
    types = {part.dtype for part in parts if part.count()} or {parts[0].dtype}
    if len(types) > 1:
        return pl.concat([_text(part) for part in parts])
    (dtype,) = types
    return pl.concat([part if part.count() else pl.Series([None] * len(part), dtype=dtype) for part in parts])


def render_sheet(chosen: Chosen, request: SampleRequest, number: int) -> bytes:
    """`number` is that of the round."""
    added, sheet_format = _added_columns(chosen, request, number), request.sheet_format
    hidden = _matching(chosen.columns, request.predictions) if request.blind else []
    refuse_if(
        len(hidden) < len(request.predictions) * request.blind,
        f"--blind: the pool lacks some of {listed(request.predictions)}.",
    )
    are_records = all(isinstance(source, JsonLinesSource) for source, _ in chosen.places)
    if are_records and sheet_format is SheetFormat.JSON_LINES:
        return _extended_records(chosen.places, added, hidden)
    columns = {name: values for name, values in chosen.columns.items() if name not in (*added, *hidden)}
    if chosen.is_text and sheet_format is not SheetFormat.CSV:
        columns = {name: _typed(values) for name, values in columns.items()}
    columns |= added
    sheet = io.BytesIO()
    match sheet_format:
        case SheetFormat.PARQUET:
            pl.DataFrame(columns).write_parquet(sheet)
        case SheetFormat.JSON_LINES:
            columns |= {name: _text(values) for name, values in columns.items() if _holds_bytes(values.dtype)}
            pl.DataFrame(columns).write_ndjson(sheet)
        case SheetFormat.CSV:
            # The header is written as a row, since two names may be the same once defused.
            texts = [_defused(pl.Series([name]).append(_text(values))) for name, values in columns.items()]
            frame = pl.DataFrame({str(index): text for index, text in enumerate(texts)})
            frame.write_csv(sheet, include_header=False)
    return sheet.getvalue()


def fragile_keys(chosen: Chosen, request: SampleRequest) -> list[str]:
    """The id, stratum and cluster columns that a spreadsheet would take for numbers, and change."""
    keys = _matching(chosen.columns, [*request.id, *request.strata, *filter(None, [request.cluster])])
    return [key for key in keys if _text(chosen.columns[key]).str.contains(ALTERED_BY_SPREADSHEETS).any()]


def _added_columns(chosen: Chosen, request: SampleRequest, number: int) -> dict[str, pl.Series]:
    columns, n_rows = {}, len(chosen.inclusion_probabilities)
    if request.label:
        name = next(iter(_matching(chosen.columns, [request.label])), request.label)
        columns[name] = pl.repeat(None, n_rows, dtype=pl.Float64, eager=True)
    columns[PROBABILITY_COLUMN] = pl.Series(chosen.inclusion_probabilities)
    if request.cluster:
        columns[CLUSTER_COLUMN] = pl.repeat(request.cluster, n_rows, eager=True)
    return columns | {ROUND_COLUMN: pl.repeat(number, n_rows, eager=True)}


def _matching(columns: Collection[str], names: Sequence[str]) -> list[str]:
    loose = {folded(name) for name in names if name not in columns}
    return [column for column in columns if column in names or folded(column) in loose]


def _text(values: pl.Series) -> pl.Series:
    """Lists and records become JSON, in which bytes are hexadecimal."""
    if values.dtype.is_nested():
        texts = [
            None if value is None else json.dumps(value, ensure_ascii=False, default=_spelled)
            for value in values.to_list()
        ]
        return pl.Series(values.name, texts, dtype=pl.String)
    return as_text(values)


def _spelled(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _typed(values: pl.Series) -> pl.Series:
    """Text as numbers or truth values, if every value is one."""
    if values.dtype != pl.String or not values.count():
        return values
    for pattern, dtype in ((INTEGER, pl.Int64), (FRACTION, pl.Float64)):
        if values.str.contains(pattern).all():
            return values.cast(dtype)
    return values == "true" if values.str.contains(TRUTH).all() else values


def _holds_bytes(dtype: object) -> bool:
    """JSON has no bytes, at any depth."""
    if isinstance(dtype, pl.Struct):
        return any(_holds_bytes(field.dtype) for field in dtype.fields)
    return _holds_bytes(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else dtype == pl.Binary


def _defused(text: pl.Series) -> pl.Series:
    """The text, behind an apostrophe where a spreadsheet would run it as a formula."""
    runs = text.str.contains(f"^{FORMULA_START.pattern}") & ~text.str.contains(f"^{SIGNED_NUMBER.pattern}$")
    return ("'" + text).zip_with(runs.fill_null(False), text)


def _extended_records(
    places: Sequence[tuple[Source, int]], added: Mapping[str, pl.Series], hidden: Sequence[str]
) -> bytes:
    """The JSON record at each place, with the nesting and types that a table of text has lost, extended."""
    wanted = defaultdict(list)
    for source, line in sorted(places, key=lambda place: place[1]):
        wanted[source].append(line)
    records = {
        (source, line): {**source.file.constants, **record}
        for source, lines in wanted.items()
        for line, record in zip(lines, _records(source, lines), strict=True)
    }
    texts = (
        json.dumps(
            _changed(records[place], dict(zip(added, values, strict=True)), hidden), ensure_ascii=False
        )
        + "\n"
        for place, *values in zip(places, *added.values(), strict=True)
    )
    # Half a surrogate pair goes back to the escape that it was read from.
    return "".join(texts).encode(errors="backslashreplace")


def _records(source: Source, lines: Sequence[int]) -> Iterator[Record]:
    texts, first = blocks(source.file), 1
    block: list[bytes] = []
    for line in lines:
        while line >= first + len(block):
            first, block = first + len(block), next(texts).split(b"\n")[:-1]
        yield json.loads(block[line - first], parse_constant=lambda _: None, object_pairs_hook=first_values)


def _changed(record: Record, added: Record, hidden: Sequence[str]) -> Record:
    """A dotted name goes inside the record that it names, if that is there."""
    for name in (*hidden, *added):
        parent, key = record, name
        while key not in parent and isinstance(inner := parent.get(key.partition(".")[0]), dict):
            parent, key = inner, key.partition(".")[2]
        if name in added:
            parent[key] = added[name]
        else:
            parent.pop(key, None)
    return record
