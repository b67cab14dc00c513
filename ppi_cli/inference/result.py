"""What every estimator concludes: intervals from which the ends at any level, and p-values, follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from ppi_cli.inference.arrays import Floats, Mask, boundary, safe_divide
from ppi_cli.inference.correction import Support
from ppi_cli.inference.intervals import Ends, Studentised, Tail
from ppi_cli.inference.rows import UNBOUNDED
from ppi_cli.inference.sequential import HIGHEST_SCORE

# Below this normal score a tail chance cannot be told from 1.
LOWEST_SCORE = -8.0


class Intervals(Protocol):
    @property
    def estimate(self) -> Floats: ...

    @property
    def variance(self) -> Floats:
        """NaN where the interval does not come from a standard error."""

    @property
    def uniform_variance(self) -> Floats | float:
        """That of as many labels, drawn uniformly and independently, with no predictions; NaN if unknown."""

    def ends(self, tail: Tail) -> Ends: ...

    def p_values(self, null: Floats | float) -> Ends:
        """The tails at which the lower end, and the upper end, reach `null`."""


@dataclass(frozen=True)
class Inverted:
    """Intervals given by a function of the tail; p-values come from searching for the tail."""

    estimate: Floats
    variance: Floats
    ends: Callable[[Tail], Ends]
    # Cheaper ends that fall on the same side of the null as the exact ones.
    rough_ends: Callable[[Tail], Ends] | None = None
    uniform_variance: Floats | float = np.nan

    def p_values(self, null: Floats | float) -> Ends:
        ends = self.rough_ends or self.ends
        lowest, highest = (np.full(self.estimate.shape, score) for score in (LOWEST_SCORE, HIGHEST_SCORE))

        def tail_at(excludes: Callable[[Ends], Mask]) -> Floats:
            return ndtr(-boundary(lambda score: excludes(ends(ndtr(-score))), lowest, highest, steps=32))

        return tail_at(lambda ends: ends[0] > null), tail_at(lambda ends: ends[1] < null)


@dataclass(frozen=True)
class Result:
    """What every estimator concludes. Arrays are (cells, terms); None, or NaN, does not apply."""

    intervals: Intervals
    labels_only: Intervals
    predictions_only: Floats | None = None
    # The weight on the prediction, on the scale of the published λ.
    lambda_: Floats | None = None
    # The values that the true terms can have.
    support: Support = UNBOUNDED
    # Terms that a cell has at all: a level may be absent from a group.
    present: Mask | bool = True
    # Those that it has, but whose error the labels cannot show.
    withheld: Mask | bool = False
    # (cells, terms, terms), where it is known.
    covariance: Floats | None = None

    @property
    def gain(self) -> Floats:
        """The variance with labels alone over that with predictions."""
        return safe_divide(self.labels_only.variance, self.intervals.variance, np.nan)

    @property
    def worth(self) -> Floats:
        """How many uniform, independent labels each label is worth. Without a design, that is the gain."""
        uniform = self.labels_only.uniform_variance
        return np.where(np.isnan(uniform), self.gain, safe_divide(uniform, self.intervals.variance, np.nan))

    @property
    def allows_for_pool_tail(self) -> Mask:
        return np.asarray(self.intervals.unmet_shift if isinstance(self.intervals, Studentised) else 0) != 0

    def has_overflowed(self) -> Mask:
        is_finite = np.isfinite(self.intervals.estimate + self.intervals.variance)
        return np.any(~is_finite & self.present & ~np.asarray(self.withheld), axis=1)
