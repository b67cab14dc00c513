"""Labeled rows, their pool and their design: the one argument that every estimator takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Generic, Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, ratio
from ppi_cli.inference.census import Census, take_census
from ppi_cli.inference.findings import Findings, listed
from ppi_cli.inference.rows import Labeled, Pool, Rows, SummaryT
from ppi_cli.inference.sampling import Sampling, Units
from ppi_cli.inference.screening import differing_columns, screened_columns, screening_cuts


class Study:
    def __init__(
        self,
        labeled: Labeled,
        pool: Pool,
        *,
        declares_design: bool = False,
        finite_population: bool = False,
        same_population: bool = False,
    ) -> None:
        self.labeled, self.pool = labeled, pool
        self.cells, self.by_cell = labeled.cells, labeled.strata_of_cells
        self.is_plain = not (declares_design or finite_population)
        self.finite_population = finite_population
        self.findings = Findings(self.cells.size)
        self._screened = () if same_population else screened_columns(labeled)
        self._take_census = partial(take_census, self._screened, screening_cuts(labeled, self._screened))
        self._pool_census: Census | None = None

    def fold(self, summarise: Callable[[Rows], SummaryT]) -> SummaryT:
        """Summarise the pool. The first pass also counts it, and refuses cells whose samples differ."""
        if self._pool_census is not None:
            return self.pool.fold(summarise)
        both = self.pool.fold(partial(_with_census, self._take_census, summarise))
        self._pool_census = both.census
        self._screen()
        return both.summary

    @property
    def pool_census(self) -> Census:
        if self._pool_census is None:
            self._pool_census = self.pool.fold(self._take_census)
            self._screen()
        return self._pool_census

    @cached_property
    def census(self) -> Census:
        """Of all rows."""
        return self.pool_census.merge(self._take_census(self.labeled.rows))

    @cached_property
    def units(self) -> Units:
        """Of the labeled rows."""
        return Units.of(self.cells.codes, self.cells.size, self.labeled.rows.cluster)

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling.of(self.labeled, self.units, self.pool_census.count)

    @cached_property
    def uncertainty(self) -> Floats:
        """The share of each labeled row's variance that counts: all, unless the population is finite."""
        return np.maximum(1 - self.finite_population * self.sampling.chance, 0)

    @cached_property
    def effective_units(self) -> Floats:
        """By cell, for a mean; infinite if nothing is uncertain."""
        return self.units.effective_number(self.sampling.weight * np.sqrt(self.uncertainty))

    @property
    def n_labeled(self) -> Ints:
        return self.cells.sizes

    @property
    def n_unlabeled(self) -> Ints:
        return self.by_cell.sum(self.pool_census.count)

    @property
    def unlabeled_share(self) -> Floats:
        return ratio(self.n_unlabeled, self.n_labeled + self.n_unlabeled)

    def reported_lambda(self, slope: Floats) -> Floats | None:
        """b, by cell, term and auxiliary, on the scale of the published λ; None for several auxiliaries."""
        return slope[:, :, 0] * self.unlabeled_share[:, None] if slope.shape[2] == 1 else None

    @property
    def prediction_range(self) -> tuple[Floats, Floats]:
        """By cell and prediction, over all rows."""
        return self.by_cell.min(self.census.low), self.by_cell.max(self.census.high)

    def require_units(self, needed: Ints | int, purpose: str) -> None:
        have = self.units.cells.sizes
        need = np.broadcast_to(needed, have.shape)
        unit = "rows" if self.labeled.rows.cluster is None else "clusters"
        self.findings.refuse(
            "too-few-labels",
            have < need,
            lambda cell: (
                f"too few labels: {purpose} needs at least {need[cell]} labeled {unit}, "
                f"and there are {have[cell]}"
            ),
        )

    def refuse_unlabeled_levels(self, terms: list[str], in_labeled: Mask, in_pool: Mask) -> None:
        unlabeled = in_pool & ~in_labeled
        self.findings.refuse(
            "unlabeled-level",
            np.any(unlabeled, axis=1),
            lambda cell: f"no labeled row has {listed(terms, unlabeled[cell])}",
        )

    def _screen(self) -> None:
        sample = self._take_census(replace(self.labeled.rows, weight=self.sampling.weight))
        differs = differing_columns(self.labeled, self.sampling, sample, self.census)
        names = [self.labeled.names.columns[index] for index in self._screened]
        self.findings.refuse(
            "samples-differ",
            np.any(differs, axis=1) & (self.n_unlabeled > 0),
            lambda cell: (
                f"labeled and unlabeled rows differ in {listed(names, differs[cell])} "
                "far beyond chance, so the labels are not a random sample"
            ),
        )


@dataclass(frozen=True)
class _WithCensus(Generic[SummaryT]):
    census: Census
    summary: SummaryT

    def merge(self, other: Self) -> Self:
        return type(self)(self.census.merge(other.census), self.summary.merge(other.summary))


def _with_census(
    census: Callable[[Rows], Census], summarise: Callable[[Rows], SummaryT], rows: Rows
) -> _WithCensus[SummaryT]:
    return _WithCensus(census(rows), summarise(rows))
