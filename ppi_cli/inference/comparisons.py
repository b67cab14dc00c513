"""The means of the levels of a comparison, which may share units."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask, diagonal, safe_divide, times
from ppi_cli.inference.correction import Corrected
from ppi_cli.inference.design import Units
from ppi_cli.inference.intervals import Studentised, intervals_of
from ppi_cli.inference.means import (
    corrected_means,
    predictors_of,
    warned_of_tails,
)
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import Basis, feature_moments
from ppi_cli.inference.result import Result
from ppi_cli.inference.rivals import Rivals, RivalsResult
from ppi_cli.inference.study import Estimator, Sample, Study

# The weight on the differences' variance. The rest is on the levels' own, which keeps the fit defined
# when systems are identical.
PAIRING = 0.998


@dataclass(frozen=True)
class Pairing:
    """Cells that are the levels of a comparison, and may share clusters within their group."""

    # By cell.
    group: Ints
    level: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.group.max()) + 1, int(self.level.max()) + 1

    def by_level(self, by_cell: Array, empty: float = 0) -> Floats:
        table = np.full((*self.shape, *by_cell.shape[1:]), empty, dtype=float)
        table[self.group, self.level] = by_cell
        return table

    def shared(self, units: Units) -> Units:
        """The units of each group, of which those of its cells are the entries."""
        return Units.of(self.group[units.cells.codes], self.shape[0], units.cluster)

    def side_by_side(self, units: Units, shared: Units, by_unit: Floats | Mask) -> Floats:
        """(shared units, levels, ...), with 0 where a level lacks the cluster."""
        table = np.zeros((shared.runs.size, self.shape[1], *by_unit.shape[1:]))
        table[shared.runs.codes, self.level[units.cells.codes[shared.order]]] = by_unit[shared.order]
        return np.nan_to_num(table, copy=False, posinf=0, neginf=0)

    def slopes(self, units: Units, own: Floats, on_gap: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """Those that minimise the summed variance of all differences, and each unit's leverage on them.

        Separate slopes would add the judge's noise to remove what pairing already cancels. For L levels with
        residual influences r_l = own_l − b_l·gap_l, that sum is in proportion to Σ_units Σ_l Σ_m
        c_lm·r_l·r_m, where c_ll = 1 and otherwise c_lm = −1/(L − 1). Its minimum solves, for every l,

            Σ_m c_lm·(Σ gap_l·gap_mᵀ)·b_m = Σ_m c_lm·Σ gap_l·own_m.

        The blocks with m = l are the inverses of `precision`, so levels that share no cluster get separate
        slopes.
        """
        shared = self.shared(units)
        n_groups, n_levels = self.shape
        width = on_gap.shape[2]
        labels, gaps = (self.side_by_side(units, shared, values[:, 0]) for values in (own, on_gap))
        # From here on, the K auxiliaries of all levels lie end to end.
        gaps, level = gaps.reshape(len(gaps), -1), np.arange(n_levels).repeat(width)
        off_diagonal = -PAIRING / (np.bincount(self.group, minlength=n_groups).clip(2) - PAIRING)
        c = np.where(level[:, None] == np.arange(n_levels), 1.0, off_diagonal[:, None, None])
        within = np.einsum("glij,lm->glimj", self.by_level(np.nan_to_num(precision[:, 0])), np.eye(n_levels))
        within = within.reshape(n_groups, len(level), -1)
        across = shared.cells.gram(gaps, gaps) * np.minimum(c[:, :, level], 0)
        inverse = np.linalg.solve(np.eye(len(level)) + within @ across, within)
        slope = times(inverse, (shared.cells.gram(gaps, labels) * c).sum(axis=2))
        leverage = np.einsum("uk,uk->u", shared.cells.apply(gaps, inverse * c[:, :, level]), gaps)
        # One factor for all of a cluster's levels, so that what they share still cancels.
        by_unit = np.empty(len(own))
        by_unit[shared.order] = shared.runs.spread(leverage / np.maximum(shared.runs.counts - 1, 1))
        return slope.reshape(n_groups, n_levels, 1, width)[self.group, self.level], by_unit[:, None]

    def _gram(self, units: Units, by_unit: Floats) -> Floats:
        shared = self.shared(units)
        table = self.side_by_side(units, shared, by_unit)
        return shared.cells.gram(table, table)

    def rivals(self, mean: Corrected, own: Studentised) -> Rivals:
        """The cells' means by group and level, paired through the clusters that they share."""
        study, shared = mean.all_rows.study, self.shared(mean.units)

        def arranged(by_cell: Floats | float) -> Floats:
            return self.by_level(np.where(study.diagnostics.refused[:, None], np.nan, by_cell)[:, 0], np.nan)

        influence, has_labels = (
            self.side_by_side(mean.units, shared, values)
            for values in (mean.influence[:, 0], mean.all_rows.is_labeled)
        )
        unshared = np.nan_to_num(arranged(mean.pool_covariance[:, 0]))
        covariance = shared.cells.gram(influence, influence)
        if survey := mean.all_rows.survey:
            by_unit, by_stratum = survey.uncentred(mean.influence[:, 0])
            covariance = self._gram(mean.units, by_unit) - self._gram(survey.runs, by_stratum)
        covariance += unshared[:, None] * np.eye(self.shape[1])
        influence *= has_labels * (not study.design.is_plain)
        n_both = shared.cells.gram(has_labels, has_labels)
        n_either = diagonal(n_both)[:, None] + diagonal(n_both)[..., None] - n_both
        # Welch's rule, which for paired levels must not count a shared unit twice.
        variance = arranged(own.variance)
        instability = variance**2 / arranged(own.degrees_of_freedom)
        welch = safe_divide(
            (variance[:, None] + variance[..., None]) ** 2,
            instability[:, None] + instability[..., None],
            np.inf,
        )
        by_units = np.maximum(np.minimum(welch, n_either - 2), 1)
        return Rivals(
            estimate=arranged(own.estimate),
            extent=self.by_level(np.subtract(*mean.support[::-1])[:, 0], np.nan),
            reach=arranged(own.reach),
            tail_skew=arranged(own.tail_skew),
            unmet_shift=arranged(own.unmet_shift),
            uniform_variance=arranged(own.uniform_variance),
            covariance=covariance,
            third_moment=shared.cells.gram(influence**2, influence),
            degrees_of_freedom=welch if study.design.is_plain else by_units,
        )


def comparison_estimator(sample: Sample, basis: Basis, pairing: Pairing) -> Estimator[Moments]:
    predictors = predictors_of(sample, basis)

    def conclude(study: Study, pool: Moments) -> Result:
        means = corrected_means(study, predictors, pool, pairing.slopes)
        intervals = warned_of_tails(study, intervals_of(means.estimates, coarseness=means.coarseness))
        rivals, alone = map(pairing.rivals, means.estimates, intervals, strict=True)
        return RivalsResult(*intervals, means.predictions_only, rivals=replace(rivals, labels_only=alone))

    return Estimator(partial(feature_moments, predictors), conclude)
