"""The unlabeled rows of files, as the kernel's pool."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from ppi_cli.inference.diagnostics import Diagnostic, listed
from ppi_cli.inference.rows import HeldPool, Rows, Summary
from ppi_cli.reading.cleaning import Cleaner, Tally
from ppi_cli.reading.coding import Coded, Encoder
from ppi_cli.reading.passes import Runner, Spill
from ppi_cli.reading.roles import Part

# Rows this narrow are cheaper to save on the first pass than to parse on a second.
NARROW_COLUMNS = 2
# Smaller batches, as from many shards, are joined: each costs as much in calls as this many rows do.
FEWEST_ROWS = 2**16


@dataclass
class _Pass[S: Summary]:
    summary: S
    tally: Tally

    def merge(self, other: Self) -> Self:
        return type(self)(self.summary.merge(other.summary), self.tally.merge(other.tally))


@dataclass(frozen=True)
class Reader:
    """All that a worker needs in order to summarise a part."""

    cleaner: Cleaner
    encoder: Encoder
    no_rows: Rows

    def coded(self, parts: Sequence[Part], tally: Tally) -> Generator[Coded]:
        for part in parts:
            for frame in self.cleaner.unlabeled_frames(part, tally):
                yield self.encoder.encode(frame, tally)

    def rows(self, parts: Sequence[Part], tally: Tally) -> Iterator[Rows]:
        held: list[Coded] = []
        for coded in self.coded(parts, tally):
            held.append(coded)
            if sum(map(_length, held)) >= FEWEST_ROWS:
                yield self.joined(held)
                held = []
        if held:
            yield self.joined(held)

    def joined(self, batches: Sequence[Coded]) -> Rows:
        """They are emptied column by column, so that no more than one is held twice."""
        if len(batches) > 1:
            batches = [{name: np.concatenate([each.pop(name) for each in batches]) for name in [*batches[0]]}]
        return self.encoder.rows(batches[0])[0] if batches else self.no_rows

    def summary[S: Summary](self, summarise: Callable[[Rows], S], batches: Iterable[Rows]) -> S:
        summary = summarise(self.no_rows)
        for rows in batches:
            summary = summary.merge(summarise(rows))
        return summary

    def summarise_part[S: Summary](self, summarise: Callable[[Rows], S], part: Part) -> _Pass[S]:
        tally = Tally()
        return _Pass(self.summary(summarise, self.rows([part], tally)), tally)


@dataclass(kw_only=True, eq=False)
class FilePool:
    """Streams the files on every fold, unless the rows fit in memory or were saved from parsed text."""

    parts: Sequence[Part]
    reader: Reader
    runner: Runner
    # The first whole pass adds its counts to this.
    tally: Tally
    # With this folder to save rows in, text is parsed at most twice however many folds there are.
    scratch: Path | None
    _saved: Spill[Rows] | None = None
    _leading: HeldPool | None = None
    _has_passed: bool = False

    def fold[S: Summary](self, summarise: Callable[[Rows], S]) -> S:
        reader = self.reader
        if self._leading and self._leading.is_whole:
            return self._leading.fold(summarise)
        if self.runner.is_local:
            return reader.summary(summarise, self.runner.watched(self._batches()))
        nothing = _Pass(summarise(reader.no_rows), Tally())
        result = self.runner.fold(partial(reader.summarise_part, summarise), self.parts, nothing)
        self._passed(result.tally)
        return result.summary

    def leading(self, n_rows: int) -> HeldPool:
        if self._leading is None:
            tally, held, n_read = Tally(), [], 0
            with closing(self.reader.coded(self.parts, tally)) as batches:
                for coded in batches:
                    held.append({name: values[: n_rows - n_read] for name, values in coded.items()})
                    if (n_read := n_read + _length(coded)) > n_rows:
                        break
                else:
                    self._passed(tally)
            self._leading = HeldPool(self.reader.joined(held), is_whole=n_read <= n_rows)
        return self._leading

    def diagnostics(self) -> list[Diagnostic]:
        layout, cells = self.reader.encoder.layout, self.reader.encoder.cells
        position = {key: cell for cell, key in enumerate(cells)}
        strata, levels = defaultdict(list), defaultdict(list)
        for key in self.tally.unlabeled_keys:
            if (cell := position.get(key[: layout.n_cell_keys])) is not None:
                pairs = zip(layout.strata, key[layout.n_cell_keys :], strict=True)
                strata[cell].append(", ".join(f"{each.column}={value}" for each, value in pairs))
        for cell, level in self.tally.unlabeled_levels:
            levels[cell].append(level)

        def diagnostic(code: str, found: dict[int, list[str]], refuses: bool = True) -> Diagnostic:
            concerned = np.isin(np.arange(len(cells)), list(found))
            return Diagnostic(code, {"levels": lambda cell: listed(sorted(found[cell]))}, concerned, refuses)

        code = "unlabeled-class" if layout.has_classes else "unlabeled-level"
        return [diagnostic("unlabeled-stratum", strata), diagnostic(code, levels, not layout.has_classes)]

    def _batches(self) -> Iterator[Rows]:
        if self._saved:
            yield from self._saved
            return
        tally = Tally()
        saved = Spill[Rows](self.scratch) if self.scratch and self._is_worth_saving() else None
        for rows in self.reader.rows(self.parts, tally):
            if saved:
                saved.append(rows)
            yield rows
        self._saved = saved
        self._passed(tally)

    def _is_worth_saving(self) -> bool:
        is_narrow = len(self.reader.no_rows.columns) <= NARROW_COLUMNS
        if all(part.source.columnar for part in self.parts):
            # Reading it again is cheap, but sorting it into groups again is not.
            return is_narrow and bool(self.reader.encoder.layout.keys)
        return is_narrow or self._has_passed

    def _passed(self, tally: Tally) -> None:
        if not self._has_passed:
            self._has_passed = True
            self.tally.merge(tally)
            if not self.reader.cleaner.drops_missing:
                self.tally.refuse_missing(self.reader.cleaner.layout)


def _length(coded: Coded) -> int:
    return len(next(iter(coded.values())))
