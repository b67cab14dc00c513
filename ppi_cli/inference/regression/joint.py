"""Whether a whole vector of coefficients lies in the joint confidence set.

At the true coefficients every coordinate of the score has mean zero. Each mean is estimated like any
other, with the predictions' score as its auxiliary, and the tests share the error rate equally.
"""

from dataclasses import dataclass, replace

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal, ratio
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.matrix import Matrix, numeric_block
from ppi_cli.inference.mean.corrected import CorrectedMeans, studentised
from ppi_cli.inference.mean.features import pool_moments
from ppi_cli.inference.regression.models import Model
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.study import Study


@dataclass(frozen=True)
class _NullScores:
    model: Model
    terms: Terms
    # (strata, terms), for the terms as they are centred.
    null: Floats

    def of(self, rows: Rows, outcomes: tuple[Floats, ...]) -> Floats:
        design = self.terms(rows).dense()
        mean = self.model.mean(rows.strata.dot(design, self.null))
        return np.hstack([design * (outcome - mean)[:, None] for outcome in outcomes])

    def __call__(self, rows: Rows) -> Matrix:
        block = numeric_block(rows, self.null.shape[1] * len(rows.predictions))
        block[:, 1:] = self.of(rows, rows.predictions)
        return Matrix(rows.strata, block)


def joint_p_values(
    study: Study, model: Model, terms: Terms, null: Floats, present: Mask, published_lambda: Floats | None
) -> Floats:
    """By cell: the smallest level at which some coordinate of the score rejects `null`."""
    labeled, cells = study.labeled, study.cells
    # Uncentred, as published, the score of a calendar year only repeats the intercept's.
    if published_lambda is not None:
        terms = replace(terms, origin=0 * terms.origin)
    scores = _NullScores(model, terms, study.by_cell.spread(np.linalg.inv(terms.uncentring(study)) @ null))
    of_label = scores.of(labeled.observed, (labeled.label,))
    if published_lambda is None:
        chosen = 1 + np.arange(len(null))[:, None] + len(null) * np.arange(len(labeled.rows.predictions))
        size = model.disagreement_size(study)
        design = scores.terms(labeled.observed).dense()
        means = studentised(study, CorrectedMeans(study, scores).of(of_label, chosen, size, design)[0])
    else:
        pool, weight = pool_moments(study, scores), published_lambda
        count = pool.count[:, None]
        pool_mean = ratio(pool.sums[:, 1:], count)
        pool_variance = ratio(diagonal(pool.squares)[:, 1:], count) - pool_mean**2
        rectifier = of_label - cells.spread(weight) * scores.of(labeled.rows, labeled.rows.predictions)
        variance = cells.mean(cells.centred(rectifier) ** 2) / cells.sizes[:, None]
        means = Studentised(
            cells.mean(rectifier) + weight * pool_mean, variance + weight**2 * ratio(pool_variance, count)
        )
    smallest = np.where(present, 2 * np.minimum(*means.p_values(0.0)), 1).min(axis=1)
    return np.minimum(smallest * present.sum(axis=1), 1)
