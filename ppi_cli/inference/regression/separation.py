"""Labels that the covariates predict so well that the likelihood has no maximum."""

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask
from ppi_cli.inference.findings import listed
from ppi_cli.inference.regression.fitting import Adjustment, Problem, newton_step
from ppi_cli.inference.regression.models import Model
from ppi_cli.inference.study import Study

# From Firth's estimate, an unadjusted fit that exists is reached well within this many steps.
STEPS_TO_SETTLE = 16
# While a fit runs away, each step moves some linear predictor by about 1.
RUNNING_AWAY = 0.01


def refuse_constant_labels(study: Study, model: Model) -> None:
    label = study.labeled.label
    for edge in model.support:
        study.findings.refuse(
            "separation",
            ~study.cells.any(label != edge),
            f"complete separation: every label is {edge:g}, so no finite estimate exists",
        )


def check_separation(study: Study, model: Model, problem: Problem, firth: Floats, terms: list[str]) -> None:
    """Refuse complete separation; warn where only some terms would be infinite without Firth's adjustment."""
    lowest, highest = model.support
    coefficients, moving = firth.copy(), ~study.findings.refused
    separated: Mask = np.zeros_like(moving)
    reach = study.cells.max(np.abs(problem.design))
    for _ in range(STEPS_TO_SETTLE):
        problem = problem.only(moving)
        cells = problem.cells
        if not moving.any():
            break
        # Every row at the edge of the range that its linear predictor points to proves separation.
        edge = np.where(cells.dot(problem.design, coefficients) > 0, highest, lowest)
        separated |= moving & ~cells.any(problem.outcome != edge)
        step, length = newton_step(model, problem, coefficients, Adjustment.NONE)
        coefficients += np.nan_to_num(step)
        moving = moving & ~separated & ~(length < RUNNING_AWAY)
    study.findings.refuse(
        "separation",
        separated,
        lambda cell: (
            f"complete separation: {listed(terms, reach[cell] > 0)} predict every label "
            "exactly, so no finite estimate exists"
        ),
    )
    runs_away = np.abs(np.nan_to_num(coefficients - firth)) * reach > STEPS_TO_SETTLE / 4
    study.findings.warn(
        "no-events",
        moving,
        lambda cell: (
            f"the labels take only one value at some level ({listed(terms, runs_away[cell])}), "
            "so Firth's adjustment is what keeps that estimate finite"
        ),
    )
