"""The labels as candidates for a quantile, and the interval that a run of them stands for."""

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, ratio
from ppi_cli.inference.intervals import Ends, Tail
from ppi_cli.inference.quantile.steps import Steps
from ppi_cli.inference.study import Study

# Standard errors below zero at which a rank correlation shows that a prediction runs backwards.
BACKWARDS_SCORE = -2.0


def candidates_of(study: Study) -> Steps:
    """The distinct labels, after one candidate for everything below the smallest."""
    return Steps.of(study.cells, study.labeled.label, marks=(-np.inf,))


def runs_backwards(study: Study, candidates: Steps, cuts: Steps) -> Mask:
    """By cell: whether high predictions go with low labels."""
    cells = study.cells
    label, prediction = cells.centred(candidates.places[0]), cells.centred(cuts.places[0])
    correlation = ratio(
        cells.sum(label * prediction), np.sqrt(cells.sum(label**2) * cells.sum(prediction**2))
    )
    return correlation * np.sqrt(cells.sizes) < BACKWARDS_SCORE


def bounded_ends(
    candidates: Steps, first: Ints, last: Ints, levels: Floats, n: Floats | Ints, tail: Tail
) -> Ends:
    """The interval from candidate `first` to the one after `last`.

    An open end closes at the extreme label once n labels are unlikely all to miss the quantile's far side.
    """
    smallest = candidates.values[candidates.cells.starts + 1][:, None]
    largest = candidates.values[candidates.cells.stops - 1][:, None]
    low, high = candidates.values[first], candidates.following[last]
    low = np.where((1 - levels) ** n[:, None] <= tail, np.maximum(low, smallest), low)
    return low, np.where(levels ** n[:, None] <= tail, np.minimum(high, largest), high)
