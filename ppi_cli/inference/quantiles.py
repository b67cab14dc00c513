"""The default quantile: the share at or below each distinct label is estimated, and the test inverted.

Each candidate label is paired with a cut of the predictions that has about as many labeled rows below it, so
only the ranks of the predictions matter.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ppi_cli.inference import small_sample
from ppi_cli.inference.arrays import Floats, Ints, Mask, first_true, safe_divide
from ppi_cli.inference.correction import correct
from ppi_cli.inference.design import Units
from ppi_cli.inference.intervals import Ends, Studentised, Tail, intervals_of
from ppi_cli.inference.ladder import Ladder, runs_backwards
from ppi_cli.inference.means import FeatureMeans
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import feature_moments
from ppi_cli.inference.result import Inverted, Result
from ppi_cli.inference.rows import UNIT_INTERVAL
from ppi_cli.inference.selection import predicted_quantiles
from ppi_cli.inference.steps import ROUNDING, TIE_DIGITS, CountsBetween, Steps, count_between
from ppi_cli.inference.study import Estimator, Sample, Study


@dataclass(frozen=True)
class QuantileResult(Result):
    """A quantile has no standard error, so these are of the share below it."""

    variance_ratio: Floats = field(kw_only=True)
    # Under a design: the same against uniform, independent labels.
    uniform_ratio: Floats | None = field(default=None, kw_only=True)
    # How often a labeled row's prediction falls on the other side of the quantile from its label.
    wrong_side: Floats | None = field(default=None, kw_only=True)

    @property
    def gain(self) -> Floats:
        return self.variance_ratio

    @property
    def worth(self) -> Floats:
        return self.gain if self.uniform_ratio is None else self.uniform_ratio

    def has_overflowed(self) -> Mask:
        return np.zeros(len(self.variance_ratio), dtype=bool)


def quantile_estimator(sample: Sample, levels: Floats) -> Estimator[Any]:
    n_predictions = len(sample.rows_as_given.predictions)
    sample.require_units(max(2 * n_predictions + 1, 3), "a quantile")
    # The distinct labels, after one candidate for everything below the smallest.
    candidates = Steps.of(sample.cells, sample.labeled.label, marks=(-np.inf,))
    labeled, rows = sample.labeled, sample.labeled.rows
    has_strata = rows.strata.size > sample.cells.size or sample.design.survey_units is not None
    if len(rows.predictions) != 1 or sample.design.finite_population or has_strata:
        return _on_a_ladder(sample, candidates, levels)
    if all(each is None for each in (rows.weight, rows.cluster, labeled.probability)):
        return _at_every_cut(sample, candidates, levels)
    on_a_ladder = _on_a_ladder(sample, candidates, levels)

    def conclude(study: Study, pool: Moments) -> Result:
        """A design that turns out to say nothing must change nothing."""
        if _is_simple_random(study, pool):
            at_every_cut = _at_every_cut(sample, candidates, levels)
            return at_every_cut.conclude(study, study.pool.fold(at_every_cut.summarise))
        return on_a_ladder.conclude(study, pool)

    return Estimator(on_a_ladder.summarise, conclude)


def _is_simple_random(study: Study, pool: Moments) -> bool:
    """All rows have one weight and one chance, and no two in a cell share a cluster."""
    cells, counts, weight = study.cells, study.counts, study.inclusion.weight
    if np.any(cells.min(weight) != cells.max(weight)):
        return False
    if not np.allclose(counts.weight, counts.count * counts.largest_weight, rtol=1e-9, atol=0):
        return False
    cell, cluster, n_rows = cells.codes, study.labeled.rows.cluster, len(weight)
    if pool.clusters and cluster is not None:
        keys, stratum, count, _ = pool.clusters.entries()
        cell, cluster, n_rows = np.r_[cell, stratum], np.r_[cluster, keys], n_rows + int(count.sum())
    return Units.of(cell, cells.size, cluster).runs.size == n_rows


def _at_every_cut(sample: Sample, candidates: Steps, levels: Floats) -> Estimator[CountsBetween]:
    """With one prediction and no design, each share follows from four counts, and the pool from one."""
    cuts = Steps.of(sample.cells, sample.labeled.rows.predictions[0])

    def conclude(study: Study, pool: CountsBetween) -> Result:
        all_below = cuts.cells.running_sum(pool.between[0]) + cuts.cumulative(cuts.places[0])
        spread = candidates.cells.spread
        n, n_all = spread(study.n_labeled), spread(study.n_labeled + study.n_unlabeled)
        label_below = candidates.cumulative(candidates.places[0])
        cut_below, both_below, overall_below = _paired_counts(study, candidates, label_below, cuts, all_below)
        used = (label_below > 0) & (label_below < n) & (cut_below < n) & (n_all > n)
        cut_below = cut_below * used
        both_below = both_below * used
        overall = overall_below / n_all * used

        alone, _ = _share(study, label_below, 0 * n, 0 * n, 0 * overall, n, n_all)
        share, slope = _share(study, label_below, cut_below, both_below, overall, n, n_all)

        def invert(share: Studentised) -> tuple[Inverted, Ints]:
            def ends(tail: Tail) -> Ends:
                return _ends(
                    candidates, *candidates.hull(share.ends, levels, tail), levels, study.n_labeled, tail
                )

            step = candidates.hull(lambda _: (share.estimate, share.estimate), levels, 0.5)[0]
            return Inverted(candidates.values[step], np.full(step.shape, np.nan), ends), step

        corrected, step = invert(share)
        # At the largest label every row is below, which says nothing about the predictions.
        step = np.where(label_below[step] == n[step], step - 1, step)
        return QuantileResult(
            corrected,
            invert(alone)[0],
            predicted_quantiles(study, levels, (cuts, cuts.midpoints, all_below)),
            study.reported_lambda(slope[step][..., None]),
            variance_ratio=safe_divide(alone.variance, share.variance)[step],
            wrong_side=np.where(used, (label_below + cut_below - 2 * both_below) / n, np.nan)[step],
        )

    return Estimator(partial(count_between, cuts.cells, cuts.midpoints[None]), conclude)


def _share(
    study: Study, label_below: Ints, cut_below: Ints, both_below: Ints, overall: Floats, n: Ints, n_all: Ints
) -> tuple[Studentised, Floats]:
    """The corrected mean of "label below" with the prediction "below the cut", and its b.

    The rows are of only four kinds, so these are the sums of `correct` and `interval`, with a term for each.
    """
    is_below, is_cut = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])[..., None]
    count = np.array(
        [
            n - label_below - cut_below + both_below,
            cut_below - both_below,
            label_below - both_below,
            both_below,
        ]
    )
    label_share, cut_share = label_below / n, cut_below / n
    cut_variance = np.maximum(
        cut_share * (1 - cut_share), small_sample.SPREAD_FLOOR * overall * (1 - overall)
    )
    slope = safe_divide(both_below / n - label_share * cut_share, cut_variance)
    residual = (is_below - label_share - slope * (is_cut - cut_share)) / np.sqrt(n * (n - 1.0))
    if not study.design.is_plain:
        leverage = safe_divide((is_cut - cut_share) ** 2, n * cut_variance) * (1 - n / n_all)
        residual /= np.maximum(1 - leverage, small_sample.LEAST_FREEDOM) ** small_sample.UNBIASED
    estimate = np.clip(label_share - slope * (cut_share - overall), 0, 1)
    weighted = count * residual * residual
    squares, of_pool = weighted.sum(axis=0), slope**2 * overall * (1 - overall) / n_all
    textbook = Studentised(estimate, squares + of_pool, support=UNIT_INTERVAL)
    unexplained = safe_divide(squares * (n - 1), label_share * (1 - label_share), 1.0)
    found = replace(
        textbook,
        cubes=(weighted * residual).sum(axis=0),
        coarseness=1.0,
        curvature=small_sample.curvature(1 / n, unexplained),
        reach=1 / n,
        unseen=small_sample.unseen_disagreements(unexplained),
    )
    return textbook if study.design.is_plain else found, slope


def _paired_counts(
    study: Study, candidates: Steps, label_below: Ints, cuts: Steps, all_below: Ints
) -> tuple[Ints, Ints, Ints]:
    """For each candidate: labeled rows below its cut, those also below it, and all rows below the cut."""
    cells, cell = study.cells, candidates.cells.codes
    backwards: Mask = runs_backwards(study, candidates, cuts)
    mirror = cuts.cells.starts + cuts.cells.stops - 1
    place = np.where(cells.spread(backwards), cells.spread(mirror) - cuts.places[0], cuts.places[0])
    labeled_below = cuts.cumulative(place)
    cut = cuts.nearest_gap(labeled_below, cell, label_below)
    # Cuts rise with the candidates, so a row that is below both stays so.
    last = cells.spread(candidates.cells.stops - 1)
    joins = first_true(lambda step: cut[step] >= place, candidates.places[0], last)
    both_below = candidates.cumulative(joins)
    n_all = (study.n_labeled + study.n_unlabeled)[cell]
    overall = np.where(backwards[cell], n_all - all_below[mirror[cell] - cut - 1], all_below[cut])
    return labeled_below[cut], both_below, overall


def _on_a_ladder(sample: Sample, candidates: Steps, levels: Floats) -> Estimator[Moments]:
    """Each share is a corrected mean. The pool is summarised at a few cuts around each level, and a search
    over the candidates gives each the rung whose labeled share is nearest its own.
    """
    cells, n_predictions = sample.cells, len(sample.labeled.rows.predictions)
    # Where the cuts belong depends on the sizes of any strata, which take a pass of their own.
    is_stratified = sample.by_cell.n_rows > cells.size
    first_ladder = Ladder.of(
        sample, candidates, levels[:0] if is_stratified else levels, sample.labeled.declared_weight
    )
    start, last = (
        np.repeat(end[:, None], len(levels), axis=1)
        for end in (candidates.cells.starts, candidates.cells.stops - 1)
    )

    def conclude(study: Study, pool: Moments) -> Result:
        ladder, weight = first_ladder, study.inclusion.weight
        if is_stratified:
            ladder = Ladder.of(study, candidates, levels, weight)
            pool = study.pool.fold(partial(feature_moments, ladder))
        features = FeatureMeans.of(study, ladder, pool)
        label_share = candidates.cumulative(candidates.places[0], cells.shares(weight))
        unit_weight = study.units.sum(weight * np.sqrt(study.uncertainty))
        effective_n = safe_divide(cells.sum(weight) ** 2, study.units.cells.sum(unit_weight**2), np.inf)

        reaching = partial(candidates.crossing, label_share)
        # The searches for each end often take the same steps.
        known: dict[bytes, tuple[Studentised, Studentised, Floats]] = {}

        def shares(step: Ints) -> tuple[Studentised, Studentised, Floats]:
            """With predictions and from labels alone, and b."""
            if (key := step.tobytes()) not in known:
                distance = np.abs(ladder.shares - label_share[step][:, None, :, None]).round(TIE_DIGITS)
                below = (candidates.places[0][:, None] <= cells.spread(step)).astype(float)
                place = np.take_along_axis(ladder.places, distance.argmin(axis=3)[..., None], axis=3)[..., 0]
                chosen = 1 + ladder.cuts.shape[2] * np.arange(n_predictions) + place.swapaxes(1, 2)
                found = correct(features.linearise(below, chosen, np.ones((1, 1)), UNIT_INTERVAL))
                known[key] = *intervals_of(found, coarseness=1.0), found.corrected.slope
            return known[key]

        def invert(which: Literal[0, 1]) -> tuple[Inverted, Ints]:
            def ends(tail: Tail) -> Ends:
                def band(step: Ints) -> Ends:
                    return shares(np.minimum(step, last))[which].ends(tail)

                first = reaching(lambda step: band(step)[1], levels - ROUNDING, start, last)
                past = reaching(lambda step: band(step)[0], levels + ROUNDING, start + 1, last + 1)
                return _ends(candidates, first, past - 1, levels, effective_n, tail)

            step = reaching(lambda step: shares(step)[which].estimate, levels - ROUNDING, start + 1, last)
            return Inverted(candidates.values[step], np.full(step.shape, np.nan), ends), step

        corrected, step = invert(0)
        share, alone, slope = shares(np.minimum(step, last - 1))
        return QuantileResult(
            corrected,
            invert(1)[0],
            predicted_quantiles(study, levels) if n_predictions else None,
            study.reported_lambda(np.abs(slope)),
            variance_ratio=safe_divide(alone.variance, share.variance, np.nan),
            uniform_ratio=safe_divide(alone.uniform_variance, share.variance, np.nan),
        )

    return Estimator(partial(feature_moments, first_ladder), conclude)


def _ends(candidates: Steps, first: Ints, last: Ints, levels: Floats, n: Floats | Ints, tail: Tail) -> Ends:
    """The interval from candidate `first` to the one after `last`.

    An open end closes at the extreme label once n labels are unlikely all to miss the quantile's far side.
    """
    smallest = candidates.values[candidates.cells.starts + 1][:, None]
    largest = candidates.values[candidates.cells.stops - 1][:, None]
    low, high = candidates.values[first], candidates.following[last]
    low = np.where((1 - levels) ** n[:, None] <= tail, np.maximum(low, smallest), low)
    return low, np.where(levels ** n[:, None] <= tail, np.minimum(high, largest), high)
