"""Fixed effects that are absorbed, not reported.

Covariates and predictions are centred within the levels over all rows, where they are known. A centred
covariate x̃ adds to 0 in every level, so the slope (Σ x̃·x̃ᵀ)⁻¹·Σ x̃·y is linear in the labels, and a level
needs none. Nor does the slope change when anything that is constant in levels is taken from the labels. So
their own effects are taken out as well as they can be known, and an ordinary regression follows.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
lazy from scipy import sparse

from ppi_cli.inference.arrays import Floats, Ints, Keys, Mask, diagonal, safe_divide
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.keys import KeyIndex
from ppi_cli.inference.matrix import Matrix
from ppi_cli.inference.moments import STRATUM_STRIDE, KeyedSums, Moments
from ppi_cli.inference.regression.auxiliaries import NoPredictions
from ppi_cli.inference.regression.effects import solved, without_effects
from ppi_cli.inference.regression.estimate import regression_estimator
from ppi_cli.inference.regression.models import OLS, Terms
from ppi_cli.inference.result import Result
from ppi_cli.inference.rows import Names, Rows
from ppi_cli.inference.study import Estimator, Sample, Study

# A covariate with less than this share of its spread left within the levels is constant in them.
ABSORBED = 1e-14


@dataclass(frozen=True)
class _Columns:
    """What is centred: the terms, and then the predictions."""

    terms: Terms
    # By stratum.
    cell: Ints
    origin: Floats

    def __call__(self, rows: Rows) -> Floats:
        predictions = np.reshape(rows.predictions, (-1, len(rows))).T if len(rows) else self.origin[:0]
        return np.hstack([self.terms(rows).dense()[:, 1:], predictions - rows.strata.spread(self.origin)])

    def keys(self, rows: Rows) -> list[Keys]:
        """For each set of effects. Every cell has levels of its own."""
        place = rows.strata.spread(2 * self.cell).astype(np.uint64)
        return [keys + (place + np.uint64(at)) * STRATUM_STRIDE for at, keys in enumerate(rows.absorbed)]


@dataclass
class _LevelSums:
    # By level: the rows, Σw, Σw·(a number that stands for the cluster), and Σw·column.
    levels: KeyedSums
    # For two sets, by pair of levels that some row has: the rows, and Σw.
    pairs: KeyedSums | None
    sizes: Moments

    @classmethod
    def of(cls, columns: _Columns, rows: Rows) -> Self:
        ones, keys = np.ones((len(rows), 1)), columns.keys(rows)
        matrix = Matrix(
            rows.strata, np.asfortranarray(np.hstack([ones, _cluster_number(rows)[:, None], columns(rows)]))
        )
        levels, *others = (KeyedSums.of(each, each, rows.count, matrix, [rows.mass]) for each in keys)
        pairs = None
        for other in others:
            pair = keys[0] * STRATUM_STRIDE + keys[1]
            pairs = KeyedSums.of(
                pair, np.column_stack(keys), rows.count, Matrix(rows.strata, ones), [rows.mass]
            )
            levels = levels.merge(other)
        return cls(levels, pairs, NoPredictions().summarise(rows))

    def merge(self, other: Self) -> Self:
        pairs = self.pairs.merge(other.pairs) if self.pairs and other.pairs else None
        return type(self)(self.levels.merge(other.levels), pairs, self.sizes.merge(other.sizes))

    def effects(self) -> Floats:
        """(levels, columns): the least-squares fit of each column to the levels."""
        index, totals = self.levels.index, self.levels.totals
        gram = sparse.diags_array(totals[1])
        if self.pairs:
            cross = sparse.coo_array(
                (self.pairs.totals[1], tuple(map(index.find, self.pairs.tag.T))), gram.shape
            )
            gram = gram + cross + cross.T
        return solved(gram, totals[3:].T)


def _cluster_number(rows: Rows) -> Floats:
    return np.zeros(len(rows)) if rows.cluster is None else rows.cluster * STRATUM_STRIDE / 2.0**64


@dataclass(frozen=True)
class _Centring:
    columns: _Columns
    index: KeyIndex
    effects: Floats
    # (strata, columns): 0 for those that the effects leave nothing of.
    is_left: Floats | None = None

    def levels(self, rows: Rows) -> list[Ints]:
        return [self.index.find(keys) for keys in self.columns.keys(rows)]

    def between(self, rows: Rows) -> Floats:
        return np.sum([self.effects[level] for level in self.levels(rows)], axis=0)

    def __call__(self, rows: Rows) -> Rows:
        within, n_terms = self.columns(rows) - self.between(rows), len(self.columns.terms.names) - 1
        within = (within if self.is_left is None else within * rows.strata.spread(self.is_left)).T.copy()
        return replace(
            rows,
            numeric=tuple(within[:n_terms]),
            predictions=tuple(within[n_terms:]),
            categories=(),
            absorbed=(),
        )


def absorbing_estimator(sample: Sample) -> Estimator[Any]:
    labeled, cells, terms = sample.labeled, sample.cells, Terms.of(sample.labeled)
    origin = cells.mean(np.reshape(labeled.rows.predictions, (-1, cells.n_rows)).T)
    columns, names = _Columns(terms, sample.by_cell.codes, sample.by_cell.spread(origin)), terms.names[1:]

    def conclude(study: Study, pool: _LevelSums) -> Result:
        sums = _LevelSums.of(columns, labeled.rows)
        sums = replace(sums, sizes=Moments.empty(*pool.sizes.sums.shape)).merge(pool)
        centring = _Centring(columns, sums.levels.index, sums.effects())
        levels, between = centring.levels(labeled.rows), centring.between(labeled.rows)
        within = (whole := columns(labeled.rows)) - between
        study.diagnostics.refuse("no-convergence", cells.any(np.isnan(within).any(axis=1)))
        is_left = cells.inner(within, within) > ABSORBED * (squares := cells.inner(whole, whole))
        within = within * cells.spread(is_left)
        centring = replace(centring, is_left=1.0 * study.by_cell.spread(is_left))
        _refuse_absorbed(study, terms, is_left[:, : len(names)], squares[:, : len(names)] > 0)

        def fitted(rows: Rows) -> Result:
            used = slice(len(rows.columns))
            label = without_effects(
                study, within[:, used], between[:, used], len(names), levels, sums.levels.totals[0]
            )
            own = Names(labeled.names.predictions[: len(rows.predictions)], names, has_intercept=False)
            table = replace(
                labeled, rows=rows, names=own, outcomes=(replace(labeled.outcomes[0], observed=label),)
            )
            centred = replace(study, labeled=table, pool=replace(study.pool, steps=(centring,)))
            regression = regression_estimator(
                centred, OLS, replace(Terms.of(table), are_optional=True), None, OLS.disagreement_size(study)
            )
            return regression.conclude(
                centred, centred.pool.fold(regression.summarise) if rows.predictions else pool.sizes
            )

        rows = centring(labeled.rows)
        result = fitted(rows)
        alone = fitted(replace(rows, predictions=())) if rows.predictions else result
        return _with_lost_freedom(
            study, replace(result, labels_only=alone.labels_only), within[:, : len(names)], levels, sums
        )

    return Estimator(partial(_LevelSums.of, columns), conclude)


def _refuse_absorbed(study: Study, terms: Terms, is_left: Mask, varies: Mask) -> None:
    """The main effects of a*b are left out without a word, as in a difference in differences."""
    names = study.labeled.names
    entries = [term.factors for term in terms.numeric]
    entries += [(each.name,) for each in names.categories for _ in each.terms]
    interacted = {(name,) for factors in names.interactions for name in factors}
    # A level that a group lacks is no fault.
    is_absorbed = ~is_left & [each not in interacted for each in entries] & (varies | ~terms.is_level[1:])
    study.diagnostics.refuse(
        "collinear:absorbed",
        is_absorbed.any(axis=1),
        terms=lambda cell: listed(terms.names[1:], is_absorbed[cell]),
    )


def _with_lost_freedom(
    study: Study, result: Result, within: Floats, levels: list[Ints], sums: _LevelSums
) -> Result:
    """Centring takes the share h of each row's noise, unless the level lies in one cluster.

    So the variance that would remain if every row were labeled is divided by 1 − h.
    """
    rows = study.labeled.rows
    _, weight, cluster = sums.levels.totals[:3]
    cells = study.cells
    is_nested = np.isclose((cluster / weight)[levels], _cluster_number(rows), rtol=0, atol=1e-9) & (
        rows.cluster is not None
    )
    leverage, squares = (study.labeled.weight / weight[levels] * ~is_nested).sum(axis=0), within**2
    lost = np.minimum(safe_divide(cells.sum(squares * leverage[:, None]), cells.sum(squares)), 0.9)
    assert isinstance(result.intervals, Studentised) and isinstance(result.labels_only, Studentised)
    assert result.covariance is not None
    added = result.labels_only.squares * (1 - study.unlabeled_share)[:, None] * lost / (1 - lost)
    corrected, alone = (
        replace(each, squares=each.squares + added) for each in (result.intervals, result.labels_only)
    )
    growth = np.sqrt(safe_divide(corrected.variance, diagonal(result.covariance), 1.0))
    covariance = result.covariance * growth[:, None] * growth[..., None]
    return replace(result, intervals=corrected, labels_only=alone, covariance=covariance)
