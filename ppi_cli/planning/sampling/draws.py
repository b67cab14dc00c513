"""The three schemes. Each sees the pool as blocks of one value per unit, which it may go through again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints
from ppi_cli.planning.sampling.pivotal import pivotal

# No unit's chance is below this share of a uniform sample's, so no weight is above its inverse.
UNIFORM_SHARE = 0.2


@dataclass(frozen=True)
class Draw:
    """The chosen units, by position in the pool, and the chance that each had."""

    units: Ints
    chances: Floats

    def shuffled(self, rng: np.random.Generator) -> Self:
        order = rng.permutation(len(self.units))
        return type(self)(self.units[order], self.chances[order])


def draw_uniform(n_units: int, size: int, rng: np.random.Generator) -> Draw:
    return Draw(rng.choice(n_units, size, replace=False), np.full(size, size / n_units))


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
        # NumPy sorts small integers by radix.
        order = np.argsort(block.astype(np.min_scalar_type(len(counts))), kind="stable")
        units[inside] = start + order[((np.cumsum(here) - here)[stratum] + rank)[inside]]
        reached += here
    return Draw(units, (sizes / counts)[stratum])


def draw_targeted(errors: Iterable[Floats], size: int, rng: np.random.Generator) -> Draw:
    """Chances follow each unit's expected error plus a constant, and stop at 1."""
    n_units, total, largest = 0, 0.0, np.zeros(0)
    for block in errors:
        n_units, total = n_units + len(block), total + float(block.sum())
        contenders = block[block > largest[0]] if len(largest) == size else block
        largest = np.sort(np.concatenate([largest, contenders]))[-size:]
    if total == 0 or size == n_units:
        return draw_uniform(n_units, size, rng)
    constant = total / n_units * UNIFORM_SHARE / (1 - UNIFORM_SHARE)
    scale = _scale(largest[::-1] + constant, total + n_units * constant)
    blocks = ((start, np.minimum((block + constant) * scale, 1)) for start, block in _positioned(errors))
    return Draw(*pivotal(blocks, rng))


def _scale(largest: Floats, total: float) -> float:
    """The c for which min(1, c·score) sums to n, from the n largest scores, descending, and the total."""
    scales = np.arange(len(largest), 0, -1) / (total - (np.cumsum(largest) - largest))
    return float(scales[np.argmax(scales * largest <= 1)])


def _positioned(blocks: Iterable[Array]) -> Iterator[tuple[int, Array]]:
    start = 0
    for block in blocks:
        yield start, block
        start += len(block)
