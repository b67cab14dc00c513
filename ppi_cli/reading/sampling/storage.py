"""What the survey of a pool keeps: values on disk, and numbers for keys."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ppi_cli.inference.arrays import Array, Ints, Keys

# Small enough for the processor's cache. Changing it changes the sample that a seed gives.
BLOCK_UNITS = 2**15


class Spool:
    """One value for each unit, given back in blocks that do not depend on the batches it came in."""

    def __init__(self, path: Path, dtype: DTypeLike) -> None:
        self._path, self._dtype = path, np.dtype(dtype)

    def add(self, values: Array) -> None:
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(values, self._dtype).data)

    def __iter__(self) -> Iterator[Array]:
        with self._path.open("rb") as file:
            while block := file.read(BLOCK_UNITS * self._dtype.itemsize):
                yield np.frombuffer(block, self._dtype)


class Numbering:
    """Numbers fingerprints in order of first appearance, which no format, batch size or hash can change."""

    def __init__(self) -> None:
        self._keys, self._numbers = np.zeros(0, dtype=np.uint64), np.zeros(0, dtype=np.int64)

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, keys: Keys) -> tuple[Ints, Ints]:
        """Each key's number, and the position at which each new number first appears."""
        numbers = self.find(keys)
        unknown = np.flatnonzero(numbers < 0)
        new, first, inverse = np.unique(keys[unknown], return_index=True, return_inverse=True)
        given = len(self) + np.argsort(np.argsort(first))
        numbers[unknown] = given[inverse]
        places = np.searchsorted(self._keys, new)
        self._keys, self._numbers = (
            np.insert(self._keys, places, new),
            np.insert(self._numbers, places, given),
        )
        return numbers, unknown[np.sort(first)]

    def find(self, keys: Keys) -> Ints:
        """-1 for a key that has no number."""
        if not len(self):
            return np.full(len(keys), -1)
        # A search among many keys misses the cache at every step, unless it goes in order.
        order = np.argsort(keys) if len(self) > BLOCK_UNITS else slice(None)
        places = np.empty(len(keys), dtype=np.int64)
        places[order] = np.minimum(np.searchsorted(self._keys, keys[order]), len(self) - 1)
        return np.where(self._keys[places] == keys, self._numbers[places], -1)

    def keys(self, numbers: Ints) -> Keys:
        in_order = np.empty_like(self._keys)
        in_order[self._numbers] = self._keys
        return in_order[numbers]
