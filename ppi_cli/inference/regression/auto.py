"""The default regression: the labeled fit, corrected by the same fit to the predictions."""

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal, ratio, times
from ppi_cli.inference.correction import Corrected, Correction
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.mean.auto import label_correlation
from ppi_cli.inference.regression.auxiliary import AuxiliaryFits
from ppi_cli.inference.regression.fitting import Adjustment, Problem, fit
from ppi_cli.inference.regression.influence import Influence
from ppi_cli.inference.regression.models import Model
from ppi_cli.inference.regression.separation import check_separation, refuse_constant_labels
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.result import Result
from ppi_cli.inference.study import Study
from ppi_cli.inference.unseen import unseen_variance


def estimate_regression(study: Study, model: Model, terms: Terms) -> Result:
    labeled, has_guesses = study.labeled, bool(study.labeled.names.predicted)
    design, uncentring = terms(labeled.observed).dense(), terms.uncentring(study)
    present = terms.identified(study, design)
    refuse_constant_labels(study, model)
    fits = AuxiliaryFits(study, model, terms, terms(labeled.rows).dense() if has_guesses else design)
    pool = fits.on_all.pool
    if not has_guesses:
        study.refuse_unlabeled_levels(
            list(terms.names), present, diagonal(study.by_cell.sum(pool.hessian[:, 0])) > 0
        )
    auxiliaries, scores = fits.auxiliaries(uncentring)
    corrected, labels_only = Correction(study, scores, pool.moments).apply(
        *_from_labels(study, model, terms, design), auxiliaries, model.leverage_power
    )
    has_one_prediction = len(labeled.rows.predictions) == 1
    return Result(
        _studentised(corrected, present),
        _studentised(labels_only, present),
        fits.predictions_only(uncentring),
        corrected.slope[:, :, 0] * study.unlabeled_share[:, None] if has_one_prediction else None,
        covariance=corrected.covariance(),
        correlation=None if has_guesses else label_correlation(study),
        present=present,
    )


def _from_labels(study: Study, model: Model, terms: Terms, design: Floats) -> tuple[Floats, Floats, Floats]:
    """The coefficients, each row's influence on them, and the variance allowed for unseen disagreements."""
    problem = Problem.of(study.cells, design, study.labeled.label, study.sampling.weight)
    coefficients, converged = fit(model, problem, ~study.findings.refused, Adjustment.FIRTH)
    if not model.is_linear:
        check_separation(study, model, problem, coefficients, list(terms.names))
    study.findings.refuse("no-convergence", ~converged, "the fit to the labeled rows did not converge")
    mean, uncentring = model.mean(study.cells.dot(design, coefficients)), terms.uncentring(study)
    influence = Influence(problem, study.units, problem.outcome - mean, model.slope(mean), uncentring)
    adjusted = influence.adjusted(model.leverage_power, fills_in=True)
    unseen = unseen_variance(study, model.disagreement_size(study), influence.sensitivity, adjusted)
    return times(uncentring, coefficients), adjusted, unseen


def _studentised(fit: Corrected, present: Mask) -> Studentised:
    """With Satterthwaite's degrees of freedom, which are few when a few units carry the variance."""
    instability = fit.labeled_sum(4) - fit.labeled_sum(2) ** 2 / np.maximum(fit.n_units, 1)
    most = fit.n_units - present.sum(axis=1, keepdims=True) - 1
    freedom = np.maximum(np.minimum(ratio(2 * fit.variance**2, instability, np.inf), most), 2)
    return Studentised(fit.estimate, fit.variance, freedom)
