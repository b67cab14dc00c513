"""A runner takes a pass through the parts, and shows its progress. What a pass keeps goes to disk."""

import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import reduce
from pathlib import Path
from tempfile import NamedTemporaryFile

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TimeElapsedColumn

from ppi_cli.inference.rows import Summary
from ppi_cli.reading.roles import Part

# A shorter run is over before a progress bar could be read.
QUIET_SECONDS = 1.5


class Runner:
    """In this process, with a progress bar on a terminal."""

    is_local = True

    def __init__(self) -> None:
        self._began, self._n_rows = time.monotonic(), 0
        self._bar: Progress | None = None

    def fold[S: Summary](self, task: Callable[[Part], S], parts: Sequence[Part], nothing: S) -> S:
        """Run the task on each part, and merge the results in order."""
        return reduce(lambda summary, result: summary.merge(result), self._results(task, parts), nothing)

    def watched[Batch: Sized](self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.advance(len(batch))
            yield batch

    def advance(self, n_rows: int) -> None:
        self._n_rows += n_rows
        if self._bar is None and sys.stderr.isatty() and time.monotonic() - self._began > QUIET_SECONDS:
            # Kept before it starts, so that Ctrl-C at any moment gives the terminal its cursor back.
            self._bar = _new_bar(self._n_rows)
            self._bar.start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._n_rows)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _results[S: Summary](self, task: Callable[[Part], S], parts: Sequence[Part]) -> Iterator[S]:
        return map(task, parts)


def _new_bar(n_rows: int) -> Progress:
    columns = "Reading", BarColumn(), "{task.completed:,} rows", TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=None, completed=n_rows)
    return bar


class Spill[Batch: Sized]:
    """A list on disk, so that memory does not grow with the pool. It may be gone through many times."""

    def __init__(self, scratch: Path) -> None:
        with NamedTemporaryFile(dir=scratch, delete=False) as file:
            self._path = Path(file.name)

    def append(self, batch: Batch) -> None:
        with self._path.open("ab") as file:
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Batch]:
        with self._path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)

    def delete(self) -> None:
        self._path.unlink()
