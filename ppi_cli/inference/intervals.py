"""Estimates from which an interval at any level, and the p-value that agrees with it, follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from ppi_cli.inference.arrays import Floats, boundary, ratio

# The chance that each end of an interval misses: α/2 for an ordinary two-sided one.
Tail = Floats | float
Ends = tuple[Floats, Floats]
UNBOUNDED = (-np.inf, np.inf)
# The normal scores between which a tail chance can be told from 1 and from 0.
LOWEST_SCORE, HIGHEST_SCORE = -8.0, 37.0


class Intervals(Protocol):
    @property
    def estimate(self) -> Floats: ...

    @property
    def variance(self) -> Floats:
        """NaN where the interval does not come from a standard error."""

    def ends(self, tail: Tail) -> Ends: ...

    def p_values(self, null: Floats | float) -> Ends:
        """The tails at which the lower end, and the upper end, reach `null`."""


@dataclass(frozen=True)
class Studentised:
    """A t interval whose arm on the skewed side is lengthened, as in a score interval."""

    estimate: Floats
    variance: Floats
    degrees_of_freedom: Floats | float = np.inf
    # Σu³/Σu²: how fast the variance grows as the estimate moves up.
    skew: Floats | float = 0.0
    support: tuple[float, float] = UNBOUNDED

    def ends(self, tail: Tail) -> Ends:
        t = -stdtrit(self.degrees_of_freedom, tail)
        lean = t**2 * self.skew / 2
        lower_arm, upper_arm = (
            np.sign(t) * (np.sqrt(t**2 * self.variance + extra**2) + extra)
            for extra in (np.maximum(-lean, 0), np.maximum(lean, 0))
        )
        low, high = self.estimate - lower_arm, self.estimate + upper_arm
        return np.clip(low, *self.support), np.clip(high, *self.support)

    def p_values(self, null: Floats | float) -> Ends:
        distance = null - self.estimate
        spread = np.sqrt(self.variance + np.maximum(distance * self.skew, 0))
        t = np.where(spread > 0, ratio(distance, spread), np.copysign(np.inf, distance))
        exact = (spread == 0) & (distance == 0)
        above, below = (np.where(exact, 1.0, stdtr(self.degrees_of_freedom, side * t)) for side in (1, -1))
        return _within(self.support, null, above, below)


@dataclass(frozen=True)
class Inverted:
    """Intervals given by a function of the tail; p-values come from searching for the tail."""

    estimate: Floats
    variance: Floats
    ends: Callable[[Tail], Ends]
    # Cheaper ends that fall on the same side of the null as the exact ones.
    rough_ends: Callable[[Tail], Ends] | None = None

    def p_values(self, null: Floats | float) -> Ends:
        ends = self.rough_ends or self.ends

        def tail_at(excludes: Callable[[Ends], np.ndarray]) -> Floats:
            lowest, highest = (np.full(self.estimate.shape, score) for score in (LOWEST_SCORE, HIGHEST_SCORE))
            return ndtr(-boundary(lambda score: excludes(ends(ndtr(-score))), lowest, highest, steps=32))

        return tail_at(lambda ends: ends[0] > null), tail_at(lambda ends: ends[1] < null)


def _within(support: tuple[float, float], null: Floats | float, above: Floats, below: Floats) -> Ends:
    """Ends are kept inside the support, so a null outside it is excluded at every level."""
    low, high = support
    return (
        np.where(null < low, 0.0, np.where(null >= high, 1.0, above)),
        np.where(null > high, 0.0, np.where(null <= low, 1.0, below)),
    )
