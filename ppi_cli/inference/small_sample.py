"""Every rule that the default method adds to the textbook's, so that it holds with few labels.

Each vanishes as the labels grow, and each has a seeded test that fails without it. Only Firth's
adjustment lives elsewhere, with the models whose scores it changes. The constants' sizes were set by
simulation.
"""

from typing import NamedTuple

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, safe_divide
from ppi_cli.inference.rows import UNBOUNDED, UNIT_INTERVAL, Kind, Outcome
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.study import Study

# Influences are divided by (1 − leverage) to a power: ½ makes a mean's variance unbiased, and 1 gives each
# unit's influence as leaving it out would.
UNBIASED, LEAVE_OUT = 0.5, 1.0
# Keeps a unit that decides an auxiliary's coefficient alone from dividing by zero.
LEAST_FREEDOM = 1e-6
# About one standard error below the spread that 30 normal rows are expected to have.
SPREAD_FLOOR = 0.75
# The usual ten labels for a coefficient.
LABELS_TO_DECIDE, WEIGHING_ROUNDS = 10, 3
# Agresti and Coull add two of each kind. The shortest arm does part of that work here.
UNSEEN_DISAGREEMENTS = 1.5
# A slope from the bulk is flattened by noise, and the pool's own tail may have fallen short too.
UNMET_WEIGHT = 3
# The furthest label is a tail once it lies this many times as far out as the furthest on the other side.
LOPSIDED = 1.5
# The next label in a long tail is about half as far out again. It matters less beyond this many degrees of
# freedom.
TAIL_WEIGHT, TAIL_LABELS = 1.5, 30
# The share of the skew that shortens the other arm: a skew that a few rows show may be their luck.
SHORT_SIDE = 0.25
# Up to this many degrees of freedom, t has no finite skewness of its own.
FEW_DEGREES = 3
# A third gives the likelihood's interval; Firth's estimate lies a little nearer 0 than its maximum.
GROWTH_WEIGHT = 0.5
# Kish's count is a little severe on normal covariates.
FREEDOM_PER_UNIT = 1.2
# Kurtoses of a covariate: more than a normal one shows by chance, and about that of an exponential one.
MILD_TAIL, LONG_TAIL = 5, 8
# A prediction this far from 0 to 1 is no probability that rounding has spoilt; further still, no rating.
FAR_OUTSIDE, BEYOND_RATINGS = 1.0, 10.0


# What kind of label it is.


class Scale(NamedTuple):
    """Of one outcome, by cell."""

    is_share: Mask
    # How far a label may lie from its prediction in a way that the sample did not show.
    disagreement: Floats
    # 1 for a 0/1 label, ½ for win/tie/loss, and 0 for a measurement.
    coarseness: Floats


def scale_of(study: Study, outcome: Outcome) -> Scale:
    """A disagreement is one step of the scale, or a copying error if that is larger."""
    share = is_share(study, outcome)
    if share.all() or outcome.is_complete:
        return Scale(share, 1.0 * (share & (not outcome.is_complete)), 1.0 * share)
    cells, typical = study.inclusion.typical
    ordered = cells.sorted(outcome.observed[typical])
    begins = np.diff(ordered, prepend=np.nan) != 0
    begins[cells.starts] = True
    n_distinct, n_repeated = cells.sum(begins), cells.sum(begins & ~np.roll(begins, -1))
    coarseness = safe_divide(1 - n_distinct / cells.sizes, n_distinct - 1)
    step = np.where(
        n_distinct > 1, coarseness * (cells.max(ordered) - cells.min(ordered)), _extent(study, outcome)
    )
    study.diagnostics.refuse("constant-label", (n_distinct == 1) & (step == 0) & ~share)
    return Scale(
        share,
        np.where(share, 1.0, np.maximum(step, copying_error(study, outcome))),
        # Amounts that are mostly 0 have few values too, but only one of them recurs.
        np.where(share, 1.0, coarseness * (n_repeated > 1)),
    )


def is_share(study: Study, outcome: Outcome) -> Mask:
    """By cell: every label, seen or not, is 0 or 1.

    Amounts that are mostly 0, such as refunds, can be all 0 or 1 in a sample. Their predictions give them
    away: those are on the label's own scale, and yet some lie far outside 0 to 1.
    """
    label, cells = outcome.observed, study.cells
    looks_binary = study.over_run(cells.sum((label != 0) & (label != 1))) == 0
    if outcome.kind is not Kind.NUMBER or outcome.support != UNBOUNDED or not looks_binary.any():
        return looks_binary & (outcome.support in (UNBOUNDED, UNIT_INTERVAL))
    is_amount, all_zero = np.zeros(cells.size, dtype=bool), study.over_run(cells.sum(label)) == 0
    is_predicted_so = np.zeros(cells.size, dtype=bool)
    for index in outcome.predictions:
        values = study.labeled.rows.predictions[index]
        low, high = study.prediction_range
        beyond = study.over_run(np.maximum(high[:, index] - 1, -low[:, index]), np.maximum)
        # A judge's 1 for a label of 0 may be the foot of a scale from 1 to 5.
        vote = np.where((values >= 0) & ((values < 1) | (values == label)), 1, -1)
        zeros, ones = (study.over_run(cells.sum(vote * (label == value))) for value in (0, 1))
        is_amount |= (zeros >= 0) & (ones >= 0) & (beyond > FAR_OUTSIDE)
        is_amount |= all_zero & (beyond >= BEYOND_RATINGS)
        is_predicted_so |= (beyond <= 0) & (not study.labeled.rows.numeric)
    study.diagnostics.warn("amounts-not-shares", looks_binary & is_amount, label=outcome.name)
    study.diagnostics.warn("assumed-share", all_zero & ~is_amount & ~is_predicted_so, label=outcome.name)
    return looks_binary & ~is_amount


def _extent(study: Study, outcome: Outcome) -> Floats:
    """For labels that are all alike: that of their bounds, their predictions, or other groups' labels."""
    low, high = study.prediction_range
    label = outcome.observed
    predicted = np.max((high - low)[:, outcome.predictions], axis=1, initial=0)
    highest, lowest = study.cells.max(label), study.cells.min(label)
    of_run = study.over_run(highest, np.maximum) - study.over_run(lowest, np.minimum)
    declared = outcome.support[1] - outcome.support[0]
    return np.where(np.isfinite(declared), declared, np.where(predicted > 0, predicted, of_run))


def copying_error(study: Study, outcome: Outcome) -> Floats:
    """A prediction that is mostly exact, such as an amount read from a document, errs rarely but widely.

    So far as it is exact, an error is taken to be a standard deviation of the labels.
    """
    cells, typical = study.inclusion.typical
    label = outcome.observed[typical]
    return _share_exact(study, outcome) * np.sqrt(cells.mean(cells.centred(label) ** 2))


def ratio_error(study: Study) -> Floats:
    """The same for a numerator, which may also just follow its denominator. An error loses all of it."""
    cells, typical = study.inclusion.typical
    above, below = (outcome.observed[typical] for outcome in study.labeled.outcomes)
    rate = np.nan_to_num(above / below)
    follows = cells.mean(
        np.isclose(rate, cells.spread(cells.quantiles(rate, np.array([0.5]))[:, 0]), 1e-3, 0)
    )
    return np.maximum(follows, _share_exact(study, study.labeled.outcomes[0])) * np.sqrt(cells.mean(above**2))


def _share_exact(study: Study, outcome: Outcome) -> Floats:
    cells, typical = study.inclusion.typical
    predictions = study.labeled.rows.predictions
    shares = [cells.mean((predictions[at] == outcome.observed)[typical]) for at in outcome.predictions]
    return np.max(shares, axis=0, initial=0)


# Fitting b.


def spread_floor(rank: Ints | int, n: Ints) -> Floats:
    """The least share of their expected spread that the labeled auxiliaries count as having.

    It guards against outlying predictions that the labels missed. With several auxiliaries, the smallest
    sample eigenvalue is (1 − √((rank − 1)/n))² by chance alone.
    """
    return SPREAD_FLOOR * (1 - np.sqrt(np.maximum(rank - 1, 0) / n)) ** 2


def stratum_weights(study: Study, shares: Floats) -> Floats:
    """In fitting b, from the strata's `shares` of the predictions' spread.

    A few labels in a stratum of giants would decide b, and hide their own errors in it. So a stratum has a
    say of at most its spare labels over `LABELS_TO_DECIDE`.
    """
    by_cell, strata = study.by_cell, study.labeled.rows.strata
    most = np.maximum(strata.sum(study.inclusion.drawn) - 1, 1) / LABELS_TO_DECIDE
    weight = np.ones(strata.size)
    # Lowering one stratum's weight raises the others' shares.
    for _ in range(WEIGHING_ROUNDS if strata.size > by_cell.size else 0):
        share = by_cell.shares(weight * shares)
        weight *= np.where((most < share) & (share < 1), most * (1 - share) / (share * (1 - most)), 1)
    return weight


def slope_inflation(
    cells: Segments, leverage: Floats, power: float, rank: Ints, noise_share: Floats
) -> Floats:
    """What fitting b took from a unit's influence; it takes only from the share that is noise.

    Each further coefficient adds its own noise, which a full leave-one-out adjustment carries.
    """
    exponent = 2 - 2 * (1 - power) / np.maximum(rank, 1)
    squared = 1 / np.maximum(1 - leverage, LEAST_FREEDOM)
    # NumPy is much quicker with one exponent than with an array of them.
    squared **= cells.spread(exponent) if np.ptp(exponent) else float(exponent.flat[0])
    return np.sqrt(1 + (squared - 1) * cells.spread(np.minimum(noise_share, 1)))


# What the sample may have missed.


def reach(
    study: Study, size: Floats, sensitivity: Floats, influence: Floats, of_pool: Floats | float = 1.0
) -> Floats:
    """By cell and term: how far one disagreement of that size, on a typical row, would move the estimate.

    Without it, a sample in which the prediction happens to be always right gives an interval of no width.
    """
    cells, units = study.cells, study.units
    # In clusters disagreements come in clumps, as large as the design effect of the labels or `of_pool`.
    if units.cluster is not None:
        design_effect = safe_divide(
            units.cells.sum(units.sum(influence) ** 2), cells.sum(influence**2), np.inf
        )
        size = size * np.clip(
            np.maximum(design_effect, of_pool), 1, (cells.sizes / units.cells.sizes)[:, None]
        )
    share = cells.shares(study.inclusion.weight) * study.uncertainty
    return size * np.sqrt(cells.inner(sensitivity, share[:, None] * sensitivity))


def unseen_disagreements(unexplained: Floats, study: Study | None = None) -> Floats:
    """How many to add to the variance: a prediction that seems good by luck leaves it too low.

    Under a design they fall on labeled rows alike, which are lighter than the typical row of the reach.
    """
    count = UNSEEN_DISAGREEMENTS * np.maximum(1 - unexplained, 0)
    if study is None:
        return count
    share = study.cells.shares(study.inclusion.weight)
    return count * (study.cells.mean(share**2) / study.cells.sum(share**3))[:, None]


def unseen_in_classes(moves: Floats) -> Floats:
    """For labels that were chosen by class: one more wrong verdict in each, in units of the largest.

    `moves` is how far each would move a term, (cells, terms, classes). The classes' errors pull in opposite
    directions, so their skews cancel and cannot widen the interval.
    """
    return safe_divide((moves**2).sum(axis=2), (moves**2).max(axis=2))


def unmet_shift(correction: Floats, observed: Floats, expected: Floats) -> Floats:
    """How far, and to which side, the truth may lie if the predictions that no label met are right.

    The labels alone would make that `correction`, which has the `observed` variance among them and the
    `expected` one by all rows. So far as they missed that spread it is held back, and it may fall short too.
    """
    missed = np.maximum(1 - safe_divide(observed, SPREAD_FLOOR * expected, 1.0), 0)
    return UNMET_WEIGHT * correction * missed**2


def before_centring(cells: Segments, centred: Floats, uncentred: Floats) -> Floats:
    """In a survey, two units about their mean are always symmetric. So the labels' shape is judged from the
    uncentred influences, brought to the same variance.
    """
    shape = cells.centred(uncentred)
    return shape * cells.spread(
        np.sqrt(safe_divide(cells.inner(centred, centred), cells.inner(shape, shape)))
    )


def tail_skew(cells: Segments, influence: Floats, unexplained: Floats, freedom: Floats) -> Floats:
    """For one more label in the tail, from the units' influences on the estimate from labels alone.

    A sample that missed the tail has too low a mean, variance and skewness all at once, and its residuals,
    which have the share `unexplained` of the labels' variance, show even less of the tail than its labels do.
    """
    highest, lowest = (
        np.nan_to_num(extreme(influence), posinf=0, neginf=0) for extreme in (cells.max, cells.min)
    )
    beyond = np.maximum(highest + LOPSIDED * lowest, 0) + np.minimum(lowest + LOPSIDED * highest, 0)
    fading = TAIL_LABELS / np.maximum(freedom, TAIL_LABELS)
    return TAIL_WEIGHT * np.sqrt(fading * unexplained) * beyond


# How the variance changes towards an end.


def trust_in_skew(n_units: Ints, informing_units: Floats) -> Floats:
    """For a regression's term. With a normal covariate a third of the units inform it, and the skew of their
    influences is mostly noise. Far fewer do if it has a long tail, where any curve makes that skew real.
    """
    return np.interp(safe_divide(n_units, informing_units), [MILD_TAIL, LONG_TAIL], [0, 1])


def variance_growth(study: Study, sensitivity: Floats, slope: Floats, bend: Floats) -> Floats:
    """A log odds ratio is less certain the further it is from 0, so one that came out small looks too sure.

    This is a share of d log(H⁻¹)/dθ, from the first two derivatives of each row's mean.
    """
    weight = study.inclusion.weight[:, None]
    move = sensitivity / weight
    squares = weight * move * move
    return -GROWTH_WEIGHT * safe_divide(
        study.cells.sum(squares * move * bend[:, None]), study.cells.sum(squares * slope[:, None]) ** 2
    )


def skew_lost_to_centring(free_share: Floats) -> Floats:
    """Of a survey stratum's n units, with the `free_share` 1 − 1/n: 1 − (n − 2)/√(n(n − 1))."""
    return 1 - (2 * free_share - 1) / np.sqrt(free_share)


def short_side(study: Study, coarseness: Floats, unexplained: Floats) -> Floats:
    """The skew of a plain count is no luck: it follows from the share, as in Wilson's interval.

    That holds so far as the predictions explain nothing.
    """
    is_count = np.isclose(study.effective_units, study.n_labeled)[:, None] & (coarseness == 1)
    return SHORT_SIDE + (1 - SHORT_SIDE) * is_count * unexplained**2


def skew_beside_t(freedom: Floats) -> Floats:
    """The share of the skew that counts. With one or two degrees of freedom, t is far out already."""
    return 1 / (1 + (FEW_DEGREES / freedom) ** 2)


def curvature(label_variance: Floats, unexplained: Floats) -> Floats:
    """1/n for a share θ, as in θ(1 − θ)/n; up to twice that where predictions split the rows in two."""
    return label_variance * (2 - np.minimum(unexplained, 1))


# Degrees of freedom.


def mean_freedom(study: Study, n_units: Ints, rank: Ints) -> Floats:
    """The units, as many as their weights make them worth, less what has been fitted to them."""
    rows_less_strata = study.n_labeled - study.by_cell.sum(study.inclusion.centred_strata)
    spare = np.minimum(study.effective_units - 1, rows_less_strata)[:, None]
    return np.maximum(np.minimum(n_units - 1, spare) - rank, 1.0)


def survey_freedom(study: Study, free_share: Floats) -> Floats:
    """The units less the strata, as the textbook has it, with unequal units counted by Kish's rule."""
    return np.maximum(study.effective_units[:, None] * free_share, 1)


def regression_freedom(n_units: Ints, n_terms: Ints, informing_units: Floats) -> Floats:
    """A term rests on the units that inform it: those of a rare level, or far out on a covariate."""
    return np.minimum(
        np.maximum(n_units - n_terms - 1, 2), np.maximum(FREEDOM_PER_UNIT * (informing_units - 1), 1)
    )


def strata_freedom(by_cell: Segments, variance: Floats, by_stratum: Floats, spare_units: Floats) -> Floats:
    """Satterthwaite's: a few labels in a stratum of giants can carry nearly all of the variance."""
    return safe_divide(variance**2, by_cell.sum(by_stratum**2 / np.maximum(spare_units, 1)), np.inf)
