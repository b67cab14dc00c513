"""Parsing blocks of a file on several threads, in order and in flat memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from typing import TypeVar

import polars as pl

from ppi_cli.reading.files.failures import RowError
from ppi_cli.reading.files.fields import ROW

# Each holds a block and its cells. Polars spreads a block over more cores by itself.
MAX_PARSERS = 3
# Once glibc has freed an allocation this large, it reuses the memory of smaller ones instead of
# returning it to the system. That saves a page fault for every 4 KiB read: a seventh of the time.
REUSED_BYTES = 30 * 2**20

Item = TypeVar("Item")
Done = TypeVar("Done")
Parsed = tuple[pl.DataFrame, int]


def parse_in_order(
    texts: Iterator[bytes], parse: Callable[[bytes], Parsed], lines_before: int = 0
) -> Iterator[pl.DataFrame]:
    """Apply `parse`, which gives a block's rows and its count of lines, and number rows through the file."""
    try:
        with closing(map_ahead(parse, texts, min(pl.thread_pool_size(), MAX_PARSERS), eager=2)) as parsed:
            for frame, lines in parsed:
                frame.replace_column(frame.get_column_index(ROW), frame[ROW] + lines_before)
                yield frame
                lines_before += lines
    except RowError as error:
        raise RowError(error.row + lines_before, error.problem) from None


def map_ahead(
    work: Callable[[Item], Done], items: Iterator[Item], workers: int, eager: int = 0
) -> Generator[Done, None, None]:
    """`map`, with threads working ahead after the first `eager` items.

    So small files, and readers that want only the leading rows, never pay for threads.
    """
    yield from map(work, islice(items, eager))
    following = list(islice(items, 1))
    if not following:
        return
    bytes(REUSED_BYTES)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Done]] = deque()
        for item in chain(following, items):
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
