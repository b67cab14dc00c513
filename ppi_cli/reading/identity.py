"""Row ids: their fingerprints, and a check that no id occurs twice, in flat memory."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Keys, Mask
from ppi_cli.reading.files import ROW, Field, Source, canonical, fingerprints, read

# Ids are spilled to this many files by their leading bits, and each file is checked alone.
BUCKET_BITS = 6
# Any large odd number: it makes the order of an id's columns matter.
COLUMN_STRIDE = np.uint64(0xD6E8FEB86659FD93)
FILTER_BITS = 22


def row_ids(frame: pl.DataFrame, fields: Sequence[Field], source: Source) -> Keys:
    for field in fields:
        values = frame[field.alias]
        if values.has_nulls():
            row = frame.filter(values.is_null())[ROW][0]
            raise InputError(
                f"{source.locate(row)}: the id '{field.column}' is empty. With --id, every row needs one."
            )
    return _combined([frame[field.alias] for field in fields])


def key_fingerprints(keys: Sequence[Sequence[str]]) -> Keys:
    """What `row_ids` gives for rows that hold these keys."""
    return _combined([pl.Series(column) for column in zip(*keys, strict=True)])


def _combined(columns: Sequence[pl.Series]) -> Keys:
    if not columns:
        return np.zeros(0, dtype=np.uint64)
    return reduce(lambda ids, others: ids * COLUMN_STRIDE + others, map(fingerprints, columns))


def described(row: pl.DataFrame, fields: Sequence[Field]) -> str:
    return ", ".join(f"{field.column} '{canonical(row[field.alias][:1])[0]}'" for field in fields)


class IdSet:
    """A few ids, to be looked for among very many."""

    def __init__(self, ids: Keys) -> None:
        self.ids = np.unique(ids)
        self._filter = np.zeros(2**FILTER_BITS, dtype=bool)
        self._filter[self._slots(self.ids)] = True

    def holds(self, ids: Keys) -> Mask:
        found = self._filter[self._slots(ids)]
        found[found] = np.isin(ids[found], self.ids)
        return found

    @staticmethod
    def _slots(ids: Keys) -> np.ndarray:
        return (ids >> np.uint64(64 - FILTER_BITS)).view(np.int64)


class UniqueIds:
    """Collects the ids of some files on disk, to refuse a duplicate."""

    def __init__(self, fields: Sequence[Field], sources: Sequence[Source], scratch: Path) -> None:
        self._fields, self._sources, self._folder = fields, sources, Path(mkdtemp(dir=scratch))

    def add(self, ids: Keys) -> None:
        ordered = np.sort(ids)
        firsts = np.arange(1, 2**BUCKET_BITS, dtype=np.uint64) << np.uint64(64 - BUCKET_BITS)
        for bucket, part in enumerate(np.split(ordered, np.searchsorted(ordered, firsts))):
            with (self._folder / str(bucket)).open("ab") as file:
                file.write(part.data)

    def check(self) -> None:
        for path in sorted(self._folder.iterdir()):
            ids = np.sort(np.fromfile(path, dtype=np.uint64))
            path.unlink()
            if len(repeated := ids[1:][ids[1:] == ids[:-1]]):
                refuse_duplicate(repeated[0], self._fields, self._sources)


def refuse_duplicate(repeated: np.uint64, fields: Sequence[Field], sources: Sequence[Source]) -> None:
    places = []
    for source in sources:
        for frame in read(source, fields):
            rows = frame.filter(row_ids(frame, fields, source) == repeated)
            places += [source.locate(row) for row in rows[ROW][:2]]
            if len(places) > 1:
                raise InputError(
                    f"Duplicate id: {described(rows, fields)} is at {places[0]} and at {places[1]}. "
                    "Remove one; if a spreadsheet rounded long ids, restore them; "
                    "or name a row by several columns, as in --id item,model."
                )
