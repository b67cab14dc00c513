"""Means of outcomes, corrected by the means of whatever every row has; and ratios of two of them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ppi_cli.inference import small_sample
from ppi_cli.inference.all_rows import AllRows, Auxiliaries
from ppi_cli.inference.arrays import Floats, Ints, dependent_columns, safe_divide
from ppi_cli.inference.correction import Corrected, Estimates, Linearised, Support, correct, transform
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.intervals import USUAL_TAIL, Studentised, interval, intervals_of, warn_of_shift
from ppi_cli.inference.missing import FLAG
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import Basis, Features, Predictors, feature_moments, known_moments
from ppi_cli.inference.result import Result
from ppi_cli.inference.rows import UNBOUNDED
from ppi_cli.inference.slopes import SlopeFit, separate_slopes
from ppi_cli.inference.study import Estimator, Sample, Study

# Cochran's rule: a mean is far from normal once the labels' skewness exceeds this times √n.
SKEWED = 0.2


@dataclass(frozen=True)
class FeatureMeans:
    """The means of m features, the first of which is 1, on the labeled rows and on all rows: (cells, m)."""

    study: Study
    # (labeled rows, m)
    features: Floats
    on_labeled: Floats
    on_all: Floats
    total_weight: Floats
    all_rows: AllRows

    @classmethod
    def of(cls, study: Study, features: Features, pool: Moments) -> Self:
        values = (matrix := features(study.labeled.rows)).dense()
        scores = values * study.labeled.weight[:, None]
        totals = study.by_cell.sum(pool.sums) + study.cells.sum(scores)
        return cls(
            study=study,
            features=values,
            on_labeled=study.cells.mean(values, study.inclusion.weight),
            on_all=totals / totals[:, :1],
            total_weight=totals[:, 0],
            all_rows=AllRows.of(study, matrix, (study.labeled.weight,), pool),
        )

    def linearise(
        self,
        outcomes: Floats,
        chosen: Ints,
        disagreement: Floats,
        support: Support = UNBOUNDED,
        multiplier: Floats | float = 1.0,
    ) -> Linearised:
        """The weighted means of `outcomes`, (labeled rows, J), with the features `chosen`, (cells, J, K).

        A row's influence on a mean is its share of the weight times its deviation from that mean. A change
        in its label moves its outcomes by `multiplier` times as much.
        """
        study, cells, weight = self.study, self.study.cells, self.study.inclusion.weight
        share = cells.shares(weight)
        # The textbook takes all units to have the same leverage.
        leverage = (
            cells.spread(1 / study.units.cells.sizes) if study.design.is_plain else study.units.shared(share)
        )
        adjusted_share = safe_divide(share, (1 - leverage) ** small_sample.UNBIASED)
        # With no predictor, the ones stand in: they have no gap.
        chosen = chosen if chosen.shape[-1] else np.zeros(1, dtype=int)
        chosen = np.broadcast_to(chosen, (cells.size, outcomes.shape[1], chosen.shape[-1]))
        cell = np.arange(cells.size)[:, None, None]
        on_labeled, on_all = self.on_labeled[cell, chosen], self.on_all[cell, chosen]
        features = self.features[np.arange(cells.n_rows)[:, None, None], cells.spread(chosen)]
        projection = (chosen[..., None] == np.arange(self.features.shape[1])).astype(float)
        projection[..., 0] -= on_all
        deviations = cells.centred(outcomes, weight)
        return Linearised(
            estimate=(outcomes - deviations)[cells.starts],
            influence=adjusted_share[:, None] * deviations,
            leverage=share,
            leverage_power=small_sample.UNBIASED,
            sensitivity=share[:, None] * multiplier,
            disagreement=disagreement,
            auxiliaries=Auxiliaries(
                gap=on_labeled - on_all,
                influence=adjusted_share[:, None, None] * (features - cells.spread(on_labeled)),
                projection=projection / self.total_weight[:, None, None, None],
                all_rows=self.all_rows,
            ),
            support=support,
        )


@dataclass(frozen=True)
class Means:
    """The corrected mean of each outcome of the study."""

    estimates: Estimates
    # (cells, outcomes)
    coarseness: Floats
    # (cells, features but the first): over the rows that have the first prediction.
    predicted: Floats

    @property
    def predictions_only(self) -> Floats | None:
        has_predictions = self.estimates.corrected.all_rows.study.labeled.outcomes[0].predictions
        return self.predicted[:, :1] if has_predictions else None


def as_share_of_total(mean: Corrected) -> Corrected:
    """A total is the mean μ times the sum of the weights W. In a survey W is random too, and so on the
    mean's scale a row of weight w has the further influence μ·w/W.
    """
    study, survey = mean.all_rows.study, mean.all_rows.survey
    if not (study.design.total and survey):
        return mean
    cells, n_units = study.cells, survey.runs.cells.sum(survey.n_present)
    # The survey's own inflation expects influences to have this one.
    per_weight = mean.estimate * (np.sqrt(n_units / (n_units - 1)) / study.population_size)[:, None]
    has_pool, projection = (study.n_unlabeled > 0)[:, None], np.zeros_like(mean.projection)
    projection[..., 0] = per_weight * has_pool
    moved = mean.moved(cells.spread(per_weight * ~has_pool) * study.inclusion.weight[:, None], projection)
    return replace(moved, support=(np.where(np.less(mean.support[0], 0), -np.inf, 0.0), np.inf))


def predictors_of(sample: Sample, basis: Basis) -> Predictors:
    predictors = Predictors.of(sample.labeled, basis)
    # With fewer than two labels for each term, the fitted coefficients add more noise than they remove.
    n_terms = len(predictors.names) - len(sample.pool.filler.flagged)
    sample.require_units(max(2 * n_terms + 1, 3), "a mean" if n_terms < 2 else f"a mean with {n_terms} terms")
    return predictors


def corrected_means(
    study: Study,
    predictors: Predictors,
    pool: Moments,
    fit_slopes: SlopeFit = separate_slopes,
    least_disagreement: Floats | float = 0.0,
) -> Means:
    outcomes = study.labeled.outcomes
    features = FeatureMeans.of(study, predictors, pool)
    is_level = predictors.is_level
    if not study.labeled.names.has_rare_levels:
        in_labeled, in_all = (means[:, is_level] > 0 for means in (features.on_labeled, features.on_all))
        study.refuse_unlabeled_levels(study.labeled.names.level_terms, in_labeled, in_all)
    scales = [small_sample.scale_of(study, outcome) for outcome in outcomes]
    is_share, disagreement, coarseness = map(np.column_stack, zip(*scales, strict=True))
    disagreement[:, 0] = np.maximum(disagreement[:, 0], least_disagreement)
    low, high = np.array([each.support for each in outcomes]).T
    linearised = features.linearise(
        np.column_stack([outcome.observed for outcome in outcomes]),
        chosen=np.arange(1, len(is_level)),
        disagreement=disagreement,
        support=(np.where(is_share, 0.0, low), np.where(is_share, 1.0, high)),
    )
    estimates = Estimates(*map(as_share_of_total, correct(linearised, fit_slopes)))
    _warn_of_redundant(features, predictors, estimates.corrected.rank[:, 0])
    # A filled gap lies at the origin, so it adds nothing to the sum.
    predicted = features.on_all[:, 1 : 1 + predictors.origin.shape[1]].copy()
    predicted[:, :1] *= safe_divide(study.total_weight, study.predicted_weight, np.nan)[:, None]
    return Means(estimates, coarseness, predicted + predictors.origin[study.by_cell.starts])


def mean_estimator(sample: Sample, basis: Basis, known_means: Floats | None = None) -> Estimator[Moments]:
    predictors = predictors_of(sample, basis)

    def conclude(study: Study, pool: Moments) -> Result:
        if known_means is not None:
            pool = known_moments(study.labeled, predictors, known_means)
        means = corrected_means(study, predictors, pool)
        corrected = means.estimates.corrected
        return Result(
            *warned_of_tails(study, intervals_of(means.estimates, coarseness=means.coarseness)),
            predictions_only=means.predictions_only,
            lambda_=study.reported_lambda(corrected.slope),
            support=corrected.support,
        )

    return Estimator(partial(feature_moments, predictors), conclude, predicts_from_covariates=True)


def ratio_estimator(sample: Sample, basis: Basis) -> Estimator[Moments]:
    """R = ȳ/d̄ for the outcomes (y, d). Its influences are those of the mean of (y − R·d)/d̄."""
    predictors = predictors_of(sample, basis)

    def conclude(study: Study, pool: Moments) -> Result:
        means = corrected_means(study, predictors, pool, least_disagreement=small_sample.ratio_error(study))
        per = study.labeled.outcomes[1]
        low, high = interval(*means.estimates, means.coarseness).ends(USUAL_TAIL)
        study.diagnostics.refuse("zero-denominator", (low[:, 1] <= 0) & (high[:, 1] >= 0), per=per.name)

        def ratio(of: Corrected) -> Corrected:
            above, below = np.hsplit(np.clip(of.estimate, *of.support), 2)
            jacobian = np.stack([1 / below, -above / below**2], axis=2)
            is_positive = (np.asarray(of.support[0])[:, :1] >= 0) & (below > 0)
            return transform(of, above / below, jacobian, (np.where(is_positive, 0.0, -np.inf), np.inf))

        ratios = Estimates(*map(ratio, means.estimates))
        predicted = means.predicted[:, :1] / means.predicted[:, per.predictions]
        is_predicted = (study.predicted_weight == study.total_weight) & (means.predictions_only is not None)
        return Result(
            *warned_of_tails(study, intervals_of(ratios)),
            predictions_only=np.where(is_predicted[:, None], predicted, np.nan),
            support=ratios.corrected.support,
        )

    return Estimator(partial(feature_moments, predictors), conclude, predicts_from_covariates=True)


def warned_of_tails(
    study: Study, intervals: tuple[Studentised, Studentised]
) -> tuple[Studentised, Studentised]:
    corrected, alone = intervals
    skewness = (safe_divide(alone.cubes, alone.squares**1.5) * (alone.tail_skew != 0))[:, 0]
    study.diagnostics.warn(
        "skewed-labels",
        np.abs(skewness) > np.maximum(SKEWED, 3 * np.sqrt(6) / study.units.cells.sizes),
        side=np.where(skewness > 0, "above", "below"),
    )
    warn_of_shift(study, corrected)
    return intervals


def _warn_of_redundant(features: FeatureMeans, predictors: Predictors, rank: Ints) -> None:
    study, pool = features.study, features.all_rows.pool
    # A level or a gap that a cell lacks is nothing that the user gave it.
    names = ("", *predictors.names)
    is_indicator = predictors.is_level | [name.endswith(FLAG) for name in names]
    # Nor is the column of --per, if it is among the predictors already.
    is_word = np.isin(names, [*study.labeled.names.indicators])
    is_repeat = [name in names[:at] for at, name in enumerate(names)]
    absent = is_word | is_indicator & (features.on_all == 0) | is_repeat

    def redundant(cell: int) -> str:
        values = features.features[study.cells.codes == cell]
        gram = study.by_cell.sum(pool.squares)[cell] + values.T @ values
        return listed(predictors.names, (dependent_columns(gram) & ~absent[cell])[1:])

    lacks_rank = rank < len(predictors.names) - absent.sum(axis=1)
    has_pool, has_one_stratum = study.by_cell.sum(pool.count) > 0, study.by_cell.sizes == 1
    study.diagnostics.warn(
        "redundant-predictor", lacks_rank & has_pool & has_one_stratum, predictors=redundant
    )
