"""Fitting b: the regression of the units' influences on an estimate on their influences on its gaps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppi_cli.inference.arrays import Array, Floats, Ints, Mask, times
from ppi_cli.inference.sampling import Units

# From influences (units, J) and (units, J, K), and each cell's inverse covariance of the gaps,
# to the slopes (cells, J, K) and each unit's leverage on them (units, J).
SlopeFit = Callable[[Units, Floats, Floats, Floats], tuple[Floats, Floats]]
# The weight on the differences' variance. The rest is on the levels' own, which keeps the fit defined
# when systems are identical.
PAIRING = 0.998


def separate_slopes(units: Units, own: Floats, on_gap: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Those that minimise each estimate's own variance."""
    shared, leverage = np.empty(precision.shape[:3]), np.empty_like(own)
    for term in range(own.shape[1]):
        gaps = np.ascontiguousarray(on_gap[:, term])
        shared[:, term] = units.cells.gram(gaps, own[:, term, None])[:, :, 0]
        leverage[:, term] = np.einsum("uk,uk->u", units.cells.apply(gaps, precision[:, term]), gaps)
    return times(precision, shared), leverage


@dataclass(frozen=True)
class Pairing:
    """Cells that are the levels of a comparison, and may share clusters within their group."""

    # By cell.
    group: Ints
    level: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.group.max()) + 1, int(self.level.max()) + 1

    def by_level(self, by_cell: Array, empty: float = 0) -> Floats:
        table = np.full((*self.shape, *by_cell.shape[1:]), empty, dtype=float)
        table[self.group, self.level] = by_cell
        return table

    def shared(self, units: Units) -> Units:
        return Units.of(self.group[units.cells.codes], self.shape[0], units.cluster)

    def side_by_side(self, units: Units, shared: Units, by_unit: Floats | Mask) -> Floats:
        """(shared units, levels, ...), with 0 where a level lacks the cluster."""
        table = np.zeros((shared.runs.size, self.shape[1], *by_unit.shape[1:]))
        table[shared.runs.codes, self.level[units.cells.codes[shared.order]]] = by_unit[shared.order]
        return np.nan_to_num(table, copy=False, posinf=0, neginf=0)

    def slopes(self, units: Units, own: Floats, on_gap: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """Those that minimise the summed variance of all differences.

        Separate slopes would add the judge's noise to remove what pairing already cancels. Levels that
        share no cluster get their separate slopes from this too.
        """
        shared, (n_groups, n_levels), width = self.shared(units), self.shape, on_gap.shape[2]
        labels, gaps = (self.side_by_side(units, shared, values[:, 0]) for values in (own, on_gap))
        gaps, level = gaps.reshape(len(gaps), -1), np.arange(n_levels).repeat(width)
        pull = PAIRING / (np.bincount(self.group, minlength=n_groups).clip(2) - PAIRING)[:, None, None]
        signs = np.where(level[:, None] == np.arange(n_levels), 1.0, -pull)
        alone = np.einsum("glij,lm->glimj", self.by_level(np.nan_to_num(precision[:, 0])), np.eye(n_levels))
        alone = alone.reshape(n_groups, len(level), -1)
        across = shared.cells.gram(gaps, gaps) * np.minimum(signs[:, :, level], 0)
        together = np.linalg.solve(np.eye(len(level)) + alone @ across, alone)
        slope = times(together, (shared.cells.gram(gaps, labels) * signs).sum(axis=2))
        leverage = np.einsum("uk,uk->u", shared.cells.apply(gaps, together * signs[:, :, level]), gaps)
        # One factor for all of a cluster's levels, so that what they share still cancels.
        by_unit = np.empty(len(own))
        by_unit[shared.order] = shared.runs.spread(leverage / np.maximum(shared.runs.counts - 1, 1))
        return slope.reshape(n_groups, n_levels, 1, width)[self.group, self.level], by_unit[:, None]
