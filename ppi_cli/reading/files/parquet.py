"""Parquet files, whole or by ranges of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import polars as pl

from ppi_cli.reading.files.failures import reading
from ppi_cli.reading.files.fields import ROW
from ppi_cli.reading.files.source import File, Request, Source

PARQUET_MAGIC = b"PAR1"


@dataclass(eq=False)
class ParquetSource(Source):
    """`ROW` counts the rows of the whole file from 1."""

    offset: int = 0
    length: int | None = None

    columnar: ClassVar[bool] = True

    def locate(self, row: int) -> str:
        return f"{self.name}, row {row}"

    def split(self, rows: int) -> list[Source]:
        with reading(self.name):
            length = (
                _scan(self.file).select(pl.len()).collect().item() if self.length is None else self.length
            )
        parts = max(round(length / rows), 1)
        edges = [self.offset + length * part // parts for part in range(parts + 1)]
        return [replace(self, offset=start, length=stop - start) for start, stop in pairwise(edges)]

    def cells(self, request: Request) -> Iterator[pl.DataFrame]:
        columns = [pl.nth(position).alias(str(position)) for position in request.positions or [0]]
        query = _scan(self.file).select(columns).slice(self.offset, self.length)
        if request.not_null is not None:
            query = query.with_row_index(ROW, self.offset + 1).filter(_has_value(str(request.not_null)))
            for batch in _stream(query, request.batch_rows):
                yield batch.cast({ROW: pl.Int64})
            return
        first = self.offset + 1
        for batch in _stream(query, request.batch_rows):
            rows = pl.int_range(first, first + batch.height, eager=True).alias(ROW)
            blank = self._blank(batch, first - 1)
            batch.insert_column(0, rows)
            yield batch if blank is None else batch.filter(~blank)
            first += len(rows)

    def _blank(self, batch: pl.DataFrame, offset: int) -> pl.Series | None:
        """The rows that are null throughout, if any. Unused columns are read only while there is doubt."""
        if len(self.header) == 1 or not all(column.has_nulls() for column in batch):
            return None
        blank = batch.select(pl.all_horizontal(pl.all().is_null())).to_series()
        for position in range(len(self.header)):
            if not blank.any():
                return None
            if str(position) not in batch.columns:
                nulls = _scan(self.file).slice(offset, batch.height).select(pl.nth(position).is_null())
                blank &= nulls.collect().to_series()
        return blank


def open_parquet(file: File) -> ParquetSource:
    return ParquetSource(file, tuple(_scan(file).collect_schema()))


def _scan(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=False, hive_partitioning=False, credential_provider=None)


def _has_value(name: str) -> pl.Expr:
    return pl.col(name).is_not_null()


def _stream(query: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    yield from query.collect_batches(chunk_size=rows)
