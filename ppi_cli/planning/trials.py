"""Many simulated studies at once, each a cell of the kernel, and how their intervals fared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppi_cli.analysis.estimands.base import Estimand
from ppi_cli.analysis.estimates import ends_of
from ppi_cli.inference.arrays import Floats, Ints
from ppi_cli.inference.design import Design, Units
from ppi_cli.inference.rows import HeldPool, Labeled
from ppi_cli.inference.segments import Segments, sort_codes
from ppi_cli.inference.study import Fit
from ppi_cli.request import Statement, refuse_if

UNDECLARED = Design()


@dataclass(frozen=True)
class Trials:
    """Of one term, by study; NaN where a study was refused."""

    estimate: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, studies: Fit, statement: Statement, term: int = 0) -> tuple[Self, Self]:
        """Of the method, and of labels alone."""
        ends = np.full((2, 3, len(studies.refused)), np.nan)
        if studies.found:
            result = studies.found[1]
            answered = ~studies.refused[:, None] & result.present
            with np.errstate(all="ignore"):
                for own, intervals in zip(ends, (result.intervals, result.labels_only), strict=True):
                    own[:] = np.where(
                        answered, ends_of(intervals, statement.tail, statement.alternative), np.nan
                    )[..., term]
        return cls(*ends[0]), cls(*ends[1])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*np.hstack([(part.estimate, part.low, part.high) for part in parts]))

    def coverage(self, truth: Floats | float) -> tuple[float, float]:
        """With its Monte Carlo standard error. A refused study is a miss."""
        rate = float(np.mean((self.low <= truth) & (truth <= self.high)))
        return rate, (rate * (1 - rate) / len(self.estimate)) ** 0.5

    def median_width(self) -> float:
        """A refused study counts as infinitely wide."""
        width = self.high - self.low
        return float(np.quantile(np.where(np.isnan(width), np.inf, width), 0.5, method="lower"))


def fit_studies(estimand: Estimand, labeled: Labeled, pool: HeldPool, design: Design = UNDECLARED) -> Fit:
    return estimand.fit(labeled, pool, replace(design, separate_studies=True))


def redrawn(
    table: Labeled, units: Units, n: int, n_unlabeled: int, n_studies: int, rng: np.random.Generator
) -> tuple[Labeled, HeldPool]:
    """Studies of about so many rows, drawn with replacement from the units of one fully labeled table.

    Levels that share no unit are drawn apart, each in its proportion.
    """
    lowest_level = units.runs.min(table.cells.codes[units.order])
    ordered = sort_codes(lowest_level, table.cells.size)
    kinds = Segments.of_codes(lowest_level, table.cells.size)

    def drawn(n_rows: int) -> Ints:
        quotas = np.diff(np.rint(kinds.stops * n_rows / len(table.rows)), prepend=0).astype(int)
        parts = zip(kinds.starts, kinds.stops, quotas, strict=True)
        return ordered[
            np.hstack([rng.integers(start, stop, (n_studies, size)) for start, stop, size in parts])
        ]

    labeled, unlabeled = (
        of_units(table, units, drawn(size), first) for size, first in ((n, 0), (n_unlabeled, 2**62))
    )
    refuse_if(
        len(labeled.rows.strata.ids) < labeled.rows.strata.size,
        f"A study of {n:,} labels can miss a level, or be less than one cluster. Raise -n.",
    )
    return labeled, HeldPool(unlabeled.rows)


def of_units(table: Labeled, units: Units, chosen: Ints, first_key: int = 0) -> Labeled:
    """A study for each line of `chosen`, with the table's cells. A unit that is chosen twice is two units."""
    n_studies, n_chosen = chosen.shape
    n_cells = table.cells.size
    copies = Segments.of_counts(units.runs.counts[chosen.ravel()])
    index = units.order[
        np.arange(copies.n_rows) + (units.runs.starts[chosen.ravel()] - copies.starts).repeat(copies.counts)
    ]
    cell = copies.codes // max(n_chosen, 1) * n_cells + table.cells.codes[index]
    order = sort_codes(cell, n_studies * n_cells) if n_cells > 1 else slice(None)
    one_each = Segments.of_counts(np.ones(n_studies * n_cells, dtype=int))
    taken = table.take(index[order], Segments.of_codes(cell, one_each.size), one_each)
    cluster = None if units.cluster is None else (first_key + copies.codes[order]).astype(np.uint64)
    return replace(taken, rows=replace(taken.rows, cluster=cluster, survey_stratum=None), probability=None)
