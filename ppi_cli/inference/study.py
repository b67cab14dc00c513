"""One fit, in order: fill the gaps, pass over the pool, test the sample, and estimate."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask, safe_divide
from ppi_cli.inference.design import Design, Inclusion, Units
from ppi_cli.inference.diagnostics import Diagnostic, Diagnostics, NothingEstimable, listed
from ppi_cli.inference.missing import FilledPool, Filler
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.rows import Labeled, Pool, Rows, Summary
from ppi_cli.inference.screening import (
    REFUSAL_RATE,
    WARNING_RATE,
    Bins,
    Counts,
    bins_of,
    evidence_of_difference,
)
from ppi_cli.inference.segments import Segments
lazy from ppi_cli.inference.result import Result

# A standard error below this share of its estimate is none.
ROUNDING = 1e-14


@dataclass(frozen=True)
class Sample:
    """What an estimator knows before the pool is read. Missing predictions have been filled in."""

    labeled: Labeled
    pool: FilledPool
    design: Design
    # Of the labeled rows.
    units: Units
    diagnostics: Diagnostics
    # With its gaps.
    rows_as_given: Rows

    @property
    def cells(self) -> Segments:
        """Runs of labeled rows."""
        return self.labeled.cells

    @property
    def by_cell(self) -> Segments:
        """Runs of strata."""
        return self.labeled.strata_of_cells

    @property
    def n_labeled(self) -> Ints:
        return self.cells.sizes

    def over_run(self, by_cell: Array, operation: np.ufunc = np.add) -> Array:
        """Groups share a label, so what one shows of its scale holds for all; separate studies do not."""
        if self.design.separate_studies:
            return by_cell
        return np.broadcast_to(operation.reduce(by_cell), by_cell.shape)

    def require_units(self, needed: Ints | int, purpose: str) -> None:
        have, unit = self.units.cells.sizes, "rows" if self.labeled.rows.cluster is None else "clusters"
        self.diagnostics.refuse(
            "too-few-labels", have < needed, purpose=purpose, needed=needed, have=have, unit=unit
        )


@dataclass(frozen=True)
class Study(Sample):
    """The sample, once the pool has been counted."""

    # Of all rows, labeled or not.
    counts: Counts
    inclusion: Inclusion

    @cached_property
    def n_unlabeled(self) -> Ints:
        return self.by_cell.sum(self.inclusion.n_unlabeled)

    @property
    def unlabeled_share(self) -> Floats:
        return safe_divide(self.n_unlabeled, self.n_labeled + self.n_unlabeled)

    @property
    def is_sample_alone(self) -> Mask:
        """By cell: the labeled rows had chances below 1, and the other rows are not there."""
        return self.cells.any(self.inclusion.probability < 1) & (self.n_unlabeled == 0)

    @property
    def total_weight(self) -> Floats:
        return self.by_cell.sum(self.counts.weight)

    @property
    def population_size(self) -> Floats:
        """By cell: what a total is the mean times. With only a sample, Horvitz and Thompson's estimate."""
        return np.where(self.n_unlabeled > 0, self.total_weight, self.cells.sum(self.inclusion.weight))

    @property
    def predicted_weight(self) -> Floats:
        """Of the rows that have their first prediction."""
        return self.total_weight - self.by_cell.sum(self.counts.without_prediction)

    @cached_property
    def prediction_range(self) -> tuple[Floats, Floats]:
        """By cell and prediction, over all rows; 0 to 0 where none has that prediction."""
        low = self.by_cell.reduce(self.counts.low, np.fmin)
        high = self.by_cell.reduce(self.counts.high, np.fmax)
        return np.nan_to_num(low), np.nan_to_num(high)

    @cached_property
    def uncertainty(self) -> Floats:
        """The share of each labeled row's variance that counts: all, unless the population is finite."""
        return np.maximum(1 - self.design.finite_population * self.inclusion.probability, 0)

    @cached_property
    def effective_units(self) -> Floats:
        """By cell, for a mean; infinite if nothing is uncertain."""
        return self.units.effective_number(self.inclusion.weight * np.sqrt(self.uncertainty))

    @cached_property
    def label_variance(self) -> Floats:
        """By cell: the variance of the labels' mean over that of one label, for independent rows."""
        return self.cells.sum(self.cells.shares(self.inclusion.weight) ** 2 * self.uncertainty)

    def reported_lambda(self, slope: Floats) -> Floats | None:
        """b, by cell, term and auxiliary, on the scale of the published λ; None for several auxiliaries."""
        is_one = slope.shape[2] == 1 + len(self.pool.filler.flagged) and bool(self.labeled.names.stand_ins)
        return slope[:, :, 0] * self.unlabeled_share[:, None] if is_one else None

    def refuse_unlabeled_levels(self, terms: list[str], in_labeled: Mask, in_pool: Mask) -> None:
        unlabeled = in_pool & ~in_labeled
        self.diagnostics.refuse(
            "unlabeled-level", np.any(unlabeled, axis=1), levels=lambda cell: listed(terms, unlabeled[cell])
        )


class Estimator[S: Summary](NamedTuple):
    # What the first pass computes of each batch of the pool.
    summarise: Callable[[Rows], S]
    # The rest of the work, which may fold the pool again.
    conclude: Callable[[Study, S], Result]
    # Whether the covariates stand in for the labels as predictions do, and so are screened too.
    predicts_from_covariates: bool = False


class Estimable(Protocol):
    @property
    def bounds(self) -> tuple[float, float] | None:
        """Of the label, if they were declared."""

    def estimator(self, sample: Sample) -> Estimator[Any]: ...


class Fit(NamedTuple):
    refused: Mask
    diagnostics: tuple[Diagnostic, ...]
    # None if every cell was refused.
    found: tuple[Study, Result] | None


def fit(estimand: Estimable, labeled: Labeled, pool: Pool, design: Design) -> Fit:
    diagnostics, found = Diagnostics(labeled.cells.size), None
    with np.errstate(all="ignore"), suppress(NothingEstimable):
        filler = Filler.of(labeled, estimand.bounds)
        units = Units.of(labeled.cells.codes, labeled.cells.size, labeled.rows.cluster)
        sample = Sample(
            filler.labeled(labeled), FilledPool(pool, filler), design, units, diagnostics, labeled.rows
        )
        estimator = estimand.estimator(sample)

        names, across_cells = labeled.names, labeled.cells.size > 1 and not design.separate_studies
        screened = list(range(len(names.columns))) if estimator.predicts_from_covariates else names.stand_ins
        may_differ = design.assume_same_population or design.sampled_by_label
        bins = bins_of(labeled, [] if may_differ else screened, across_cells)
        count = partial(Counts.of, bins, names.stand_ins)
        first = pool.fold(partial(_FirstPass.of, count, filler, estimator.summarise))
        inclusion = Inclusion.of(sample.labeled, first.counts.count)
        study = Study(**vars(sample), counts=first.counts.merge(count(labeled.rows)), inclusion=inclusion)

        for each in pool.diagnostics():
            assert each.cells is not None
            (diagnostics.refuse if each.refuses else diagnostics.warn)(each.code, each.cells, **each.facts)
        _refuse_partial_population(study)
        if bins:
            _screen(study, labeled, bins, first.summary, across_cells)
        result = estimator.conclude(study, first.summary)
        if result.predictions_only is not None:
            # Predictions are averaged over the rows as they are, which a sample alone would distort.
            is_word = not names.indicators.isdisjoint(names.predictions[:1]) and not names.predicted_classes
            trusting = np.where(study.is_sample_alone[:, None] | is_word, np.nan, result.predictions_only)
            result = replace(result, predictions_only=trusting)
        diagnostics.refuse("overflow", result.has_overflowed())
        diagnostics.refuse("no-variance", has_no_width(study, result).all(axis=1))
        found = study, result
    return Fit(diagnostics.refused, diagnostics.frozen(), found)


def has_no_width(study: Study, result: Result) -> Mask:
    """By cell and term: the textbook interval is a point, although something is uncertain."""
    is_exact = result.intervals.variance <= (ROUNDING * result.intervals.estimate) ** 2
    return is_exact & study.cells.any(study.uncertainty > 0)[:, None] & study.design.is_plain


@dataclass(frozen=True)
class _FirstPass[S: Summary]:
    counts: Counts
    summary: S

    @classmethod
    def of(
        cls, count: Callable[[Rows], Counts], filler: Filler, summarise: Callable[[Rows], S], rows: Rows
    ) -> Self:
        return cls(count(rows), summarise(filler(rows)))

    def merge(self, other: Self) -> Self:
        return type(self)(self.counts.merge(other.counts), self.summary.merge(other.summary))


def _refuse_partial_population(study: Study) -> None:
    labeled, design = study.labeled, study.design
    is_sample = study.cells.any(study.inclusion.probability < 1)
    needs_all_rows = design.total and design.survey_units is None
    study.diagnostics.refuse("no-population", needs_all_rows & study.is_sample_alone)
    # Weights with no other rows beside them are those of a sample, far more often than of a full enumeration.
    is_alone = (study.over_run(study.n_unlabeled) == 0) & ~is_sample & study.cells.any(labeled.weight != 1)
    study.diagnostics.refuse("no-population:weights", design.finite_population & is_alone)


def _screen(
    study: Study, labeled: Labeled, bins: tuple[Bins, ...], summary: object, across_cells: bool
) -> None:
    """Refuse the cells whose labeled rows plainly differ from the others, and warn of those that may."""
    by_cell, inclusion = study.by_cell, study.inclusion
    # Less the part for which a row stands itself, which adds nothing to the variance.
    unit_weight = study.units.shared(inclusion.weight * np.maximum(1 - inclusion.probability, 0))
    heaviest = np.maximum(study.cells.max(unit_weight), by_cell.max(study.counts.largest_weight))
    if isinstance(summary, Moments) and summary.clusters and labeled.rows.cluster is not None:
        _, stratum, n_rows, _ = summary.clusters.entries()
        mean_weight = study.counts.weight / study.counts.count
        np.maximum.at(heaviest, by_cell.codes[stratum], n_rows * mean_weight[stratum])
    evidence = evidence_of_difference(
        bins, labeled, inclusion.weight, unit_weight, study.counts, heaviest, across_cells
    )
    p_value = np.where((study.n_unlabeled > 0)[:, None], np.minimum(*evidence), 1)
    names = np.array([labeled.names.columns[each.column] for each in bins])
    for report, code, rate in (
        (study.diagnostics.refuse, "samples-differ", REFUSAL_RATE),
        (study.diagnostics.warn, "samples-may-differ", WARNING_RATE),
    ):
        differs = p_value < rate
        columns = partial(lambda differs, cell: listed(dict.fromkeys(names[differs[cell]])), differs)
        report(code, np.any(differs, axis=1), columns=columns)
