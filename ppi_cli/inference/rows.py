"""What the kernel is given: labeled rows in memory, and a pool of unlabeled rows to fold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self, TypeVar

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Keys, Mask
from ppi_cli.inference.segments import Segments


@dataclass(frozen=True)
class Rows:
    """What is known of every row, labeled or not, sorted by stratum."""

    strata: Segments
    predictions: tuple[Floats, ...] = ()
    numeric: tuple[Floats, ...] = ()
    categories: tuple[Ints, ...] = ()
    weight: Floats | None = None
    cluster: Keys | None = None

    def __len__(self) -> int:
        return self.strata.n_rows

    @property
    def columns(self) -> tuple[Array, ...]:
        return (*self.predictions, *self.numeric, *self.categories)

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else self.weight * values

    def take(self, index: Ints | Mask | slice, strata: Segments) -> Self:
        return type(self)(
            strata,
            tuple(values[index] for values in self.predictions),
            tuple(values[index] for values in self.numeric),
            tuple(values[index] for values in self.categories),
            None if self.weight is None else self.weight[index],
            None if self.cluster is None else self.cluster[index],
        )

    def only(self, wanted_strata: Mask) -> Self:
        strata, rows = self.strata.only(wanted_strata)
        return self if len(strata.ids) == len(self.strata.ids) else self.take(rows, strata)

    def none(self) -> Self:
        return self.take(slice(0), Segments.of_counts(np.zeros(self.strata.size, dtype=int)))

    def blocks(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size), self.strata.window(start, start + size))


@dataclass(frozen=True)
class Category:
    """A categorical column. Code i stands for `levels[i]`; the first `width` levels get a term."""

    name: str
    levels: tuple[str, ...]
    width: int

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[: self.width]]


@dataclass(frozen=True)
class Names:
    """What the columns of `Rows` are called."""

    predictions: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categories: tuple[Category, ...] = ()
    # Covariates that `Rows` holds predictions of, and only labeled rows observe.
    predicted: frozenset[str] = frozenset()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.predictions, *self.numeric, *(category.name for category in self.categories))

    @property
    def level_terms(self) -> list[str]:
        return [term for category in self.categories for term in category.terms]


@dataclass(frozen=True)
class Labeled:
    """The labeled rows. Every stratum has at least one, and strata are sorted by cell."""

    rows: Rows
    label: Floats
    names: Names
    # Runs of strata, not of rows.
    strata_of_cells: Segments
    probability: Floats | None = None
    observed_numeric: tuple[Floats, ...] | None = None
    observed_categories: tuple[Ints, ...] | None = None

    @cached_property
    def cells(self) -> Segments:
        return Segments.of_counts(self.strata_of_cells.sum(self.rows.strata.sizes))

    @cached_property
    def observed(self) -> Rows:
        """The rows with true covariates in place of predicted ones."""
        return replace(
            self.rows,
            numeric=self.observed_numeric or self.rows.numeric,
            categories=self.observed_categories or self.rows.categories,
        )

    @cached_property
    def weight(self) -> Floats:
        return np.ones(len(self.rows)) if self.rows.weight is None else self.rows.weight

    @cached_property
    def is_binary(self) -> bool:
        return bool(np.all((self.label == 0) | (self.label == 1)))


class Summary(Protocol):
    def merge(self, other: Self) -> Self:
        """The summary of both sets of rows. Either operand may be reused for it."""


SummaryT = TypeVar("SummaryT", bound=Summary)


class Pool(Protocol):
    """The unlabeled rows, wherever they are."""

    def fold(self, summarise: Callable[[Rows], SummaryT]) -> SummaryT:
        """Summarise all rows, batch by batch. `summarise` may be sent to another process."""

    def leading(self, n_rows: int) -> "HeldPool":
        """The first rows in the order of the input; the same however it is split into batches."""


@dataclass(frozen=True)
class HeldPool:
    """Unlabeled rows in memory."""

    rows: Rows
    is_whole: bool = True

    def fold(self, summarise: Callable[[Rows], SummaryT]) -> SummaryT:
        return summarise(self.rows)

    def leading(self, n_rows: int) -> "HeldPool":
        return self
