"""Statements about several terms at once: Wald's test, and intervals that hold together (max-t).

If each of m normal estimates misses with chance p, some one does with chance m·p·E[1/S], where S is the
number that miss, given that one chosen at random does. So they count as m·E[1/S] separate statements, which
is Bonferroni's m only if no two ever miss together. The mean is taken over fixed draws, and is as precise
at p = 10⁻¹² as at 0.05 (Owen, Maximov and Chertkov, 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri

from ppi_cli.inference.arrays import Floats, Ints, Mask, diagonal, inverse, safe_divide
from ppi_cli.inference.intervals import Studentised

# The normal scores at which the count is found. It changes slowly between them.
SCORES = np.array([0.0, 1.0, 2.0, 2.6, 3.2, 4.0, 5.5, 8.0])
# The error of so many is about 1% of the count, and 0.2% of an interval's width.
DRAWS = 512
GOLDEN = (5**0.5 - 1) / 2
NUMBERS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Family:
    # (groups or 1, scores): how many separate statements the group's intervals count as.
    count: Floats

    @classmethod
    def of_size(cls, size: Ints | int) -> Self:
        """Where the correlation is unknown."""
        return cls(np.maximum(np.reshape(size, (-1, 1)), 1) * np.ones(len(SCORES)))

    @classmethod
    def of(cls, loadings: Callable[[slice], Floats], members: Mask, two_sided: bool) -> Self:
        """Some groups' estimates err by their `loadings`, (groups, m, d), times d standard normals."""
        size, step = members.sum(axis=1), max(NUMBERS_AT_ONCE // (DRAWS * members.shape[1]), 1)
        if size.max() <= 1:
            return cls.of_size(size)
        parts = (slice(start, start + step) for start in range(0, len(members), step))
        alone = np.vstack([_share_alone(loadings(part), members[part], two_sided) for part in parts])
        return cls(np.maximum(np.maximum.accumulate(alone, axis=1) * size[:, None], 1))

    def together(self, times: int, groups: Mask) -> Self:
        """Some of its groups as one family, and so many such families."""
        return type(self)(np.maximum(self.count[groups].sum(axis=0, keepdims=True) * times, 1))

    def tail(self, overall: float) -> Floats:
        """(groups, 1): the chance with which each end may miss. The inverse of `p_value`."""
        tail = overall / self.count[:, -1:]
        for _ in range(30 if np.ptp(self.count, axis=1).any() else 0):
            tail = overall / self._count_at(tail)
        return tail

    def p_value(self, one_sided: Floats) -> Floats:
        return one_sided * self._count_at(one_sided)

    def _count_at(self, tail: Floats) -> Floats:
        place = np.interp(np.nan_to_num(-ndtri(tail)), SCORES, np.arange(len(SCORES)))
        below = np.minimum(place.astype(int), len(SCORES) - 2)
        low, high = (np.take_along_axis(self.count, at, axis=1) for at in (below, below + 1))
        return low + (high - low) * (place - below)


def square_root(covariance: Floats) -> Floats:
    """One that does not depend on the terms' units, and changes little when the covariance does."""
    covariance = np.nan_to_num(covariance, posinf=0, neginf=0)
    scale = np.sqrt(np.maximum(diagonal(covariance), 0))[..., None]
    spread, directions = np.linalg.eigh(safe_divide(covariance, scale * scale.swapaxes(1, 2)))
    return scale * (directions * np.sqrt(np.maximum(spread, 0))[:, None]) @ directions.swapaxes(1, 2)


def _share_alone(loadings: Floats, members: Mask, two_sided: bool) -> Floats:
    """E[1/S], by group and score."""
    length = np.linalg.norm(loadings, axis=2, keepdims=True)
    loadings = safe_divide(loadings * members[..., None], length).astype(np.float32)
    noise = np.random.default_rng(0).standard_normal((DRAWS // 2, loadings.shape[2]), dtype=np.float32)
    noise, draw = np.vstack([noise, -noise]), np.arange(DRAWS)
    # The members take turns to be the one that misses.
    turn = ((draw * GOLDEN % 1) * members.sum(axis=1, keepdims=True)).astype(int)
    chosen = np.take_along_axis(np.argsort(~members, axis=1, kind="stable"), turn, axis=1)[..., None]
    own = np.take_along_axis(loadings, chosen, axis=1)
    correlation = own @ loadings.swapaxes(1, 2)
    others = (noise - own * (own * noise).sum(axis=2, keepdims=True)) @ loadings.swapaxes(1, 2)
    shares, errors = [], np.empty_like(others)
    for score in SCORES.tolist():
        beyond = -ndtri(ndtr(-score) * (draw[:, None] + 0.5) / DRAWS).astype(np.float32)
        np.add(np.multiply(correlation, beyond, out=errors), others, out=errors)
        misses = (np.abs(errors, out=errors) if two_sided else errors) > score
        shares.append(np.mean(1 / np.maximum(np.count_nonzero(misses, axis=2), 1), axis=1))
    return np.column_stack(shares)


def wald_p_value(found: Studentised, covariance: Floats, cell: int, terms: Ints, null: Floats) -> float:
    """With ν degrees of freedom for q terms, W·(ν − q + 1)/(ν·q) is F(q, ν − q + 1), as Hotelling's T² is.

    NaN if the covariance rests on too few units to have an inverse.
    """
    distance, q = found.estimate[cell, terms] - null, len(terms)
    statistic = distance @ inverse(covariance[cell][np.ix_(terms, terms)]) @ distance
    freedom = np.broadcast_to(found.most_freedom, found.estimate.shape)[cell, terms].mean()
    if np.isinf(freedom):
        return float(chdtrc(q, statistic))
    # A rare level has few degrees of freedom, but those of different levels are not the same ones.
    spare = max(freedom - q + 1, freedom / q, 1)
    return float(fdtrc(q, spare, statistic * spare / (spare + q - 1) / q))
