"""Means of 0/1 outcomes, which without a study design get the narrower interval with phantom rows."""

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, diagonal, ratio
from ppi_cli.inference.intervals import Ends, Intervals, Inverted, Studentised, Tail
from ppi_cli.inference.mean.corrected import CorrectedMeans
from ppi_cli.inference.phantoms import N_POWERS, Share


def share_intervals(
    means: CorrectedMeans,
    outcomes: Floats,
    chosen: Ints,
    rank: Ints,
    corrected: Studentised,
    labels_only: Studentised,
) -> tuple[Intervals, Intervals]:
    """Phantom intervals wherever one of the `chosen` features says all that the auxiliaries do."""
    study, cells = means.study, means.study.cells
    n_all = (study.n_labeled + study.n_unlabeled)[:, None]
    squares = study.by_cell.sum(diagonal(means.pool.squares)) + cells.sum(means.features**2)
    variances = squares / n_all - means.overall_means**2
    low, high = _feature_range(means)
    cell = np.arange(cells.size)[:, None]
    chosen = np.broadcast_to(chosen, (*rank.shape, chosen.shape[-1]))
    varies = (high > low)[cell[..., None], chosen]
    feature = np.take_along_axis(chosen, varies.argmax(axis=2)[..., None], axis=2)[..., 0]
    used = varies.any(axis=2) & (rank == 1)
    low, scale = low[cell, feature], ratio(used, (high - low)[cell, feature])
    scaled = np.take_along_axis(means.features, cells.spread(feature), axis=1)
    scaled = (scaled - cells.spread(low)) * cells.spread(scale)
    powers = [
        [cells.sum(rows * scaled**power) for power in range(N_POWERS)] for rows in (1 - outcomes, outcomes)
    ]
    overall_mean = (means.overall_means[cell, feature] - low) * scale
    share = Share(np.array(powers), used, overall_mean, variances[cell, feature] * scale**2 / n_all)
    alone = Share.of_labels(cells.sum(outcomes), study.n_labeled[:, None])
    applies = used | (rank == 0)

    def ends(tail: Tail) -> Ends:
        (low, high), (general_low, general_high) = share.ends(tail), corrected.ends(tail)
        return np.where(applies, low, general_low), np.where(applies, high, general_high)

    variance = np.where(applies, share.variance, corrected.variance)
    return Inverted(corrected.estimate, variance, ends), Inverted(
        labels_only.estimate, alone.variance, alone.ends
    )


def _feature_range(means: CorrectedMeans) -> tuple[Floats, Floats]:
    """Over all rows, for the features that are predictions or indicators of a predicted class."""
    study = means.study
    low, high = (means.overall_means >= 1).astype(float), (means.overall_means > 0).astype(float)
    first = study.cells.starts
    for index, values in enumerate(study.labeled.rows.predictions):
        origin = values[first] - means.features[first, 1 + index]
        lowest, highest = (end[:, index] for end in study.prediction_range)
        low[:, 1 + index], high[:, 1 + index] = lowest - origin, highest - origin
    return low, high
