"""Work on several threads, in order. NumPy and Polars let go of Python's lock while they compute."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

# Once glibc has freed an allocation this large, it reuses the memory of smaller ones instead of
# returning it to the system. That saves a page fault for every 4 KiB read: a seventh of the time.
REUSED_BYTES = 30 * 2**20


def map_ahead[Item, Done](
    work: Callable[[Item], Done], items: Iterable[Item], workers: int, eager: int = 0
) -> Generator[Done]:
    """`map`, with threads working ahead after the first `eager` items.

    So small files, and readers that want only the leading rows, never pay for threads.
    """
    items = iter(items)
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
