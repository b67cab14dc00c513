"""One file, whatever its format: its columns, what is asked of it, and how a fault in it is named."""

import platform
import re
import unicodedata
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.formulas import DEFUSED
from ppi_cli.reading.formats.shaping import Shaping
lazy from ppi_cli.reading.formats.advice import advice_on
lazy from ppi_cli.reading.formats.kept import KeptCells
lazy from ppi_cli.reading.formats.margins import TYPICAL_ROWS, names_its_rows  # which imports this

# The column of every batch that holds each row's position, which `Source.locate` puts into words.
ROW = "__row__"
# After the name of a column whose values have labels, for its numbers.
CODE = ".code"


class Kind(Enum):
    """How a column's cells are understood."""

    NUMBER = auto()  # finite Float64; the missing words are null and the truth words 1 or 0
    KEY = auto()  # a group, category, cluster or id, in its cheapest dtype; only an empty cell is null
    CLASS = auto()  # a key in which the missing words are null too
    VERBATIM = auto()  # the cell as it is


@dataclass(frozen=True)
class Field:
    """The user's `column`, read as `kind` and delivered as `alias`."""

    alias: str
    column: str
    kind: Kind
    remedy: str = ""  # a sentence to add when a cell is not a number
    # A number that is written as one of two words: the one that is 1.
    positive: str | None = None


SHOWN_CHARACTERS = 60


class RowError(Exception):
    """A fault found by code that knows the row but not the file."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row
        self.problem = problem


def quoted(value: object) -> str:
    """A cell or a name, short and safe to print."""
    text = str(value)
    return repr(text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "...")


def unreadable(name: str, error: BaseException) -> InputError:
    """The refusal for a file that the system or a decoder gave up on."""
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"{name}: cannot be read: {error.strerror}.")
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    if "not yet supported" in reason.lower():
        return InputError(f"{name}: an encoding in it cannot be read ({reason}). Save it with the defaults.")
    return InputError(f"{name}: cannot be read, and may be truncated or corrupt ({reason}).")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report the failures of the system, the decompressors and Polars as bad input."""
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise unreadable(name, error) from error


UNNAMED = "column_"
# How far below the supposed header the real one is looked for.
TITLE_ROWS = 20

Partitions = dict[str, str | None]


@dataclass(frozen=True)
class ReadOptions:
    """The flags for files that need them, and what else bears on how a file is read."""

    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    records: str | None = None
    # The columns that the run needs on every row. In a file that has one, an empty record is no row.
    required: tuple[str, ...] = ()
    scratch: Path | None = None


@dataclass(eq=False)
class File:
    """Where the bytes of a source are, and how they stood when the run began."""

    name: str
    path: Path
    spooled: bool = False
    is_shard: bool = False  # one of the many files of a table, which may be empty
    partitions: Partitions = field(default_factory=dict)
    # The column of --file-column.
    own_name: Partitions = field(default_factory=dict)
    # The user's file, if this is a copy of it in another format.
    original: Path | None = None
    # It is the log of a run that did not end well.
    is_unfinished: bool = False

    def __post_init__(self) -> None:
        self._status, self._host = self.path.stat(), platform.node()

    @property
    def constants(self) -> Partitions:
        return self.partitions | self.own_name

    def check_unchanged(self) -> None:
        """Passes over different bytes would mix two tables in one result."""
        with reading(self.name):
            then, now = self._status, self.path.stat()
        # Another machine may number the files of shared storage in its own way.
        is_replaced = now.st_ino != then.st_ino and platform.node() == self._host
        if is_replaced or (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise InputError(f"{self.name} changed during the run. Run again once nothing is writing to it.")

    def watched[Piece](self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """What is read from the file, until it changes. A change also explains any fault that it causes."""
        self.check_unchanged()
        try:
            with reading(self.name):
                for piece in pieces:
                    self.check_unchanged()
                    yield piece
        except InputError, RowError:
            self.check_unchanged()
            raise
        self.check_unchanged()


@dataclass(frozen=True)
class Selection:
    """The columns wanted from a file, by position in its header. The hints only save time."""

    positions: Sequence[int]  # ascending
    batch_rows: int
    numeric: frozenset[int] = frozenset()  # hint: these may be delivered as Float64
    not_null: int | None = None  # hint: rows that are null here may be left out


@dataclass(eq=False)
class Source(ABC):
    """A table in a file. It holds no open handle, so it can be pickled."""

    file: File
    header: tuple[str, ...]
    has_required: bool = field(default=False, kw_only=True)
    # What reading had to guess: that empty records are rows, and that some at the end, or notes, are not.
    kept_empty_rows: bool = field(default=False, kw_only=True)
    cut_last_rows: bool = field(default=False, kw_only=True)
    shaping: Shaping = field(default_factory=Shaping, kw_only=True)
    # The leading values of a column, under a shaping.
    seen: dict[tuple[str, Shaping], list[pl.Series]] = field(default_factory=dict, kw_only=True)
    # Only for a run on one machine.
    kept: KeptCells | None = field(default=None, kw_only=True)

    columnar: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def columns(self) -> tuple[str, ...]:
        return self._with_partitions(self.header)

    @property
    def leaves(self) -> tuple[str, ...]:
        """The names of the file's own values, with the fields of a record in place of the record."""
        return self.header

    @property
    def decimal_commas(self) -> frozenset[int]:
        """The positions of the columns in which, by the leading rows, one and a half is written 1,5."""
        return frozenset()

    @property
    def has_comma_locale(self) -> bool:
        """Whether that holds for the whole file, so that a key such as 1,5 is a number and not a list."""
        return False

    @cached_property
    def keeps_empty_rows(self) -> bool:
        """Whether a record with no content is a row of missing values. Asked only once there is one."""
        if self.file.partitions or len(self.leaves) == 1:
            return True
        return not (self.has_required or names_its_rows(self.leading_cells(TYPICAL_ROWS).drop(ROW)))

    def find(self, name: str) -> str | None:
        """A derived column, or else one of the file's own."""
        return name if folded(name) in self.shaping.derived else self.find_own(name)

    def find_own(self, name: str) -> str | None:
        """The column of exactly this name, or else the only one that differs by case or outer spaces."""
        columns = self._with_partitions(self.header)
        matches = [column for column in columns if column == name] or [
            column for column in columns if folded(column) == folded(name)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{self.name}: {len(matches)} columns are named {quoted(name)} "
                f"({', '.join(map(quoted, matches))}). Rename the duplicates."
            )
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        """As `find`, but a column that is not there is an error."""
        column = self.find(name)
        if column is None:
            raise InputError(f"{self.name}: there is no column {quoted(name)}. {self.advice(name)}")
        return column

    def locate(self, row: int) -> str:
        """The place of a `ROW` value, as an editor would show it."""
        return f"{self.name}, line {row}"

    def locate_first(self, rows: pl.DataFrame, field: Field) -> str:
        """The place of a field in the first of some rows that were read."""
        return self.locate(rows[ROW][0])

    def reshaped(self, **changes: Any) -> Self:
        other = copy(self)
        other.shaping = replace(self.shaping, **changes)
        return other

    def split(self, rows: int) -> list[Source]:
        """Consecutive parts of about `rows` rows that can be read independently."""
        return [self]

    @abstractmethod
    def cells(self, selection: Selection) -> Iterator[pl.DataFrame]:
        """The rows, in order: `ROW`, and each column named by its position."""

    def leading_rows(self) -> list[tuple[int, list[str]]]:
        """The first rows and their positions, in formats where a title can sit above the header."""
        return []

    def leading_cells(self, n_rows: int) -> pl.DataFrame:
        probe = copy(self)
        probe.keeps_empty_rows = True
        frames = probe.cells(Selection(range(len(self.header)), n_rows))
        return next(frames, pl.DataFrame({ROW: []}))[:n_rows]

    def advice(self, name: str) -> str:
        """For someone who named a column that is not there."""
        return advice_on(self, name)

    def _with_partitions(self, header: tuple[str, ...]) -> tuple[str, ...]:
        return header + tuple(key for key in self.file.constants if folded(key) not in map(folded, header))


@cache
def folded(name: str) -> str:
    """A column name without the differences that do not count."""
    return unicodedata.normalize("NFC", re.sub(DEFUSED, r"\1", name.strip()).casefold())


def column_names(cells: Sequence[str]) -> tuple[str, ...]:
    """The names in a header row; a column with none is called after its position."""
    return tuple(cell.strip() or f"{UNNAMED}{number}" for number, cell in enumerate(cells, start=1))
