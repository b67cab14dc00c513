"""The default regression: the labeled fit, corrected by the same fit to the predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ppi_cli.inference import small_sample
from ppi_cli.inference.arrays import Floats, Ints, Mask, sandwich, times
from ppi_cli.inference.correction import Linearised, correct
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.intervals import Studentised, intervals_of, warn_of_shift
from ppi_cli.inference.regression.auxiliaries import FitsToPredictions, Helper, NoPredictions
from ppi_cli.inference.regression.clusters import InClusters, rests_on_one_cluster
from ppi_cli.inference.regression.influence import Influence
from ppi_cli.inference.regression.models import Model, Terms
from ppi_cli.inference.regression.newton import Problem, fit_labels, refuse_constant_labels
from ppi_cli.inference.result import Result
from ppi_cli.inference.study import Estimator, Sample, Study

# Each term is corrected by itself, so they are taken in blocks of about this many numbers for all rows.
BLOCK_NUMBERS, FEWEST_IN_BLOCK = 2**20, 2
# The influences are kept only for the covariances. Past this many, single precision does.
MOST_DOUBLES = 2**23


class Reported(NamedTuple):
    """The terms of the result, as smooth functions of the coefficients."""

    names: Sequence[str]
    # (cells, J), and (cells, J, coefficients).
    estimate: Floats
    jacobian: Floats
    present: Mask
    is_linear: bool = True
    # What averaging over the rows adds, and would add if only the labeled ones were there.
    variance: Floats | float = 0.0
    uniform_variance: Floats | float = 0.0


# From the study, the coefficients, and which of those each cell has.
Report = Callable[[Study, Floats, Mask], Reported]


def regression_estimator(
    sample: Sample,
    model: Model,
    terms: Terms,
    report: Report | None = None,
    disagreement: Floats | None = None,
) -> Estimator[Any]:
    """By default the coefficients themselves are reported, and the labels show the size of a disagreement."""
    labeled = sample.labeled
    problem = Problem.of(labeled, terms(labeled.observed))
    clusters = InClusters.of(sample, terms, problem.design)
    present = terms.identified(sample, problem.design, clusters.n_counted)
    refuse_constant_labels(sample, model)
    fits = (
        FitsToPredictions.of(sample, model, terms, problem) if labeled.rows.predictions else NoPredictions()
    )

    def conclude(study: Study, first_pass: Any) -> Result:
        power = 0.0 if study.design.is_plain else model.leverage_power
        helper = fits.helper(study, first_pass, present, power)
        weighted = problem.weighted(study.inclusion.weight)
        coefficients, converged, _ = fit_labels(study, model, terms, weighted)
        study.diagnostics.refuse("no-convergence", ~converged)
        if report:
            reported = report(study, coefficients, present)
        else:
            uncentring = terms.uncentring(labeled)
            reported = Reported(terms.names, times(uncentring, coefficients), uncentring, present)
        mean = weighted.mean(model, coefficients)
        result = _Fit(
            study=study,
            reported=reported,
            influence=Influence.of(weighted, study.units, labeled.label - mean, model.slope(mean)),
            helper=helper,
            power=power,
            bend=model.bend(mean) * (reported.is_linear and not study.design.is_plain),
            disagreement=model.disagreement_size(study) if disagreement is None else disagreement,
            n_counted=clusters.n_counted[:, None],
        ).result()
        if helper.trusting is not None and reported.is_linear:
            trusting = reported.estimate + times(reported.jacobian, helper.trusting - coefficients)
            result = replace(result, predictions_only=trusting)
        nested = clusters.of_reported(reported.jacobian) if report else clusters.is_nested
        return _withholding(study, reported.names, replace(result, withheld=result.withheld | nested))

    return Estimator(fits.summarise, conclude)


class _Block(NamedTuple):
    corrected: Studentised
    labels_only: Studentised
    slope: Floats
    projection: Floats
    is_lone: Mask


@dataclass(frozen=True, kw_only=True)
class _Fit:
    study: Study
    reported: Reported
    influence: Influence
    helper: Helper
    power: float
    bend: Floats
    disagreement: Floats
    n_counted: Ints

    def result(self) -> Result:
        study, n_terms = self.study, len(self.reported.names)
        all_rows = self.helper.all_rows
        n_units = all_rows.units.runs.size
        size = max(BLOCK_NUMBERS // max(n_units, study.cells.n_rows), FEWEST_IN_BLOCK)
        by_unit = np.empty((n_units, n_terms), float if n_units * n_terms <= MOST_DOUBLES else np.float32)
        blocks = [self._block(slice(start, start + size), by_unit) for start in range(0, n_terms, size)]
        with_predictions, alone, *others = zip(*blocks, strict=True)
        corrected, labels_only = (
            replace(
                each,
                squares=each.squares + self.reported.variance,
                uniform_variance=each.uniform_variance + self.reported.uniform_variance,
            )
            for each in map(Studentised.joined, (with_predictions, alone))
        )
        slope, projection, is_lone = map(np.hstack, others)
        covariance = all_rows.units.cells.gram(by_unit, by_unit)
        covariance += sandwich(projection, study.by_cell.sum(all_rows.scatter))
        return Result(
            corrected,
            labels_only,
            lambda_=study.reported_lambda(slope),
            present=self.reported.present,
            withheld=is_lone,
            covariance=np.where(np.eye(n_terms), corrected.variance[:, None], covariance),
        )

    def _block(self, terms: slice, by_unit: Floats) -> _Block:
        """It also fills in the terms' columns of `by_unit`, the units' influences."""
        study, own, jacobian = self.study, self.influence, self.reported.jacobian[:, terms]
        sensitivity = own.sensitivity(jacobian)
        residual = own.residual * own.inflation(self.power) + own.of_lone_rows
        estimates = correct(
            Linearised(
                estimate=self.reported.estimate[:, terms],
                influence=sensitivity * residual[:, None],
                leverage=own.row_leverage,
                leverage_power=self.power,
                sensitivity=sensitivity,
                disagreement=self.disagreement,
                auxiliaries=self.helper.auxiliaries(jacobian),
            )
        )
        by_unit[:, terms] = estimates.corrected.influence
        squares = sensitivity**2
        # Each row's part of the information on each term.
        information = squares * (own.slope / own.problem.weight)[:, None]
        n_units, counted = np.maximum(estimates.corrected.n_units, 1), study.units.effective_number
        most_freedom = small_sample.regression_freedom(n_units, self.n_counted, counted(information))
        trust = small_sample.trust_in_skew(n_units, counted(squares))
        corrected, labels_only = intervals_of(estimates, of_terms=(most_freedom, trust))
        if self.bend.any():
            growth = small_sample.variance_growth(study, sensitivity, own.slope, self.bend)
            corrected, labels_only = (replace(each, growth=growth) for each in (corrected, labels_only))
        slope, projection = estimates.corrected.slope, estimates.corrected.projection
        return _Block(corrected, labels_only, slope, projection, rests_on_one_cluster(study, information))


def _withholding(study: Study, names: Sequence[str], result: Result) -> Result:
    """The other terms stand, unless the intercept is all that is left."""
    assert isinstance(result.intervals, Studentised)
    withheld = np.asarray(result.withheld & result.present)
    is_left = result.present & ~withheld & (np.array(names) != "intercept")
    for say, code, cells in (
        (study.diagnostics.refuse, "lone-cluster", withheld.any(axis=1) & ~is_left.any(axis=1)),
        (study.diagnostics.warn, "lone-cluster:terms", withheld.any(axis=1)),
    ):
        say(code, cells, terms=lambda cell: listed(names, withheld[cell]))
    warn_of_shift(study, replace(result.intervals, unmet_shift=result.intervals.unmet_shift * ~withheld))
    return replace(result, withheld=withheld)
