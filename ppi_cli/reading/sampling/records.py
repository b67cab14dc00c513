"""JSON Lines to JSON Lines: a record keeps its own nesting and types, which a table of text has lost."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from ppi_cli.reading.files import Source
from ppi_cli.reading.files.text import blocks

Record = dict[str, Any]


def extended_records(places: Sequence[tuple[Source, int]], added: Mapping[str, pl.Series]) -> bytes:
    """The record at each place, with that row of the added columns."""
    wanted = defaultdict(list)
    for source, line in sorted(places, key=lambda place: place[1]):
        wanted[source].append(line)
    records = {
        (source, line): {**source.file.partitions, **record}
        for source, lines in wanted.items()
        for line, record in zip(lines, _records(source, lines), strict=True)
    }
    texts = (
        json.dumps(_with(records[place], dict(zip(added, cells, strict=True))), ensure_ascii=False) + "\n"
        for place, *cells in zip(places, *added.values(), strict=True)
    )
    # Half a surrogate pair goes back to the escape that it was read from.
    return "".join(texts).encode(errors="backslashreplace")


def _records(source: Source, lines: Sequence[int]) -> Iterator[Record]:
    texts, first = blocks(source.file), 1
    block: list[bytes] = []
    for line in lines:
        while line >= first + len(block):
            first, block = first + len(block), next(texts).split(b"\n")[:-1]
        yield json.loads(block[line - first], parse_constant=lambda _: None)


def _with(record: Record, extra: Record) -> Record:
    """A dotted name goes inside the record that it names, if that is there."""
    for name, value in extra.items():
        parent, key = record, name
        while key not in parent and isinstance(inner := parent.get(key.partition(".")[0]), dict):
            parent, key = inner, key.partition(".")[2]
        parent[key] = value
    return record
