"""The default method's interval, from the sums of the units' influences."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ppi_cli.inference import small_sample
from ppi_cli.inference.arrays import Floats, safe_divide
from ppi_cli.inference.correction import Corrected, Estimates, Support
from ppi_cli.inference.rows import UNBOUNDED
from ppi_cli.inference.segments import Segments, sort_codes
from ppi_cli.inference.study import Study

# The chance that each end of an interval misses: α/2 for an ordinary two-sided one.
Tail = Floats | float
Ends = tuple[Floats, Floats]
# Past this, the first-order effect of leverage on the variance means nothing.
MOST_EXCESS = 0.5
USUAL_TAIL = 0.025
NEARLY_OPEN = 1e-9
# In standard errors: a shift that makes the interval half as wide again.
LARGE_SHIFT = 4 / 3


@dataclass(frozen=True)
class Studentised:
    """A score interval: an end lies at the distance δ at which δ² = t²·(the variance if it were the truth),

        squares + unseen·reach² + skew·δ − curvature·δ².

    It is a function of sums over the units of their influences u. With only the first two fields it is
    normal; for a share from labels alone it is nearly Wilson's.
    """

    estimate: Floats
    # Σu²
    squares: Floats
    # Σu³ over the labeled units, and the variance of their Σu² that does not go with the estimate's error.
    cubes: Floats | float = 0.0
    instability: Floats | float = 0.0
    most_freedom: Floats | float = np.inf
    # For a share, whose variance is θ(1 − θ)/n, these are 1 and 1/n.
    coarseness: Floats | float = 0.0
    curvature: Floats | float = 0.0
    # The share of the skew that shortens the other arm.
    short_side: Floats | float = small_sample.SHORT_SIDE
    # What the model says of how fast the variance grows with the term, as a share of it.
    growth: Floats | float = 0.0
    # For what the sample may have missed: see `small_sample`. The sign of the last two is their side.
    reach: Floats | float = 0.0
    unseen: Floats | float = 0.0
    tail_skew: Floats | float = 0.0
    unmet_shift: Floats | float = 0.0
    # The share of Σu² that is due to leverage.
    excess: Floats | float = 0.0
    support: Support = UNBOUNDED
    uniform_variance: Floats | float = np.nan

    @cached_property
    def variance(self) -> Floats:
        """As it is reported: with what the shortest arm and the shift add to the width at 95%."""
        z = -ndtri(USUAL_TAIL)
        return (
            np.maximum(np.sqrt(self._at_estimate), z * self.reach) + np.abs(self.unmet_shift) / (2 * z)
        ) ** 2

    @cached_property
    def degrees_of_freedom(self) -> Floats:
        """Satterthwaite's. A variance that follows from the mean costs none."""
        satterthwaite = safe_divide(2 * self._at_estimate**2, self.instability * (self.squares > 0), np.inf)
        return safe_divide(
            np.minimum(np.maximum(satterthwaite, 2), self.most_freedom), 1 - self.coarseness, np.inf
        )

    @property
    def variance_error(self) -> Floats:
        """The standard error of the variance, as a share of it."""
        foreseen = safe_divide(self.cubes**2, self.squares)
        return safe_divide(np.sqrt(np.maximum(self.instability, 0) + foreseen + self.reach**4), self.variance)

    def resized(self, factor: Floats, n_missed: Floats) -> Self:
        """What `factor` times as many such rows would give, with `n_missed` more disagreements."""
        before, after = (np.minimum(self.excess / times, MOST_EXCESS) for times in (1, factor))
        return replace(
            self,
            squares=self.squares / factor * (1 - before) / (1 - after),
            cubes=self.cubes / factor**2,
            instability=self.instability / factor**3,
            most_freedom=np.maximum((self.most_freedom + 2) * factor - 2, 1),
            curvature=self.curvature / factor,
            reach=self.reach / factor,
            unseen=self.unseen + n_missed,
            tail_skew=self.tail_skew / factor,
            # This is the luck of these very rows.
            unmet_shift=self.unmet_shift * np.minimum(factor, 1 / factor) ** 2,
            excess=self.excess / factor,
            uniform_variance=self.uniform_variance / factor,
        )

    def tilted(self, slope: Floats) -> Self:
        """With a variance that grows by a further `slope` for each unit by which the term is higher."""
        return replace(self, growth=self.growth + safe_divide(slope, self._at_estimate))

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        """The terms of several, side by side. The support must be that of every term."""
        sums: dict[str, Any] = {
            name: np.hstack([np.broadcast_to(getattr(each, name), each.estimate.shape) for each in blocks])
            for name in (field.name for field in fields(cls) if field.name != "support")
        }
        return replace(blocks[0], **sums)

    def of_terms(self, terms: list[int]) -> Self:
        """The support must be that of every term."""
        sums: dict[str, Any] = {
            each.name: np.broadcast_to(getattr(self, each.name), self.estimate.shape)[:, terms]
            for each in fields(self)
            if each.name != "support"
        }
        return replace(self, **sums)

    def ends(self, tail: Tail) -> Ends:
        t = -stdtrit(self.degrees_of_freedom, tail)
        # A variance that grows faster than δ² leaves the interval open.
        squared = t**2 / np.maximum(1 + self.curvature * t**2, NEARLY_OPEN)

        def end(side: int) -> Floats:
            lean = squared * self._skew(side * np.sign(t)) / 2
            arm = np.sign(t) * (np.sqrt(squared * self._at_estimate + lean**2) + lean) + self._shift(side)
            # Wilson's bound, had none of the rows that could move the estimate this way done so.
            shortest = ndtri(tail) ** 2 * self._reach(side)
            shortest = shortest / (1 + safe_divide(shortest, self._room(side), np.inf))
            return np.clip(
                self.estimate + side * np.where(t > 0, np.maximum(arm, shortest), arm), *self.support
            )

        return end(-1), end(1)

    def p_values(self, null: Floats | float) -> Ends:
        def tail(side: int, near: Floats | float, far: Floats | float) -> Floats:
            distance = side * (null - self.estimate)
            arm = distance - self._shift(side)
            variance = (
                self._at_estimate + np.abs(arm) * self._skew(side * np.sign(arm)) - self.curvature * arm**2
            )
            t = np.where(variance > 0, arm / np.sqrt(np.abs(variance)), np.where(arm > 0, np.inf, -np.inf))
            least = distance * self._reach(side) * (1 - safe_divide(distance, self._room(side), 1.0))
            unseen = np.where(distance > 0, ndtr(-safe_divide(distance, np.sqrt(least), np.inf)), 0)
            found = np.maximum(stdtr(self.degrees_of_freedom, -t), unseen)
            # Ends are kept inside the support, so a null outside it is excluded at every level.
            return np.where(side * (null - near) > 0, 0.0, np.where(side * (null - far) <= 0, 1.0, found))

        return tail(-1, *self.support), tail(1, *self.support[::-1])

    @cached_property
    def _at_estimate(self) -> Floats:
        return self.squares + self.unseen * self.reach**2

    def _skew(self, side: Floats | int) -> Floats:
        """How fast the variance grows as the estimate moves to that side."""
        skew = side * safe_divide(self.cubes, self._at_estimate)
        seen = np.maximum(skew, self.short_side * skew) + np.maximum(side * self.tail_skew, 0)
        return seen + side * self.growth * self._at_estimate

    def _shift(self, side: int) -> Floats:
        return np.maximum(side * self.unmet_shift, 0)

    def _reach(self, side: int) -> Floats:
        """Disagreements that were seen on the other side make unseen ones on this side matter less."""
        return np.maximum(self.reach + np.minimum(self._skew(side), 0), 0)

    def _room(self, side: int) -> Floats:
        return side * (self.support[side > 0] - self.estimate)


def no_interval(shape: tuple[int, ...]) -> Studentised:
    return Studentised(np.full(shape, np.nan), np.full(shape, np.nan))


def intervals_of(
    estimates: Estimates, coarseness: Floats | float = 0.0, of_terms: tuple[Floats, Floats] | None = None
) -> tuple[Studentised, Studentised]:
    """With predictions, and from labels alone."""
    corrected, labels_only = (
        interval(each, estimates.labels_only, coarseness, of_terms) for each in estimates
    )
    return corrected, labels_only


def interval(
    estimate: Corrected,
    labels_only: Corrected,
    coarseness: Floats | float = 0.0,
    of_terms: tuple[Floats, Floats] | None = None,
) -> Studentised:
    """A regression gives `of_terms`: the most degrees of freedom, and the share of the skew that counts."""
    study, n_units = estimate.all_rows.study, np.maximum(estimate.n_units, 1)
    textbook = Studentised(
        np.clip(estimate.estimate, *estimate.support),
        estimate.variance,
        support=estimate.support,
        uniform_variance=_uniform_variance(labels_only),
    )
    if study.design.is_plain:
        return textbook
    (squares, cubes, fourths), (of_labels, label_cubes, _) = estimate.power_sums, labels_only.power_sums
    unexplained = np.minimum(safe_divide(squares, of_labels, 1.0), 1)
    most_freedom, trust = of_terms or (small_sample.mean_freedom(study, n_units, estimate.rank), 1.0)
    most_freedom = np.minimum(most_freedom, _strata_freedom(estimate))
    free_share = np.ones_like(squares)
    cells, label_influence = labels_only.labeled
    if survey := estimate.all_rows.survey:
        free_share = cells.mean(survey.free_share[estimate.all_rows.is_labeled])[:, None]
        most_freedom = np.minimum(most_freedom, small_sample.survey_freedom(study, free_share))
        uncentred = estimate.all_rows.uncentred(labels_only.by_row)[estimate.all_rows.is_labeled]
        label_influence = small_sample.before_centring(cells, label_influence, uncentred)
        skewness = safe_divide(cells.sum(label_influence**3), of_labels**1.5)
        cubes = cubes + small_sample.skew_lost_to_centring(free_share) * skewness * squares**1.5
    trust = trust * small_sample.skew_beside_t(most_freedom)
    cubes = trust * cubes
    # Unlabeled rows are as skewed as the labels, on the scale of their own smaller influence.
    pool_skew = trust * safe_divide(label_cubes, of_labels) * (1 - study.unlabeled_share)[:, None]
    # A coarse scale has no tails, and its mean fixes its variance. A cluster's mean is on a finer scale.
    coarseness = coarseness * free_share * (study.units.cells.sizes / study.n_labeled)[:, None]
    of_tail = small_sample.tail_skew(cells, label_influence, unexplained, most_freedom)
    return replace(
        textbook,
        cubes=cubes + pool_skew * (estimate.variance - squares),
        instability=safe_divide(fourths - squares**2 / n_units - safe_divide(cubes**2, squares), free_share),
        most_freedom=most_freedom,
        coarseness=coarseness,
        curvature=coarseness * small_sample.curvature(study.label_variance[:, None], unexplained),
        short_side=small_sample.short_side(study, coarseness, unexplained),
        reach=estimate.reach,
        unseen=small_sample.unseen_disagreements(unexplained, study) * (of_terms is None),
        tail_skew=(1 - coarseness) * trust * of_tail,
        unmet_shift=(1 - coarseness) * estimate.unmet_shift,
        excess=safe_divide(
            estimate.units.cells.inner(estimate.influence, estimate.excess * estimate.influence), squares
        ),
    )


def _uniform_variance(labels_only: Corrected) -> Floats:
    """A row with the share s of the weight has the influence s·z, and one label has the variance Σ s·z².

    Like any reported variance, it is no less than its shortest arm implies.
    """
    study, by_row = labels_only.all_rows.study, labels_only.by_row
    n, weight = study.n_labeled[:, None], study.inclusion.weight
    variance = study.cells.inner(by_row, by_row / study.cells.shares(weight)[:, None]) / n
    reach = labels_only.reach * study.units.effective_number(weight)[:, None] / n
    return variance if study.design.is_plain else np.maximum(variance, (ndtri(USUAL_TAIL) * reach) ** 2)


def warn_of_shift(study: Study, found: Studentised) -> None:
    is_large = np.abs(found.unmet_shift) > LARGE_SHIFT * np.sqrt(found.variance)
    study.diagnostics.warn("outlying-predictions", np.any(is_large, axis=1))


def _strata_freedom(estimate: Corrected) -> Floats | float:
    all_rows, by_cell = estimate.all_rows, estimate.all_rows.study.by_cell
    if by_cell.n_rows == by_cell.size:
        return np.inf
    stratum = all_rows.stratum[all_rows.is_labeled]
    order, strata = sort_codes(stratum, by_cell.n_rows), Segments.of_codes(stratum, by_cell.n_rows)
    spare_units = strata.sum(1 - estimate.excess[all_rows.is_labeled][order]) - 1
    squares = strata.sum(estimate.labeled[1][order] ** 2)
    return np.minimum(
        small_sample.strata_freedom(by_cell, estimate.variance, squares, spare_units),
        # By chance a few labels can show little spread, but their stratum's predictions do not hide it.
        small_sample.strata_freedom(by_cell, np.ones(1), all_rows.stratum_shares[:, None], spare_units),
    )
