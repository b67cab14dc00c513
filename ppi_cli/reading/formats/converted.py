"""Formats that a library reads whole. Each is saved again as JSON Lines or Parquet, and then read as that."""

import json
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl
lazy import pyreadstat

from ppi_cli.errors import InputError
from ppi_cli.limits import MAX_DOCUMENT_BYTES, MAX_DOCUMENT_MARKS, MAX_LINE_BYTES
from ppi_cli.reading.formats.json_lines import DECODER, JsonLinesSource, open_json_lines
from ppi_cli.reading.formats.parquet import ParquetSource, open_parquet
from ppi_cli.reading.formats.source import CODE, File, ReadOptions, quoted, unreadable
from ppi_cli.reading.formats.text import decompressed, first_bytes

# Where the rows are in Inspect's JSON logs, and in promptfoo's results.
KNOWN_RECORDS = ("samples", "results.results")
# The members of an Inspect archive that are rows, and those that every one has.
SAMPLE_MEMBER = re.compile(r"samples/.*\.json", re.DOTALL)
LOG_MEMBERS = {"header.json", "_journal/start.json"}
ARROW_FILE, ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
# The first bytes of each statistical package's files, and the end of the name of its reader.
PACKAGES = {
    re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00"): "dta",
    re.compile(rb"\$FL[23]@"): "sav",
    re.compile(rb"\0{12}\xc2\xea\x81\x60"): "sas7bdat",
    re.compile(rb"HEADER RECORD\*{7}LIB"): "xport",
}
# A SAS transport file is made of records of so many bytes.
XPORT_RECORD = 80
SPACE = re.compile(r"\s*")


def open_document(file: File, options: ReadOptions) -> JsonLinesSource:
    with decompressed(file) as stream:
        data = stream.read(MAX_DOCUMENT_BYTES + 1)
    _check_size(file, len(data), "JSON Lines")
    if sum(map(data.count, b",{}")) > MAX_DOCUMENT_MARKS:
        raise InputError(
            f"{file.name} must be held in memory, and is past the limit of {MAX_DOCUMENT_MARKS:,} commas and "
            "braces. Save it as JSON Lines, which has none."
        )
    values = list(_values(file, data))
    rows = values if len(values) > 1 and not options.records else _records(file, values, options.records)
    if len(values) == 1 and isinstance(values[0], dict) and "eval" in values[0]:
        file = _with_status(file, values[0])
    return _as_json_lines(file, rows, options)


def open_inspect_archive(file: File, options: ReadOptions) -> JsonLinesSource:
    """Of two members with one name, as a retried sample leaves, the last counts."""
    try:
        with zipfile.ZipFile(file.path) as archive:
            names = sorted(set(filter(SAMPLE_MEMBER.fullmatch, archive.namelist())))
            has_ended = "header.json" in archive.namelist()
            header = next(_values(file, archive.read("header.json"))) if has_ended else {"status": "started"}
            file = _with_status(file, header)
            for name in names:
                _check_size(file, archive.getinfo(name).file_size, "JSON Lines")
            return _as_json_lines(file, (*_values(file, archive.read(name)) for name in names), options)
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        raise unreadable(file.name, error) from error


def _with_status(file: File, header: Any) -> File:
    status = header.get("status") if isinstance(header, dict) else None
    return replace(file, is_unfinished=status not in (None, "success"))


def _values(file: File, data: bytes) -> Iterator[Any]:
    """One document, or several in a row as jq prints them."""
    try:
        text, at = data.decode(json.detect_encoding(data)), 0
        while (at := SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = DECODER.raw_decode(text, at)
            yield value
    except (ValueError, RecursionError) as error:
        line, reason = getattr(error, "lineno", 1), getattr(error, "msg", "not UTF-8, or too deep")
        raise InputError(f"{file.name}, line {line}: not valid JSON, or truncated ({reason}).") from None


def _records(file: File, documents: list[Any], path: str | None) -> list[Any]:
    if len(documents) > 1:
        return [*_records(file, [each], path) for each in documents]
    if not documents or isinstance(documents[0], list):
        return documents and documents[0]
    found = dict(_lists(documents[0]))
    for name in [path] if path else KNOWN_RECORDS:
        if name in found:
            return found[name]
    advice = (
        f"Name its rows with --records. It has lists at {', '.join(map(quoted, list(found)[:10]))}."
        if found
        else "It has no list of objects. From pandas, save it with orient='records'."
    )
    raise InputError(
        f"{file.name}: {f'there are no rows at {quoted(path)}' if path else 'this is one document'}. {advice}"
    )


def _lists(value: Any, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _lists(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield path, value
        yield from _lists(value[0], f"{path}.0") if len(value) == 1 else ()


def _as_json_lines(file: File, rows: Iterable[Any], options: ReadOptions) -> JsonLinesSource:
    def write(path: Path) -> None:
        with path.open("wb") as lines:
            for number, row in enumerate(rows, start=1):
                if not isinstance(row, dict):
                    raise InputError(
                        f"{file.name}, record {number}: not a JSON object, so it has no columns."
                    )
                lines.write(_line(row))

    return replace(open_json_lines(_saved(file, options, write), options), unit="record")


def _line(row: dict[str, Any]) -> bytes:
    """A long transcript is no column, and must not keep its row from being read."""
    line = json.dumps(row, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    if len(line) <= MAX_LINE_BYTES // 2:
        return line
    longest = max(row, key=lambda key: len(json.dumps(row[key])))
    return _line({key: value for key, value in row.items() if key != longest})


def open_arrow(file: File, options: ReadOptions) -> ParquetSource:
    if first_bytes(file, len(ARROW_FILE)) == ARROW_FILE:
        table = pl.scan_ipc(file.path, glob=False, hive_partitioning=False)
    else:
        _check_size(file, file.path.stat().st_size, "Parquet")
        table = pl.read_ipc_stream(file.path.read_bytes()).lazy()
    return _as_parquet(file, table, options)


def open_statistical(file: File, options: ReadOptions) -> ParquetSource:
    """Stata, SPSS or SAS. The codes that the file declares to be missing are so."""
    if not find_spec("pyreadstat"):
        raise InputError(
            f"{file.name}: Stata, SPSS and SAS files need pyreadstat. In the project's folder, run: "
            'pip install ".[stats]"'
        )
    _check_size(file, file.path.stat().st_size, "Parquet")
    kind = next(kind for magic, kind in PACKAGES.items() if magic.match(first_bytes(file, 64)))
    if kind == "xport" and file.path.stat().st_size % XPORT_RECORD:
        raise InputError(f"{file.name} is truncated. Fetch it again.")
    try:
        table, about = getattr(pyreadstat, f"read_{kind}")(file.path, output_format="polars")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise unreadable(file.name, error) from error
    for name, labels in about.variable_value_labels.items():
        codes = table[name]
        if name + CODE not in table:
            table = table.with_columns(codes.alias(name + CODE))
        words = {code: labels.get(code, str(code)) for code in codes.drop_nulls().unique()}
        table = table.with_columns(codes.replace_strict(words, default=None))
    return _as_parquet(file, table.lazy(), options)


def _as_parquet(file: File, table: pl.LazyFrame, options: ReadOptions) -> ParquetSource:
    return open_parquet(
        _saved(file, options, lambda path: table.sink_parquet(path, compression="lz4")), options
    )


def _saved(file: File, options: ReadOptions, write: Callable[[Path], object]) -> File:
    write(path := Path(tempfile.mkdtemp(dir=options.scratch), "rows").absolute())
    return replace(file, path=path, spooled=True, original=file.path)


def _check_size(file: File, size: int, streamed: str) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{file.name} must be held in memory, and is past the limit of {MAX_DOCUMENT_BYTES >> 20} MiB. "
            f"Save it as {streamed}, which has none."
        )
