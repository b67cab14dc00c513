"""What a study would report with more labels: its own intervals, resized. Plans and gates both use this."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from ppi_cli.inference.arrays import Floats, Mask, boundary, safe_divide
from ppi_cli.inference.intervals import Ends, Studentised
from ppi_cli.inference.result import Intervals, Result
from ppi_cli.inference.sequential import Look

# The sums that are a power of a variance, and so are linear only once that root is taken.
IN_VARIANCES = {"cubes": 1.5, "instability": 2}
# Nobody labels more than this many times what they have.
MOST_GROWTH = 1e4
BISECTIONS = 24


def blended(
    fits: Sequence[Studentised], weights: Sequence[Floats], factor: Floats, n_pilots: Floats
) -> Studentised:
    """With `factor` times the labels, and between fits that differ in their share of unlabeled rows.

    A variance is linear in that share. A pilot can miss disagreements as any sample can, so the new labels
    are taken to bring one for each pilot's worth of them.
    """
    resized = [each.resized(factor, np.maximum(n_pilots - 1, 0)) for each in fits]

    def mixed(name: str) -> Floats:
        power, values = IN_VARIANCES.get(name, 1), (getattr(each, name) for each in resized)
        total = sum(
            np.where(weight > 0, weight * np.sign(value) * np.abs(value) ** (1 / power), 0)
            for weight, value in zip(weights, values, strict=True)
        )
        return np.asarray(np.sign(total) * np.abs(total) ** power)

    with np.errstate(invalid="ignore"):
        sums: dict[str, Any] = {
            each.name: mixed(each.name) for each in fields(Studentised) if each.name != "support"
        }
    return replace(resized[0], **sums)


def growth_until(
    result: Result,
    unlabeled_share: Floats,
    is_finite: bool,
    tail: Floats | float,
    look: Look,
    is_settled: Callable[[Ends], Mask],
) -> Floats:
    """By cell and term: how many times the labels it takes, if the estimate stays; infinite if none would do.

    New labels go to the unlabeled rows or, if there are none, to new rows.
    """
    now = _studentised(result.intervals, look.tail(tail))
    alone = replace(
        _studentised(result.labels_only, look.tail(tail)), estimate=now.estimate, support=now.support
    )
    if is_finite:
        alone = Studentised(now.estimate, 0 * now.squares, most_freedom=now.most_freedom, support=now.support)
    # Where labels alone say nothing, there is no telling what the pool's own error is.
    has_pool = (unlabeled_share > 0) & np.isfinite(alone.squares)

    def settles(factor: Floats) -> Mask:
        left = np.where(has_pool, safe_divide(1 - factor * (1 - unlabeled_share), unlabeled_share), 1).clip(0)
        later = replace(blended([now, alone], [left, 1 - left], factor, factor), estimate=now.estimate)
        return is_settled(later.ends(look.later(factor).tail(tail)))

    most = np.where(has_pool, safe_divide(1, 1 - unlabeled_share), MOST_GROWTH) + np.zeros(now.estimate.shape)
    least = np.exp(boundary(lambda power: settles(np.exp(power)), np.log(most), 0 * most, BISECTIONS))
    return np.where(settles(most), least, np.inf)


def _studentised(intervals: Intervals, tail: Floats | float) -> Studentised:
    """Any other interval stands as the score interval that has its two arms."""
    if isinstance(intervals, Studentised):
        return intervals
    low, high = intervals.ends(tail)
    score = -ndtri(tail)
    below, above = intervals.estimate - low, high - intervals.estimate
    squares = (np.where(below * above > 0, below * above, (below + above) ** 2 / 4)) / score**2
    return Studentised(intervals.estimate, squares, cubes=squares * (above - below) / score**2)
