"""Whether labeled and unlabeled rows plainly come from different populations.

Each predicted column is cut at three labeled quantiles, and the design-weighted share of labeled
rows below each cut is compared with the share of all rows. Counts cannot be moved by one outlier.
"""

import numpy as np
from scipy.special import rel_entr

from ppi_cli.inference.arrays import Floats, Mask, ratio
from ppi_cli.inference.census import Census
from ppi_cli.inference.rows import Labeled
from ppi_cli.inference.sampling import Sampling

CUT_LEVELS = np.array([0.1, 0.5, 0.9])
# A Chernoff bound on how often honest samples are refused; the actual rate is lower.
FALSE_ALARM_RATE = 1e-4


def screened_columns(labeled: Labeled) -> tuple[int, ...]:
    """Positions in `Rows.columns` of whatever stands in for the labels."""
    names = labeled.names
    return tuple(
        index
        for index, name in enumerate(names.columns)
        if index < len(names.predictions) or name in names.predicted or not names.predictions
    )


def screening_cuts(labeled: Labeled, screened: tuple[int, ...]) -> Floats:
    cells = labeled.cells
    cuts = np.empty((cells.size, len(screened), len(CUT_LEVELS)))
    for position, index in enumerate(screened):
        cuts[:, position] = cells.quantiles(labeled.rows.columns[index], CUT_LEVELS)
    # Strictly below the first cut, so that labels taken only from the highest score are seen too.
    cuts[:, :, 0] = np.nextafter(cuts[:, :, 0], -np.inf)
    return labeled.strata_of_cells.spread(cuts)


def differing_columns(labeled: Labeled, sampling: Sampling, sample: Census, everyone: Census) -> Mask:
    """By cell and screened column. `sample` is the census of the labeled rows under their design weights."""
    cells, by_cell = labeled.cells, labeled.strata_of_cells
    sample_share, overall_share = (
        np.clip(by_cell.sum(census.below) / by_cell.sum(census.weight)[:, None, None], 0, 1)
        for census in (sample, everyone)
    )
    # The bound holds for unequal units if each is counted as though it were the heaviest.
    heaviest_unit = sampling.units.largest(sampling.weight)
    n_all = by_cell.sum(everyone.weight) / by_cell.max(everyone.largest_weight)
    n_sample = np.minimum(
        cells.sum(sampling.weight) / heaviest_unit, n_all * cells.sizes / by_cell.sum(everyone.count)
    )[:, None, None]
    n_rest = n_all[:, None, None] - n_sample
    rest_share = np.clip(overall_share + (overall_share - sample_share) * ratio(n_sample, n_rest), 0, 1)
    evidence = n_sample * _divergence(sample_share, overall_share)
    evidence += n_rest * _divergence(rest_share, overall_share)
    n_tests = 2 * max(evidence[0].size, 1)
    return (evidence > np.log(n_tests / FALSE_ALARM_RATE)).any(axis=2)


def _divergence(share: Floats, expected: Floats) -> Floats:
    expected = np.clip(expected, 1e-12, 1 - 1e-12)
    return rel_entr(share, expected) + rel_entr(1 - share, 1 - expected)
