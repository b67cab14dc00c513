"""Fits to the labeled rows, by Newton's method in all cells at once."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, inverse, ratio, times
from ppi_cli.inference.regression.models import Model
from ppi_cli.inference.segments import Segments

MOST_STEPS = 100
# A step that moves no linear predictor by more than this is the last.
SETTLED = 1e-9
# Longer steps in a linear predictor overshoot.
LONGEST_STEP = 3.0
# A row predicted this well, at the edge of the model's range, no longer feels a step.
SATURATED = 1e-13


class Adjustment(Enum):
    NONE = auto()
    # In full for counts; for rates and fractions it is scaled, as below.
    FIRTH = auto()
    # Firth's, in proportion to the outcome's dispersion: a smooth prediction has little bias to remove.
    SCALED = auto()


@dataclass(frozen=True)
class Problem:
    """Rows to fit."""

    cells: Segments
    design: Floats
    outcome: Floats
    weight: Floats

    @classmethod
    def of(cls, cells: Segments, design: Floats, outcome: Floats, weight: Floats) -> "Problem":
        """Weights are scaled to average 1 in each cell, as Firth's adjustment assumes."""
        return cls(cells, design, outcome, weight / cells.spread(cells.mean(weight)))

    @cached_property
    def is_whole(self) -> Mask:
        return ~self.cells.any(self.outcome != np.round(self.outcome))

    def only(self, wanted: Mask) -> "Problem":
        cells, rows = self.cells.only(wanted)
        if len(cells.ids) == len(self.cells.ids):
            return self
        return Problem(cells, self.design[rows], self.outcome[rows], self.weight[rows])

    def hessian(self, row_weight: Floats) -> Floats:
        return self.cells.gram(self.design, self.design * row_weight[:, None])

    def score(self, residual: Floats) -> Floats:
        return self.cells.gram(self.design, residual[:, None])[:, :, 0]


def fit(
    model: Model, problem: Problem, wanted: Mask, adjustment: Adjustment, start: Floats | None = None
) -> tuple[Floats, Mask]:
    """The coefficients of the wanted cells, and which of those converged."""
    cells = problem.cells
    if start is None:
        level = cells.spread(model.link(cells.mean(problem.outcome, problem.weight)))
        start = times(inverse(problem.hessian(problem.weight)), problem.score(problem.weight * level))
    coefficients, moving, converged = start.copy(), wanted.copy(), np.zeros_like(wanted)
    for attempt in range(MOST_STEPS):
        problem = problem.only(moving)
        if not moving.any():
            break
        step, length = newton_step(model, problem, coefficients, adjustment)
        coefficients[moving] += np.nan_to_num(step[moving])
        # Least squares is exact after one step, and a second removes the rounding error.
        settled = np.isfinite(length) & (attempt > 0) if model.is_linear else length < SETTLED
        converged |= moving & settled
        moving &= ~settled & np.isfinite(length)
    return coefficients, converged


def newton_step(
    model: Model, problem: Problem, coefficients: Floats, adjustment: Adjustment
) -> tuple[Floats, Floats]:
    """The step, shortened if need be, and the most that it would move a linear predictor."""
    cells, design, weight = problem.cells, problem.design, problem.weight
    mean = model.mean(cells.dot(design, coefficients))
    slope, residual = model.slope(mean), problem.outcome - mean
    bread = cells.dense(inverse(problem.hessian(weight * slope)[cells.ids]))
    score = weight * residual
    if adjustment is not Adjustment.NONE and not model.is_linear:
        leverage = weight * slope * np.einsum("ni,ni->n", cells.apply(design, bread), design)
        dispersion = np.minimum(ratio(cells.sum(score * residual), cells.sum(weight * slope)), 1)
        leverage *= cells.spread(np.where(problem.is_whole & (adjustment is Adjustment.FIRTH), 1, dispersion))
        added_residual, added_weight = model.firth(mean)
        score = score + leverage * added_residual
        if added_weight:
            bread = cells.dense(
                inverse(problem.hessian((weight + added_weight * leverage) * slope)[cells.ids])
            )
    step = times(bread, problem.score(score))
    return shortened(model, cells, design, step, (np.abs(residual) > SATURATED) | (slope > SATURATED))


def shortened(
    model: Model, cells: Segments, design: Floats, step: Floats, felt: Mask | bool = True
) -> tuple[Floats, Floats]:
    moves = np.abs(cells.dot(design, step))
    length = cells.max(moves)
    if model.is_linear:
        return step, length
    return step * np.minimum(ratio(LONGEST_STEP, cells.max(moves * felt), 1.0), 1)[:, None], length
