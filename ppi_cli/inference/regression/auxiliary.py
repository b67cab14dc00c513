"""The regression with predictions in place of whatever is unobserved, on labeled rows and on all rows.

Any fit is a valid auxiliary if it is the same on both sides. So where the model has no finite fit to a
prediction (scores of 1 to 5 in a logistic model, or separated classes), least squares stands in.
"""

from dataclasses import replace

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, times
from ppi_cli.inference.correction import Auxiliaries
from ppi_cli.inference.rank import is_collinear
from ppi_cli.inference.regression.fitting import Adjustment, Problem, fit
from ppi_cli.inference.regression.influence import Influence
from ppi_cli.inference.regression.models import OLS, Model
from ppi_cli.inference.regression.pool_fit import PoolFitter
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.study import Study


class AuxiliaryFits:
    """Making it folds the pool. Masks are by cell and prediction."""

    def __init__(self, study: Study, model: Model, terms: Terms, design: Floats) -> None:
        self.study, self.model, self.terms, self.design = study, model, terms, design
        labeled, cells, (lowest, highest) = study.labeled, study.cells, model.support
        predictions = labeled.rows.predictions
        self.linear: Mask = np.column_stack(
            [cells.any((each < lowest) | (each > highest)) for each in predictions]
        )
        identified = ~is_collinear(cells.gram(design, design), ~terms.is_level)
        study.findings.warn(
            "redundant-predictor",
            ~identified,
            "the predicted covariates are collinear, so only the labels are used",
        )
        self.usable: Mask = np.repeat(
            (identified & ~study.findings.refused)[:, None], len(predictions), axis=1
        )
        self.on_labeled = np.zeros((*self.linear.shape, design.shape[1]))
        # The sizes of the strata are not known yet, but a start needs only the declared weights.
        weight = labeled.weight if labeled.probability is None else labeled.weight / labeled.probability
        self._make_linear(self.usable & ~self._fit_labeled(weight, self.usable), weight)
        fitter = PoolFitter(study, model, terms, design)
        self.on_all = fitter.fit(self.on_labeled, self.linear, self.usable)
        if np.any(failed := self.usable & ~self.on_all.converged & ~self.linear) and not model.is_linear:
            self._make_linear(failed, weight)
            start = np.where(failed[..., None], self.on_labeled, self.on_all.coefficients)
            self.on_all = fitter.fit(start, self.linear, self.usable)

    def predictions_only(self, uncentring: Floats) -> Floats:
        is_model_fit = self.on_all.converged[:, :1] & (self.model.is_linear | ~self.linear[:, :1])
        return np.where(is_model_fit, times(uncentring, self.on_all.coefficients[:, 0]), np.nan)

    def auxiliaries(self, uncentring: Floats) -> tuple[Auxiliaries, Floats]:
        """The auxiliaries, and the labeled rows' scores in the fit to all rows."""
        study, on_all, rows, weight = (
            self.study,
            self.on_all,
            self.study.labeled.rows,
            self.study.sampling.weight,
        )
        usable = self._fit_labeled(weight, self.usable, resume=True) & on_all.converged & ~on_all.is_perfect
        n_cells, n_predictions, n_terms = self.on_labeled.shape
        matrix = self.terms(rows)
        labeled_scorer = replace(on_all.scorer, coefficients=study.by_cell.spread(self.on_labeled))
        influence = np.empty((len(rows), n_terms, n_predictions))
        projection, scores = np.zeros((n_cells, n_terms, n_predictions, n_predictions, n_terms)), []
        for index, values in enumerate(rows.predictions):
            residual, slope = labeled_scorer.residual(rows, matrix, index)
            problem = Problem.of(study.cells, self.design, values, weight)
            own = Influence(
                problem, study.units, residual, np.ones(len(rows)) if slope is None else slope, uncentring
            )
            used = usable[:, index, None]
            influence[:, :, index] = np.where(
                study.cells.spread(used), own.adjusted(self.model.leverage_power, fills_in=False), 0
            )
            projection[:, :, index, index] = np.where(used[..., None], uncentring @ on_all.bread[:, index], 0)
            # Both halves of a row's influence on the gap are inflated alike, or they would cease to cancel.
            residual = on_all.scorer.residual(rows, matrix, index)[0] * own.inflation(
                self.model.leverage_power
            )
            scores.append(self.design * rows.weighted(residual)[:, None])
        gap = np.where(
            usable[:, None], uncentring @ (self.on_labeled - on_all.coefficients).swapaxes(1, 2), 0
        )
        return Auxiliaries(
            gap, influence, projection.reshape(n_cells, n_terms, n_predictions, -1)
        ), np.hstack(scores)

    def _make_linear(self, failed: Mask, weight: Floats) -> None:
        self.linear = self.linear | failed
        self._fit_labeled(weight, failed)

    def _fit_labeled(self, weight: Floats, wanted: Mask, resume: bool = False) -> Mask:
        """Update `on_labeled`, and say where the fit converged."""
        converged = np.zeros_like(wanted)
        for index, values in enumerate(self.study.labeled.rows.predictions):
            problem = Problem.of(self.study.cells, self.design, values, weight)
            for model, own in ((self.model, ~self.linear[:, index]), (OLS, self.linear[:, index])):
                if np.any(cells := own & wanted[:, index]):
                    start = self.on_labeled[:, index] if resume else None
                    fitted, settled = fit(model, problem, cells, Adjustment.SCALED, start)
                    self.on_labeled[cells, index], converged[cells, index] = fitted[cells], settled[cells]
        return converged
