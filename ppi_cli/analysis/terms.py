"""The answer to every question but a comparison: a row for each group and term."""

from collections.abc import Callable
from math import ceil, log

import numpy as np

from ppi_cli.analysis.answers import Analysis, Answer, for_group, in_order
from ppi_cli.analysis.estimators import by_term, estimate, term_names
from ppi_cli.analysis.notices import unlabeled_cells
from ppi_cli.analysis.stating import Stated, null_row, plain_numbers
from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Floats, Mask
from ppi_cli.inference.mean.classes import estimate_classes
from ppi_cli.inference.regression.joint import joint_p_values
from ppi_cli.inference.regression.models import MODELS
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.result import Result
from ppi_cli.request import REGRESSIONS, Alternative, Method

MODEL_TITLES = {
    "ols": "Linear regression",
    "logistic": "Logistic regression",
    "poisson": "Poisson regression",
}
RATIO_TITLES = {"logistic": "odds ratios", "poisson": "rate ratios"}
# Predictions that make labels worth less than this many each get an explanation.
LITTLE_GAIN = 1.15
# More notes than this would bury the table.
MOST_NOTES = 12


def answer_terms(analysis: Analysis) -> Callable[[], Answer]:
    """Estimate now, and return how to word the answer once every refusal is known."""
    data, study, question = analysis.data, analysis.study, analysis.question
    label = data.columns.label
    if not data.has_classes:
        terms = term_names(data.labeled, question, label)
        if analysis.statement.joint_null is not None:
            by_term(analysis.statement.joint_null, terms, "--joint-null")
        result = estimate(study, question, analysis.statement.null)
        return lambda: _answer(analysis, result, terms)
    if (
        question.method is not Method.AUTO
        or data.columns.covariates
        or question.degree > 1
        or question.spline
    ):
        raise InputError(
            f"'{label}' holds classes, whose shares take no -x, --basis or --method. Leave those out."
        )
    result, rivals = estimate_classes(study)
    classes = data.labeled.names.categories[0].levels

    def with_mode() -> Answer:
        answer = _answer(analysis, result, [f"{label}={level}" for level in classes])
        answer.details["most_common"] = []
        for cell, possible in enumerate(rivals.best(analysis.statement.alpha).tolist()):
            if not study.findings.refused[cell]:
                group, names = (
                    analysis.group(data.cells[cell]),
                    [name for name, on in zip(classes, possible, strict=True) if on],
                )
                answer.details["most_common"].append({"group": group, "classes": names})
                answer.notes.append(for_group(group, f"could be the most common: {', '.join(names)}."))
        return answer

    return with_mode


def _answer(analysis: Analysis, result: Result, terms: list[str]) -> Answer:
    data, study, question, statement = analysis.data, analysis.study, analysis.question, analysis.statement
    is_regression = question.command in REGRESSIONS
    present = (
        np.ones(result.intervals.estimate.shape, dtype=bool) if result.present is None else result.present
    )
    estimable = present & ~study.findings.refused[:, None]
    n_together = estimable.sum(axis=1, keepdims=True) if is_regression else int(estimable.sum())
    scale = study.by_cell.sum(study.census.weight)[:, None] if statement.total else 1.0
    stated = Stated.of(result, statement, estimable, n_together if statement.simultaneous else 1, scale)
    groups = [analysis.group(key) for key in data.cells]
    rows = dict(
        zip(
            data.cells,
            stated.rows(groups, terms, study.n_labeled[:, None], study.n_unlabeled[:, None]),
            strict=True,
        )
    )
    # A level that a group does not have gets no row there.
    for cell in np.flatnonzero(~present.all(axis=1) & ~study.findings.refused).tolist():
        rows[data.cells[cell]] = [
            row for row, on in zip(rows[data.cells[cell]], present[cell], strict=True) if on
        ]
    unlabeled = unlabeled_cells(data)
    rows |= {
        key: [null_row(analysis.group(key), term, size) for term in terms] for key, size in unlabeled.items()
    }
    position = {term: index for index, term in enumerate(_printed_order(analysis, terms))}
    keys = sorted(rows, key=in_order) if unlabeled else data.cells
    answer = Answer(
        _title(analysis),
        [row for key in keys for row in sorted(rows[key], key=lambda row: position[row.term])],
    )
    answer.notes += _explanations(analysis, result, stated, terms)
    if question.command == "quantile":
        _warn_of_open_ends(analysis, stated, estimable)
    if is_regression and result.covariance is not None:
        answer.details["covariance"] = _covariances(analysis, result.covariance, estimable, terms, position)
    if statement.joint_null is not None:
        _add_joint_test(analysis, result, present, terms, answer)
    return answer


def _printed_order(analysis: Analysis, terms: list[str]) -> list[str]:
    """Covariates as they were given; the kernel keeps numeric ones first."""
    if analysis.question.command not in REGRESSIONS:
        return terms
    levels = {category.name: category.terms for category in analysis.data.labeled.names.categories}
    given = [term for name in analysis.data.columns.covariates for term in levels.get(name, [name])]
    return terms[: analysis.question.intercept] + given


def _title(analysis: Analysis) -> str:
    command, label, statement = analysis.question.command, analysis.data.columns.label, analysis.statement
    if command in REGRESSIONS:
        return f"{MODEL_TITLES[command]} of {label}" + (
            f", as {RATIO_TITLES[command]}" if statement.exponentiate else ""
        )
    if analysis.data.has_classes:
        return f"{'Counts' if statement.total else 'Shares'} of {label}"
    return f"{'Quantiles' if command == 'quantile' else 'Total' if statement.total else 'Mean'} of {label}"


def _covariances(
    analysis: Analysis, covariance: Floats, estimable: Mask, terms: list[str], position: dict[str, int]
) -> list[dict[str, object]]:
    order = np.argsort([position[term] for term in terms])
    ordered = covariance[:, order[:, None], order]
    return [
        {
            "group": analysis.group(key),
            "terms": [terms[index] for index in order[kept].tolist()],
            "matrix": plain_numbers(matrix if kept.all() else matrix[np.ix_(kept, kept)]),
        }
        for key, matrix, kept in zip(analysis.data.cells, ordered, estimable[:, order], strict=True)
        if kept.any()
    ]


def _add_joint_test(
    analysis: Analysis, result: Result, present: Mask, terms: list[str], answer: Answer
) -> None:
    study, question, statement = analysis.study, analysis.question, analysis.statement
    null = by_term(statement.joint_null or {}, terms, "--joint-null")
    p_values = joint_p_values(
        study,
        MODELS[question.command],
        Terms.of(study.labeled, question.intercept),
        np.log(null) if statement.exponentiate else null,
        present,
        None if question.method is Method.AUTO else result.lambda_,
    )
    answer.details["joint_test"] = []
    for cell in np.flatnonzero(~study.findings.refused).tolist():
        group, p_value = analysis.group(analysis.data.cells[cell]), float(np.nan_to_num(p_values[cell]))
        inside = p_value >= statement.alpha
        answer.details["joint_test"].append(
            {"group": group, "null": dict(statement.joint_null or {}), "inside": inside, "p_value": p_value}
        )
        where = "inside" if inside else "outside"
        answer.notes.append(
            for_group(group, f"the joint null is {where} the joint confidence set (p = {p_value:.2g}).")
        )


def _explanations(analysis: Analysis, result: Result, stated: Stated, terms: list[str]) -> list[str]:
    """Why the predictions gain little, where they do."""
    study, notes = analysis.study, []
    if analysis.data.columns.strata:
        return []
    little = (stated.gain < LITTLE_GAIN) & (study.n_unlabeled > 0)[:, None]
    if result.wrong_side is None:
        little = np.all(little, axis=1, keepdims=True)
    for cell, term in np.argwhere(little)[:MOST_NOTES].tolist():
        if study.unlabeled_share[cell] < 1 - 1 / LITTLE_GAIN:
            reason = f"only {study.unlabeled_share[cell]:.0%} of the rows are unlabeled"
        elif result.wrong_side is not None and np.isfinite(result.wrong_side[cell, term]):
            wrong = result.wrong_side[cell, term]
            reason = f"{wrong:.0%} of them fall on the wrong side of the {terms[term]} quantile"
        elif result.correlation is not None:
            reason = f"their correlation with the label is {result.correlation[cell, 0]:.2f}"
            reason += ", much of which the covariates may already explain" if len(terms) > 1 else ""
        else:
            continue
        notes.append(
            for_group(analysis.group(analysis.data.cells[cell]), f"the predictions add little: {reason}.")
        )
    return notes


def _warn_of_open_ends(analysis: Analysis, stated: Stated, estimable: Mask) -> None:
    levels, statement = analysis.question.levels, analysis.statement
    tail = statement.tail / (estimable.sum() if statement.simultaneous else 1)
    for end, side, open_by_request in ((1, "lower", Alternative.LESS), (2, "upper", Alternative.GREATER)):
        for term, level in enumerate(levels if statement.alternative is not open_by_request else ()):
            needed = ceil(log(tail) / log(level if side == "upper" else 1 - level))
            analysis.study.findings.warn(
                "unbounded-interval",
                np.isinf(stated.interval[end, :, term]),
                f"the {level} quantile has no {side} bound; that takes at least {needed:,} random labels",
            )
