"""The default mean of a numeric label, from predictions, covariates or both."""

from dataclasses import dataclass, replace

import numpy as np

from ppi_cli.inference.arrays import Floats, dependent_columns, diagonal, outer, ratio
from ppi_cli.inference.correction import Corrected
from ppi_cli.inference.findings import listed
from ppi_cli.inference.intervals import UNBOUNDED, Intervals, Studentised
from ppi_cli.inference.mean.corrected import CorrectedMeans, studentised
from ppi_cli.inference.mean.features import LINEAR, Basis, Predictors, pool_moments
from ppi_cli.inference.mean.shares import share_intervals
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.result import Result
from ppi_cli.inference.slopes import SlopeFit, separate_slopes
from ppi_cli.inference.study import Study
from ppi_cli.inference.unseen import disagreement_size

# Known means act as a pool so large that its own sampling error is below rounding.
KNOWN_POOL_SIZE = 1e18
# Cochran's rule: a mean is far from normal once the labels' skewness exceeds this times √n.
SKEWED = 0.2
# Taking all of it covers a point more often where the skew is extreme, and overcovers where it is mild.
BORROWED_SKEW = 0.75


@dataclass(frozen=True)
class MeanFit:
    means: CorrectedMeans
    corrected: Corrected
    labels_only: Corrected
    lambda_: Floats | None
    predictions_only: Floats | None


def estimate_mean(
    study: Study,
    basis: Basis = LINEAR,
    bounds: tuple[float, float] | None = None,
    known_means: Floats | None = None,
) -> Result:
    """`known_means` are those of the numeric covariates, then of the category indicators."""
    fit, labeled = fit_mean(study, basis, bounds, known_means), study.labeled
    is_share = labeled.is_binary and bounds in (None, (0, 1))
    support = (0.0, 1.0) if is_share else bounds or UNBOUNDED
    general = studentised(study, fit.corrected, support), studentised(study, fit.labels_only, support)
    intervals: tuple[Intervals, Intervals] = general
    if is_share and study.is_plain and labeled.rows.predictions:
        n_predictions = len(labeled.rows.predictions)
        chosen = np.arange(1, 1 + n_predictions)[None, None, :]
        intervals = share_intervals(fit.means, labeled.label[:, None], chosen, fit.corrected.rank, *general)
    elif not is_share:
        intervals = _leaning(study, *general)
    return Result(*intervals, fit.predictions_only, fit.lambda_, correlation=label_correlation(study))


def fit_mean(
    study: Study,
    basis: Basis,
    bounds: tuple[float, float] | None,
    known_means: Floats | None = None,
    fit_slopes: SlopeFit = separate_slopes,
) -> MeanFit:
    labeled, predictors = study.labeled, Predictors.of(study.labeled, basis)
    n_terms = len(predictors.names)
    # With fewer than two labels for each term, the fitted coefficients add more noise than they remove.
    study.require_units(max(2 * n_terms + 1, 3), "a mean" if n_terms < 2 else f"a mean with {n_terms} terms")
    pool = (
        pool_moments(study, predictors) if known_means is None else known_pool(study, predictors, known_means)
    )
    means = CorrectedMeans(study, predictors, pool)
    levels = slice(1 + n_terms - sum(predictors.widths), None)
    study.refuse_unlabeled_levels(
        labeled.names.level_terms,
        means.labeled_means[:, levels] > 0,
        means.overall_means[:, levels] > 0,
    )
    chosen = np.arange(1, 1 + n_terms) if n_terms else np.zeros(1, dtype=int)
    corrected, labels_only = means.of(
        labeled.label[:, None], chosen, disagreement_size(study, bounds), fit_slopes=fit_slopes
    )
    has_pool = study.by_cell.sum(pool.count) > 0
    rank = corrected.rank[:, 0]
    study.findings.warn(
        "redundant-predictor",
        (rank < n_terms - (means.overall_means[:, levels] == 0).sum(axis=1))
        & has_pool
        & (study.by_cell.sizes == 1),
        lambda cell: (
            f"{_redundant(means, predictors, cell)}: constant, or a combination of the other "
            "predictors, and so left out"
        ),
    )
    if not labeled.rows.predictions:
        return MeanFit(means, corrected, labels_only, None, None)
    lambda_ = study.reported_lambda(corrected.slope)
    predictions_only = means.overall_means[:, 1:2] + predictors.origin[study.by_cell.starts, :1]
    return MeanFit(means, corrected, labels_only, lambda_, predictions_only)


def known_pool(study: Study, predictors: Predictors, known_means: Floats) -> Moments:
    """A vast pool with the known means, and the labeled rows' covariance."""
    features = predictors(study.labeled.rows).dense()
    deviations = study.cells.centred(features)
    covariance = study.cells.gram(deviations, deviations) / study.n_labeled[:, None, None]
    centre = np.tile(np.r_[1.0, known_means], (study.cells.size, 1))
    centre[:, 1 : 1 + predictors.origin.shape[1]] -= predictors.origin
    count = np.full(study.cells.size, KNOWN_POOL_SIZE)
    return Moments(count, KNOWN_POOL_SIZE * centre, KNOWN_POOL_SIZE * (covariance + outer(centre, centre)))


def label_correlation(study: Study) -> Floats | None:
    """Of the label with its prediction, if it has exactly one."""
    labeled, cells = study.labeled, study.cells
    if len(labeled.rows.predictions) != 1:
        return None
    pair = cells.centred(np.column_stack([labeled.label, labeled.rows.predictions[0]]))
    gram = cells.gram(pair, pair)
    return ratio(gram[:, 0, 1], np.sqrt(diagonal(gram).prod(axis=1)))[:, None]


def _leaning(
    study: Study, corrected: Studentised, labels_only: Studentised
) -> tuple[Studentised, Studentised]:
    """Lengthen the arm on the side of the labels' tail, by the skewness that chance cannot explain.

    A sample that missed the tail has too low a mean, variance and skewness all at once, and its
    residuals show even less of the tail than its labels do.
    """
    skewness = ratio(labels_only.skew, np.sqrt(labels_only.variance))
    chance = np.sqrt(6) / study.units.cells.sizes[:, None]
    excess = np.sign(skewness) * np.maximum(np.abs(skewness) - 2 * chance, 0)
    study.findings.warn(
        "skewed-labels",
        (np.abs(skewness) > np.maximum(SKEWED, 3 * chance))[:, 0],
        lambda cell: (
            "the labels are strongly skewed for their number, so the true mean may lie "
            f"{'above' if skewness[cell, 0] > 0 else 'below'} the interval more often than its level says"
        ),
    )
    leant, alone = (
        replace(each, skew=each.skew + BORROWED_SKEW * excess * np.sqrt(each.variance))
        for each in (corrected, labels_only)
    )
    return leant, alone


def _redundant(means: CorrectedMeans, predictors: Predictors, cell: int) -> str:
    """The predictors that add nothing to those before them."""
    study, rows = means.study, means.study.cells.codes == cell
    gram = study.by_cell.sum(means.pool.squares)[cell] + means.features[rows].T @ means.features[rows]
    return listed(predictors.names, dependent_columns(gram)[1:])
