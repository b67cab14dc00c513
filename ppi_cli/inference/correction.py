"""The default method's one idea: estimate = θ̂ − b·(γ̂ on labeled rows − γ̂ on all rows).

θ̂ uses the labels alone, and each γ̂ is an auxiliary estimate that needs no labels. The gap between
the two γ̂ has mean zero, so it is regressed out, separately for each term.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, column, diagonal, outer, ratio, sandwich
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.sampling import Units
from ppi_cli.inference.segments import Segments, sort_codes
from ppi_cli.inference.slopes import SlopeFit, separate_slopes
from ppi_cli.inference.study import Study

# The labeled spread of an auxiliary counts as at least this share of what all rows predict for it,
# which guards against outliers that the labeled rows missed.
SPREAD_FLOOR = 0.75
# Directions with less than this share of their raw second moment are rounding error.
REDUNDANT = 1e-10
# Keeps a unit that decides an auxiliary's coefficient alone from dividing by zero.
LEAST_FREEDOM = 1e-6


@dataclass(frozen=True)
class Auxiliaries:
    """K auxiliary estimates for each of J terms, from scores of width m."""

    # (cells, J, K): on labeled rows minus on all rows.
    gap: Floats
    # (labeled rows, J, K): on the labeled estimate.
    influence: Floats
    # (cells, J, K, m): turns a row's score into its influence on the estimate from all rows.
    projection: Floats


@dataclass(frozen=True)
class Corrected:
    """An estimate with each unit's influence on it."""

    estimate: Floats
    slope: Floats
    rank: Ints
    units: Units
    is_labeled: Mask
    influence: Floats
    # Variance that no unit carries: for disagreements not seen, and from the scatter of unlabeled rows.
    unseen: Floats
    pool_covariance: Floats

    @cached_property
    def variance(self) -> Floats:
        return self.units.cells.sum(self.influence**2) + self.unseen + diagonal(self.pool_covariance)

    @cached_property
    def n_units(self) -> Ints:
        return self.units.cells.sum(self.is_labeled)[:, None]

    def covariance(self, unseen_share: float = 1.0) -> Floats:
        unseen = unseen_share * self.unseen[:, :, None] * np.eye(self.unseen.shape[1])
        return self.units.cells.gram(self.influence, self.influence) + unseen + self.pool_covariance

    def labeled_sum(self, power: int) -> Floats:
        cells, influence = self._labeled
        return cells.sum(np.prod([influence] * power, axis=0))

    @cached_property
    def _labeled(self) -> tuple[Segments, Floats]:
        return Segments.of_counts(self.n_units[:, 0]), self.influence[self.is_labeled]


class Correction:
    """Regresses auxiliaries out of estimates, given the scores of the labeled rows and of the pool."""

    def __init__(self, study: Study, labeled_scores: Floats, pool: Moments) -> None:
        self.study, self.sampling = study, study.sampling
        strata, by_cell = study.labeled.rows.strata, study.by_cell
        self._labeled_scores = labeled_scores
        self._scatter = np.zeros((by_cell.size, *pool.squares.shape[1:]))
        self._expected, self._raw_scale, self._floor = self._expected_spread(pool)
        cluster = study.labeled.rows.cluster
        # An entry is a set of unlabeled rows in one unit and one stratum.
        if study.finite_population:
            self._entry_stratum, self._entry_count, self._entry_sums = (
                strata.ids[:0],
                pool.count[:0],
                pool.sums[:0],
            )
        elif pool.clusters is not None and cluster is not None:
            keys, self._entry_stratum, self._entry_count, self._entry_sums = pool.clusters.entries()
            cluster = np.concatenate([cluster, keys])
        else:
            # N independent rows have the same squares as one unit scaled by 1/√N, plus their scatter.
            self._entry_stratum = np.flatnonzero(pool.count if cluster is None else [])
            self._entry_count = np.sqrt(pool.count[self._entry_stratum])
            self._entry_sums = pool.sums[self._entry_stratum] / self._entry_count[:, None]
            self._scatter = by_cell.sum(_scatter(pool.count, pool.sums, pool.squares))
        entry_cell = by_cell.codes[self._entry_stratum]
        self._entry_order = sort_codes(entry_cell, by_cell.size) if by_cell.size > 1 else slice(None)
        self._entry_cells = Segments.of_codes(entry_cell, by_cell.size)
        self.units = Units.of(np.concatenate([study.cells.codes, entry_cell]), by_cell.size, cluster)
        counted = study.uncertainty > 0
        self.is_labeled: Mask = self.units.sum(np.concatenate([counted, np.zeros(len(entry_cell))])) > 0

    def apply(
        self,
        estimate: Floats,
        influence: Floats,
        unseen: Floats,
        auxiliaries: Auxiliaries,
        power: float,
        fit_slopes: SlopeFit = separate_slopes,
    ) -> tuple[Corrected, Corrected]:
        """The corrected estimate, and the same from labels alone.

        `unseen` is the variance allowed for disagreements that the sample did not show, and `power`
        the exponent of the leverage adjustment.
        """
        cells, own = self.units.cells, self._by_unit(influence)
        on_gap = self._by_unit(auxiliaries.influence, auxiliaries.projection)
        precision, rank = self._precision(on_gap, auxiliaries.projection)
        slope, leverage = fit_slopes(self.units, own, on_gap, precision)
        residual = own - np.einsum("ujk,ujk->uj", on_gap, cells.spread(slope))
        # Each further coefficient adds its own noise, which a full leave-one-out adjustment carries.
        powers = cells.spread(1 - (1 - power) / np.maximum(rank, 1))[self.is_labeled]
        residual[self.is_labeled] /= np.maximum(1 - leverage[self.is_labeled], LEAST_FREEDOM) ** powers
        from_pool = sandwich(np.einsum("cjk,cjkm->cjm", slope, auxiliaries.projection), self._scatter)
        corrected = estimate - (slope * auxiliaries.gap).sum(axis=2)
        return (
            Corrected(corrected, slope, rank, self.units, self.is_labeled, residual, unseen, from_pool),
            Corrected(estimate, 0 * slope, 0 * rank, self.units, self.is_labeled, own, unseen, 0 * from_pool),
        )

    def _by_unit(self, influence: Floats, projection: Floats | None = None) -> Floats:
        """Each unit's influence on a labeled estimate, less that on the estimate from all rows, if any."""
        sampling, strata = self.sampling, self.study.labeled.rows.strata
        kept, given = sampling.within_strata(influence)
        if self.study.finite_population:
            return self.units.sum(column(np.sqrt(self.study.uncertainty), kept) * kept)
        entries = np.empty((len(kept) + len(self._entry_count), *kept.shape[1:]))
        rows, pool = entries[: len(kept)], entries[len(kept) :]
        rows[:] = kept + column(sampling.drawn, kept) * strata.spread(given)
        np.multiply(column(self._entry_count, kept), given[self._entry_stratum], out=pool)
        if projection is not None:
            flat = projection.reshape(len(projection), -1, projection.shape[-1]).swapaxes(1, 2)
            rows -= self.study.cells.apply(self._labeled_scores, flat).reshape(rows.shape)
            order = self._entry_order
            pool[order] -= self._entry_cells.apply(self._entry_sums[order], flat).reshape(pool.shape)
        return self.units.sum(entries)

    def _expected_spread(self, pool: Moments) -> tuple[Floats, Floats, Floats]:
        """What all rows predict for the labeled spread of the scores, its raw scale, and the floor on it."""
        sampling, strata, by_cell = self.sampling, self.study.labeled.rows.strata, self.study.by_cell
        # Known means come as a pool of their own, for which every labeled row counts as drawn.
        drawn = sampling.drawn | strata.spread((sampling.n_unlabeled == 0) & (pool.count > 0))
        scores, n_drawn = self._labeled_scores * drawn[:, None], strata.sum(drawn)
        squares = pool.squares + strata.gram(scores, scores)
        odds = ratio(pool.count, n_drawn)
        scatter = _scatter(pool.count + n_drawn, pool.sums + strata.sum(scores), squares)
        # Chances are known on labeled rows only; the largest one gives a spread that cannot be too high.
        least_odds = np.maximum(1 / strata.max(np.where(sampling.drawn, sampling.chance, 0)) - 1, 0)
        floor = by_cell.min(np.minimum(ratio(least_odds, odds, 1.0), 1))
        return (
            by_cell.sum(odds[:, None, None] * scatter),
            by_cell.sum(odds[:, None] * diagonal(squares)),
            floor,
        )

    def _precision(self, on_gap: Floats, projection: Floats) -> tuple[Floats, Ints]:
        """The inverse of the gaps' floored covariance, and how many of them are not redundant."""
        scale = np.sqrt(ratio(1.0, np.einsum("cjkm,cm->cjk", projection**2, self._raw_scale)))
        expected = sandwich(projection, self._expected[:, None]) * outer(scale, scale)
        spread, directions = np.linalg.eigh(np.nan_to_num(expected, posinf=0, neginf=0))
        useful = spread > REDUNDANT
        whiten = directions.swapaxes(-1, -2) * outer(np.sqrt(ratio(useful, spread)), scale)
        observed = sandwich(projection, self._scatter[:, None])
        for term in range(on_gap.shape[1]):
            observed[:, term] += self.units.cells.gram(on_gap[:, term], on_gap[:, term])
        spread, directions = np.linalg.eigh(np.nan_to_num(sandwich(whiten, observed), posinf=0, neginf=0))
        rank = useful.sum(axis=2)
        # With several auxiliaries, the smallest sample eigenvalue is this low by chance alone.
        chance_level = (1 - np.sqrt(np.maximum(rank - 1, 0) / self.study.n_labeled[:, None])) ** 2
        floor = np.maximum(SPREAD_FLOOR * chance_level * self._floor[:, None], REDUNDANT)
        root = directions.swapaxes(-1, -2) @ whiten / np.sqrt(np.maximum(spread, floor[..., None]))[..., None]
        return root.swapaxes(-1, -2) @ root, rank


def _scatter(count: Floats, sums: Floats, squares: Floats) -> Floats:
    return squares - outer(sums, ratio(sums, count[:, None]))
