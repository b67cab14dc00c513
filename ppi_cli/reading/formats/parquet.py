"""Parquet files, whole or by ranges of rows."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import ClassVar

import numpy as np
import polars as pl

from ppi_cli.reading.formats.source import ROW, File, ReadOptions, Selection, Source, folded, reading
from ppi_cli.threads import map_ahead

PARQUET_MAGIC = b"PAR1"
# A slice holds this many cells, unless that would cut the usual page of values into several
# parts, each of which decompresses it whole.
SLICE_CELLS, PAGE_ROWS, WIDE_SLICE_CELLS = 2**20, 2**17, 2**23
BATCHES_PER_SLICE = 2
# Polars leaves a core idle at the start and the end of a slice, so two of up to this size are read at once.
SMALL_SLICE_CELLS = 5 * 2**18

# Without these, one column with a zone such as +05:30, or with intervals, fails the whole file.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")
pl.Config.reload_env_vars()
# Polars then gives intervals this type, but still cannot decode them.
INTERVAL = pl.Struct({"months": pl.Int32, "days": pl.Int32, "nanoseconds": pl.Duration("ns")})

# The index of a column and then of a field in each struct on the way down, and the type that is there.
# Element i of a list has the index ~i.
Place = tuple[tuple[int, ...], object]


@dataclass(eq=False)
class ParquetSource(Source):
    """`ROW` counts the rows of the whole file from 1.

    The header grows when a field of a struct is sought by its dotted name.
    """

    # Where each column of the header is, and by dotted name each column or field that is not a struct.
    places: tuple[Place, ...]
    fields: dict[str, Place]
    intervals: tuple[str, ...]  # the columns that cannot be read, and are not in the header
    offset: int = 0
    length: int | None = None

    columnar: ClassVar[bool] = True

    @property
    def leaves(self) -> tuple[str, ...]:
        return tuple(self.fields)

    def find_own(self, name: str) -> str | None:
        if super().find_own(name) is None:
            leaves = _with_elements(self.fields, name)
            sought = {leaf: place for leaf, place in leaves.items() if folded(leaf) == folded(name)}
            self.header, self.places = (*self.header, *sought), (*self.places, *sought.values())
        return super().find_own(name)

    def locate(self, row: int) -> str:
        return f"{self.name}, row {row}"

    def split(self, rows: int) -> list[Source]:
        self.file.check_unchanged()
        with reading(self.name):
            length = _n_rows(_scan(self.file)) if self.length is None else self.length
        parts = 1 if self.shaping.repeated_id else max(round(length / rows), 1)
        edges = [self.offset + length * part // parts for part in range(parts + 1)]
        return [replace(self, offset=start, length=stop - start) for start, stop in pairwise(edges)]

    def cells(self, selection: Selection) -> Iterator[pl.DataFrame]:
        """Polars' own streaming reads far ahead of a slow consumer, so slices are asked for in turn."""
        scan, width = _scan(self.file), max(len(selection.positions), 1)
        step = max(SLICE_CELLS // width, min(PAGE_ROWS, WIDE_SLICE_CELLS // width))
        step = min(step, BATCHES_PER_SLICE * selection.batch_rows)
        read_slice = partial(self._slice, scan, selection)
        frame, groups = read_slice((self.offset, self.offset + min(step, self.length or step)))
        yield from frame.iter_slices(selection.batch_rows)
        if sum(groups) < step:
            return
        scan.collect_schema()  # so that the footer is not parsed again for every slice
        start = self.offset + step
        stop = _n_rows(scan) if self.length is None else self.offset + self.length
        # A slice that cuts a row group decodes part of it twice.
        step = round(step / max(groups)) * max(groups)
        edges = [start, *range((start // step + 1) * step, stop, step), stop] if start < stop else []
        workers = 2 if step * width <= SMALL_SLICE_CELLS else 1
        for frame, _ in map_ahead(read_slice, pairwise(edges), workers):
            yield from frame.iter_slices(selection.batch_rows)

    def _slice(
        self, scan: pl.LazyFrame, selection: Selection, edges: tuple[int, int]
    ) -> tuple[pl.DataFrame, list[int]]:
        """The wanted rows between the edges, and the sizes of the row groups that Polars met there."""
        start, rows = edges[0], scan.slice(edges[0], edges[1] - edges[0])
        query = rows.select(self._column(at).alias(str(at)) for at in selection.positions or [0])
        if selection.not_null is None:
            frame = query.collect()
            groups, blank = frame[:, 0].chunk_lengths(), self._blank(frame, start)
            frame.insert_column(0, pl.Series(ROW, np.arange(start + 1, start + 1 + frame.height)))
            return frame if blank is None else frame.filter(~blank), groups
        values = rows.select(self._column(selection.not_null)).collect().to_series()
        if not values.count():
            return pl.DataFrame(), values.chunk_lengths()
        wanted = values.is_not_null()
        numbers = (wanted.arg_true().cast(pl.Int64) + start + 1).alias(ROW)
        return query.collect().filter(wanted).insert_column(0, numbers), values.chunk_lengths()

    def leading_cells(self, n_rows: int) -> pl.DataFrame:
        """Of the whole file, so that its parts agree."""
        return Source.leading_cells(replace(self, offset=0, length=n_rows), n_rows)

    def advice(self, name: str) -> str:
        if folded(name) in map(folded, self.intervals):
            return "It holds intervals, which cannot be read. Save them as numbers or as text."
        return super().advice(name)

    def _column(self, position: int) -> pl.Expr:
        """In a type that Polars can spell and write."""
        (first, *inner), dtype = self.places[position]
        values = reduce(_inside, inner, pl.nth(first))
        if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
            return values.dt.convert_time_zone("UTC")
        return values.ext.storage() if isinstance(dtype, pl.BaseExtension) else values

    def _blank(self, batch: pl.DataFrame, offset: int) -> pl.Series | None:
        """The rows that are null throughout, if any. Unused columns are read only while there is doubt."""
        if self.intervals or not all(column.has_nulls() for column in batch):
            return None
        blank = batch.select(pl.all_horizontal(pl.all().is_null())).to_series()
        for position in range(len(self.header)):
            if not blank.any() or self.keeps_empty_rows:
                return None
            if str(position) not in batch.columns:
                nulls = _scan(self.file).slice(offset, batch.height).select(self._column(position).is_null())
                blank &= nulls.collect().to_series()
        return blank


def open_parquet(file: File, _: ReadOptions) -> ParquetSource:
    schema = _scan(file).collect_schema()
    intervals = tuple(
        name for name, dtype in schema.items() if dtype.is_nested() and str(INTERVAL) in str(dtype)
    )
    columns = {
        name: ((at,), dtype) for at, (name, dtype) in enumerate(schema.items()) if name not in intervals
    }
    fields = dict(leaf for name, place in columns.items() for leaf in _leaves(name, place))
    return ParquetSource(file, tuple(columns), tuple(columns.values()), fields, intervals)


def _leaves(name: str, place: Place) -> Iterator[tuple[str, Place]]:
    indexes, dtype = place
    if isinstance(dtype, pl.Struct):
        for index, field in enumerate(dtype.fields):
            yield from _leaves(f"{name}.{field.name}", ((*indexes, index), field.dtype))
    else:
        yield name, place


def _with_elements(fields: dict[str, Place], name: str) -> dict[str, Place]:
    """Also those within the elements of lists that the name goes through, as votes.0 does."""
    for leaf, (indexes, dtype) in fields.items():
        index = re.match(rf"{re.escape(folded(leaf))}\.([0-9]+)", folded(name))
        if index and isinstance(dtype, pl.List):
            return _with_elements(
                dict(_leaves(f"{leaf}.{index[1]}", ((*indexes, ~int(index[1])), dtype.inner))), name
            )
    return fields


def _inside(column: pl.Expr, index: int) -> pl.Expr:
    return column.struct[index] if index >= 0 else column.list.get(~index, null_on_oob=True)


def _scan(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=False, hive_partitioning=False, credential_provider=None)


def _n_rows(scan: pl.LazyFrame) -> int:
    return scan.select(pl.len()).collect().item()
