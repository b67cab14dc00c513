"""How far from its prediction a row's label is expected to lie. A missing prediction is NaN.

If rows have the chances e and the squared errors r², an estimate's variance is in proportion to
mean(e)·mean(r²/e). That is least where e follows the error's spread, and can be far above a uniform sample's
where it does not. So a prediction is doubted, and a pilot is followed only as far as it shows a gain.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, safe_divide
from ppi_cli.reading.vocabulary import Key

Curve = Callable[[Floats], Floats]

# No row's chance is below this share of a uniform sample's, so no variance is above its inverse: by a
# judge's word alone, by the spread of amounts within strata, and by what a pilot has shown.
DOUBTED, BY_SPREAD, LEARNT = 0.85, 0.5, 0.2
# A judge that is sure is taken to be wrong about once in 25.
DOUBT = 0.04
# Fewer labels than this say nothing of where errors are large.
LEAST_PILOT = 10
# A bin or stratum is given this many rows of the pilot's overall error, so that luck cannot starve it.
PRIOR_ROWS = 2
ROWS_PER_BIN, MOST_BINS = 25, 6
# The powers of a pattern among which the pilot chooses.
POWERS = (0.25, 0.5, 0.75, 1.0)


class Targeting(NamedTuple):
    curve: Curve
    floor: float


def are_probabilities(predictions: Floats) -> bool:
    """Predictions of only 0 and 1 are verdicts: they do not say which rows are in doubt."""
    return bool(predictions.min() >= 0 and predictions.max() <= 1 and np.any(predictions % 1))


def probability_error(predictions: Floats, doubt: float = DOUBT) -> Floats:
    """√(f(1 − f) + doubt), for a label that is 1 with probability about f. Without f, its largest value."""
    # `fmin` ignores NaN.
    return np.sqrt(np.fmin(np.maximum(predictions * (1 - predictions), 0), 0.25) + doubt)


BY_PROBABILITY = Targeting(probability_error, DOUBTED)


class _Pattern(NamedTuple):
    """One guess at the errors of the pilot's rows: as the sheet would have it, and without the row itself."""

    fitted: Floats
    left_out: Floats


@dataclass(frozen=True)
class Pilot:
    label: Floats
    prediction: Floats | None
    # The inverse of each row's inclusion probability.
    weight: Floats
    stratum: Ints
    # The key of each stratum.
    strata: Sequence[Key] = ()

    def targeting(self) -> Targeting | None:
        """The pattern of errors that the pilot bears out best, if it bears out any."""
        assert self.prediction is not None
        prediction, is_known = self.prediction, ~np.isnan(self.prediction)
        if is_known.sum() < LEAST_PILOT:
            return None
        known, squares = prediction[is_known], self._squares(0 * self.stratum)
        # Rows without a prediction are the last bin.
        bins = np.full(len(prediction), (known_bins := _bins(known)).max() + 1)
        bins[is_known] = known_bins
        centres = np.bincount(known_bins, known) / np.bincount(known_bins)
        spreads, binned = self._by_group(squares, bins)
        worst = spreads[-1] if not is_known.all() else spreads.max()
        curves: list[Curve] = [
            lambda f: np.where(np.isnan(f), worst, np.interp(f, centres, spreads[: len(centres)]))
        ]
        if are_probabilities(known):
            curves.append(lambda f: probability_error(f, DOUBT / 4))
        elif known.min() >= 0 < known.mean():
            # The errors of amounts grow with their size.
            curves.append(lambda f: np.fmax(np.nan_to_num(f, nan=known.max()), 0) + known.mean() / 10)
        patterns = [binned, *(_Pattern(*[curve(prediction)] * 2) for curve in curves[1:])]
        index, power = self._best(squares, patterns, np.ones(len(squares)))
        return Targeting(lambda f: curves[index](f) ** power, LEARNT) if power else None

    def stratum_spreads(self, stratum: Ints, expected: Floats) -> Floats:
        """The `expected` spreads of the pool's strata, adjusted. They are these of the pilot's, or -1."""
        of_pilot = np.full(self.stratum.max() + 1, expected.mean())
        of_pilot[stratum[stratum >= 0]] = expected[stratum >= 0]
        base, squares = of_pilot[self.stratum], self._squares(self.stratum)
        surprise, pattern = self._by_group(squares / base**2, self.stratum)
        _, power = self._best(squares, [pattern], base)
        return (
            expected * np.append(surprise, np.average(pattern.fitted, weights=self.weight))[stratum] ** power
        )

    def _best(self, squares: Floats, patterns: Iterable[_Pattern], base: Floats) -> tuple[int, float]:
        """The pattern, and its power, by which to multiply the `base` chances; a power of 0 leaves them.

        A gain in variance counts less its standard error.
        """
        share, best = self.weight / self.weight.sum(), (0.0, 0, 0.0)
        for index, (fitted, left_out) in enumerate(patterns):
            for power in POWERS:
                growth = share @ (base * fitted**power) / left_out**power - share @ base
                change = share * squares / base * growth
                best = min(best, (change.sum() + np.sqrt(len(change)) * change.std(), index, power))
        return best[1:]

    def _by_group(self, squares: Floats, groups: Ints) -> tuple[Floats, _Pattern]:
        """The root mean square of each group, and as a pattern."""
        weight = self.weight / self.weight.mean()
        weighted, n = weight * squares, len(weight)
        rows, totals = np.bincount(groups, weight) + PRIOR_ROWS, np.bincount(groups, weighted)
        spreads = np.sqrt((totals + PRIOR_ROWS * weighted.mean()) / rows)
        others = totals[groups] - weighted + PRIOR_ROWS * (weighted.sum() - weighted) / (n - weight)
        return spreads, _Pattern(spreads[groups], np.sqrt(others / (rows[groups] - weight)))

    def _squares(self, groups: Ints) -> Floats:
        """What is left for labels to find, once the estimate has fitted group means and one slope.

        A pilot may have missed a disagreement, so one of the labels' own size is spread over all rows.
        """
        residual = label = self.label - self._means(self.label, groups)[groups]
        if self.prediction is not None:
            # A missing prediction is taken at its group's mean, where it explains nothing.
            prediction = np.nan_to_num(self.prediction - self._means(self.prediction, groups)[groups])
            weighted = self.weight * prediction
            residual = label - prediction * safe_divide(weighted @ label, weighted @ prediction)
        is_share = np.isin(self.label, (0, 1)).all()
        return residual**2 + (1.0 if is_share else np.var(label) or 1.0) / len(label)

    def _means(self, values: Floats, groups: Ints) -> Floats:
        weight = self.weight * ~np.isnan(values)
        return safe_divide(np.bincount(groups, weight * np.nan_to_num(values)), np.bincount(groups, weight))


def _bins(prediction: Floats) -> Array:
    n_bins = int(np.clip(len(prediction) // ROWS_PER_BIN, 2, MOST_BINS))
    values, bins = np.unique(prediction, return_inverse=True)
    if len(values) <= n_bins:
        return bins
    edges = np.quantile(prediction, np.arange(1, n_bins) / n_bins)
    # A value that is an edge gets a bin of its own only if many rows share it.
    shared = edges[1:][edges[1:] == edges[:-1]]
    cuts = np.searchsorted(edges, prediction) + np.searchsorted(shared, prediction, "right")
    return np.unique(cuts, return_inverse=True)[1]
