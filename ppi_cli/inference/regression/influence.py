"""How much each labeled row moves a regression's coefficients."""

import numpy as np

from ppi_cli.inference.arrays import Floats, inverse, ratio
from ppi_cli.inference.regression.fitting import Problem
from ppi_cli.inference.sampling import Units

# A unit with more leverage than this fits itself, and its residual shows nothing.
SELF_FITTED = 1 - 1e-6


class Influence:
    """At one fit, for the coefficients as they are reported."""

    def __init__(
        self, problem: Problem, units: Units, residual: Floats, slope: Floats, uncentring: Floats
    ) -> None:
        cells, design, weight = problem.cells, problem.design, problem.weight
        direction = cells.apply(design, inverse(problem.hessian(weight * slope)))
        # How far each coefficient moves when the row's outcome moves by 1.
        self.sensitivity = cells.apply(direction, uncentring.swapaxes(1, 2)) * weight[:, None]
        # Each row's part of the information on each coefficient.
        self.information = self.sensitivity**2 * (slope / weight)[:, None]
        row_leverage = weight * slope * np.einsum("ni,ni->n", direction, design)
        # A cluster's leverage is taken in the direction in which its own score moves the fit.
        move = np.einsum("ni,ni->n", design, units.shared(direction * (weight * residual)[:, None]))
        leverage = ratio(units.shared(weight * slope * move**2), units.shared(weight * residual * move))
        self._residual, self._freedom = residual, np.where(leverage < SELF_FITTED, 1 - leverage, 0)
        self._is_alone = row_leverage >= SELF_FITTED
        dispersion = ratio(cells.sum(residual**2), cells.sum(slope * (1 - row_leverage)))
        self._typical = np.sqrt(slope * cells.spread(dispersion))

    def inflation(self, power: float) -> Floats:
        """1/(1 − leverage)^power, or 0 for a unit that fits itself."""
        return ratio(~self._is_alone, self._freedom**power)

    def adjusted(self, power: float, *, fills_in: bool) -> Floats:
        """With `fills_in`, a level's only row gets a typical residual."""
        residual = self._residual * self.inflation(power) + fills_in * self._is_alone * self._typical
        return self.sensitivity * residual[:, None]
