"""Parsing blocks of text on several threads, in order and in flat memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice

import polars as pl

from ppi_cli.reading.files.failures import RowError
from ppi_cli.reading.files.fields import ROW

# Each holds a block and its cells. Polars spreads a block over more cores by itself.
MAX_PARSERS = 3
# Once glibc has freed an allocation this large, it reuses the memory of smaller ones instead of
# returning it to the system. That saves a page fault for every 4 KiB read: a seventh of the time.
REUSED_BYTES = 30 * 2**20

Parsed = tuple[pl.DataFrame, int]


def parse_in_order(
    texts: Iterator[bytes], parse: Callable[[bytes], Parsed], lines_before: int = 0
) -> Iterator[pl.DataFrame]:
    """Apply `parse`, which gives a block's rows and its count of lines, and number rows through the file."""
    try:
        with closing(_map_ahead(parse, texts)) as parsed:
            for frame, lines in parsed:
                frame.replace_column(frame.get_column_index(ROW), frame[ROW] + lines_before)
                yield frame
                lines_before += lines
    except RowError as error:
        raise RowError(error.row + lines_before, error.problem) from None


def _map_ahead(parse: Callable[[bytes], Parsed], texts: Iterator[bytes]) -> Generator[Parsed, None, None]:
    # Small files, and readers that want only the leading rows, never pay for threads.
    yield from map(parse, islice(texts, 2))
    following = next(texts, None)
    if following is None:
        return
    bytes(REUSED_BYTES)
    parsers = min(pl.thread_pool_size(), MAX_PARSERS)
    with ThreadPoolExecutor(parsers) as pool:
        pending: deque[Future[Parsed]] = deque()
        for text in chain([following], texts):
            pending.append(pool.submit(parse, text))
            if len(pending) > parsers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
