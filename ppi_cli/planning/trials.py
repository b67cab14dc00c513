"""Many simulated studies at once, each a cell of the kernel, and how their intervals fared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppi_cli.analysis.estimators import estimate
from ppi_cli.analysis.stating import interval
from ppi_cli.inference.arrays import Floats, Ints, Mask
from ppi_cli.inference.findings import NothingEstimable
from ppi_cli.inference.result import Result
from ppi_cli.inference.rows import HeldPool, Labeled, Rows
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.study import Study
from ppi_cli.request import Question, Statement


@dataclass(frozen=True)
class Trials:
    """Arrays are (studies, terms), with NaN where a study was refused."""

    estimate: Floats
    low: Floats
    high: Floats

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("estimate", "low", "high"))
        )

    def covers(self, truth: Floats | float) -> Mask:
        """A refused study is a miss."""
        return (self.low <= truth) & (truth <= self.high)

    def coverage(self, truth: Floats | float) -> tuple[Floats, Floats]:
        """By term, with its Monte Carlo standard error."""
        rate = self.covers(truth).mean(axis=0)
        return rate, np.sqrt(rate * (1 - rate) / len(self.estimate))

    def median_width(self) -> Floats:
        """By term. A refused study counts as infinitely wide."""
        width = self.high - self.low
        return np.quantile(np.where(np.isnan(width), np.inf, width), 0.5, axis=0, method="lower")


def hide_labels(everyone: Labeled, is_labeled: Mask) -> tuple[Labeled, HeldPool]:
    """Split fully labeled rows; every stratum must keep a label."""
    strata = everyone.rows.strata
    n_labeled = strata.sum(is_labeled)
    labeled = _taken(everyone, is_labeled, Segments.of_counts(n_labeled), everyone.strata_of_cells)
    return labeled, HeldPool(everyone.rows.take(~is_labeled, Segments.of_counts(strata.sizes - n_labeled)))


def redrawn(
    table: Labeled, n: int, n_unlabeled: int, n_studies: int, rng: np.random.Generator
) -> tuple[Labeled, HeldPool]:
    """Studies drawn with replacement from the rows of one fully labeled table."""
    labeled, unlabeled = (rng.integers(len(table.rows), size=n_studies * size) for size in (n, n_unlabeled))

    def equal_runs(size: int) -> Segments:
        return Segments.of_counts(np.full(n_studies, size))

    pool = HeldPool(table.rows.take(unlabeled, equal_runs(n_unlabeled)))
    return _taken(table, labeled, equal_runs(n), equal_runs(1)), pool


def attempt(study: Study, question: Question) -> Result | None:
    """None if every study is refused."""
    try:
        with np.errstate(all="ignore"):
            return estimate(study, question)
    except NothingEstimable:
        return None


def trials(study: Study, result: Result | None, statement: Statement, n_terms: int) -> tuple[Trials, Trials]:
    """Of the method, and of labels alone."""
    if result is None:
        nothing = Trials(*np.full((3, study.cells.size, n_terms), np.nan))
        return nothing, nothing
    answered = ~study.findings.refused[:, None] & (True if result.present is None else result.present)
    with np.errstate(all="ignore"):
        method, labels_only = (
            Trials(*np.where(answered, interval(intervals, statement.tail, statement.alternative), np.nan))
            for intervals in (result.intervals, result.labels_only)
        )
    return method, labels_only


def _taken(table: Labeled, index: Ints | Mask, strata: Segments, strata_of_cells: Segments) -> Labeled:
    observed = table.observed.take(index, strata)
    rows: Rows = table.rows.take(index, strata)
    return replace(
        table,
        rows=rows,
        label=table.label[index],
        strata_of_cells=strata_of_cells,
        probability=None if table.probability is None else table.probability[index],
        observed_numeric=observed.numeric,
        observed_categories=observed.categories,
    )
