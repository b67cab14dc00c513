"""A regression's auxiliaries: the same fit with predictions for what is unobserved.

Any fit is a valid auxiliary if it is the same on labeled rows and on all rows. So where the model has no
finite fit to a prediction (scores of 1 to 5 in a logistic model, or separated classes), least squares stands
in.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ppi_cli.inference.all_rows import AllRows, Auxiliaries
from ppi_cli.inference.arrays import Floats, Mask, diagonal
from ppi_cli.inference.matrix import Matrix, numeric_block
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import feature_moments
from ppi_cli.inference.regression.influence import Influence
from ppi_cli.inference.regression.models import OLS, Model, Terms, is_collinear
from ppi_cli.inference.regression.newton import Adjustment, Problem, Solution, fit_rows
from ppi_cli.inference.regression.predicted import Pass, PoolFitter, Scores
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.study import Sample, Study


class Helper(NamedTuple):
    all_rows: AllRows
    # For the terms that are reported, from their Jacobian in the coefficients: (cells, J, terms).
    auxiliaries: Callable[[Floats], Auxiliaries]
    # The coefficients that trusting the first prediction would give.
    trusting: Floats | None = None


class NoPredictions:
    """The pool is only counted, for the sizes of its strata."""

    def summarise(self, rows: Rows) -> Moments:
        return feature_moments(_ones, rows)

    def helper(self, study: Study, pool: Moments, present: Mask, power: float) -> Helper:
        all_rows = AllRows.of(study, _ones(study.labeled.rows), (study.labeled.weight,), pool)
        return Helper(all_rows, lambda jacobian: Auxiliaries.none(all_rows, jacobian.shape[1]))


def _ones(rows: Rows) -> Matrix:
    return Matrix(rows.strata, numeric_block(rows, 0))


@dataclass(frozen=True)
class FitsToPredictions:
    on_labeled: _OnLabeled
    # For the fits to all rows.
    start: Floats

    @classmethod
    def of(cls, sample: Sample, model: Model, terms: Terms, problem: Problem) -> Self:
        labeled = sample.labeled
        problem = Problem.of(labeled, terms(labeled.rows)) if labeled.names.predicted else problem
        fits = _OnLabeled.of(fitter := PoolFitter(sample, model, terms, problem))
        return cls(fits, fitter.start(fits.coefficients, fits.linear, fits.usable))

    @property
    def summarise(self) -> Callable[[Rows], Scores]:
        return self.on_labeled.fitter.scorer(self.start, self.on_labeled.linear)

    def helper(self, study: Study, first_pass: Scores, present: Mask, power: float) -> Helper:
        fits, fitter = self.on_labeled, self.on_labeled.fitter
        if not study.labeled.names.predicted:
            in_pool = diagonal(study.by_cell.sum(first_pass.hessian[:, 0])) > 0
            study.refuse_unlabeled_levels(list(fitter.terms.names), present, in_pool)
        on_all = fitter.fit(study.pool, self.start, fits.linear, fits.usable, first_pass)
        failed = fits.usable & ~on_all.converged & ~fits.linear & ~study.diagnostics.refused[:, None]
        if failed.any() and not fitter.model.is_linear:
            fits = fits.made_linear(failed)
            again = np.where(failed[..., None], fits.coefficients, on_all.coefficients)
            on_all = fitter.fit(
                study.pool, fitter.start(again, fits.linear, fits.usable), fits.linear, fits.usable
            )
        is_own_model = on_all.converged[:, 0] & (fitter.model.is_linear | ~fits.linear[:, 0])
        is_own_model &= study.predicted_weight == study.total_weight
        trusting = np.where(is_own_model[:, None], on_all.coefficients[:, 0], np.nan)
        return _helper(study, fits, on_all, power)._replace(trusting=trusting)


@dataclass(frozen=True)
class _OnLabeled:
    """The fits of the predictions to the labeled rows. Masks are by cell and prediction."""

    fitter: PoolFitter
    coefficients: Floats
    linear: Mask
    usable: Mask

    @classmethod
    def of(cls, fitter: PoolFitter) -> Self:
        sample, design = fitter.sample, fitter.labeled.design
        lowest, highest = fitter.model.support
        cells, predictions = sample.cells, sample.labeled.rows.predictions
        linear = np.column_stack([cells.any((each < lowest) | (each > highest)) for each in predictions])
        # Whether a prediction is missing follows no such model.
        linear[:, len(sample.rows_as_given.predictions) :] = True
        identified = ~is_collinear(design.gram(None), ~fitter.terms.is_level)
        sample.diagnostics.warn("redundant-predictor:covariates", ~identified)
        usable = np.broadcast_to((identified & ~sample.diagnostics.refused)[:, None], linear.shape)
        nothing = cls(fitter, np.zeros((*linear.shape, design.width)), linear, usable)
        fits, converged = nothing.fitted(sample.labeled.declared_weight, usable)
        return fits.made_linear(usable & ~converged)

    def made_linear(self, failed: Mask) -> Self:
        return replace(self, linear=self.linear | failed).fitted(
            self.fitter.sample.labeled.declared_weight, failed
        )[0]

    def fitted(self, weight: Floats, wanted: Mask, resume: bool = False) -> tuple[Self, Mask]:
        """With the wanted fits made anew, and which of those converged."""
        coefficients = self.coefficients.copy()
        converged = np.zeros_like(wanted)
        rows = self.fitter.labeled
        adjustment = Adjustment.NONE if self.fitter.sample.design.is_plain else Adjustment.SCALED
        for index, values in enumerate(self.fitter.sample.labeled.rows.predictions):
            for model, own in ((self.fitter.model, ~self.linear[:, index]), (OLS, self.linear[:, index])):
                if np.any(cells := own & wanted[:, index]):
                    problem = replace(rows, outcome=values).weighted(weight)
                    start = coefficients[:, index]
                    found = fit_rows(model, problem, cells, adjustment, start if resume else None)
                    coefficients[cells, index] = found.coefficients[cells]
                    converged[cells, index] = found.converged[cells]
        return replace(self, coefficients=coefficients), converged


def _helper(study: Study, fits: _OnLabeled, on_all: Solution[Pass], power: float) -> Helper:
    """For each term, the same term of the fit to each prediction."""
    rows, weight, fitter, last = study.labeled.rows, study.inclusion.weight, fits.fitter, on_all.last.extra
    fits, converged = fits.fitted(weight, fits.usable, resume=True)
    usable, matrix = converged & on_all.converged & ~last.is_perfect, fitter.terms(rows)
    scorer, problem = fitter.scorer(fits.coefficients, fits.linear), fitter.labeled.weighted(weight)
    influences, factors = [], []
    for index in range(len(rows.predictions)):
        residual, slope = scorer.residual(rows, matrix, index)
        influences.append(
            Influence.of(problem, study.units, residual, np.ones(len(rows)) if slope is None else slope)
        )
        # Both halves of a row's influence on the gap are inflated alike, or they would cease to cancel.
        factors.append(
            rows.weighted(last.scorer.residual(rows, matrix, index)[0] * influences[-1].inflation(power))
        )
    all_rows = AllRows.of(study, matrix, tuple(factors), last.pool)
    gaps = np.where(usable[..., None], fits.coefficients - on_all.coefficients, 0).swapaxes(1, 2)

    def of_terms(jacobian: Floats) -> Auxiliaries:
        n_cells, n_reported, n_terms = jacobian.shape
        influence = np.empty((len(rows), n_reported, len(influences)))
        projection = np.zeros((n_cells, n_reported, len(influences), len(influences), n_terms))
        for index, own in enumerate(influences):
            used = usable[:, index, None]
            adjusted = own.sensitivity(jacobian) * (own.residual * own.inflation(power))[:, None]
            influence[:, :, index] = (
                adjusted if used.all() else np.where(study.cells.spread(used), adjusted, 0)
            )
            projection[:, :, index, index] = np.where(
                used[..., None], jacobian @ on_all.last.bread[:, index], 0
            )
        return Auxiliaries(
            jacobian @ gaps, influence, projection.reshape(*projection.shape[:3], -1), all_rows
        )

    return Helper(all_rows, of_terms)
