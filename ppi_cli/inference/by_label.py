"""Labeled rows that were chosen by their label, and so show only how predictions behave within each class.

The shares π of the K classes among the unlabeled rows solve Σ_k π_k·(mean prediction in class k) = the pool's
mean prediction. To solve it, the predictions are combined into scores h_k whose labeled mean is 1 in class k
and 0 in every other; π_k is then the pool's mean of h_k. With one prediction f and two classes,

    h = (f − f̄ among 0s) / (f̄ among 1s − f̄ among 0s),

which is Rogan and Gladen's correction.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.special import chdtri, ndtri

from ppi_cli.inference import small_sample
from ppi_cli.inference.all_rows import REDUNDANT, AllRows, Auxiliaries
from ppi_cli.inference.arrays import Floats, Ints, Mask, safe_divide, standardised, times
from ppi_cli.inference.classes import class_result
from ppi_cli.inference.correction import Corrected, Linearised, uncorrected
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.intervals import Studentised, interval, no_interval
from ppi_cli.inference.matrix import Matrix
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import Features, Predictors, feature_moments
from ppi_cli.inference.result import Result
from ppi_cli.inference.rows import UNIT_INTERVAL
from ppi_cli.inference.screening import REFUSAL_RATE
from ppi_cli.inference.study import Estimator, Sample, Study

# How often a prediction that knows nothing is taken for better than chance.
CHANCE_RATE = 0.05
# One label shows nothing of how a class's predictions vary.
FEWEST_IN_CLASS = 2


@dataclass(frozen=True, kw_only=True)
class ByLabel:
    study: Study
    # (labeled rows, K): 1 for the row's own class.
    member: Floats
    # By labeled row: its share of its class's weight.
    within: Floats
    # (labeled rows, m), and the pool's means, (cells, m).
    features: Floats
    on_pool: Floats
    # (cells, m, K): turns features into the scores h. Also how many features are not redundant.
    to_scores: Floats
    rank: Ints
    all_rows: AllRows

    @classmethod
    def of(cls, study: Study, features: Features, pool: Moments) -> Self:
        """Of all scores with the right means in each class, these have the least variance."""
        labeled, cells, classes = study.labeled, study.cells, study.labeled.outcomes[0].classes or ("0", "1")
        member = 1.0 * (labeled.label[:, None] == np.arange(len(classes)))
        is_scarce = cells.sum(member) < FEWEST_IN_CLASS
        study.diagnostics.refuse(
            "too-few-labels:class",
            is_scarce.any(axis=1),
            classes=lambda cell: listed(classes, is_scarce[cell]),
        )
        within = cells.shares(member * labeled.weight[:, None]).sum(axis=1)
        values, totals = features(labeled.rows).dense(), study.by_cell.sum(pool.sums)
        class_means = cells.gram(values, member * within[:, None])
        gram, factors = standardised(cells.gram(values, values * labeled.weight[:, None]))
        directions = (factors * np.linalg.pinv(gram, REDUNDANT, hermitian=True)) @ class_means
        return cls(
            study=study,
            member=member,
            within=within,
            features=values,
            on_pool=safe_divide(totals, totals[:, :1]),
            to_scores=directions @ np.linalg.pinv(np.nan_to_num(class_means.swapaxes(1, 2) @ directions)),
            rank=np.linalg.matrix_rank(gram * (factors > 0), REDUNDANT, hermitian=True),
            all_rows=AllRows.of(study, Matrix(study.cells, values), (np.zeros(len(values)),), pool),
        )

    @cached_property
    def scores(self) -> Floats:
        return self.study.cells.apply(self.features, self.to_scores)

    @cached_property
    def explained(self) -> Floats:
        """(cells, K): the squared correlation of each class with its score."""
        cells, weight = self.study.cells, self.study.labeled.weight
        shared, of_class, of_score = (
            cells.mean(cells.centred(one, weight) * other, weight)
            for one, other in ((self.member, self.scores), (self.member,) * 2, (self.scores,) * 2)
        )
        return safe_divide(shared**2, of_class * of_score)

    @cached_property
    def is_chance(self) -> Mask:
        """By cell: the predictions may not tell some class from the others. This is Pearson's test."""
        freedom = self.rank - self.member.shape[1] + 1
        statistic = self.study.units.effective_number(self.study.labeled.weight) * self.explained.min(axis=1)
        return (freedom < 1) | (statistic < chdtri(np.maximum(freedom, 1), CHANCE_RATE))

    @cached_property
    def has_shares(self) -> Mask:
        return (self.study.n_unlabeled > 0) & ~self.is_chance

    @cached_property
    def solution(self) -> Floats:
        """π, which chance can put outside 0 to 1. Where it is unknown, equal shares stand in."""
        solved = times(self.to_scores.swapaxes(1, 2), self.on_pool)
        return np.where(self.has_shares[:, None], solved, 1 / self.member.shape[1])

    @cached_property
    def shares(self) -> Floats:
        """The nearest possible π, kept above 0 so that every class's rates still count."""
        inside = np.maximum(self.solution, REDUNDANT**0.5)
        return inside / inside.sum(axis=1, keepdims=True)

    @cached_property
    def weight(self) -> Floats:
        """By labeled row: its share of the population."""
        return self.within * self.study.cells.dot(self.member, self.shares)

    @cached_property
    def class_reach(self) -> Floats:
        """(cells, K): the share of the population for which one labeled row of that class stands."""
        return self.shares * self.study.cells.sum(self.member * self.within[:, None] ** 2)

    def means(self, outcomes: Floats) -> tuple[Corrected, Floats]:
        """Σ_k π_k·z̄_k for each outcome z. With g = Σ_k h_k·z̄_k, that is the pool's mean of g plus the
        weighted mean of z − g, from which the influences follow. Also gives g on the labeled rows.
        """
        cells = self.study.cells
        class_means = self.study.cells.gram(self.member * self.within[:, None], outcomes)
        to_fitted = self.to_scores @ class_means
        fitted = np.where(
            cells.spread(self.has_shares)[:, None],
            cells.apply(self.features, to_fitted),
            cells.apply(self.member, class_means),
        )
        estimate = times(class_means.swapaxes(1, 2), self.shares)
        projection = to_fitted.swapaxes(1, 2).copy()
        projection[..., 0] -= times(projection, self.on_pool)
        pool_weight = self.study.by_cell.sum(self.all_rows.pool.sums[:, 0])
        projection *= safe_divide(self.has_shares, pool_weight)[:, None, None]
        found = self._with_influence(estimate, self.weight[:, None] * (outcomes - fitted))
        return found.moved(0 * outcomes, projection), fitted

    def divisors(self) -> Corrected:
        """For each class, the mean of its score there less that in the others, which is 1."""
        odds = safe_divide(self.weight[:, None], self.study.cells.spread(1 - self.shares))
        contrast = np.where(self.member > 0, self.within[:, None], -odds)
        return self._with_influence(np.ones_like(self.shares), contrast * (self.scores - self.member))

    def _with_influence(self, estimate: Floats, influence: Floats) -> Corrected:
        study = self.study
        of_unit: Floats = study.units.shared(study.cells.shares(study.labeled.weight))
        leverage = np.maximum(self.within, of_unit)
        return uncorrected(
            Linearised(
                estimate=estimate,
                influence=safe_divide(influence, (1 - leverage[:, None]) ** small_sample.UNBIASED),
                leverage=leverage,
                leverage_power=small_sample.UNBIASED,
                sensitivity=0 * influence,
                disagreement=0 * estimate,
                auxiliaries=Auxiliaries.none(self.all_rows, estimate.shape[1]),
                support=UNIT_INTERVAL,
            )
        )


def by_label_estimator(sample: Sample) -> Estimator[Moments]:
    predictors, rows = Predictors.of(sample.labeled), sample.labeled.rows
    sample.require_units(2 * (len(rows.predictions) + len(rows.predicted_classes)) + 2, "a share")

    def conclude(study: Study, pool: Moments) -> Result:
        study.diagnostics.refuse("no-population:by-label", study.n_unlabeled == 0)
        design = ByLabel.of(study, predictors, pool)
        study.diagnostics.refuse("chance-prediction", design.is_chance)
        # A prediction that changes sides moves its score by about 1/correlation.
        reach = design.class_reach.max(axis=1, keepdims=True) / np.sqrt(design.explained)
        shares = replace(design.means(design.member)[0], estimate=design.solution, reach=reach)
        # Verdicts are coarse: their mean in a class fixes their variance there.
        is_coarse = all(len(np.unique(values)) <= 3 for values in sample.rows_as_given.predictions)
        found = interval(shares, shares, 1.0 * is_coarse)
        if not study.design.is_plain:
            unseen = is_coarse * small_sample.unseen_in_classes(design.class_reach[:, None])
            found = _fieller(replace(found, unseen=unseen), shares, design.divisors())
        is_beyond = np.abs(design.solution - found.estimate) > -ndtri(REFUSAL_RATE) * np.sqrt(found.variance)
        study.diagnostics.refuse("samples-differ:by-label", is_beyond.any(axis=1))
        # Labels alone say nothing of the shares.
        uniform = design.shares * (1 - design.shares) / study.n_labeled[:, None]
        nothing = replace(no_interval(uniform.shape), uniform_variance=uniform)
        if study.labeled.outcomes[0].classes:
            return class_result(
                shares, found, nothing, design.on_pool[:, predictors.is_level][:, : design.member.shape[1]]
            )
        trusting = design.on_pool[:, 1:2] + predictors.origin[:, :1]
        return Result(found.of_terms([1]), nothing.of_terms([1]), trusting, support=UNIT_INTERVAL)

    return Estimator(partial(feature_moments, predictors), conclude)


def _fieller(found: Studentised, shares: Corrected, divisors: Corrected) -> Studentised:
    """A share is a ratio. Were it δ higher, its influences would be u − δ·d, with d those of its divisor."""
    tilted = found.tilted(-2 * shares.covariance_with(divisors))
    return replace(tilted, curvature=found.curvature - divisors.variance)
