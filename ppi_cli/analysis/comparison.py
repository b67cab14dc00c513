"""The answer to a comparison: a row for each pair of levels, and the set that could be best."""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import floor, log10

import numpy as np

from ppi_cli.analysis.answers import Analysis, Answer, for_group, in_order
from ppi_cli.analysis.estimators import refuse_overflow
from ppi_cli.analysis.notices import unlabeled_cells
from ppi_cli.analysis.stating import Stated, plain_numbers
from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Array, Ints, Mask
from ppi_cli.inference.findings import listed
from ppi_cli.inference.mean.auto import MeanFit, fit_mean
from ppi_cli.inference.mean.differences import Rivals, rival_means
from ppi_cli.inference.mean.features import Basis
from ppi_cli.inference.result import Result
from ppi_cli.inference.slopes import Pairing
from ppi_cli.limits import MAX_COMPARED, MAX_SUMMARY_CELLS
from ppi_cli.reading.tally import Key
from ppi_cli.reading.vocabulary import by_value, spelling


def answer_comparison(analysis: Analysis) -> Callable[[], Answer]:
    """Estimate now, and return how to word the answer once every refusal is known."""
    question = analysis.question
    pairing = Pairing(*_places(analysis.data.cells)[2:])
    _check_size(analysis, *pairing.shape)
    basis = Basis(question.degree, question.spline)
    fit = fit_mean(analysis.study, basis, question.bounds, fit_slopes=pairing.slopes)
    refuse_overflow(analysis.study, fit.corrected.estimate + fit.corrected.variance)
    return lambda: _answer(analysis, fit, pairing)


def _places(cells: Sequence[Key]) -> tuple[list[Key], list[str], Ints, Ints]:
    """The sorted groups and levels, and each cell's place among them."""
    groups, levels = (
        sorted({key[:-1] for key in cells}, key=in_order),
        sorted({key[-1] for key in cells}, key=by_value),
    )
    group_of, level_of = ({name: index for index, name in enumerate(names)} for names in (groups, levels))
    group, level = np.array([(group_of[key[:-1]], level_of[key[-1]]) for key in cells]).T
    return groups, levels, group, level


def _check_size(analysis: Analysis, n_groups: int, n_levels: int) -> None:
    if n_levels > MAX_COMPARED or n_groups * n_levels**2 > MAX_SUMMARY_CELLS:
        raise InputError(
            f"--between {analysis.data.columns.between} has {n_levels:,} levels in {n_groups:,} groups; "
            f"the limits are {MAX_COMPARED} levels, and {MAX_SUMMARY_CELLS:,} for groups × levels²."
        )


def _pairs(analysis: Analysis, levels: list[str]) -> list[tuple[int, int]]:
    between, baseline = analysis.data.columns.between, analysis.statement.baseline
    if len(levels) < 2:
        raise InputError(
            f"--between {between} has the single level {listed(levels)}, so there is nothing to compare."
        )
    if baseline is None:
        return [(later, earlier) for earlier, later in combinations(range(len(levels)), 2)]
    if spelling(baseline) not in levels:
        raise InputError(
            f"--baseline: '{between}' has no level '{baseline}'. Its levels are {listed(levels)}."
        )
    base = levels.index(spelling(baseline))
    return [(level, base) for level in range(len(levels)) if level != base]


def _answer(analysis: Analysis, fit: MeanFit, pairing: Pairing) -> Answer:
    data, study, statement = analysis.data, analysis.study, analysis.statement
    unlabeled = unlabeled_cells(data)
    groups, levels, group, level = _places(keys := [*data.cells, *unlabeled])
    shape, n_cells = (len(groups), len(levels)), len(data.cells)
    _check_size(analysis, *shape)

    def arranged(by_key: Array) -> Array:
        table = np.zeros(shape, dtype=by_key.dtype)
        table[group[: len(by_key)], level[: len(by_key)]] = by_key
        return table

    pairs = _pairs(analysis, levels)
    first, second = np.array(pairs).T
    rivals, alone = (
        rival_means(study, mean, pairing).placed(
            np.unique(group[:n_cells]), np.unique(level[:n_cells]), shape
        )
        for mean in (fit.corrected, fit.labels_only)
    )
    predicted = None if fit.predictions_only is None else arranged(fit.predictions_only[:, 0])
    result = Result(
        rivals.differences(first, second),
        alone.differences(first, second),
        None if predicted is None else predicted[:, first] - predicted[:, second],
    )
    estimable = np.isfinite(result.intervals.estimate)
    n_together = estimable.sum(axis=1, keepdims=True) if statement.simultaneous else 1
    n_labeled = arranged(study.n_labeled)
    n_unlabeled = arranged(np.array([*study.n_unlabeled, *unlabeled.values()]))
    named_groups = [analysis.group(key) for key in groups]
    rows = Stated.of(result, statement, estimable, n_together).rows(
        named_groups,
        [f"{levels[a]} - {levels[b]}" for a, b in pairs],
        n_labeled[:, first] + n_labeled[:, second],
        n_unlabeled[:, first] + n_unlabeled[:, second],
    )
    exists = arranged(np.ones(len(keys), dtype=bool))
    # A group without the baseline, or with one level, still gets its null rows.
    shown = exists[:, first] & exists[:, second]
    shown |= ~shown.any(axis=1, keepdims=True)
    estimates = [
        row
        for own, on in zip(rows, shown.tolist(), strict=True)
        for row, is_shown in zip(own, on, strict=True)
        if is_shown
    ]
    answer = Answer(
        f"Differences in {data.columns.label} between levels of {data.columns.between}", estimates
    )
    _add_ranking(analysis, rivals, exists, named_groups, levels, answer)
    return answer


def _add_ranking(
    analysis: Analysis,
    rivals: Rivals,
    exists: Mask,
    groups: list[dict[str, str]],
    levels: list[str],
    answer: Answer,
) -> None:
    best = analysis.statement.best
    answer.details["means"] = [
        {
            "group": group,
            "means": {level: mean for level, mean, on in zip(levels, means, present, strict=True) if on},
        }
        for group, means, present in zip(groups, plain_numbers(rivals.estimate), exists.tolist(), strict=True)
    ]
    if best is None:
        return
    possible = rivals.best(analysis.statement.alpha, best == "highest") & exists
    ranking = np.argsort(-rivals.estimate if best == "highest" else rivals.estimate, axis=1, kind="stable")
    answer.details["best"] = []
    errors = [row.std_error for row in answer.estimates if row.std_error]
    decimals = max(1 - floor(log10(min(errors, default=0.01))), 0)
    for group, order, means, candidates in zip(
        groups, ranking.tolist(), rivals.estimate, possible, strict=True
    ):
        names = [levels[level] for level in order if candidates[level]]
        answer.details["best"].append({"group": group, "direction": best, "levels": names})
        ranked = ", ".join(
            f"{levels[level]} {means[level]:.{decimals}f}" for level in order if np.isfinite(means[level])
        )
        answer.notes += [
            for_group(group, f"ranking: {ranked}."),
            for_group(group, f"could be the {best}: {', '.join(names)}."),
        ]
