"""Row ids: their fingerprints, and a check that none occurs twice."""

from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Keys
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.inference.keys import NO_KEYS
from ppi_cli.reading.formats import ROW, Field, Source, canonical, fingerprints, read
from ppi_cli.reading.passes import Spill
from ppi_cli.reading.roles import Layout

# The columns for the fingerprint of a row's id, and for the position of its file among others.
ID, FILE = "__id__", "__file__"
# Ids are spilled to this many files by their leading bits, and each file is checked alone.
BUCKET_BITS = 6
# A column with fewer values is more likely to tell systems or samples apart.
FEWEST_ITEMS = 20
# Any large odd number: it makes the order of an id's columns matter.
COLUMN_STRIDE = np.uint64(0xD6E8FEB86659FD93)


def row_ids(frame: pl.DataFrame, fields: Sequence[Field], source: Source) -> Keys:
    for field in fields:
        if frame[field.alias].has_nulls():
            place = source.locate_first(frame.filter(pl.col(field.alias).is_null()), field)
            raise InputError(f"{place}: the id '{field.column}' is empty. With --id, every row needs one.")
    return joint_fingerprints([frame[field.alias] for field in fields])


def with_ids(frame: pl.DataFrame, fields: Sequence[Field], source: Source) -> pl.DataFrame:
    return frame.with_columns(pl.Series(ID, row_ids(frame, fields, source)))


def joint_fingerprints(columns: Sequence[pl.Series]) -> Keys:
    """One key for each row of the columns."""
    return reduce(lambda ids, others: ids * COLUMN_STRIDE + others, map(fingerprints, columns))


def described(row: pl.DataFrame, fields: Sequence[Field]) -> str:
    return ", ".join(f"{field.column} '{canonical(row[field.alias][:1])[0]}'" for field in fields)


class UniqueIds:
    """Collects the ids of some files on disk, to refuse a duplicate."""

    def __init__(self, fields: Sequence[Field], sources: Sequence[Source], scratch: Path) -> None:
        self._fields, self._sources = fields, sources
        self._buckets = [Spill[Keys](scratch) for _ in range(2**BUCKET_BITS)]

    def add(self, ids: Keys) -> None:
        ordered = np.sort(ids)
        firsts = np.arange(1, 2**BUCKET_BITS, dtype=np.uint64) << np.uint64(64 - BUCKET_BITS)
        parts = np.split(ordered, np.searchsorted(ordered, firsts))
        for bucket, part in zip(self._buckets, parts, strict=True):
            bucket.append(part)

    def check(self) -> None:
        for bucket in self._buckets:
            repeated = _repeated(np.concatenate([NO_KEYS, *bucket]))
            bucket.delete()
            if len(repeated):
                _refuse_duplicate(repeated[0], self._fields, self._sources)


def refuse_repeats(rows: pl.DataFrame, fields: Sequence[Field], sources: Sequence[Source]) -> None:
    """The same check for rows in memory, which have their `ID` and `FILE`."""
    if len(repeated := _repeated(rows[ID].to_numpy())):
        files = rows.filter(pl.col(ID) == repeated[0])[FILE].unique().sort()
        _refuse_duplicate(repeated[0], fields, [sources[index] for index in files])


def _repeated(ids: Keys) -> Keys:
    ids = np.sort(ids)
    return ids[1:][ids[1:] == ids[:-1]]


def _refuse_duplicate(repeated: np.uint64, fields: Sequence[Field], sources: Sequence[Source]) -> None:
    places = []
    for source in sources:
        for frame in read(source, fields):
            rows = frame.filter(row_ids(frame, fields, source) == repeated)
            places += [source.locate(row) for row in rows[ROW][:2]]
            if len(places) > 1:
                ratings = "" if source.shaping.combine else "If they are ratings of one row, pass --combine. "
                raise InputError(
                    f"Duplicate id: {described(rows, fields)} is at {places[0]} and at {places[1]}. "
                    f"{ratings}If they are different rows, name each by several columns, as in --id "
                    "item,model. If a spreadsheet rounded long ids, restore them. Otherwise remove one."
                )


def shared_ids(frames: Sequence[pl.DataFrame], layout: Layout) -> Iterator[Diagnostic]:
    """Part of an id that recurs among the labeled rows of one analysis is likely to name an item."""
    for field in layout.id if layout.id[1:] and not layout.cluster else ():
        names = [each.alias for each in (field, *layout.keys[: layout.n_cell_keys])]
        rows = [frame.select(names).drop_nulls() for frame in frames]
        items = np.concatenate([NO_KEYS, *(fingerprints(each[field.alias]) for each in rows)])
        in_cells = np.concatenate([NO_KEYS, *(joint_fingerprints(each.get_columns()) for each in rows)])
        if len(np.unique(items)) >= FEWEST_ITEMS and (size := len(items) / len(np.unique(in_cells))) >= 2:
            yield Diagnostic("shared-ids", {"column": field.column, "size": size})
            return
