"""One estimating command, from opened files to its report."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ppi_cli.analysis.answers import Analysis, Answer
from ppi_cli.analysis.comparison import answer_comparison
from ppi_cli.analysis.estimators import allowed_values, check_size
from ppi_cli.analysis.notices import notices, refusal, refuse_from_tally, warn_of_sample
from ppi_cli.analysis.terms import answer_terms
from ppi_cli.errors import InputError
from ppi_cli.inference.findings import NothingEstimable
from ppi_cli.inference.study import Study
from ppi_cli.reading.dataset import Dataset, Files, load
from ppi_cli.reading.sheet import PROBABILITY_COLUMN, rounding_notices
from ppi_cli.report import EstimateReport
from ppi_cli.request import REGRESSIONS, Columns, Method, Question, Statement


def analyse(files: Files, columns: Columns, question: Question, statement: Statement) -> EstimateReport:
    is_regression = question.command in REGRESSIONS
    data = load(
        files, columns, allowed_values(question), folds_again=is_regression or question.command == "quantile"
    )
    if (
        statement.total
        and data.columns.label_prob != columns.label_prob
        and not columns.id
        and len(files.sources) > 1
    ):
        raise InputError(
            "The rows of a sample sheet are in its pool too, and --total would count them twice. Pass --id; "
            f"or, if you took them out of the pool, --label-prob {PROBABILITY_COLUMN}."
        )
    study = open_study(data, question)
    analysis, findings = Analysis(data, study, question, statement), study.findings
    answer: Answer | None = None
    # A refused cell's arithmetic goes on beside the others', and its result is thrown away.
    with np.errstate(all="ignore"):
        word: Callable[[], Answer] | None = None
        with suppress(NothingEstimable):
            word = answer_comparison(analysis) if question.command == "compare" else answer_terms(analysis)
            _refuse_partial_population(analysis)
        refuse_from_tally(data, findings)
        if word and not findings.refused.all():
            answer = word()
    if answer is None or all(row.estimate is None for row in answer.estimates):
        raise refusal(data, findings)
    warn_of_sample(study, data, question.method, uses_pool=question.known_means is None)
    rounded = rounding_notices(data.columns, data.labeled.probability, int(study.n_unlabeled.sum()))
    return EstimateReport(
        command=question.command,
        method=question.method.value,
        alpha=statement.alpha,
        alternative=statement.alternative.value,
        n_labeled=len(data.labeled.rows),
        n_unlabeled=int(study.n_unlabeled.sum()) + data.tally.unlabeled_keys.total(),
        n_dropped=data.tally.n_missing,
        details=answer.details,
        warnings=(*notices(data, columns, findings), *rounded),
        title=answer.title,
        notes=tuple(answer.notes),
        estimates=tuple(answer.estimates),
        simultaneous=statement.simultaneous,
        null=statement.null,
        ratios=statement.exponentiate,
        shared_axis=not is_regression or statement.exponentiate,
    )


def open_study(data: Dataset, question: Question) -> Study:
    """The study, once it is known that the method can take its size and any design that a sheet records."""
    check_size(data.labeled, question)
    probability = data.labeled.probability
    # A sheet that was drawn uniformly declares nothing, so every method can take it.
    is_uniform = (
        probability is not None and data.columns.label_prob == PROBABILITY_COLUMN and np.ptp(probability) == 0
    )
    flags = [flag for flag in data.columns.design_flags if flag != "--label-prob" or not is_uniform]
    if flags and question.method is not Method.AUTO:
        raise InputError(
            f"The sample sheet records a design ({', '.join(flags)}), which --method {question.method} "
            "cannot honour. Use --method auto."
        )
    with np.errstate(all="ignore"):
        return Study(
            data.labeled,
            data.pool,
            declares_design=bool(flags),
            finite_population=question.finite_population,
            same_population=question.same_population,
        )


def _refuse_partial_population(analysis: Analysis) -> None:
    study, probability = analysis.study, analysis.data.labeled.probability
    if analysis.statement.total and probability is not None:
        study.findings.refuse(
            "no-population",
            (study.n_unlabeled == 0) & study.cells.any(probability < 1),
            "the labeled rows are a sample, and without the other rows their total is unknown",
        )
