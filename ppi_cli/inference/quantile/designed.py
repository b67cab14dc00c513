"""Quantiles under a study design, or with several predictions: the corrected mean of 1{label ≤ candidate}.

The pool is summarised once, at a short ladder of cuts around each level, and a search over the
candidates gives each the rung whose labeled share is nearest its own.
"""

from dataclasses import dataclass

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, first_true, ratio
from ppi_cli.inference.correction import Corrected
from ppi_cli.inference.intervals import Ends, Inverted, Tail
from ppi_cli.inference.matrix import Matrix, numeric_block
from ppi_cli.inference.mean.corrected import CorrectedMeans, studentised
from ppi_cli.inference.quantile.candidates import bounded_ends, candidates_of, runs_backwards
from ppi_cli.inference.quantile.selection import ROUNDING, predicted_quantiles
from ppi_cli.inference.quantile.steps import TIE_DIGITS, Steps
from ppi_cli.inference.result import Result
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.study import Study

# Where the cuts lie, in standard errors of the labeled share; the interval's ends fall among them.
RUNGS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])


@dataclass(frozen=True)
class _Ladder:
    # (strata, predictions, levels, rungs)
    cuts: Floats

    def __call__(self, rows: Rows) -> Matrix:
        block = numeric_block(rows, self.cuts[0].size)
        for position, (index, level, rung) in enumerate(np.ndindex(*self.cuts.shape[1:]), start=1):
            cut = rows.strata.spread(self.cuts[:, index, level, rung])
            np.less_equal(rows.predictions[index], cut, out=block[:, position])
        return Matrix(rows.strata, block)


def designed_quantiles(study: Study, levels: Floats) -> Result:
    candidates, cells = candidates_of(study), study.cells
    n_predictions = len(study.labeled.rows.predictions)
    study.require_units(2 * n_predictions + 1, f"a quantile with {n_predictions} predictions")
    weight = study.sampling.weight / cells.spread(cells.sum(study.sampling.weight))
    label_share = candidates.cumulative(candidates.places[0], weight)
    cuts, rung_shares = _ladder(study, candidates, levels, weight)
    means = CorrectedMeans(study, _Ladder(study.by_cell.spread(cuts)))
    first_rung = 1 + len(RUNGS) * np.arange(cuts[0, :, :, 0].size).reshape(n_predictions, -1).T

    def shares(step: Ints) -> tuple[Corrected, Corrected]:
        rung = (
            np.abs(rung_shares - label_share[step][:, None, :, None])
            .round(TIE_DIGITS)
            .argmin(axis=3)
            .swapaxes(1, 2)
        )
        below = (candidates.places[0][:, None] <= cells.spread(step)).astype(float)
        return means.of(below, first_rung + rung, np.ones(cells.size))

    start, last = (
        np.repeat(end[:, None], len(levels), axis=1)
        for end in (candidates.cells.starts, candidates.cells.stops - 1)
    )
    unit_weight = study.units.sum(weight * np.sqrt(study.uncertainty))
    effective_n = ratio(1.0, study.units.cells.sum(unit_weight**2), np.inf)

    def invert(which: int) -> tuple[Inverted, Ints]:
        def ends(tail: Tail) -> Ends:
            def share_ends(step: Ints) -> Ends:
                return studentised(study, shares(np.minimum(step, last))[which]).ends(tail)

            first = first_true(lambda step: share_ends(step)[1] >= levels - ROUNDING, start, last)
            past = first_true(lambda step: share_ends(step)[0] > levels + ROUNDING, start + 1, last + 1)
            return bounded_ends(candidates, first, past - 1, levels, effective_n, tail)

        step = first_true(lambda step: shares(step)[which].estimate >= levels - ROUNDING, start + 1, last)
        return Inverted(candidates.values[step], np.full(step.shape, np.nan), ends), step

    corrected, step = invert(0)
    at_estimate, alone = shares(np.minimum(step, last - 1))
    anywhere = np.full(step.shape, np.inf)
    return Result(
        corrected,
        invert(1)[0],
        predicted_quantiles(study, levels, -anywhere, anywhere),
        study.reported_lambda(np.abs(at_estimate.slope)),
        gain=ratio(alone.variance, at_estimate.variance, np.nan),
    )


def _ladder(study: Study, candidates: Steps, levels: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The cuts, and the labeled share on each one's low-label side: (cells, predictions, levels, rungs)."""
    unit_variance = study.units.cells.sum(study.units.sum(weight) ** 2)
    wanted = levels[:, None] + np.sqrt(np.outer(unit_variance, levels * (1 - levels)))[..., None] * RUNGS
    cell = np.arange(study.cells.size)[:, None, None]
    cuts, shares = [], []
    for values in study.labeled.rows.predictions:
        steps = Steps.of(study.cells, values)
        backwards = runs_backwards(study, candidates, steps)[:, None, None]
        below = steps.cumulative(steps.places[0], weight)
        gap = steps.nearest_gap(below, cell, np.where(backwards, 1 - wanted, wanted))
        cuts.append(steps.midpoints[gap])
        shares.append(np.where(backwards, 1 - below[gap], below[gap]))
    return np.stack(cuts, axis=1), np.stack(shares, axis=1)
