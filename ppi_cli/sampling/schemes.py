"""The three schemes. Each sees the pool as blocks of one value per unit, which it may go through again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask, boundary
from ppi_cli.inference.segments import sort_codes

# Of each block, so many errors are enough to find where the floor lies.
GLIMPSE = 256
# One label cannot show the spread within a stratum.
LEAST_PER_STRATUM = 2
# With two, a stratum that matters has one degree of freedom, and an interval three times as wide.
BETTER_PER_STRATUM = 3
BISECTIONS = 100


@dataclass(frozen=True)
class Draw:
    """The chosen units, by position in the pool, and the inclusion probability of each."""

    units: Ints
    probabilities: Floats

    def shuffled(self, rng: np.random.Generator) -> Self:
        order = rng.permutation(len(self.units))
        return type(self)(self.units[order], self.probabilities[order])


def draw_uniform(n_units: int, size: int, rng: np.random.Generator) -> Draw:
    return Draw(rng.choice(n_units, size, replace=False), np.full(size, size / n_units))


def least_sizes(counts: Ints) -> Ints:
    return np.minimum(counts, LEAST_PER_STRATUM)


def stratum_sizes(counts: Ints, spreads: Floats, size: int) -> Ints:
    """Whole sizes that sum to `size` and follow count × spread (Neyman), as far as their limits allow."""
    shares, better = counts * spreads, np.minimum(counts, BETTER_PER_STRATUM)
    least = better if better.sum() <= size else least_sizes(counts)

    def ideal_at(scale: Floats) -> Floats:
        return np.clip(scale * shares, least, counts)

    most = 2 / spreads.min(keepdims=True)
    ideal = ideal_at(
        boundary(lambda scale: ideal_at(scale).sum(keepdims=True) <= size, 0 * most, most, BISECTIONS)
    )
    sizes = ideal.astype(np.int64)
    sizes[np.argsort(sizes - ideal, kind="stable")[: size - sizes.sum()]] += 1
    return sizes


def draw_stratified(strata: Iterable[Ints], counts: Ints, sizes: Ints, rng: np.random.Generator) -> Draw:
    """A simple random sample of `sizes[h]` among the `counts[h]` units of each stratum h."""
    # Places in the pool as it would be if sorted by stratum.
    reached = np.cumsum(counts) - counts
    by_stratum = zip(reached.tolist(), counts.tolist(), sizes.tolist(), strict=True)
    wanted = np.concatenate(
        [first + np.sort(rng.choice(count, size, replace=False)) for first, count, size in by_stratum]
    )
    stratum = np.repeat(np.arange(len(counts)), sizes)
    units = np.empty(len(wanted), dtype=np.int64)
    for start, block in _positioned(strata):
        here = np.bincount(block, minlength=len(counts))
        rank = wanted - reached[stratum]
        inside = (rank >= 0) & (rank < here[stratum])
        order = sort_codes(block, len(counts))
        units[inside] = start + order[((np.cumsum(here) - here)[stratum] + rank)[inside]]
        reached += here
    return Draw(units, (sizes / counts)[stratum])


def floored(errors: Floats, floor: float, counts: Floats | Ints | None = None) -> float:
    """The error up to which units are taken alike, so that none has under `floor` times the mean chance."""

    def is_enough(cut: Floats) -> Mask:
        return cut >= floor * np.average(np.maximum(errors, cut), weights=counts)

    return float(boundary(is_enough, errors.max(keepdims=True), np.zeros(1), BISECTIONS)[0])


def draw_targeted(errors: Iterable[Floats], floor: float, size: int, rng: np.random.Generator) -> Draw:
    """Probabilities follow each unit's expected error, from the floor up to 1."""
    glimpses = [np.sort(block)[:: max(len(block) // GLIMPSE, 1)].copy() for block in errors]
    cut = floored(np.concatenate(glimpses), floor)
    n_units, total, largest = 0, 0.0, np.zeros(0)
    for block in errors:
        scores = np.maximum(block, cut)
        n_units, total = n_units + len(block), total + float(scores.sum())
        contenders = scores[scores > largest[0]] if len(largest) == size else scores
        largest = np.sort(np.concatenate([largest, contenders]))[-size:]
    if np.isclose(total, n_units * largest[-1], rtol=1e-9, atol=0) or size == n_units:
        return draw_uniform(n_units, size, rng)
    scale = _scale(largest[::-1], total)
    blocks = ((start, np.minimum(np.maximum(block, cut) * scale, 1)) for start, block in _positioned(errors))
    return _pivotal(blocks, rng)


def _scale(largest: Floats, total: float) -> float:
    """The c for which min(1, c·score) sums to n, from the n largest scores, descending, and the total."""
    scales = np.arange(len(largest), 0, -1) / (total - (np.cumsum(largest) - largest))
    return float(scales[np.argmax(scales * largest <= 1)])


def _positioned(blocks: Iterable[Array]) -> Iterator[tuple[int, Array]]:
    start = 0
    for block in blocks:
        yield start, block
        start += len(block)


def _pivotal(blocks: Iterable[tuple[int, Floats]], rng: np.random.Generator) -> Draw:
    """Deville and Tillé's sample of fixed size, from blocks (first position, probabilities) with a whole sum.

    Two units meet, and one of them is settled: it is left out and gives its probability to the other or, if
    they hold more than 1 together, it is chosen and the other keeps the excess. No meeting changes anyone's
    expected probability. Units are paired at random, so a file's order or period cannot bunch the sample.
    """
    units, probabilities, open_units, open_probabilities, remainders = [], [], [], [], []
    for start, block in blocks:
        chosen, last, remainder = _tournament(block, rng)
        units.append(start + chosen)
        probabilities.append(block[chosen])
        open_units.append(start + last)
        open_probabilities.append(block[last])
        remainders.append(remainder)
    chosen, last, remainder = _tournament(np.array(remainders), rng)
    # What remains is 0 or 1, but for rounding.
    if remainder > 0.5:
        chosen = np.append(chosen, last)
    return Draw(
        np.concatenate([*units, np.array(open_units)[chosen]]),
        np.concatenate([*probabilities, np.array(open_probabilities)[chosen]]),
    )


def _tournament(probabilities: Floats, rng: np.random.Generator) -> tuple[Ints, int, float]:
    """The chosen positions, then the one that is still unsettled and the probability that it holds."""
    units = rng.permutation(len(probabilities))
    held, chosen = probabilities[units], [units[:0]]
    while half := len(units) // 2:
        first, second, bye = slice(half), slice(half, 2 * half), slice(2 * half, None)
        together = held[first] + held[second]
        luck = rng.random(half)
        first_stays = luck * together < held[first]
        full = np.flatnonzero(together >= 1)
        first_stays[full] = luck[full] * (2 - together[full]) < 1 - held[full]
        chosen.append(units[full + half * first_stays[full]])
        together[full] -= 1
        staying = units[second] + first_stays * (units[first] - units[second])
        units, held = np.concatenate([units[bye], staying]), np.concatenate([held[bye], together])
    return np.concatenate(chosen), int(units[0]), float(held[0])
