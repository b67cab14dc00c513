"""Cuts of the predictions around each level of a quantile, which serve as its auxiliaries under a design."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, safe_divide
from ppi_cli.inference.matrix import Cumulative, Matrix, numeric_block
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.steps import Steps
from ppi_cli.inference.study import Sample

# Standard errors below zero at which a rank correlation shows that a prediction runs backwards.
BACKWARDS_SCORE = -2.0
# Where a ladder's cuts lie, in standard errors of the labeled share; the interval's ends fall among them.
RUNGS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
# Past the first number a search beats comparing with each cut. Past the second, neighbouring rungs share one.
FEW_CUTS, MOST_CUTS = 100, 255


@dataclass(frozen=True)
class Ladder:
    # (strata, predictions, cuts), ascending.
    cuts: Floats
    # (cells, predictions, levels, rungs): each rung's cut, and the labeled share on its low-label side.
    places: Ints
    shares: Floats

    @classmethod
    def of(cls, sample: Sample, candidates: Steps, levels: Floats, weight: Floats) -> Self:
        cell, predictions = np.arange(sample.cells.size)[:, None], sample.labeled.rows.predictions
        shape, n_rungs = (sample.cells.size, len(predictions)), len(levels) * len(RUNGS)
        kept = np.linspace(0, n_rungs - 1, min(n_rungs, MOST_CUTS)).round().astype(int)
        nearest_kept = np.linspace(0, len(kept) - 1, n_rungs).round().astype(int)
        cuts = np.empty((*shape, len(kept)))
        places = np.empty((*shape, n_rungs), int)
        shares = np.empty((*shape, n_rungs))
        weight = sample.cells.shares(weight)
        unit_variance = sample.units.cells.sum(sample.units.sum(weight) ** 2)
        wanted = levels[:, None] + np.sqrt(np.outer(unit_variance, levels * (1 - levels)))[..., None] * RUNGS
        for index, values in enumerate(predictions):
            steps = Steps.of(sample.cells, values)
            backwards = runs_backwards(sample, candidates, steps)[:, None]
            below = steps.cumulative(steps.places[0], weight)
            own = np.where(backwards[..., None], 1 - wanted, wanted).reshape(len(cell), n_rungs)
            order = own.argsort(axis=1)
            gap = steps.nearest_gap(below, cell, own[cell, order[:, kept]])
            cuts[:, index], places[cell, index, order] = steps.midpoints[gap], nearest_kept
            shares[:, index] = np.where(backwards, 1 - below[gap], below[gap])[cell, places[:, index]]
        by_rung = *shape, len(levels), len(RUNGS)
        return cls(sample.by_cell.spread(cuts), places.reshape(by_rung), shares.reshape(by_rung))

    def __call__(self, rows: Rows) -> Matrix:
        """For each cut, whether the prediction is at most that."""
        codes = tuple(
            _cuts_below(rows.strata, self.cuts[:, at], values) for at, values in enumerate(rows.predictions)
        )
        return Cumulative(rows.strata, numeric_block(rows, 0), codes, (self.cuts.shape[2],) * len(codes))


def _cuts_below(strata: Segments, cuts: Floats, values: Floats) -> Ints:
    codes = np.zeros(len(values), dtype=np.int16)
    if cuts.shape[1] > FEW_CUTS and strata.has_long_runs(cuts.shape[1]):
        for stratum, rows in zip(strata.ids, strata.slices(), strict=True):
            codes[rows] = np.searchsorted(cuts[stratum], values[rows])
    else:
        for cut in cuts.T:
            codes += values > strata.spread(cut)
    return codes.astype(np.intp)


def runs_backwards(sample: Sample, candidates: Steps, cuts: Steps) -> Mask:
    """By cell: whether high predictions go with low labels."""
    cells = sample.cells
    label, prediction = cells.centred(candidates.places[0]), cells.centred(cuts.places[0])
    correlation = safe_divide(
        cells.sum(label * prediction), np.sqrt(cells.sum(label**2) * cells.sum(prediction**2))
    )
    return correlation * np.sqrt(cells.sizes) < BACKWARDS_SCORE
