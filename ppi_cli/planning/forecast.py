"""A forecast from a pilot, or from a guess at one."""

from dataclasses import replace
from functools import partial
from math import ceil, log, pi, sqrt

import numpy as np
from scipy.special import ndtri

from ppi_cli.analysis.estimands.means import Mean
from ppi_cli.analysis.estimands.quantiles import Quantiles, labels_to_bound
from ppi_cli.analysis.notices import FEW_LABELS
from ppi_cli.errors import NotEstimableError
from ppi_cli.inference.arrays import Floats, Keys, safe_divide
from ppi_cli.inference.rows import UNIT_INTERVAL, Labeled, Names, Outcome, Rows
from ppi_cli.inference.segments import Segments
from ppi_cli.planning.pilot import Pilot
from ppi_cli.planning.resizing import Forecast, PilotRows, Precision, gain_by_design, resized_fits
from ppi_cli.planning.trials import of_units
from ppi_cli.plans import Guess
from ppi_cli.request import Alternative, Method, Statement, refuse_if

# With fewer, a fit is often refused for separation, or rests on a handful of rows.
LABELS_PER_TERM = 10
# How often a study may lack any label in its rarest level.
MISSED_LEVEL = 0.01
# Rows enough to stand for a guess or a weighted pilot with no error from rounding to whole rows.
STAND_IN_ROWS = 50_000


def forecast_from_pilot(pilot: Pilot) -> Forecast:
    study, labeled, estimand = pilot.analysis.study, pilot.analysis.data.labeled, pilot.estimand
    if np.ptp(labeled.label) == 0:
        raise NotEstimableError(
            "Every label in the pilot has the same value, which shows nothing of their spread. "
            "Label more rows, or plan from --correlation."
        )
    rows = PilotRows(
        replace(labeled, probability=None),
        study.pool.as_given,
        int(study.n_unlabeled.sum()),
        len(labeled.rows),
    )
    if pilot.is_weighted:
        # The plan is for a uniform sample, so units are repeated in proportion to their weights.
        weight = study.cells.spread(study.n_labeled) * study.cells.shares(study.inclusion.weight)
        reach = np.cumsum(pilot.units.sum(weight) / pilot.units.runs.counts)
        size = int(max(STAND_IN_ROWS, 4 * rows.n_pilot) / pilot.rows_per_unit)
        chosen = np.searchsorted(reach, (np.arange(size) + 0.5) / size * reach[-1])
        uniform = of_units(labeled, pilot.units, chosen[None])
        rows = PilotRows.alone(uniform, rows.n_pilot)
    if isinstance(estimand, Quantiles):
        forecast = _quantile_forecast(estimand, rows, pilot.analysis.request.statement)
    else:
        forecast = replace(resized_fits(estimand, rows, pilot.index), fewest_labels=_fewest_labels(pilot))
    # A paired comparison needs as many units as one mean does; otherwise each level does.
    fewest_units = FEW_LABELS * study.units.runs.size / study.units.cells.sizes.min()
    fewest = fewest_units * len(labeled.rows) / study.units.runs.size
    return replace(
        forecast, fewest_labels=max(forecast.fewest_labels, round(fewest)), rows_per_unit=pilot.rows_per_unit
    )


def design_gain(pilot: Pilot) -> float:
    """What a label is worth through pairing or clusters alone, in independent ones."""
    labeled = pilot.analysis.data.labeled
    rows = PilotRows.alone(labeled, len(labeled.rows))
    return 1.0 if labeled.rows.cluster is None else gain_by_design(rows.fitted(pilot.estimand), pilot.index)


def _fewest_labels(pilot: Pilot) -> int:
    study, labeled = pilot.analysis.study, pilot.analysis.data.labeled
    two_valued = [values == values[0] for values in labeled.rows.numeric if len(np.unique(values)) == 2]
    shares = [np.bincount(codes, study.inclusion.weight) for codes in (*labeled.rows.categories, *two_valued)]
    rarest = min([0.5, *(share[share > 0].min() / share.sum() for share in shares)])
    n_terms = 1 if pilot.analysis.data.columns.between else len(pilot.estimand.terms(labeled))
    return max(FEW_LABELS, LABELS_PER_TERM * n_terms, ceil(log(MISSED_LEVEL) / log(1 - rarest)))


def forecast_from_guess(guess: Guess, method: Method) -> Forecast:
    """From rows that have the guessed moments; the prediction is as spread out as the label."""
    rho, share = guess.correlation, guess.share
    if share:
        disagree = share * (1 - share) * (1 - rho)
        cells = np.array([1 - share - disagree, disagree, disagree, share - disagree])
        refuse_if(cells.min() < -1e-12, f"No 0/1 prediction has --correlation {rho:g} at --share {share:g}.")
        counts = np.round(cells * np.clip(1000 / disagree, STAND_IN_ROWS, 40 * STAND_IN_ROWS)).astype(int)
        label, prediction = np.repeat([[0.0, 0, 1, 1], [0, 1, 0, 1]], counts, axis=1)
    else:
        scores = ndtri((np.arange(side := int(sqrt(STAND_IN_ROWS))) + 0.5) / side)
        prediction, noise = (
            (guess.label_sd or 1) / scores.std() * np.reshape(np.meshgrid(scores, scores), (2, -1))
        )
        label = rho * prediction + sqrt(1 - rho**2) * noise
    labeled = one_cell(label, prediction)
    forecast = resized_fits(Mean(method=method), PilotRows.alone(labeled, np.inf), 0)
    remedy = "the label's spread is unknown. Give --label-sd, or --share for a 0/1 label."
    return replace(forecast, correlation=rho, unitless=None if share or guess.label_sd else remedy)


def one_cell(
    label: Floats,
    prediction: Floats,
    support: tuple[float, float] = (-np.inf, np.inf),
    cluster: Keys | None = None,
) -> Labeled:
    rows = Rows(Segments.of_counts(np.array([len(label)])), (prediction,), cluster=cluster)
    return Labeled(
        rows,
        (Outcome("", label, (0,), support=support),),
        Names(("",)),
        Segments.of_counts(np.ones(1, dtype=int)),
    )


def _quantile_forecast(estimand: Quantiles, rows: PilotRows, statement: Statement) -> Forecast:
    """The interval for the share below the quantile, stretched by the slope of the quantile function."""
    (level,) = estimand.quantiles
    label = rows.labeled.label
    prediction = rows.labeled.rows.predictions[0]
    needed = labels_to_bound(max(level, 1 - level), statement.tail)
    if rows.n_pilot < needed:
        raise NotEstimableError(
            f"A pilot of {rows.n_pilot:,} labels cannot place the {level} quantile. Label at least "
            f"{needed:,}."
        )
    if statement.alternative is (Alternative.GREATER if level > 0.5 else Alternative.LESS):
        needed = labels_to_bound(min(level, 1 - level), statement.tail)
    quantile_of = partial(np.interp, xp=(np.arange(len(label)) + 0.5) / len(label), fp=np.sort(label))
    quantile, window = quantile_of(level), _hall_sheather(level, rows.n_pilot)
    below = label <= quantile if quantile < label.max() else label < quantile
    # The default cuts the predictions at the same share, the published method at the same value.
    cut = np.nanquantile(prediction, below.mean()) if estimand.method is Method.AUTO else quantile
    shares = one_cell(
        1.0 * below,
        np.where(np.isnan(prediction), np.nan, prediction <= cut),
        UNIT_INTERVAL,
        rows.labeled.rows.cluster,
    )
    of_share = resized_fits(Mean(method=estimand.method), PilotRows.alone(shares, rows.n_pilot), 0)
    forecast = replace(of_share, fewest_labels=max(FEW_LABELS, needed))
    if np.mean(label == label[np.argmin(np.abs(label - quantile))]) > max(window, 1.5 / rows.n_pilot):
        remedy = (
            "many labels are tied at this quantile, so its interval moves in whole steps. Plan with --budget "
            "or --effective-n."
        )
        return replace(forecast, unitless=remedy)

    def sparsity(distance: Floats) -> Floats:
        low, high = np.clip(
            level + np.multiply.outer([-1, 1], np.maximum(distance, window)),
            0.5 / len(label),
            1 - 0.5 / len(label),
        )
        return safe_divide(quantile_of(high) - quantile_of(low), high - low)

    def smooth(n: Floats, n_unlabeled: Floats, tail: float) -> Precision:
        variance, lower_arm, upper_arm = of_share.precision(n, n_unlabeled, tail)
        stretch = sparsity((lower_arm + upper_arm) / 2)
        # A share that may be higher means a quantile that may be lower.
        return Precision(variance * sparsity(np.zeros(1)) ** 2, upper_arm * stretch, lower_arm * stretch)

    size = np.array([[len(label)], [rows.n_unlabeled]], dtype=float)
    reported = Precision.of(rows.fitted(estimand).intervals, statement.tail, 0)
    luck = np.nan_to_num(np.subtract(reported[1:], smooth(size[0], size[1], statement.tail)[1:]), posinf=0)

    def precision(n: Floats, n_unlabeled: Floats, tail: float) -> Precision:
        """The ends fall on single labels, so a study shares the pilot's luck as far as it shares its rows."""
        sizes, own = np.array([n, n + n_unlabeled]), size.cumsum(axis=0)
        overlap = np.prod(np.minimum(sizes, own) / np.maximum(sizes, own), axis=0)
        variance, *arms = smooth(n, n_unlabeled, tail)
        return Precision(variance, *(arms + overlap**2 * luck))

    return replace(forecast, precision=precision)


def _hall_sheather(level: float, n: float) -> float:
    """Hall and Sheather's window, in levels, for the slope of a quantile function."""
    score = ndtri(level)
    density = np.exp(-(score**2) / 2) / sqrt(2 * pi)
    return float((1.5 * ndtri(0.975) ** 2 * density**2 / (n * (2 * score**2 + 1))) ** (1 / 3))
