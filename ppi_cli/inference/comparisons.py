"""Differences between means that may share units: of the levels of a comparison, or of a label's classes."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask, diagonal, safe_divide, times
from ppi_cli.inference.correction import Corrected, Estimates, correct
from ppi_cli.inference.design import Units
from ppi_cli.inference.intervals import Inverted, Result, Studentised, intervals_of
from ppi_cli.inference.means import (
    FeatureMeans,
    as_share_of_total,
    corrected_means,
    predictors_of,
    warned_of_tails,
)
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import Basis, Predictors, feature_moments
from ppi_cli.inference.rows import UNIT_INTERVAL
from ppi_cli.inference.sequential import ONLY_LOOK, Look
from ppi_cli.inference.simultaneous import Family, square_root
from ppi_cli.inference.study import Estimator, Sample, Study

# Identical systems differ by rounding only; below this relative size, a difference is none.
ROUNDING = 1e-13
# The weight on the differences' variance. The rest is on the levels' own, which keeps the fit defined
# when systems are identical.
PAIRING = 0.998


@dataclass(frozen=True, kw_only=True)
class Rivals:
    """Several means in each group, (groups, levels) with NaN where missing, and (groups, levels, levels).

    The sums of powers of a difference's influences u_a − u_b follow from these, so no pair is formed by unit.
    """

    estimate: Floats
    # Of the values that a mean can have.
    extent: Floats
    # As in each level's own interval.
    reach: Floats
    tail_skew: Floats
    unmet_shift: Floats
    uniform_variance: Floats
    covariance: Floats
    # [a, b] is Σ u_a²·u_b over the labeled units.
    third_moment: Floats
    degrees_of_freedom: Floats
    labels_only: Rivals | None = None

    @classmethod
    def of_terms(cls, found: Studentised, covariance: Floats, extent: float = np.inf) -> Rivals:
        """The terms of one estimate."""
        zeros, freedom = np.zeros_like(found.estimate), found.degrees_of_freedom
        return cls(
            estimate=found.estimate,
            extent=zeros + extent,
            reach=zeros + found.reach,
            tail_skew=zeros,
            unmet_shift=zeros,
            uniform_variance=zeros + found.uniform_variance,
            covariance=covariance,
            third_moment=np.zeros_like(covariance),
            degrees_of_freedom=np.minimum(freedom[:, None], freedom[..., None]),
        )

    def placed(self, groups: Ints, levels: Ints, shape: tuple[int, int]) -> Rivals:
        """At the given places in a larger table, whose other groups and levels have no estimate."""

        def enlarged(values: Array) -> Array:
            axes = [groups, *[levels] * (values.ndim - 1)]
            table = np.full((shape[0], *[shape[1]] * (values.ndim - 1)), np.nan)
            table[np.ix_(*axes)] = values
            return table

        arrays = {name: enlarged(values) for name, values in vars(self).items() if name != "labels_only"}
        return Rivals(
            **arrays, labels_only=self.labels_only and self.labels_only.placed(groups, levels, shape)
        )

    def differences(self, a: Ints, b: Ints) -> Studentised:
        """Each level of `a` minus that of `b`."""
        covariance, third = self.covariance, self.third_moment
        difference = self.estimate[:, a] - self.estimate[:, b]
        unpaired = covariance[:, a, a] + covariance[:, b, b]
        variance = unpaired - 2 * covariance[:, a, b]
        variance[variance < ROUNDING * unpaired] = 0
        difference[np.abs(difference) < ROUNDING * (np.abs(self.estimate[:, a]) + np.sqrt(unpaired))] = 0
        # The levels' tails count by their shares of the variance, and shrink with it where pairing cancels
        # them.
        tail_skew = self.tail_skew * diagonal(covariance)
        return Studentised(
            estimate=difference,
            squares=variance,
            cubes=third[:, a, a] - 3 * third[:, a, b] + 3 * third[:, b, a] - third[:, b, b],
            most_freedom=self.degrees_of_freedom[:, a, b],
            reach=np.maximum(self.reach[:, a], self.reach[:, b]),
            tail_skew=(tail_skew[:, a] - tail_skew[:, b]) * safe_divide(np.sqrt(variance), unpaired**1.5),
            unmet_shift=self.unmet_shift[:, a] - self.unmet_shift[:, b],
            support=(-self.extent[:, a], self.extent[:, a]),
            uniform_variance=self.uniform_variance[:, a] + self.uniform_variance[:, b],
        )

    def result(self, a: Ints, b: Ints) -> Result:
        assert self.labels_only
        differences = self.differences(a, b)
        return Result(differences, self.labels_only.differences(a, b), support=differences.support)

    def family(self, a: Ints, b: Ints, two_sided: bool = True) -> Family:
        """Of those differences that can be estimated."""
        root = square_root(self.covariance)
        return Family.of(
            lambda groups: root[groups][:, a] - root[groups][:, b],
            np.isfinite(self.estimate[:, a] - self.estimate[:, b]),
            two_sided,
        )

    def ranks(self, alpha: float, look: Look, of_all_pairs: Family | None = None) -> tuple[Ints, Ints]:
        """The best and the worst that each level can have, all at once. The highest has the rank 1."""
        n_levels = self.estimate.shape[1]
        b, a = np.triu_indices(n_levels, 1)
        low, high = self.differences(a, b).ends(
            look.tail((of_all_pairs or self.family(a, b)).tail(alpha / 2))
        )
        beats = np.zeros(self.covariance.shape, dtype=bool)
        beats[:, a, b], beats[:, b, a] = low > 0, high < 0
        return 1 + np.count_nonzero(beats, axis=1), n_levels - np.count_nonzero(beats, axis=2)

    def best(self, alpha: float, look: Look = ONLY_LOOK, highest: bool = True) -> Mask:
        """The levels that are not significantly worse than any other; a missing one cannot be ruled out."""
        n_levels = self.estimate.shape[1]
        level, rival = np.divmod(np.arange(n_levels**2), n_levels)
        n_rivals = np.maximum(np.isfinite(self.estimate).sum(axis=1, keepdims=True) - 1, 1)
        low, high = self.differences(level, rival).ends(look.tail(alpha / n_rivals))
        worse = high < 0 if highest else low > 0
        return ~np.any(worse.reshape(-1, n_levels, n_levels), axis=2)


@dataclass(frozen=True)
class RivalsResult(Result):
    rivals: Rivals = field(kw_only=True)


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
        (n_groups, n_levels) = self.shape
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
        return Rivals(
            estimate=arranged(own.estimate),
            extent=self.by_level(np.subtract(*mean.support[::-1])[:, 0], np.nan),
            reach=arranged(own.reach),
            tail_skew=arranged(own.tail_skew),
            unmet_shift=arranged(own.unmet_shift),
            uniform_variance=arranged(own.uniform_variance),
            covariance=covariance,
            third_moment=shared.cells.gram(influence**2, influence),
            degrees_of_freedom=welch
            if study.design.is_plain
            else np.maximum(np.minimum(welch, n_either - 2), 1),
        )


def comparison_estimator(sample: Sample, basis: Basis, pairing: Pairing) -> Estimator[Moments]:
    predictors = predictors_of(sample, basis)

    def conclude(study: Study, pool: Moments) -> Result:
        means = corrected_means(study, predictors, pool, pairing.slopes)
        intervals = warned_of_tails(study, intervals_of(means.estimates, coarseness=means.coarseness))
        rivals, alone = map(pairing.rivals, means.estimates, intervals, strict=True)
        return RivalsResult(*intervals, means.predictions_only, rivals=replace(rivals, labels_only=alone))

    return Estimator(partial(feature_moments, predictors), conclude)


def class_estimator(sample: Sample) -> Estimator[Moments]:
    """Each class is a share, whose auxiliaries are the shares of the rows that are predicted to be in it."""
    labeled, predictors = sample.labeled, Predictors.of(sample.labeled)
    n_predictions, n_classes = len(labeled.names.predicted_classes), len(labeled.outcomes[0].classes)
    sample.require_units(max(2 * n_predictions + 1, 3), "a share")
    # After the ones come the indicators of missing predictions, which serve every class, and then the
    # classes.
    first_class = 1 + len(labeled.rows.predictions)
    own = first_class + np.arange(n_classes)[:, None] + n_classes * np.arange(n_predictions)
    chosen = np.hstack([own, np.tile(np.arange(1, first_class), (n_classes, 1))])

    def conclude(study: Study, pool: Moments) -> Result:
        features = FeatureMeans.of(study, predictors, pool)
        outcomes = (labeled.label[:, None] == np.arange(n_classes)).astype(float)
        linearised = features.linearise(outcomes, chosen, np.ones((1, 1)), UNIT_INTERVAL)
        estimates = Estimates(*map(as_share_of_total, correct(linearised)))
        predicted = safe_divide(study.total_weight, study.predicted_weight, np.nan)[:, None]
        result = class_result(
            estimates.corrected,
            *intervals_of(estimates, coarseness=1.0),
            features.on_all[:, own[:, 0]] * predicted if n_predictions else None,
        )
        return replace(result, lambda_=study.reported_lambda(estimates.corrected.slope))

    return Estimator(partial(feature_moments, predictors), conclude)


def class_result(
    classes: Corrected, found: Studentised, labels_only: Studentised, predictions_only: Floats | None
) -> RivalsResult:
    shares, covariance = _adding_to_one(found.estimate, found.variance), classes.covariance
    return RivalsResult(
        Inverted(shares, found.variance, found.ends),
        labels_only,
        predictions_only,
        support=classes.support,
        covariance=covariance,
        rivals=Rivals.of_terms(replace(found, estimate=shares), covariance, extent=1.0),
    )


def _adding_to_one(shares: Floats, variances: Floats) -> Floats:
    """Each class has its own correction, which leaves a small excess; the least certain classes absorb it."""
    room = variances * (shares > 0)
    excess = shares.sum(axis=1, keepdims=True) - 1
    shares = np.maximum(shares - excess * safe_divide(room, room.sum(axis=1, keepdims=True)), 0)
    return safe_divide(shares, shares.sum(axis=1, keepdims=True))
