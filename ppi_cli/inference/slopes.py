"""Fitting b, the coefficients of the gaps, so that no few rows and no missed ones can mislead it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppi_cli.inference import small_sample
from ppi_cli.inference.all_rows import REDUNDANT, Auxiliaries
from ppi_cli.inference.arrays import Floats, Ints, column, outer, safe_divide, sandwich, times
from ppi_cli.inference.design import Units
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.study import Study

# From the units, `own` (units, J), `on_gap` (units, J, K) and the gaps' precision (cells, J, K, K),
# to b and each unit's leverage on it (units, J).
SlopeFit = Callable[[Units, Floats, Floats, Floats], tuple[Floats, Floats]]


def separate_slopes(units: Units, own: Floats, on_gap: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Those that minimise each estimate's own variance."""
    shared, leverage = _grams(units.cells, on_gap, own[..., None])[..., 0], np.empty_like(own)
    for term in range(own.shape[1]):
        gaps = np.ascontiguousarray(on_gap[:, term])
        leverage[:, term] = np.einsum("uk,uk->u", units.cells.apply(gaps, precision[:, term]), gaps)
    return times(precision, shared), leverage


@dataclass(frozen=True)
class GapSpread:
    """Σ on_gap·on_gapᵀ, (cells, J, K, K), as the units have it and as all rows lead one to expect."""

    # By stratum and by unit: the root of its weight in fitting b, by which `on_gap` has been multiplied.
    stratum_say: Floats
    say: Floats
    on_gap: Floats
    observed: Floats
    expected: Floats
    # To coordinates in which the expected sum is the identity; directions that have no spread are dropped.
    whiten: Floats
    rank: Ints
    # (cells, 1): the share of the expected sum that any design must have.
    design_share: Floats

    @classmethod
    def of(cls, auxiliaries: Auxiliaries, on_gap: Floats) -> Self:
        all_rows, projection = auxiliaries.all_rows, auxiliaries.projection
        study = all_rows.study
        of_scores, raw_scale, design_share = all_rows.expected_spread
        weight = small_sample.stratum_weights(study, all_rows.stratum_shares)
        say = np.sqrt(weight)[all_rows.stratum]
        on_gap, raw_scale = _scaled(say, on_gap), study.by_cell.sum(weight[:, None] * raw_scale)
        expected, of_pool = (
            sandwich(projection, study.by_cell.sum(weight[:, None, None] * each)[:, None])
            for each in (of_scores, all_rows.scatter)
        )
        scale = np.sqrt(safe_divide(1.0, np.einsum("cjkm,cm->cjk", projection**2, raw_scale)))
        spread, directions = _eigen(expected * outer(scale, scale))
        is_useful = spread > REDUNDANT
        return cls(
            stratum_say=np.sqrt(weight),
            say=say,
            on_gap=on_gap,
            observed=of_pool + _grams(all_rows.units.cells, on_gap, on_gap),
            expected=expected,
            whiten=directions * outer(np.sqrt(safe_divide(is_useful, spread)), scale),
            rank=is_useful.sum(axis=2),
            design_share=design_share[:, None],
        )

    def weighted(self, by_unit: Floats) -> Floats:
        return _scaled(self.say, by_unit)

    def precision(self, study: Study) -> Floats:
        floor = small_sample.spread_floor(self.rank, study.n_labeled[:, None]) * self.design_share
        return self._inverse(self.observed, np.maximum(floor, REDUNDANT)[..., None])

    def among_rows(self, auxiliaries: Auxiliaries, influence: Floats) -> tuple[Floats, Floats]:
        """b fitted to the labeled rows, as survey software fits it, and each unit's leverage on it.

        A survey's PSUs, less its strata, are often too few to fit it to.
        """
        all_rows, study = auxiliaries.all_rows, auxiliaries.all_rows.study
        say = study.labeled.rows.strata.spread(self.stratum_say)
        own, on_gap = (
            _scaled(say, study.inclusion.within_strata(each)[0])
            for each in (influence, auxiliaries.influence)
        )
        precision = replace(self, observed=_grams(study.cells, on_gap, on_gap)).precision(study)
        slope, leverage = separate_slopes(
            Units.of(study.cells.codes, study.cells.size, None), own, on_gap, precision
        )
        return slope, np.column_stack([all_rows.of_labeled(each) for each in leverage.T])

    def unmet(self, auxiliaries: Auxiliaries, influence: Floats) -> tuple[Floats, Floats]:
        """What the pool shows and the labels may have missed: the shift for it, and its design effect.

        Both are of b·gap, with b as the labeled rows alone would fit it, with no floor.
        """
        all_rows = auxiliaries.all_rows
        study, units, is_labeled = all_rows.study, all_rows.units, all_rows.is_labeled
        say = study.labeled.rows.strata.spread(self.stratum_say)
        cells, on_labeled = study.cells, _scaled(say, auxiliaries.influence)
        shared = _grams(cells, on_labeled, _scaled(say, influence)[..., None])[..., 0]
        slope = times(self._inverse(_grams(cells, on_labeled, on_labeled), REDUNDANT), shared)
        observed, expected = (
            (slope * times(each, slope)).sum(axis=2) for each in (self.observed, self.expected)
        )
        on_gap = np.einsum("ujk,ujk->uj", self.on_gap, units.cells.spread(slope))
        on_gap[~is_labeled] = 0
        met = units.cells.inner(on_gap, on_gap)
        unlabeled = observed - met
        # Clusters without a label show how far clusters differ, which the rows' spread cannot.
        odds = safe_divide(units.cells.sum(~is_labeled), units.cells.sum(is_labeled))[:, None]
        in_company = np.maximum(1 - units.cells.sizes / (study.n_labeled + study.n_unlabeled), 0)[:, None]
        of_clusters = odds * unlabeled * in_company * (units.cluster is not None)
        to_meet = np.maximum(self.design_share * expected - unlabeled, of_clusters)
        shift = small_sample.unmet_shift(-(slope * auxiliaries.gap).sum(axis=2), met, to_meet)
        return shift, safe_divide(of_clusters + unlabeled, expected)

    def _inverse(self, gram: Floats, floor: Floats | float) -> Floats:
        spread, directions = _eigen(sandwich(self.whiten, gram))
        root = directions @ self.whiten / np.sqrt(np.maximum(spread, floor))[..., None]
        return root.swapaxes(-1, -2) @ root


def _scaled(factor: Floats, values: Floats) -> Floats:
    return values if np.all(factor == 1) else column(factor, values) * values


def _grams(cells: Segments, left: Floats, right: Floats) -> Floats:
    """Σ left·rightᵀ by cell and term, from (entries, J, ·)."""
    if left.shape[2] == 1:
        return cells.inner(left[..., 0], right[..., 0])[..., None, None]
    return np.stack([cells.gram(left[:, term], right[:, term]) for term in range(left.shape[1])], axis=1)


def _eigen(matrices: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, and eigenvectors as rows."""
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices, posinf=0, neginf=0))
    return values, vectors.swapaxes(-1, -2)
