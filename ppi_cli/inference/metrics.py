"""Precision, recall and their kin, as ratios of sums of the hits, misses and calls of each class."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppi_cli.inference import small_sample
from ppi_cli.inference.arrays import Floats, Mask, safe_divide
from ppi_cli.inference.correction import Corrected, transform
from ppi_cli.inference.intervals import Studentised, interval
from ppi_cli.inference.rows import UNIT_INTERVAL

OVERALL, OF_A_SHARE = ("accuracy", "kappa"), ("precision", "recall", "specificity", "f1")
OF_A_CLASS, OF_A_NUMBER = ("precision", "recall", "f1"), ("bias", "mae", "rmse")
# A share below this is rounding error.
NONE_SEEN = 1e-12


def metric_names(classes: tuple[str, ...]) -> list[str]:
    """For a 0/1 label there are no `classes`."""
    return [*OVERALL, *([f"{name}={each}" for name in OF_A_CLASS for each in classes] or OF_A_SHARE)]


def possible(shares: Floats) -> tuple[Floats, Floats, Floats]:
    """The hits, misses and calls, moved to where some table has them."""
    hits, misses, calls = np.hsplit(np.nan_to_num(shares), 3)
    calls = np.clip(calls, 0, 1)
    return np.clip(hits, 0, calls), np.clip(misses, 0, 1 - calls), calls


def fractions(shares: Floats) -> tuple[Floats, Floats]:
    """Each metric's numerator and denominator, (cells, metrics, ·): the value, and then its gradient."""
    n_shares = shares.shape[1]
    gradients = np.broadcast_to(np.eye(n_shares), (len(shares), n_shares, n_shares))
    values = np.concatenate([np.hstack(possible(shares))[..., None], gradients], axis=2)
    hits, misses, calls = np.hsplit(values, 3)
    one = np.eye(1, 1 + n_shares)[None]
    truths = hits + misses
    of_classes = [(hits, calls), (hits, truths), (2 * hits, calls + truths)]
    if n_shares == 3:
        rejections = one - calls - misses
        of_classes.insert(2, (rejections, one - truths))
        hits, calls, truths = (
            np.hstack(both) for both in ((hits, rejections), (calls, one - calls), (truths, one - truths))
        )
    # The product rule, less the value that it counts twice.
    by_chance = calls[..., :1] * truths + truths[..., :1] * calls - calls[..., :1] * truths[..., :1] * one
    right, by_chance, everyone = (each.sum(axis=1, keepdims=True) for each in (hits, by_chance, calls))
    above, below = zip((right, everyone), (right - by_chance, everyone - by_chance), *of_classes, strict=True)
    return np.hstack(above), np.hstack(below)


class Metrics(NamedTuple):
    ratio: Corrected
    # Each denominator over its own estimate.
    divisor: Corrected
    # (cells, metrics, kinds of disagreement)
    moves: Floats

    @classmethod
    def of(cls, shares: Corrected, disagreements: Floats, is_defined: Mask) -> Metrics:
        above, below = fractions(shares.estimate)
        is_defined = is_defined & (below[..., 0] > NONE_SEEN)
        above, below = (safe_divide(each, below[..., :1]) for each in (above, below))
        jacobian = (above - above[..., :1] * below)[..., 1:]
        lowest = np.where(np.arange(above.shape[1]) == OVERALL.index("kappa"), -1.0, 0.0)
        ratio = transform(shares, np.where(is_defined, above[..., 0], np.nan), jacobian, (lowest, 1.0))
        moves = np.abs(jacobian @ disagreements.swapaxes(1, 2))
        divisor = transform(shares, below[..., 0], below[..., 1:], UNIT_INTERVAL)
        return cls(replace(ratio, reach=moves.max(axis=2)), divisor, moves)

    def interval(self, alone: Metrics, mixes_classes: Mask) -> Studentised:
        """Where a ratio is a share of m labeled rows, this is nearly Wilson's interval for that m.

        One that `mixes_classes` is no such share: it rests on the rates of classes that were sampled apart.
        """
        found = interval(self.ratio, alone.ratio, coarseness=1.0)
        if self.ratio.all_rows.study.design.is_plain:
            return found
        found = replace(
            found,
            curvature=found.coarseness * self.ratio.reach * ~mixes_classes,
            unseen=found.unseen + mixes_classes * small_sample.unseen_in_classes(self.moves),
        )
        # As in Fieller's interval: were a ratio δ higher, its influences would be u − δ·(the divisor's).
        return found.tilted(-2 * self.ratio.covariance_with(self.divisor))
