"""How many units each stratum gets."""

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints

# One label cannot show the spread within a stratum.
LEAST_PER_STRATUM = 2
BISECTIONS = 100


def least_sizes(counts: Ints) -> Ints:
    return np.minimum(counts, LEAST_PER_STRATUM)


def stratum_sizes(counts: Ints, spreads: Floats, size: int) -> Ints:
    """Whole sizes that sum to `size` and follow count × spread (Neyman), as far as their limits allow."""
    shares, least = counts * spreads, least_sizes(counts)
    low, high = 0.0, 2 / float(spreads.min())
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * shares, least, counts).sum() <= size else (low, middle)
    ideal = np.clip(low * shares, least, counts)
    sizes = ideal.astype(np.int64)
    sizes[np.argsort(sizes - ideal, kind="stable")[: size - sizes.sum()]] += 1
    return sizes
