"""JSON Lines, with nested fields under dotted names."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Ints
from ppi_cli.reading.formats.records import line_ends
from ppi_cli.reading.formats.source import ROW, File, ReadOptions, RowError, Selection, Source, reading
from ppi_cli.reading.formats.text import HEAD_BYTES, PARSERS, Parsed, blocks, check_text, parse_in_order
from ppi_cli.threads import map_ahead

ENCODING_REMEDY = "JSON Lines must be saved as UTF-8."
ONE_PER_LINE = "JSON Lines holds one whole object on each line."
# A value other than null or an empty string.
CONTENT = r'":\s*(?:[-0-9tfNI\[]|"\s*[^"\s])|"\s+:'

ESCAPED_LETTER = r"\\u00(?:3[0-9]|[4-7])"

# Parsing JSON takes several times the memory of its text.
JSON_BLOCK_BYTES = 2**22

# Keys of objects, and indexes of lists.
KeyPath = tuple[Any, ...]


def first_values(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of a repeated key Polars takes the first value, where Python would take the last."""
    record = dict(pairs)
    return record if len(record) == len(pairs) else record | dict(reversed(pairs))


DECODER = json.JSONDecoder(object_pairs_hook=first_values)


@dataclass(eq=False)
class JsonLinesSource(Source):
    """`ROW` is the line. Cells are text unless they are numbers throughout a block: a key's type may change.

    The header grows when a name is sought that the leading lines lack: a label may first appear anywhere.
    """

    key_paths: list[KeyPath]
    complete: bool = False
    absent: set[str] = field(default_factory=set)
    # What the user's file has for each line.
    unit: str = "line"

    @property
    def columns(self) -> tuple[str, ...]:
        self._learn_all_keys()
        return super().columns

    def find_own(self, name: str) -> str | None:
        if super().find_own(name) is None and not self.complete and self._may_hold(name):
            self._learn_all_keys()
        if super().find_own(name) is None:
            self._learn_element(name)
        return super().find_own(name)

    def locate(self, row: int) -> str:
        return f"{self.name}, {self.unit} {row}"

    def _learn_element(self, name: str) -> None:
        """An element of a list, as in votes.0 or checks.2.pass, if any line has it."""
        parts = re.fullmatch(r"(.+?)\.([0-9]+(?:\..+)?)", name.strip())
        if parts and (owner := self.find_own(parts[1])) in self.header:
            inner = (int(key) if key.isdecimal() else key for key in parts[2].split("."))
            path = (*self.key_paths[self.header.index(owner)], *inner)
            frames = parse_in_order(_blocks(self.file), partial(self._parse, {"0": path}, frozenset()))
            if any(frame["0"].count() for frame in frames):
                self.key_paths, self.header = [*self.key_paths, path], (*self.header, name)

    def cells(self, selection: Selection) -> Iterator[pl.DataFrame]:
        paths = {str(position): self.key_paths[position] for position in selection.positions}
        return parse_in_order(
            _blocks(self.file), partial(self._parse, paths, frozenset(map(str, selection.numeric)))
        )

    def _parse(self, paths: dict[str, KeyPath], numeric: frozenset[str], text: bytes) -> Parsed:
        check_text(text, ENCODING_REMEDY)
        ends = line_ends(text)
        frame = _parse_quickly(paths, numeric, text, ends)
        if frame is None:
            records = dict(_objects(text))
            cells = {name: [_cell(each, path) for each in records.values()] for name, path in paths.items()}
            schema = {ROW: pl.Int64, **dict.fromkeys(paths, pl.String)}
            frame = pl.DataFrame({ROW: list(records), **cells}, schema)
        if all(_has_gaps(frame[name]) for name in paths):
            lines = pl.Series([text[:-1]]).cast(pl.String).str.split("\n").explode()
            filled = lines.str.contains(CONTENT).gather(frame[ROW] - 1)
            frame = frame if filled.all() or self.keeps_empty_rows else frame.filter(filled)
        return frame, len(ends)

    def _may_hold(self, name: str) -> bool:
        """A search of the bytes, far cheaper than a parse, rules out most absent names."""
        last_key = name.rpartition(".")[2].strip()
        if not re.fullmatch(r"[\w -]+", last_key, re.ASCII):
            return True  # it may be written with escapes
        if name not in self.absent:
            # The search is quick only if the key's own letters are the one literal at an end of the pattern.
            key = rf'(?i){r"(?-u:\b)" * last_key[0].isalnum()}{last_key} *"\s*:\s*\S|{ESCAPED_LETTER}'
            if any(map_ahead(partial(_contains, key), _blocks(self.file), PARSERS, eager=1)):
                return True
            self.absent.add(name)
        return False

    def _learn_all_keys(self) -> None:
        if not self.complete:
            self.key_paths = list(dict.fromkeys(self.key_paths + _key_paths(self.file, _blocks(self.file))))
            self.header = tuple(".".join(map(str, path)) for path in self.key_paths)
            self.complete = True


def open_json_lines(file: File, _: ReadOptions) -> JsonLinesSource:
    paths = _key_paths(file, islice(blocks(file, largest=HEAD_BYTES), 1)) or _key_paths(file, _blocks(file))
    return JsonLinesSource(file, tuple(map(".".join, paths)), paths)


def _blocks(file: File) -> Iterator[bytes]:
    return blocks(file, largest=JSON_BLOCK_BYTES)


def _contains(pattern: str, text: bytes) -> bool:
    """True also of bytes that are no text, so that a parse finds their line."""
    with suppress(pl.exceptions.ComputeError):
        # Polars would copy a lone value several times.
        return pl.Series([text, b""]).cast(pl.String).str.contains(pattern).any()
    return True


def _key_paths(file: File, texts: Iterator[bytes]) -> list[KeyPath]:
    paths: dict[KeyPath, None] = {}
    lines_before = 0
    with reading(file.name):
        for text in texts:
            try:
                check_text(text, ENCODING_REMEDY)
                paths |= dict.fromkeys(_block_key_paths(text))
            except RowError as error:
                raise InputError(f"{file.name}, line {lines_before + error.row}: {error.problem}") from None
            lines_before += text.count(b"\n")
    # A record that is null on some lines is still not a column.
    parents = _parents(paths)
    return [path for path in paths if path not in parents]


def _parents(paths: Iterable[KeyPath]) -> set[KeyPath]:
    return {path[:depth] for path in paths for depth in range(1, len(path))}


def _block_key_paths(text: bytes) -> list[KeyPath]:
    if len(text) > 2 * HEAD_BYTES:
        with suppress(pl.exceptions.PolarsError):
            schema = pl.scan_ndjson(text, infer_schema_length=None).collect_schema()
            paths = list(_leaves(_as_record(pl.Struct(schema))))
            # Polars takes a key that is text on some lines for text, and misses the records on the others.
            keys = {json.dumps(path[-1], ensure_ascii=escaped) for path in paths for escaped in (True, False)}
            opens_record = rf"(?:{'|'.join(map(pl.escape_regex, keys))})\s*:\s*\{{"
            if not _contains(opens_record, text):
                return paths
    return [path for _, record in _objects(text) for path in _leaves(record)]


def _as_record(dtype: Any) -> Any:
    return {part.name: _as_record(part.dtype) for part in dtype.fields} if dtype == pl.Struct else None


def _leaves(record: dict[str, Any]) -> Iterator[KeyPath]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from ((key, *path) for path in _leaves(value))
        else:
            yield (key,)


def _objects(text: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    """Slow, but it knows the line of a fault and reads the NaN that Python writes."""
    for number, line in enumerate(text.decode().split("\n"), start=1):
        if line.strip():
            try:
                record = DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "too large or too deep")
                raise RowError(number, f"not valid JSON, or truncated ({reason}). {ONE_PER_LINE}") from None
            if not isinstance(record, dict):
                raise RowError(number, f"not a JSON object. {ONE_PER_LINE}")
            yield number, record


def _has_gaps(cells: pl.Series) -> bool:
    return cells.has_nulls() or (cells.dtype == pl.String and (cells.str.strip_chars() == "").any())


def _parse_quickly(
    paths: dict[str, KeyPath], numeric: frozenset[str], text: bytes, ends: Ints
) -> pl.DataFrame | None:
    """The cells by Polars, or None if the block is out of the ordinary. Its lines have these `ends`."""
    codes = np.frombuffer(text, np.uint8)
    if not paths or np.any(codes[np.r_[0, ends[:-1] + 1]] != ord("{")) or np.any(codes[ends - 1] != ord("}")):
        return None
    if not _parents(paths.values()).isdisjoint(paths.values()):
        return None  # one schema cannot give both a record and its fields
    if any(isinstance(key, int) for path in paths.values() for key in path):
        return None
    try:
        records = pl.read_ndjson(
            text, schema=_schema({path: name in numeric for name, path in paths.items()})
        )
    except pl.exceptions.PolarsError:
        return _parse_quickly(paths, frozenset(), text, ends) if numeric else None
    if records.height != len(ends):
        return None
    columns = [
        reduce(lambda values, key: values.struct.unnest()[key], path[1:], records[path[0]]).alias(name)
        for name, path in paths.items()
    ]
    return pl.DataFrame([pl.Series(ROW, np.arange(1, len(ends) + 1)), *columns])


def _schema(is_number: dict[KeyPath, bool]) -> dict[str, pl.DataType]:
    below = {
        key: {path[1:]: on for path, on in is_number.items() if path[0] == key and path[1:]}
        for key, *_ in is_number
    }
    return {
        key: pl.Struct(_schema(rest)) if rest else pl.Float64() if is_number[key,] else pl.String()
        for key, rest in below.items()
    }


def _cell(record: Any, path: KeyPath) -> str | None:
    for key in path:
        if isinstance(record, list) and isinstance(key, int):
            record = record[key] if key < len(record) else None
        else:
            record = record.get(str(key)) if isinstance(record, dict) else None
    if isinstance(record, str):
        return record.encode(errors="replace").decode()  # an escape may be half a surrogate pair
    return None if record is None or record != record else json.dumps(record)
