"""The share of each class of a categorical label, and which classes could be the most common."""

from dataclasses import replace

import numpy as np

from ppi_cli.inference.arrays import Floats, ratio
from ppi_cli.inference.intervals import Intervals
from ppi_cli.inference.mean.corrected import CorrectedMeans, degrees_of_freedom, studentised
from ppi_cli.inference.mean.differences import EACH_SIDE, Rivals
from ppi_cli.inference.mean.features import Predictors
from ppi_cli.inference.mean.shares import share_intervals
from ppi_cli.inference.result import Result
from ppi_cli.inference.study import Study

SHARE = (0.0, 1.0)


def estimate_classes(study: Study) -> tuple[Result, Rivals]:
    """The label holds class codes, and each category is a prediction of it with a term for every class."""
    labeled = study.labeled
    n_predictions, n_classes = len(labeled.names.categories), labeled.names.categories[0].width
    study.require_units(2 * n_predictions + 1, "a share")
    means = CorrectedMeans(study, Predictors.of(labeled))
    outcomes = (labeled.label[:, None] == np.arange(n_classes)).astype(float)
    chosen = 1 + np.arange(n_classes)[:, None] + n_classes * np.arange(n_predictions)
    corrected, labels_only = means.of(outcomes, chosen, np.ones(study.cells.size))
    general = studentised(study, corrected, SHARE), studentised(study, labels_only, SHARE)
    intervals: tuple[Intervals, Intervals] = general
    if study.is_plain:
        intervals = share_intervals(means, outcomes, chosen, corrected.rank, *general)
    shares = _adding_to_one(general[0].estimate, corrected.variance)
    result = Result(
        replace(intervals[0], estimate=shares),  # type: ignore[type-var]
        intervals[1],
        means.overall_means[:, 1 : 1 + n_classes],
        study.reported_lambda(corrected.slope),
    )
    covariance, freedom = corrected.covariance(EACH_SIDE), degrees_of_freedom(study, corrected)
    return result, Rivals(
        shares, covariance, np.zeros_like(covariance), np.minimum(freedom[:, None], freedom[..., None])
    )


def _adding_to_one(shares: Floats, variances: Floats) -> Floats:
    """Each class has its own correction, which leaves a small excess; the least certain classes absorb it."""
    room = variances * (shares > 0)
    excess = shares.sum(axis=1, keepdims=True) - 1
    shares = np.maximum(shares - excess * ratio(room, room.sum(axis=1, keepdims=True)), 0)
    return ratio(shares, shares.sum(axis=1, keepdims=True))
