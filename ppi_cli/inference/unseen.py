"""The variance allowed for two disagreements that the labeled sample did not show.

Without it, a sample in which the prediction happens to be always right gives an interval of no width.
"""

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, ratio
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.study import Study

UNSEEN_DISAGREEMENTS = 2


def disagreement_size(study: Study, bounds: tuple[float, float] | None = None) -> Floats:
    """By cell: 1 for a 0/1 label, about one step for ratings, and less the more distinct the labels are."""
    if study.labeled.is_binary and bounds is None:
        return np.ones(study.cells.size)
    cells, typical = _typical_rows(study)
    ordered = cells.sorted(study.labeled.label[typical])
    begins = np.diff(ordered, prepend=np.nan) != 0
    begins[cells.starts] = True
    n_distinct = cells.sum(begins)
    extent = cells.max(ordered) - cells.min(ordered)
    size = extent * np.sqrt(ratio(1 - n_distinct / cells.sizes, n_distinct - 1))
    low, high = study.prediction_range
    borrowed = np.max(high - low, axis=1, initial=0) if bounds is None else bounds[1] - bounds[0]
    size = np.where(n_distinct > 1, size, np.where(borrowed > 0, borrowed, np.ptp(study.labeled.label)))
    study.findings.refuse(
        "constant-label",
        (n_distinct == 1) & (size == 0),
        "every label has the same value, and nothing shows how far another could be from it",
    )
    return np.maximum(size, copying_error_size(study))


def copying_error_size(study: Study) -> Floats:
    """A prediction that is mostly exact, such as an amount read from a document, errs rarely but widely.

    So far as it is exact, the allowance is for one error of a standard deviation of the labels.
    """
    cells, typical = _typical_rows(study)
    label, predictions = study.labeled.label[typical], study.labeled.rows.predictions
    exact = np.max([cells.mean(values[typical] == label) for values in predictions], 0, initial=0)
    return exact * np.sqrt(cells.mean(cells.centred(label) ** 2) / UNSEEN_DISAGREEMENTS)


def _typical_rows(study: Study) -> tuple[Segments, Mask]:
    """Preselected rows are often the giants, and say nothing of the rows that have no label."""
    drawn = study.sampling.drawn
    typical = drawn | study.cells.spread(~study.cells.any(drawn))
    return Segments.of_counts(study.cells.sum(typical)), typical


def unseen_variance(study: Study, size: Floats, sensitivity: Floats, influence: Floats) -> Floats:
    """By cell and term. `sensitivity` is how far each term moves when a labeled row's label moves by 1."""
    cells, units = study.cells, study.units
    squares = sensitivity**2 * study.uncertainty[:, None]
    # In clusters disagreements come in clumps, as large as the labels' own design effect.
    rows_per_unit = (cells.sizes / units.cells.sizes)[:, None]
    design_effect = ratio(units.cells.sum(units.sum(influence) ** 2), cells.sum(influence**2), np.inf)
    clump = np.clip(design_effect, 1, rows_per_unit)
    # However thinly most of the population was sampled, one disagreement may lie there.
    reach = np.maximum(UNSEEN_DISAGREEMENTS * cells.mean(squares), cells.mean(squares, study.sampling.weight))
    return (size[:, None] * clump) ** 2 * reach
