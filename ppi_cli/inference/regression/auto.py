"""The default regression: the labeled fit, corrected by the same fit to the predictions."""

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal, ratio, times
from ppi_cli.inference.correction import Corrected, Correction
from ppi_cli.inference.findings import listed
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

# One cluster of a level, against four or more of the others, holds this share of the information on it.
LONE_SHARE = 0.75
# Loose enough to leave ordinary covariates to Satterthwaite, and to bind when a handful of units decide.
FREEDOM_PER_UNIT = 1.2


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
    estimate, influence, unseen, effective_units = _from_labels(study, model, terms, design)
    corrected, labels_only = Correction(study, scores, pool.moments).apply(
        estimate, influence, unseen, auxiliaries, model.leverage_power
    )
    return Result(
        _studentised(corrected, present, effective_units),
        _studentised(labels_only, present, effective_units),
        fits.predictions_only(uncentring),
        study.reported_lambda(corrected.slope),
        covariance=corrected.covariance(),
        correlation=None if has_guesses else label_correlation(study),
        present=present,
    )


def _from_labels(
    study: Study, model: Model, terms: Terms, design: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The coefficients, each row's influence, the unseen variance, and the effective units."""
    problem = Problem.of(study.cells, design, study.labeled.label, study.sampling.weight)
    coefficients, converged = fit(model, problem, ~study.findings.refused, Adjustment.FIRTH)
    if not model.is_linear:
        check_separation(study, model, problem, coefficients, list(terms.names))
    study.findings.refuse("no-convergence", ~converged, "the fit to the labeled rows did not converge")
    mean, uncentring = model.mean(study.cells.dot(design, coefficients)), terms.uncentring(study)
    influence = Influence(problem, study.units, problem.outcome - mean, model.slope(mean), uncentring)
    adjusted = influence.adjusted(model.leverage_power, fills_in=True)
    unseen = unseen_variance(study, model.disagreement_size(study), influence.sensitivity, adjusted)
    _refuse_lone_clusters(study, terms, influence.information)
    return (
        times(uncentring, coefficients),
        adjusted,
        unseen,
        study.units.effective_number(influence.information),
    )


def _refuse_lone_clusters(study: Study, terms: Terms, information: Floats) -> None:
    """A cluster's residuals add to 0 along a term that only it informs, leaving that term no variance."""
    has_company = study.units.shared(np.ones(len(information))) > 1
    if has_company.any():
        lone = study.units.largest(information * has_company[:, None]) > LONE_SHARE * study.cells.sum(
            information
        )
        study.findings.refuse(
            "lone-cluster",
            np.any(lone, axis=1),
            lambda cell: (
                f"the labels that bear on {listed(terms.names, lone[cell])} lie almost all in one "
                "cluster, which cannot show how clusters vary"
            ),
        )


def _studentised(fit: Corrected, present: Mask, effective_units: Floats) -> Studentised:
    """With Satterthwaite's degrees of freedom, which are few when a few units carry the variance.

    Those units' residuals may be small by luck, so the covariates set a limit too.
    """
    instability = fit.labeled_sum(4) - fit.labeled_sum(2) ** 2 / np.maximum(fit.n_units, 1)
    most = fit.n_units - present.sum(axis=1, keepdims=True) - 1
    freedom = np.maximum(np.minimum(ratio(2 * fit.variance**2, instability, np.inf), most), 2)
    return Studentised(
        fit.estimate,
        fit.variance,
        np.minimum(freedom, np.maximum(FREEDOM_PER_UNIT * (effective_units - 1), 1)),
    )
