"""From a pilot or a guess to the forecast of a study, and the fewest labels that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, log, pi, sqrt

import numpy as np
from scipy.special import ndtri

from ppi_cli.analysis.notices import FEW_LABELS
from ppi_cli.errors import InputError, NotEstimableError
from ppi_cli.inference.arrays import Floats, ratio
from ppi_cli.inference.regression.models import MODELS
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.planning.forecasts import (
    Forecast,
    PublishedForecast,
    QuantileForecast,
    ShareForecast,
    StudentForecast,
)
from ppi_cli.planning.goals import Guess
from ppi_cli.planning.influences import Influences, coefficient_influences, pilot_weights
from ppi_cli.planning.subject import Subject
from ppi_cli.request import Alternative, Method, Statement

# Coverage was not measured below this, for any method.
FEWEST_LABELS = FEW_LABELS[Method.AUTO]
# With fewer, a fit is often refused for separation, or rests on a handful of rows.
LABELS_PER_TERM = 10
# How often a study may lack any label in its rarest level.
MISSED_LEVEL = 0.01


@dataclass(frozen=True)
class Outlook:
    forecast: Forecast
    influences: Influences
    fewest_labels: int = FEWEST_LABELS
    # If widths cannot be given in the label's units: why, and the remedy.
    unitless: str | None = None


def guessed_outlook(guess: Guess, method: Method) -> Outlook:
    """Four weighted rows have the guessed moments; the prediction is as spread out as the label."""
    share, sd = guess.share or 0.5, guess.label_sd or 1.0
    disagree = share * (1 - share) * (1 - guess.correlation)
    weight = np.array([1 - share - disagree, disagree, disagree, share - disagree])
    if weight.min() < -1e-12:
        raise InputError(f"No 0/1 prediction has --correlation {guess.correlation:g} at --share {share:g}.")
    step = 1.0 if guess.share else 2 * sd
    rows = Influences(weight, step * np.array([0, 0, 1, 1]), step * np.array([0, 1, 0, 1]))
    forecast: Forecast = PublishedForecast(rows, method)
    if method is Method.AUTO:
        forecast = ShareForecast(rows) if guess.share else StudentForecast(rows, np.zeros_like)
    has_units = guess.share or guess.label_sd
    remedy = "the label's spread is unknown. Give --label-sd, or --share for a 0/1 label."
    return Outlook(forecast, rows, unitless=None if has_units else remedy)


def pilot_outlook(subject: Subject, statement: Statement) -> Outlook:
    labeled, question = subject.data.labeled, subject.question
    if np.ptp(labeled.label) == 0:
        raise NotEstimableError(
            "Every label in the pilot has the same value, which shows nothing of their spread. "
            "Label more rows, or plan from --correlation."
        )
    if question.command == "quantile":
        return _quantile_outlook(subject, statement)
    if question.command != "mean":
        return _coefficient_outlook(subject)
    rows = Influences(pilot_weights(subject.study), labeled.label, labeled.rows.predictions[0])
    if labeled.is_binary:
        return Outlook(_share_forecast(rows, question.method), rows)
    if question.method is not Method.AUTO:
        return Outlook(PublishedForecast(rows, question.method), rows)
    return Outlook(StudentForecast(rows, _disagreement(labeled.label), len(labeled.label)), rows)


def _share_forecast(rows: Influences, method: Method) -> Forecast:
    if method is not Method.AUTO:
        return PublishedForecast(rows, method)
    # The four corners weigh half a row each: one disagreement that the pilot may have missed.
    size, prediction = len(rows.weight), rows.of_prediction
    return ShareForecast(
        Influences(
            np.r_[rows.weight * size, [0.5] * 4] / (size + 2),
            np.r_[rows.of_label, 0, 0, 1, 1],
            np.r_[prediction, [prediction.min(), prediction.max()] * 2],
        )
    )


def _disagreement(label: Floats) -> Callable[[Floats], Floats]:
    """As in `disagreement_size`, where values seen once stand for new ones that more labels will bring."""
    counts, extent = np.unique(label, return_counts=True)[1], np.ptp(label)
    n_repeated, new_share = np.sum(counts > 1), np.sum(counts == 1) / len(label)

    def squared_size(n: Floats) -> Floats:
        n_distinct = np.clip(n_repeated + new_share * n, 2, n)
        return extent**2 * (1 - n_distinct / n) / (n_distinct - 1)

    return squared_size


def _coefficient_outlook(subject: Subject) -> Outlook:
    labeled, question = subject.data.labeled, subject.question
    model, terms = MODELS[question.command], Terms.of(labeled, question.intercept)
    rows = coefficient_influences(subject.study, model, terms, subject.index, question.method)
    two_valued = [values == values[0] for values in labeled.rows.numeric if len(np.unique(values)) == 2]
    shares = [np.bincount(codes, rows.weight) for codes in (*labeled.rows.categories, *two_valued)]
    rarest = min([0.5, *(share[share > 0].min() for share in shares)])
    fewest = max(FEWEST_LABELS, LABELS_PER_TERM * len(terms.names), ceil(log(MISSED_LEVEL) / log(1 - rarest)))
    if question.method is not Method.AUTO:
        return Outlook(PublishedForecast(rows, question.method), rows, fewest)
    disagreement = _disagreement(labeled.label) if model.is_linear and not labeled.is_binary else np.ones_like
    return Outlook(StudentForecast(rows, disagreement, len(labeled.label), len(terms.names)), rows, fewest)


def _quantile_outlook(subject: Subject, statement: Statement) -> Outlook:
    labeled, method, level = subject.data.labeled, subject.question.method, subject.question.levels[0]
    weight, label, prediction = pilot_weights(subject.study), labeled.label, labeled.rows.predictions[0]
    needed = ceil(log(statement.tail) / log(max(level, 1 - level)))
    if len(label) < needed:
        raise NotEstimableError(
            f"A pilot of {len(label):,} labels cannot place the {level} quantile. Label at least {needed:,}."
        )
    quantile_of = _quantile_function(label, weight)
    quantile = quantile_of(np.array(level))
    below = label <= quantile if quantile < label.max() else label < quantile
    # The default cuts the predictions at the same share, the published method at the same value.
    cut = _quantile_function(prediction, weight)(weight @ below) if method is Method.AUTO else quantile
    rows = Influences(weight, 1.0 * below, 1.0 * (prediction <= cut))
    forecast, window = _share_forecast(rows, method), _hall_sheather(level, len(label))
    is_bounded_anyway = statement.alternative is (Alternative.GREATER if level > 0.5 else Alternative.LESS)
    if is_bounded_anyway:
        needed = ceil(log(statement.tail) / log(min(level, 1 - level)))
    fewest, tied = max(FEWEST_LABELS, needed), label == label[np.argmin(np.abs(label - quantile))]
    if tied.sum() > 1 and weight @ tied > window:
        remedy = (
            "many labels are tied at this quantile, so its interval moves in whole steps. "
            "Plan with --budget or --effective-n."
        )
        return Outlook(forecast, rows, fewest, remedy)

    def sparsity(distance: Floats) -> Floats:
        reach = np.maximum(distance, window)
        low, high = (
            np.maximum(level - reach, weight.min() / 2),
            np.minimum(level + reach, 1 - weight.min() / 2),
        )
        return ratio(quantile_of(high) - quantile_of(low), high - low)

    return Outlook(QuantileForecast(forecast, sparsity), rows, fewest)


def _quantile_function(values: Floats, weight: Floats) -> Callable[[Floats], Floats]:
    order = np.argsort(values)
    levels, ordered = np.cumsum(weight[order]) - weight[order] / 2, values[order]
    return lambda level: np.interp(level, levels, ordered)


def _hall_sheather(level: float, n: int) -> float:
    """Hall and Sheather's window, in levels, for the slope of a quantile function."""
    score = ndtri(level)
    density = np.exp(-(score**2) / 2) / sqrt(2 * pi)
    return float((1.5 * ndtri(0.975) ** 2 * density**2 / (n * (2 * score**2 + 1))) ** (1 / 3))
