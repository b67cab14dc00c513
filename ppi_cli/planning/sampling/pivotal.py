"""Pivotal sampling (Deville and Tillé): a fixed size, and exactly the given chances.

Two units meet, and one of them is settled: it is left out and gives its chance to the other or, if they
hold more than 1 together, it is chosen and the other keeps the excess. No meeting changes anyone's
expected chance. Units are paired at random, so a file's order or period cannot bunch the sample.
"""

from collections.abc import Iterable

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints


def pivotal(blocks: Iterable[tuple[int, Floats]], rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The chosen positions and their chances, from blocks (first position, chances) with a whole sum."""
    units, chances, open_units, open_chances, remainders = [], [], [], [], []
    for start, block in blocks:
        chosen, last, remainder = _tournament(block, rng)
        units.append(start + chosen)
        chances.append(block[chosen])
        open_units.append(start + last)
        open_chances.append(block[last])
        remainders.append(remainder)
    chosen, last, remainder = _tournament(np.array(remainders), rng)
    # What remains is 0 or 1, but for rounding.
    if remainder > 0.5:
        chosen = np.append(chosen, last)
    return (
        np.concatenate([*units, np.array(open_units)[chosen]]),
        np.concatenate([*chances, np.array(open_chances)[chosen]]),
    )


def _tournament(chances: Floats, rng: np.random.Generator) -> tuple[Ints, int, float]:
    """The chosen positions, then the one that is still unsettled and the chance that it holds."""
    units = rng.permutation(len(chances))
    held, chosen = chances[units], [units[:0]]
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
