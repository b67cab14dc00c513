"""The default quantile: the share at or below each distinct label is estimated, and the test inverted.

Each candidate label is paired with the cut of the predictions that has as many labeled rows below it,
so only the ranks of the predictions matter, and the pool reduces to one count for each cut.
"""

from functools import partial

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, first_true, ratio
from ppi_cli.inference.correction import SPREAD_FLOOR
from ppi_cli.inference.intervals import Ends, Inverted, Tail
from ppi_cli.inference.phantoms import N_POWERS, Share
from ppi_cli.inference.quantile.candidates import bounded_ends, candidates_of, runs_backwards
from ppi_cli.inference.quantile.designed import designed_quantiles
from ppi_cli.inference.quantile.selection import ROUNDING, bracketed_quantiles
from ppi_cli.inference.quantile.steps import Steps, count_between
from ppi_cli.inference.result import Result
from ppi_cli.inference.study import Study


def estimate_quantiles(study: Study, levels: Floats) -> Result:
    study.require_units(3, "a quantile")
    if not study.is_plain or len(study.labeled.rows.predictions) > 1:
        return designed_quantiles(study, levels)
    candidates, cuts = candidates_of(study), Steps.of(study.cells, study.labeled.rows.predictions[0])
    counts = study.fold(partial(count_between, cuts.cells, cuts.midpoints[None]))
    all_below = cuts.cells.running_sum(counts.between[0]) + cuts.cumulative(cuts.places[0])
    spread = candidates.cells.spread
    n, n_all = spread(study.n_labeled), spread(study.n_labeled + study.n_unlabeled)
    label_below = candidates.cumulative(candidates.places[0])
    cut_below, both_below, overall_below = _paired_counts(study, candidates, label_below, cuts, all_below)
    used = (label_below > 0) & (label_below < n) & (cut_below < n) & (n_all > n)
    cut_below, both_below, overall = cut_below * used, both_below * used, overall_below / n_all * used

    alone = Share.of_labels(label_below, n)
    powers = alone.powers.copy()
    powers[:, 1:N_POWERS] = np.array([cut_below - both_below, both_below])[:, None]
    share = Share(powers, used, overall, overall * (1 - overall) / n_all)
    label_share, cut_share = label_below / n, cut_below / n
    cut_variance = np.maximum(cut_share * (1 - cut_share), SPREAD_FLOOR * overall * (1 - overall))
    slope = ratio(both_below / n - label_share * cut_share, cut_variance)

    def invert(share: Share, estimate: Floats) -> tuple[Inverted, Ints]:
        step = np.column_stack([candidates.first(estimate >= level - ROUNDING) for level in levels])
        ends = partial(_hull, study, candidates, share, levels)
        return Inverted(candidates.values[step], np.full(step.shape, np.nan), ends), step

    corrected, step = invert(share, label_share - slope * (cut_share - overall))
    # At the largest label every row is below, which says nothing about the predictions.
    step = np.where(label_below[step] == n[step], step - 1, step)
    return Result(
        corrected,
        invert(alone, label_share)[0],
        bracketed_quantiles(study, levels, cuts, cuts.midpoints, all_below),
        study.reported_lambda(slope[step][..., None]),
        gain=ratio(alone.variance, share.variance)[step],
        wrong_side=np.where(used, (label_below + cut_below - 2 * both_below) / n, np.nan)[step],
    )


def _paired_counts(
    study: Study, candidates: Steps, label_below: Ints, cuts: Steps, all_below: Ints
) -> tuple[Ints, Ints, Ints]:
    """For each candidate: labeled rows below its cut, those also below it, and all rows below the cut."""
    cells, cell = study.cells, candidates.cells.codes
    backwards: Mask = runs_backwards(study, candidates, cuts)
    mirror = cuts.cells.starts + cuts.cells.stops - 1
    place = np.where(cells.spread(backwards), cells.spread(mirror) - cuts.places[0], cuts.places[0])
    labeled_below = cuts.cumulative(place)
    cut = cuts.nearest_gap(labeled_below, cell, label_below)
    # Cuts rise with the candidates, so a row that is below both stays so.
    last = cells.spread(candidates.cells.stops - 1)
    joins = first_true(lambda step: cut[step] >= place, candidates.places[0], last)
    both_below = candidates.cumulative(joins)
    n_all = (study.n_labeled + study.n_unlabeled)[cell]
    overall = np.where(backwards[cell], n_all - all_below[mirror[cell] - cut - 1], all_below[cut])
    return labeled_below[cut], both_below, overall


def _hull(study: Study, candidates: Steps, share: Share, levels: Floats, tail: Tail) -> Ends:
    """From the first candidate that could reach the level, to just past the last that could fall short."""
    tails = np.broadcast_to(tail, (study.cells.size, len(levels)))
    first, last = np.empty((2, *tails.shape), dtype=int)
    for index, level in enumerate(levels):
        if index == 0 or np.any(tails[:, index] != tails[:, index - 1]):
            lower, upper = share.ends(candidates.cells.spread(tails[:, index]))
        first[:, index], last[:, index] = candidates.first(upper >= level), candidates.last(lower <= level)
    return bounded_ends(candidates, first, last, levels, study.n_labeled, tails)
