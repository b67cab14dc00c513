"""How far from its prediction a row's label is expected to lie."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, ratio

ErrorCurve = Callable[[Floats], Floats]

# Fewer labels than this say nothing of where errors are large.
LEAST_PILOT = 10
# A bin or stratum is given this many rows of the pilot's overall error, so that luck cannot starve it.
PRIOR_ROWS = 0.5
# A pilot of this size counts as much as what a probability says of its own error.
TRUSTED_PILOT = 300
ROWS_PER_BIN = 10
MOST_BINS = 12


def are_probabilities(predictions: Floats) -> bool:
    """Predictions of only 0 and 1 are verdicts: they do not say which rows are in doubt."""
    return bool(predictions.min() >= 0 and predictions.max() <= 1 and np.any(predictions % 1))


def probability_error(predictions: Floats) -> Floats:
    """√(f(1 − f)): the spread of a 0/1 label whose chance is f."""
    return np.sqrt(np.maximum(predictions * (1 - predictions), 0))


@dataclass(frozen=True)
class Pilot:
    label: Floats
    prediction: Floats | None
    # The inverse of each row's chance of being in the pilot.
    weight: Floats
    stratum: Ints

    def error_curve(self) -> ErrorCurve:
        """The root mean square error in bins of the prediction, joined by straight lines."""
        assert self.prediction is not None
        n_bins = int(np.clip(len(self.label) // ROWS_PER_BIN, 2, MOST_BINS))
        values, bins = np.unique(self.prediction, return_inverse=True)
        if len(values) > n_bins:
            edges = np.quantile(self.prediction, np.arange(1, n_bins) / n_bins)
            # A value that is an edge gets a bin of its own only if many rows share it.
            shared = edges[1:][edges[1:] == edges[:-1]]
            cuts = np.searchsorted(edges, self.prediction) + np.searchsorted(shared, self.prediction, "right")
            bins = np.unique(cuts, return_inverse=True)[1]
        centres = self._means(self.prediction, bins)
        spreads = self._spreads(self._residuals(0 * bins), bins)
        if not (np.isin(self.label, (0, 1)).all() and are_probabilities(values)):
            return lambda predictions: np.interp(predictions, centres, spreads)
        trust = len(self.label) / (len(self.label) + TRUSTED_PILOT)
        return lambda predictions: np.sqrt(
            trust * np.interp(predictions, centres, spreads) ** 2
            + (1 - trust) * probability_error(predictions) ** 2
        )

    def stratum_spreads(self, stratum: Ints) -> Floats:
        """The spread of the error within the given strata of the pilot; -1 stands for one that it lacks."""
        spreads = self._spreads(self._residuals(self.stratum), self.stratum)
        return np.append(spreads, np.sqrt(np.average(spreads[self.stratum] ** 2, weights=self.weight)))[
            stratum
        ]

    def _residuals(self, groups: Ints) -> Floats:
        """What is left for labels to find, once the estimate has fitted group means and one slope."""
        label = self.label - self._means(self.label, groups)[groups]
        if self.prediction is None:
            return label
        prediction = self.prediction - self._means(self.prediction, groups)[groups]
        weighted = self.weight * prediction
        return label - prediction * ratio(weighted @ label, weighted @ prediction)

    def _spreads(self, residuals: Floats, groups: Ints) -> Floats:
        overall = np.average(residuals**2, weights=self.weight) or 1.0
        rows = np.bincount(groups)
        return np.sqrt(
            (rows * self._means(residuals**2, groups) + PRIOR_ROWS * overall) / (rows + PRIOR_ROWS)
        )

    def _means(self, values: Floats, groups: Ints) -> Floats:
        return np.bincount(groups, self.weight * values) / np.bincount(groups, self.weight)
