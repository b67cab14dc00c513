"""What every estimator returns."""

from dataclasses import dataclass

from ppi_cli.inference.arrays import Floats, Mask
from ppi_cli.inference.intervals import Intervals


@dataclass(frozen=True)
class Result:
    """Arrays are (cells, terms). None, or NaN, does not apply."""

    intervals: Intervals
    labels_only: Intervals
    predictions_only: Floats | None = None
    # The weight on the prediction, on the scale of the published λ.
    lambda_: Floats | None = None
    # The variance with labels alone over that with predictions; by default from the intervals.
    gain: Floats | None = None
    # (cells, terms, terms).
    covariance: Floats | None = None
    # Why predictions help as much as they do: among labeled rows, their correlation with the label,
    # or how often they fall on the other side of a quantile.
    correlation: Floats | None = None
    wrong_side: Floats | None = None
    # Terms that a cell has at all: a level may be absent from a group.
    present: Mask | None = None
