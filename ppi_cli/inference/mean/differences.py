"""Differences between estimates that may share units, and the set that could hold the best of them."""

from dataclasses import dataclass

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, diagonal, ratio
from ppi_cli.inference.correction import Corrected
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.mean.corrected import degrees_of_freedom
from ppi_cli.inference.slopes import Pairing
from ppi_cli.inference.study import Study

# Identical systems differ by rounding only; below this relative size, a difference is none.
ROUNDING = 1e-13
# A difference allows for as many unseen disagreements as a mean does, half of them on each side.
EACH_SIDE = 0.5


@dataclass(frozen=True)
class Rivals:
    """By group: estimates for several levels (NaN where missing), and arrays over pairs of levels."""

    estimate: Floats
    covariance: Floats
    # [a, b] is the sum over labeled units of (influence on a)² × (influence on b).
    third_moment: Floats
    degrees_of_freedom: Floats

    def placed(self, groups: Ints, levels: Ints, shape: tuple[int, int]) -> "Rivals":
        """At the given places in a larger table, whose other groups and levels have no estimate."""
        estimate, pairs = np.full(shape, np.nan), np.full((3, *shape, shape[1]), np.nan)
        estimate[np.ix_(groups, levels)] = self.estimate
        own = self.covariance, self.third_moment, self.degrees_of_freedom
        for table, values in zip(pairs, own, strict=True):
            table[np.ix_(groups, levels, levels)] = values
        return Rivals(estimate, *pairs)

    def differences(self, level: Ints, baseline: Ints) -> Studentised:
        """Each level minus its baseline."""
        a, b, third = level, baseline, self.third_moment
        difference = self.estimate[:, a] - self.estimate[:, b]
        unpaired = self.covariance[:, a, a] + self.covariance[:, b, b]
        variance = unpaired - 2 * self.covariance[:, a, b]
        variance[variance < ROUNDING * unpaired] = 0
        difference[np.abs(difference) < ROUNDING * (np.abs(self.estimate[:, a]) + np.sqrt(unpaired))] = 0
        cubes = third[:, a, a] - 3 * third[:, a, b] + 3 * third[:, b, a] - third[:, b, b]
        return Studentised(difference, variance, self.degrees_of_freedom[:, a, b], ratio(cubes, variance))

    def best(self, alpha: float, highest: bool = True) -> Mask:
        """The levels that are not significantly worse than any other; a missing one cannot be ruled out."""
        n_levels = self.estimate.shape[1]
        level, rival = np.divmod(np.arange(n_levels**2), n_levels)
        n_rivals = np.maximum(np.isfinite(self.estimate).sum(axis=1, keepdims=True) - 1, 1)
        low, high = self.differences(level, rival).ends(alpha / n_rivals)
        worse = high < 0 if highest else low > 0
        return ~np.any(worse.reshape(-1, n_levels, n_levels), axis=2)


def rival_means(study: Study, mean: Corrected, pairing: Pairing) -> Rivals:
    """The cells' means by group and level, paired through the clusters that they share."""

    def arranged(by_cell: Floats) -> Floats:
        return pairing.by_level(np.where(study.findings.refused, np.nan, by_cell[:, 0]), np.nan)

    shared = pairing.shared(mean.units)
    influence, has_labels = (
        pairing.side_by_side(mean.units, shared, values) for values in (mean.influence[:, 0], mean.is_labeled)
    )
    covariance = shared.cells.gram(influence, influence)
    covariance += np.nan_to_num(arranged(EACH_SIDE * mean.unseen + mean.pool_covariance[:, 0]))[
        :, None
    ] * np.eye(pairing.shape[1])
    influence *= has_labels
    n_units = shared.cells.gram(has_labels, has_labels)
    either = diagonal(n_units)[:, None] + diagonal(n_units)[..., None] - n_units
    # Welch's rule, which for paired levels must not count a shared unit twice.
    variance, freedom = arranged(mean.variance), arranged(degrees_of_freedom(study, mean))
    instability = variance**2 / freedom
    welch = ratio(
        (variance[:, None] + variance[..., None]) ** 2, instability[:, None] + instability[..., None], 1.0
    )
    return Rivals(
        arranged(mean.estimate),
        covariance,
        shared.cells.gram(influence**2, influence),
        np.maximum(np.minimum(welch, either - 2), 1),
    )
