"""How well a column that every row has, the first prediction, agrees with the label.

For each class three shares of all rows are estimated like any other means: the column says that class and
is right (hits), it says another and is wrong (misses), and it says that class at all (calls). The column
corrects each of them, and so does every hint, on the rows where that share can be other than 0. Every metric
is a ratio of sums of those shares.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ppi_cli.inference import small_sample
from ppi_cli.inference.arrays import Floats, Ints, Mask, diagonal, safe_divide
from ppi_cli.inference.by_label import ByLabel
from ppi_cli.inference.correction import Estimates, correct
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.intervals import Ends, Studentised, Tail, intervals_of, no_interval
from ppi_cli.inference.matrix import Matrix, numeric_block
from ppi_cli.inference.means import FeatureMeans
from ppi_cli.inference.metrics import NONE_SEEN, Metrics, fractions, metric_names, possible
from ppi_cli.inference.moments import Moments
from ppi_cli.inference.predictors import Predictors, feature_moments
from ppi_cli.inference.result import Inverted, Result
from ppi_cli.inference.rows import UNIT_INTERVAL, Rows
from ppi_cli.inference.study import Estimator, Sample, Study


@dataclass(frozen=True)
class AccuracyResult(Result):
    # By cell: the share of the labels that the column would save as a prediction, with ample unlabeled rows.
    saving: Floats = field(kw_only=True)
    # (cells, the column's class, the label's class): shares of all rows.
    confusion: Floats | None = field(default=None, kw_only=True)

    def has_overflowed(self) -> Mask:
        return np.isinf(self.intervals.estimate + self.intervals.variance).any(axis=1)


@dataclass(frozen=True)
class _Verdicts:
    """The features: ones, the calls, then each hint where the column calls a class, and where it does not."""

    predictors: Predictors

    def __call__(self, rows: Rows) -> Matrix:
        if rows.predicted_classes:
            (calls, *hints) = rows.predicted_classes
            width = self.predictors.widths[0]
            codes = [
                np.where((hint == calls) == agrees, hint, width) for agrees in (True, False) for hint in hints
            ]
            return Matrix(rows.strata, numeric_block(rows, 0), (calls, *codes), (width,) * (1 + len(codes)))
        says, scores = rows.predictions[0][:, None], self.predictors(rows).numeric[:, 2:]
        block = numeric_block(rows, 2 + 2 * scores.shape[1])
        # The last column counts the values that are no verdict.
        block[:, 1:] = np.hstack([says, says * scores, (1 - says) * scores, (says != 0) & (says != 1)])
        return Matrix(rows.strata, block)

    def chosen(self, n_classes: int, n_hints: int) -> Ints:
        """For the hits, the misses and the calls of each class."""
        block = np.array([[0, *range(1 + side * n_hints, 1 + (side + 1) * n_hints)] for side in (0, 1, 0)])
        return (1 + n_classes * block[:, None] + np.arange(n_classes)[:, None]).reshape(3 * n_classes, -1)


def verdict_estimator(sample: Sample) -> Estimator[Moments]:
    labeled, rows, cells = sample.labeled, sample.labeled.rows, sample.cells
    classes, given = labeled.outcomes[0].classes, rows.predicted_classes or rows.predictions
    sample.require_units(2 * len(given) + 1, "accuracy")
    codes = np.arange(len(classes)) if classes else np.ones(1)
    features = _Verdicts(Predictors.of(labeled))
    calls, truth = (1.0 * (values[:, None] == codes) for values in (given[0], labeled.label))
    outcomes, names = np.hstack([calls * truth, (1 - calls) * truth, calls]), metric_names(classes)

    def conclude(study: Study, pool: Moments) -> Result:
        has_others = study.by_cell.sum(pool.sums[:, -1]) > 0
        study.diagnostics.refuse("not-a-verdict", has_others & (not classes), column=labeled.names.columns[0])
        by_label = study.design.sampled_by_label
        table = (_by_label if by_label else _at_random)(study, features, pool, outcomes)
        is_rate = np.strings.startswith(names, [["recall"], ["specificity"]]).any(axis=0)
        is_known = table.has_shares[:, None] | is_rate
        # A ratio has no estimate if no labeled row is in its denominator.
        is_defined = is_known & (fractions(cells.mean(outcomes))[1][..., 0] > NONE_SEEN)
        corrected, alone = (Metrics.of(each, table.disagreements, is_defined) for each in table.estimates)
        # A verdict that is never a label, such as "unsure", has no recall to miss.
        unseen = [each for each, is_seen in zip(classes, truth.any(axis=0), strict=False) if not is_seen]
        present = ~np.isin(names, [f"{name}={each}" for name in ("recall", "f1") for each in unseen])
        is_undefined = np.isnan(corrected.ratio.estimate) & is_known & present
        study.diagnostics.warn(
            "undefined-metric",
            is_undefined.any(axis=1),
            metrics=lambda cell: listed(names, is_undefined[cell]),
        )
        among_labeled = cells.gram(calls * table.weight[:, None], truth)
        unknown = np.where(table.has_shares, 0, np.nan)
        return AccuracyResult(
            corrected.interval(alone, by_label & ~is_rate),
            no_interval(is_defined.shape) if by_label else alone.interval(alone, by_label & ~is_rate),
            support=corrected.ratio.support,
            present=present,
            saving=_explained(study, truth, calls[:, bool(classes) :], table.weight) + unknown,
            confusion=_confusion(table.estimates.corrected.estimate, among_labeled) + unknown[:, None, None],
        )

    return Estimator(partial(feature_moments, features), conclude)


class _Table(NamedTuple):
    """The hits, misses and calls of each class."""

    estimates: Estimates
    # (cells, kinds of disagreement, shares): how far one more of each kind would move them.
    disagreements: Floats
    # By labeled row, in the population.
    weight: Floats
    # By cell: the classes' shares are estimated, and not only the rates within them.
    has_shares: Mask


def _at_random(study: Study, features: _Verdicts, pool: Moments, outcomes: Floats) -> _Table:
    cells, weight, rows = study.cells, study.inclusion.weight, study.labeled.rows
    calls = np.hsplit(outcomes, 3)[2]
    # A changed label moves only the hits or only the misses, so each has the reach of a row that moves it.
    moves = np.hstack([calls, 1 - calls])
    moves = safe_divide(moves, cells.spread(np.sqrt(cells.mean(moves, weight))), 1.0)
    estimates = correct(
        FeatureMeans.of(study, features, pool).linearise(
            outcomes,
            features.chosen(calls.shape[1], len(rows.predicted_classes or rows.predictions) - 1),
            disagreement=np.ones((1, 1)),
            support=UNIT_INTERVAL,
            multiplier=np.hstack([moves, 0 * calls]),
        )
    )
    disagreements = estimates.corrected.reach[:, None] * np.eye(outcomes.shape[1])
    return _Table(estimates, disagreements, weight, np.ones(cells.size, dtype=bool))


def _by_label(study: Study, features: _Verdicts, pool: Moments, outcomes: Floats) -> _Table:
    """A disagreement turns a right call into a wrong one, which moves the classes' shares too."""
    design, calls = ByLabel.of(study, features, pool), np.hsplit(outcomes, 3)[2]
    study.diagnostics.warn("undefined-metric:by-label", ~design.has_shares)
    shares, fitted = design.means(outcomes)
    own = np.eye(design.member.shape[1])
    # Of a 0/1 label only the class 1 has shares.
    if is_binary := calls.shape[1] == 1:
        calls = np.hstack([1 - calls, calls])
    own, other = own[:, is_binary:], (1 - own[:, is_binary:]) / (len(own) - 1)
    right, wrong = (study.cells.gram(study.cells.shares(each), fitted) for each in (calls, 1 - calls))
    change = np.hstack([own, -own, own - other]) - (right - wrong) * design.has_shares[:, None, None]
    disagreements = design.class_reach[..., None] * change
    return _Table(Estimates(shares, shares), disagreements, design.weight, design.has_shares)


def _confusion(shares: Floats, among_labeled: Floats) -> Floats:
    """A class's wrong calls are divided among the other classes as the labeled ones are."""
    hits, misses, calls = possible(shares)
    if hits.shape[1] == 1:
        return np.hstack([1 - calls - misses, misses, calls - hits, hits]).reshape(-1, 2, 2)
    is_right = np.eye(hits.shape[1], dtype=bool)
    wrong = np.where(is_right, 0, among_labeled)
    table = safe_divide(wrong, wrong.sum(axis=2, keepdims=True)) * (calls - hits)[..., None]
    table += is_right * hits[..., None]
    return safe_divide(table, table.sum(axis=(1, 2), keepdims=True))


def _explained(study: Study, labels: Floats, predictions: Floats, weight: Floats) -> Floats:
    """The adjusted R² of the labels' columns together."""
    cells = study.cells
    y, f = (cells.centred(each, weight) * np.sqrt(weight)[:, None] for each in (labels, predictions))
    gram, shared = cells.gram(f, f), cells.gram(f, y)
    fitted = np.einsum(
        "cij,cik,cjk->c", np.linalg.pinv(np.nan_to_num(gram), 1e-10, hermitian=True), shared, shared
    )
    n, n_fitted = study.units.effective_number(weight), (diagonal(gram) > 0).sum(axis=1)
    unexplained = 1 - safe_divide(fitted, cells.inner(y, y).sum(axis=1), np.nan)
    return np.clip(1 - unexplained * safe_divide(n - 1, n - 1 - n_fitted, np.nan), 0, 1)


def _error_features(predictors: Predictors, rows: Rows) -> Matrix:
    """Ones, the column, each hint, and how far each hint is from the column, plain and squared."""
    centred = predictors(rows).numeric
    gaps = np.abs(np.column_stack(rows.predictions) - rows.predictions[0][:, None])[:, 1:]
    return Matrix(rows.strata, np.hstack([centred, gaps, gaps**2]))


def error_estimator(sample: Sample) -> Estimator[Moments]:
    """The means of the column less the label, of that error's size, and of its square."""
    labeled, n_hints = sample.labeled, len(sample.labeled.rows.predictions) - 1
    sample.require_units(2 * n_hints + 3, "accuracy")
    features, column = partial(_error_features, Predictors.of(labeled)), labeled.rows.predictions[0]
    error = column - labeled.label
    chosen = np.array([[1, *range(2 + term * n_hints, 2 + (term + 1) * n_hints)] for term in range(3)])
    is_square, support = np.array([False, False, True]), (np.array([-np.inf, 0, 0]), np.inf)

    def rooted(found: Studentised) -> Inverted:
        def ends(tail: Tail) -> Ends:
            low, high = (np.where(is_square, np.sqrt(np.abs(end)), end) for end in found.ends(tail))
            return low, high

        estimate = np.where(is_square, np.sqrt(np.abs(found.estimate)), found.estimate)
        shrink = np.where(is_square, safe_divide(1, 4 * found.estimate, np.nan), 1)
        return Inverted(
            estimate, shrink * found.variance, ends, uniform_variance=shrink * found.uniform_variance
        )

    def conclude(study: Study, pool: Moments) -> Result:
        outcome = replace(labeled.outcomes[0], predictions=(0,))
        size = small_sample.scale_of(study, outcome).disagreement[:, None]
        linearised = FeatureMeans.of(study, features, pool).linearise(
            np.column_stack([error, np.abs(error), error**2]), chosen, size ** (1 + is_square), support
        )
        corrected, labels_only = map(rooted, intervals_of(correct(linearised)))
        saving = _explained(study, labeled.label[:, None], column[:, None], study.inclusion.weight)
        return AccuracyResult(corrected, labels_only, support=support, saving=saving)

    return Estimator(partial(feature_moments, features), conclude)
