"""The default method for the mean of any outcome, corrected by the means of features."""

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, ratio
from ppi_cli.inference.correction import Auxiliaries, Corrected, Correction
from ppi_cli.inference.intervals import UNBOUNDED, Studentised
from ppi_cli.inference.mean.features import Features, pool_moments
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.slopes import SlopeFit, separate_slopes
from ppi_cli.inference.study import Study
from ppi_cli.inference.unseen import unseen_variance

# For a mean, dividing by √(1 − leverage) makes the variance exactly unbiased.
LEVERAGE_POWER = 0.5


class CorrectedMeans:
    """One pass over the pool, after which any outcome of the labeled rows can be corrected."""

    def __init__(self, study: Study, features: Features, pool: Moments | None = None) -> None:
        self.study = study
        self.pool = pool_moments(study, features) if pool is None else pool
        cells, weight = study.cells, study.sampling.weight
        self.features = features(study.labeled.rows).dense()
        scores = self.features * study.labeled.weight[:, None]
        totals = study.by_cell.sum(self.pool.sums) + cells.sum(scores)
        self.total_weight: Floats = totals[:, 0]
        self.overall_means: Floats = totals / totals[:, :1]
        self.labeled_means = cells.mean(self.features, weight)
        self._share = weight / cells.spread(cells.sum(weight))
        self._adjusted_share = ratio(self._share, (1 - study.units.shared(self._share)) ** LEVERAGE_POWER)
        self._correction = Correction(study, scores, self.pool)

    def of(
        self,
        outcomes: Floats,
        chosen: Ints,
        disagreement: Floats,
        multiplier: Floats | None = None,
        fit_slopes: SlopeFit = separate_slopes,
    ) -> tuple[Corrected, Corrected]:
        """The corrected means of the outcomes, and their means from labels alone.

        `chosen` names the features for each cell and outcome. An unseen disagreement would move an
        outcome by `disagreement`, times the row's `multiplier`.
        """
        study, cells = self.study, self.study.cells
        chosen = np.broadcast_to(chosen, (cells.size, outcomes.shape[1], chosen.shape[-1]))
        cell = np.arange(cells.size)[:, None, None]
        labeled_means, overall_means = self.labeled_means[cell, chosen], self.overall_means[cell, chosen]
        features = self.features[np.arange(cells.n_rows)[:, None, None], cells.spread(chosen)]
        projection = (chosen[..., None] == np.arange(self.features.shape[1])).astype(float)
        projection[..., 0] -= overall_means
        auxiliaries = Auxiliaries(
            gap=labeled_means - overall_means,
            influence=self._adjusted_share[:, None, None] * (features - cells.spread(labeled_means)),
            projection=projection / self.total_weight[:, None, None, None],
        )
        deviations = cells.centred(outcomes, study.sampling.weight)
        influence = self._adjusted_share[:, None] * deviations
        sensitivity = self._share[:, None] * (1 if multiplier is None else multiplier)
        unseen = unseen_variance(study, disagreement, sensitivity, influence)
        estimate = (outcomes - deviations)[cells.starts]
        return self._correction.apply(estimate, influence, unseen, auxiliaries, LEVERAGE_POWER, fit_slopes)


def degrees_of_freedom(study: Study, mean: Corrected) -> Floats:
    """The units, as many as their weights make them worth, less what has been fitted to them."""
    rows_less_strata = study.n_labeled - study.by_cell.sum(study.sampling.centred_strata)
    spare = np.minimum(study.effective_units - 1, rows_less_strata)[:, None]
    return np.maximum(np.minimum(mean.n_units - 1, spare) - mean.rank, 1.0)


def studentised(study: Study, mean: Corrected, support: tuple[float, float] = UNBOUNDED) -> Studentised:
    skew = ratio(mean.labeled_sum(3), mean.variance)
    estimate = np.clip(mean.estimate, *support)
    return Studentised(estimate, mean.variance, degrees_of_freedom(study, mean), skew, support)
