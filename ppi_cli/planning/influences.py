"""A pilot, reduced to how far each of its rows would move the estimate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppi_cli.inference.arrays import Floats, inverse, ratio
from ppi_cli.inference.regression.fitting import Adjustment, Problem, fit
from ppi_cli.inference.regression.models import OLS, Model
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.study import Study
from ppi_cli.request import Method


@dataclass(frozen=True)
class Influences:
    """An estimate from n rows errs by the mean of their influences. Weights add up to 1."""

    weight: Floats
    of_label: Floats
    of_prediction: Floats
    # The influence of a label that is larger by 1.
    sensitivity: Floats | float = 1.0
    # n times the leverage that the row would have among n.
    leverage: Floats | float = 0.0
    # The weight on the predictions, where the method does not tune it for this term alone.
    common_slope: float | None = None

    def mean(self, values: Floats | float) -> float:
        return float(np.sum(self.weight * values))

    @cached_property
    def moments(self) -> tuple[float, float, float]:
        """The label's variance, the covariance, and the prediction's variance."""
        label, prediction = self._centred
        return self.mean(label**2), self.mean(label * prediction), self.mean(prediction**2)

    @cached_property
    def slope(self) -> float:
        return float(ratio(*self.moments[1:])) if self.common_slope is None else self.common_slope

    @property
    def correlation(self) -> float:
        label, shared, prediction = self.moments
        return float(np.clip(ratio(shared, np.sqrt(label * prediction)), -1, 1))

    def residual(self, corrected: bool) -> Floats:
        label, prediction = self._centred
        return label - corrected * self.slope * prediction

    @cached_property
    def prediction_leverage(self) -> Floats:
        return ratio(self._centred[1] ** 2, self.moments[2])

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        # Shifting by one row first leaves a constant column exactly 0.
        label, prediction = (values - values[0] for values in (self.of_label, self.of_prediction))
        return label - self.mean(label), prediction - self.mean(prediction)


def pilot_weights(study: Study) -> Floats:
    return study.sampling.weight / study.sampling.weight.sum()


def coefficient_influences(
    study: Study, model: Model, terms: Terms, index: int, method: Method
) -> Influences:
    labeled, weight = study.labeled, pilot_weights(study)
    prediction, (lowest, highest) = labeled.rows.predictions[0], model.support
    problem = Problem(study.cells, terms(labeled.rows).dense(), labeled.label, weight * len(weight))
    uncentring = terms.uncentring(study)[0]

    def fitted(model: Model, outcome: Floats, adjustment: Adjustment) -> tuple[Floats, Floats, Floats]:
        """Each row's mean, its sensitivity in every term, and its leverage."""
        coefficients = fit(model, replace(problem, outcome=outcome), np.ones(1, dtype=bool), adjustment)[0]
        mean = model.mean(problem.design @ coefficients[0])
        direction = problem.design @ inverse(problem.hessian(weight * model.slope(mean)))[0]
        return mean, direction @ uncentring.T, model.slope(mean) * np.sum(direction * problem.design, axis=1)

    mean, sensitivity, leverage = fitted(model, labeled.label, Adjustment.FIRTH)
    # The pilot's own fit has shrunk its residuals.
    restored = np.sqrt(ratio(1.0, 1 - weight * leverage))
    of_label, at_label_fit = (
        sensitivity * (restored * (values - mean))[:, None] for values in (labeled.label, prediction)
    )
    of_prediction = at_label_fit
    if method is Method.AUTO or model.is_linear:
        family = model if lowest <= prediction.min() and prediction.max() <= highest else OLS
        own_mean, own_sensitivity, _ = fitted(family, prediction, Adjustment.SCALED)
        residual = np.where(np.isclose(prediction, own_mean, rtol=1e-11, atol=0), 0, prediction - own_mean)
        of_prediction = np.nan_to_num(own_sensitivity * (restored * residual)[:, None])
    common_slope = None
    if method is Method.TUNED:
        moments = [Influences(weight, *pair).moments for pair in zip(of_label.T, at_label_fit.T, strict=True)]
        common_slope = float(ratio(*np.sum(moments, axis=0)[1:]))
    return Influences(
        weight, of_label[:, index], of_prediction[:, index], sensitivity[:, index], leverage, common_slope
    )
