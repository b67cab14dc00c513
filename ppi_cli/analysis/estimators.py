"""Which estimator of the kernel answers a question, and what it accepts."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Floats, Mask
from ppi_cli.inference.findings import listed
from ppi_cli.inference.mean.auto import estimate_mean
from ppi_cli.inference.mean.features import Basis
from ppi_cli.inference.mean.published import finite_sample_mean, published_mean, published_ssls
from ppi_cli.inference.quantile.auto import estimate_quantiles
from ppi_cli.inference.quantile.published import finite_sample_band, normal_band, published_quantiles
from ppi_cli.inference.regression.auto import estimate_regression
from ppi_cli.inference.regression.models import MODELS
from ppi_cli.inference.regression.published import published_regression
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.result import Result
from ppi_cli.inference.rows import Labeled
from ppi_cli.inference.study import Study
from ppi_cli.limits import MAX_LABELED_CELLS, MAX_SUMMARY_CELLS, MAX_TERMS
from ppi_cli.reading.checks import Allowed, Range
from ppi_cli.request import REGRESSIONS, Method, Question

LABEL_RANGES = {
    "logistic": Range(
        0, 1, "a logistic label lies between 0 and 1. Name the value that counts as 1 with --positive."
    ),
    "poisson": Range(
        0, inf, "a count cannot be negative. If it is a code for a missing value, leave the cell empty."
    ),
}
NO_BOUNDS = (
    "--method finite-sample needs --bounds LOW,HIGH unless labels are 0 or 1 and predictions lie between."
)


def allowed_values(question: Question) -> Allowed:
    is_finite_mean = question.method is Method.FINITE_SAMPLE and question.command == "mean"
    if question.bounds:
        low, high = question.bounds
        bounds = Range(
            low, high, f"--bounds allows only {low:g} to {high:g}. Correct the value, or the bounds."
        )
        return Allowed(bounds, bounds if is_finite_mean else None)
    if is_finite_mean:
        return Allowed(Range(0, 1, NO_BOUNDS), Range(0, 1, NO_BOUNDS))
    return Allowed(LABEL_RANGES.get(question.command), classes=question.command == "mean")


def term_names(labeled: Labeled, question: Question, label: str) -> list[str]:
    if question.command in REGRESSIONS:
        return list(Terms.of(labeled, question.intercept).names)
    return [repr(level) for level in question.levels] or [label]


def estimate(study: Study, question: Question, null: float | None = None) -> Result:
    """`null` is the value that will be tested, which some quantile methods must know beforehand."""
    result = _estimate(study, question, null)
    if question.command != "quantile":
        refuse_overflow(study, result.intervals.estimate + result.intervals.variance, result.present)
    return result


def refuse_overflow(study: Study, numbers: Floats, present: Mask | None = None) -> None:
    broken = ~np.isfinite(numbers) & (True if present is None else present)
    study.findings.refuse("overflow", np.any(broken, axis=1), "some values are too large to compute with")


def _estimate(study: Study, question: Question, null: float | None) -> Result:
    method, labeled = question.method, study.labeled
    lambda_ = None if method is Method.TUNED else 1.0 if question.lambda_ is None else question.lambda_
    if question.command in REGRESSIONS:
        model, terms = MODELS[question.command], Terms.of(labeled, question.intercept)
        if method is Method.AUTO:
            return estimate_regression(study, model, terms)
        return published_regression(study, model, terms, lambda_)
    if question.command == "quantile":
        levels = np.array(question.levels)
        if method is Method.AUTO:
            return estimate_quantiles(study, levels)
        band = finite_sample_band if method is Method.FINITE_SAMPLE else normal_band
        return published_quantiles(study, levels, lambda_ or 0.0, band, null)
    basis, known_means = Basis(question.degree, question.spline), None
    if question.known_means is not None:
        covariates = [*labeled.names.numeric, *labeled.names.level_terms]
        known_means = by_term(question.known_means, covariates, "--known-means")
    if method is Method.AUTO:
        return estimate_mean(study, basis, question.bounds, known_means)
    if method is Method.SSLS:
        return published_ssls(study, basis, known_means)
    if method is not Method.FINITE_SAMPLE:
        return published_mean(study, lambda_)
    if question.bounds is None and not labeled.is_binary:
        raise InputError(NO_BOUNDS)
    return finite_sample_mean(study, question.bounds or (0.0, 1.0))


def by_term(values: Mapping[str, float], terms: Sequence[str], flag: str) -> Floats:
    """A value for every term, in the order of the terms."""
    if unknown := [name for name in values if name not in terms]:
        raise InputError(f"{flag}: there is no term {listed(unknown)}. The terms are {listed(terms)}.")
    if missing := [term for term in terms if term not in values]:
        raise InputError(f"{flag} needs a value for every term, and has none for {listed(missing)}.")
    return np.array([values[term] for term in terms])


def check_size(labeled: Labeled, question: Question) -> None:
    names, basis = labeled.names, Basis(question.degree, question.spline)
    n_levels, n_predictions = sum(category.width for category in names.categories), len(names.predictions)
    if question.command in REGRESSIONS:
        n_terms = (question.intercept + len(names.numeric) + n_levels) * n_predictions
    else:
        n_terms = (
            1
            + n_predictions
            + len(names.numeric)
            + n_levels
            + basis.n_extra * (n_predictions or len(names.numeric))
        )
    n_rows, n_strata = len(labeled.rows), labeled.rows.strata.size
    for size, limit, what in (
        (n_terms, MAX_TERMS, "terms"),
        (n_terms * n_rows, MAX_LABELED_CELLS, "terms × labeled rows"),
        (n_terms**2 * n_strata, MAX_SUMMARY_CELLS, "terms² × groups and strata"),
    ):
        if size > limit:
            raise InputError(
                f"The model has {size:,} {what}; the limit is {limit:,}. Use fewer covariates or levels."
            )
    if not n_terms:
        raise InputError("The model has no terms. Give covariates with -x, or leave out --no-intercept.")
