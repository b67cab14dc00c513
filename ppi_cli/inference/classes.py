"""The shares of a label's classes."""

from dataclasses import replace
from functools import partial

import numpy as np

from ppi_cli.inference.arrays import Floats, safe_divide
from ppi_cli.inference.correction import Corrected, Estimates, correct
from ppi_cli.inference.intervals import Studentised, intervals_of
from ppi_cli.inference.means import (
    FeatureMeans,
    as_share_of_total,
)
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import Predictors, feature_moments
from ppi_cli.inference.result import Inverted, Result
from ppi_cli.inference.rivals import Rivals, RivalsResult
from ppi_cli.inference.rows import UNIT_INTERVAL
from ppi_cli.inference.study import Estimator, Sample, Study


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
