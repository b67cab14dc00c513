"""Several estimates with their covariance: their differences, their ranks, and which could be the best."""

from dataclasses import dataclass, field

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask, diagonal, safe_divide
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.result import Result
from ppi_cli.inference.sequential import ONLY_LOOK, Look
from ppi_cli.inference.simultaneous import Family, square_root

# Identical systems differ by rounding only; below this relative size, a difference is none.
ROUNDING = 1e-13


@dataclass(frozen=True, kw_only=True)
class Rivals:
    """Several means in each group, (groups, levels) with NaN where missing, and (groups, levels, levels).

    The sums of powers of a difference's influences u_a − u_b follow from these, so no pair is formed by unit.
    """

    estimate: Floats
    # Of the values that a mean can have.
    extent: Floats
    # As in each level's own interval.
    reach: Floats
    tail_skew: Floats
    unmet_shift: Floats
    uniform_variance: Floats
    covariance: Floats
    # [a, b] is Σ u_a²·u_b over the labeled units.
    third_moment: Floats
    degrees_of_freedom: Floats
    labels_only: Rivals | None = None

    @classmethod
    def of_terms(cls, found: Studentised, covariance: Floats, extent: float = np.inf) -> Rivals:
        """The terms of one estimate."""
        zeros, freedom = np.zeros_like(found.estimate), found.degrees_of_freedom
        return cls(
            estimate=found.estimate,
            extent=zeros + extent,
            reach=zeros + found.reach,
            tail_skew=zeros,
            unmet_shift=zeros,
            uniform_variance=zeros + found.uniform_variance,
            covariance=covariance,
            third_moment=np.zeros_like(covariance),
            degrees_of_freedom=np.minimum(freedom[:, None], freedom[..., None]),
        )

    def placed(self, groups: Ints, levels: Ints, shape: tuple[int, int]) -> Rivals:
        """At the given places in a larger table, whose other groups and levels have no estimate."""

        def enlarged(values: Array) -> Array:
            axes = [groups, *[levels] * (values.ndim - 1)]
            table = np.full((shape[0], *[shape[1]] * (values.ndim - 1)), np.nan)
            table[np.ix_(*axes)] = values
            return table

        arrays = {name: enlarged(values) for name, values in vars(self).items() if name != "labels_only"}
        return Rivals(
            **arrays, labels_only=self.labels_only and self.labels_only.placed(groups, levels, shape)
        )

    def differences(self, a: Ints, b: Ints) -> Studentised:
        """Each level of `a` minus that of `b`."""
        covariance, third = self.covariance, self.third_moment
        difference = self.estimate[:, a] - self.estimate[:, b]
        unpaired = covariance[:, a, a] + covariance[:, b, b]
        variance = unpaired - 2 * covariance[:, a, b]
        variance[variance < ROUNDING * unpaired] = 0
        difference[np.abs(difference) < ROUNDING * (np.abs(self.estimate[:, a]) + np.sqrt(unpaired))] = 0
        # The levels' tails count by their shares of the variance, and shrink with it where pairing cancels
        # them.
        tail_skew = self.tail_skew * diagonal(covariance)
        return Studentised(
            estimate=difference,
            squares=variance,
            cubes=third[:, a, a] - 3 * third[:, a, b] + 3 * third[:, b, a] - third[:, b, b],
            most_freedom=self.degrees_of_freedom[:, a, b],
            reach=np.maximum(self.reach[:, a], self.reach[:, b]),
            tail_skew=(tail_skew[:, a] - tail_skew[:, b]) * safe_divide(np.sqrt(variance), unpaired**1.5),
            unmet_shift=self.unmet_shift[:, a] - self.unmet_shift[:, b],
            support=(-self.extent[:, a], self.extent[:, a]),
            uniform_variance=self.uniform_variance[:, a] + self.uniform_variance[:, b],
        )

    def result(self, a: Ints, b: Ints) -> Result:
        assert self.labels_only
        differences = self.differences(a, b)
        return Result(differences, self.labels_only.differences(a, b), support=differences.support)

    def family(self, a: Ints, b: Ints, two_sided: bool = True) -> Family:
        """Of those differences that can be estimated."""
        root = square_root(self.covariance)
        return Family.of(
            lambda groups: root[groups][:, a] - root[groups][:, b],
            np.isfinite(self.estimate[:, a] - self.estimate[:, b]),
            two_sided,
        )

    def ranks(self, alpha: float, look: Look, of_all_pairs: Family | None = None) -> tuple[Ints, Ints]:
        """The best and the worst that each level can have, all at once. The highest has the rank 1."""
        n_levels = self.estimate.shape[1]
        b, a = np.triu_indices(n_levels, 1)
        low, high = self.differences(a, b).ends(
            look.tail((of_all_pairs or self.family(a, b)).tail(alpha / 2))
        )
        beats = np.zeros(self.covariance.shape, dtype=bool)
        beats[:, a, b], beats[:, b, a] = low > 0, high < 0
        return 1 + np.count_nonzero(beats, axis=1), n_levels - np.count_nonzero(beats, axis=2)

    def best(self, alpha: float, look: Look = ONLY_LOOK, highest: bool = True) -> Mask:
        """The levels that are not significantly worse than any other; a missing one cannot be ruled out."""
        n_levels = self.estimate.shape[1]
        level, rival = np.divmod(np.arange(n_levels**2), n_levels)
        n_rivals = np.maximum(np.isfinite(self.estimate).sum(axis=1, keepdims=True) - 1, 1)
        low, high = self.differences(level, rival).ends(look.tail(alpha / n_rivals))
        worse = high < 0 if highest else low > 0
        return ~np.any(worse.reshape(-1, n_levels, n_levels), axis=2)


@dataclass(frozen=True)
class RivalsResult(Result):
    rivals: Rivals = field(kw_only=True)
