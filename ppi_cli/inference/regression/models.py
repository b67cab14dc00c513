"""A model is its mean function: the score is x·(y − mean), and the Hessian Σ slope·x·xᵀ."""

from dataclasses import dataclass

import numpy as np

from ppi_cli.inference.arrays import Floats
from ppi_cli.inference.study import Study
from ppi_cli.inference.unseen import copying_error_size, disagreement_size

# exp() of more than this would overflow once it is squared.
LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class Model:
    """Least squares. Other models with a canonical link override what differs."""

    name: str = "ols"
    # The values that a label may take.
    support: tuple[float, float] = (-np.inf, np.inf)
    # The size of a disagreement that the labels did not show; None, or a rate, takes it from the labels.
    disagreement: float | None = None
    # Dividing by 1 − leverage gives each unit's influence as leaving it out would.
    leverage_power: float = 1.0

    @property
    def is_linear(self) -> bool:
        return type(self) is Model

    def disagreement_size(self, study: Study) -> Floats:
        label = study.labeled.label
        if self.disagreement is None or np.any(label != np.round(label)):
            return disagreement_size(study)
        return np.maximum(self.disagreement, copying_error_size(study))

    def mean(self, linear_predictor: Floats) -> Floats:
        return linear_predictor

    def slope(self, mean: Floats) -> Floats:
        """The derivative of the mean in the linear predictor."""
        return np.ones_like(mean)

    def link(self, mean: Floats) -> Floats:
        return mean

    def firth(self, mean: Floats) -> tuple[Floats | float, float]:
        """Per unit of leverage: what Firth's adjustment adds to a row's residual, and to its weight."""
        return 0.0, 0.0


@dataclass(frozen=True)
class Logistic(Model):
    name: str = "logistic"
    support: tuple[float, float] = (0.0, 1.0)
    # Firth's adjustment already shrinks the estimate's spread, so half of each precaution is enough.
    disagreement: float | None = 0.5**0.5
    leverage_power: float = 0.5

    def mean(self, linear_predictor: Floats) -> Floats:
        return 1 / (1 + np.exp(np.minimum(-linear_predictor, LARGEST_EXPONENT)))

    def slope(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def link(self, mean: Floats) -> Floats:
        inside = np.clip(mean, 1e-3, 1 - 1e-3)
        return np.log(inside / (1 - inside))

    def firth(self, mean: Floats) -> tuple[Floats | float, float]:
        return 0.5 - mean, 1.0


@dataclass(frozen=True)
class Poisson(Model):
    name: str = "poisson"
    support: tuple[float, float] = (0.0, np.inf)
    disagreement: float | None = 1.0

    def mean(self, linear_predictor: Floats) -> Floats:
        return np.exp(np.minimum(linear_predictor, LARGEST_EXPONENT))

    def slope(self, mean: Floats) -> Floats:
        return mean

    def link(self, mean: Floats) -> Floats:
        return np.log(np.where(mean > 0, mean, 1e-3))

    def firth(self, mean: Floats) -> tuple[Floats | float, float]:
        return 0.5, 0.0


OLS = Model()
MODELS = {model.name: model for model in (OLS, Logistic(), Poisson())}
