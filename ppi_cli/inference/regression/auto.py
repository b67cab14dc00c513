"""The default regression: the labeled fit, corrected by the same fit to the predictions."""

from dataclasses import replace

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal, inverse, ratio, times
from ppi_cli.inference.correction import Auxiliaries, Corrected, Correction
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.mean.auto import label_correlation
from ppi_cli.inference.rank import is_collinear
from ppi_cli.inference.regression.fitting import Adjustment, Problem, fit
from ppi_cli.inference.regression.models import OLS, Model
from ppi_cli.inference.regression.pool_fit import PoolFit, PoolFitter
from ppi_cli.inference.regression.separation import check_separation, refuse_constant_labels
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.result import Result
from ppi_cli.inference.study import Study
from ppi_cli.inference.unseen import disagreement_size, unseen_variance

# Dividing by 1 − leverage gives each unit's influence as leaving it out would.
LEVERAGE_POWER = 1.0
# A unit with more leverage than this fits itself, and its residual shows nothing.
SELF_FITTED = 1 - 1e-6


def estimate_regression(study: Study, model: Model, terms: Terms) -> Result:
    labeled, findings = study.labeled, study.findings
    design = terms(labeled.observed).dense()
    present = terms.identified(study, design)
    refuse_constant_labels(study, model)
    declared = labeled.weight if labeled.probability is None else labeled.weight / labeled.probability
    stand_in = terms(labeled.rows).dense() if labeled.names.predicted else design
    guide = Problem(study.cells, stand_in, labeled.label, _averaging_one(study, declared))
    on_all, on_labeled, linear, usable = _fit_predictions(study, model, terms, guide)
    if not labeled.names.predicted:
        in_pool = diagonal(study.by_cell.sum(on_all.pool.hessian[:, 0])) > 0
        study.refuse_unlabeled_levels(list(terms.names), present, in_pool)

    problem = Problem(study.cells, design, labeled.label, _averaging_one(study, study.sampling.weight))
    coefficients, converged = fit(model, problem, ~findings.refused, Adjustment.FIRTH)
    if not model.is_linear:
        check_separation(study, model, problem, coefficients, list(terms.names))
    findings.refuse("no-convergence", ~converged, "the fit to the labeled rows did not converge")
    uncentring = terms.uncentring(study)
    mean = model.mean(study.cells.dot(design, coefficients))
    influence, sensitivity = _influence(study, problem, mean, model.slope(mean), uncentring, True)

    # Strata are weighted by their sizes, which were not known before the pool was read.
    guide = replace(guide, weight=problem.weight)
    on_labeled, settled = _fit_labeled(study, model, guide, linear, usable, on_labeled)
    usable &= settled & on_all.converged & ~on_all.is_perfect
    auxiliaries, scores = _auxiliaries(study, model, guide, on_labeled, on_all, linear, usable, uncentring)
    size = disagreement_size(study) if model.is_linear else np.ones(study.cells.size)
    corrected, labels_only = Correction(study, scores, on_all.pool.moments).apply(
        times(uncentring, coefficients),
        influence,
        unseen_variance(study, size, sensitivity, influence),
        auxiliaries,
        LEVERAGE_POWER,
    )
    is_model_fit = on_all.converged[:, :1] & (model.is_linear | ~linear[:, :1])
    return Result(
        _studentised(corrected, present),
        _studentised(labels_only, present),
        np.where(is_model_fit, times(uncentring, on_all.coefficients[:, 0]), np.nan),
        corrected.slope[:, :, 0] * study.unlabeled_share[:, None] if linear.shape[1] == 1 else None,
        covariance=corrected.covariance(),
        correlation=None if labeled.names.predicted else label_correlation(study),
        present=present,
    )


def _averaging_one(study: Study, weight: Floats) -> Floats:
    return weight / study.cells.spread(study.cells.mean(weight))


def _fit_predictions(
    study: Study, model: Model, terms: Terms, guide: Problem
) -> tuple[PoolFit, Floats, Mask, Mask]:
    """Fits to all rows and to the labeled ones, where they are linear, and where they can be used.

    Any fit is a valid auxiliary if it is the same on both sides, so where the model has no finite
    fit to the predictions, least squares stands in.
    """
    cells, (lowest, highest) = study.cells, model.support
    predictions = study.labeled.rows.predictions
    linear = np.column_stack([cells.any((values < lowest) | (values > highest)) for values in predictions])
    identified = ~is_collinear(cells.gram(guide.design, guide.design), ~terms.is_level)
    study.findings.warn(
        "redundant-predictor",
        ~identified,
        "the predicted covariates are collinear, so only the labels are used",
    )
    usable = np.repeat((identified & ~study.findings.refused)[:, None], len(predictions), axis=1)
    fitter = PoolFitter(study, model, terms)
    start, settled = _fit_labeled(study, model, guide, linear, usable)
    if np.any(failed := usable & ~settled):
        linear |= failed
        start = np.where(failed[..., None], _fit_labeled(study, model, guide, linear, failed)[0], start)
    on_all = fitter.fit(start, linear, usable)
    if not model.is_linear and np.any(failed := usable & ~on_all.converged & ~linear):
        linear |= failed
        start = np.where(failed[..., None], _fit_labeled(study, model, guide, linear, failed)[0], start)
        on_all = fitter.fit(np.where(failed[..., None], start, on_all.coefficients), linear, usable)
    return on_all, start, linear, usable


def _fit_labeled(
    study: Study, model: Model, guide: Problem, linear: Mask, wanted: Mask, start: Floats | None = None
) -> tuple[Floats, Mask]:
    coefficients, converged = np.zeros((*linear.shape, guide.design.shape[1])), np.zeros_like(linear)
    for index, values in enumerate(study.labeled.rows.predictions):
        for family, cells in ((model, ~linear[:, index]), (OLS, linear[:, index])):
            if np.any(cells := cells & wanted[:, index]):
                own_start = None if start is None else start[:, index]
                fitted, settled = fit(
                    family, replace(guide, outcome=values), cells, Adjustment.SCALED, own_start
                )
                coefficients[cells, index], converged[cells, index] = fitted[cells], settled[cells]
    return coefficients, converged


def _auxiliaries(
    study: Study,
    model: Model,
    guide: Problem,
    on_labeled: Floats,
    on_all: PoolFit,
    linear: Mask,
    usable: Mask,
    uncentring: Floats,
) -> tuple[Auxiliaries, Floats]:
    """The auxiliaries, and the labeled rows' scores in the fit to all rows."""
    rows, cells = study.labeled.rows, study.cells
    n_cells, n_predictions, n_terms = on_labeled.shape
    matrix, labeled_scorer = (
        on_all.scorer.terms(rows),
        replace(on_all.scorer, coefficients=study.by_cell.spread(on_labeled)),
    )
    influence = np.empty((len(rows), n_terms, n_predictions))
    projection = np.zeros((n_cells, n_terms, n_predictions, n_predictions, n_terms))
    scores = []
    for index, values in enumerate(rows.predictions):
        residual, slope = labeled_scorer.residual(rows, matrix, index)
        slope = np.ones_like(residual) if slope is None else slope
        own = _influence(study, replace(guide, outcome=values), values - residual, slope, uncentring, False)[
            0
        ]
        influence[:, :, index] = np.where(cells.spread(usable[:, index, None]), own, 0)
        projection[:, :, index, index] = np.where(
            usable[:, index, None, None], uncentring @ on_all.bread[:, index], 0
        )
        scores.append(guide.design * rows.weighted(on_all.scorer.residual(rows, matrix, index)[0])[:, None])
    gap = np.where(usable[:, None], uncentring @ (on_labeled - on_all.coefficients).swapaxes(1, 2), 0)
    return Auxiliaries(gap, influence, projection.reshape(n_cells, n_terms, n_predictions, -1)), np.hstack(
        scores
    )


def _influence(
    study: Study, problem: Problem, mean: Floats, slope: Floats, uncentring: Floats, is_label: bool
) -> tuple[Floats, Floats]:
    """Each labeled row's influence on the reported coefficients, and their sensitivity to its outcome."""
    cells, units, design, weight = study.cells, study.units, problem.design, problem.weight
    direction = cells.apply(design, inverse(problem.hessian(weight * slope)))
    residual = problem.outcome - mean
    row_leverage = weight * slope * np.einsum("ni,ni->n", direction, design)
    # A cluster's leverage is taken in the direction that its own score moves the fit.
    move = np.einsum("ni,ni->n", design, units.shared(direction * (weight * residual)[:, None]))
    leverage = ratio(units.shared(weight * slope * move**2), units.shared(weight * residual * move))
    adjusted = ratio(residual, np.where(leverage < SELF_FITTED, 1 - leverage, 0) ** LEVERAGE_POWER)
    # The only labeled row of a level is given a typical residual in place of its own, which is 0.
    typical = np.sqrt(
        slope * cells.spread(ratio(cells.sum(residual**2), cells.sum(slope * (1 - row_leverage))))
    )
    adjusted = np.where(row_leverage < SELF_FITTED, adjusted, typical * is_label)
    sensitivity = cells.apply(direction, uncentring.swapaxes(1, 2)) * weight[:, None]
    return sensitivity * adjusted[:, None], sensitivity


def _studentised(fit: Corrected, present: Mask) -> Studentised:
    """With Satterthwaite's degrees of freedom, which are few when a few units carry the variance."""
    instability = fit.labeled_sum(4) - fit.labeled_sum(2) ** 2 / np.maximum(fit.n_units, 1)
    most = fit.n_units - present.sum(axis=1, keepdims=True) - 1
    freedom = np.maximum(np.minimum(ratio(2 * fit.variance**2, instability, np.inf), most), 2)
    return Studentised(fit.estimate, fit.variance, freedom)
