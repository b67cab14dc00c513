"""`ppi backtest`: small studies redrawn from a fully labeled table, whose own value is the truth."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppi_cli.analysis.estimators import term_names
from ppi_cli.analysis.stating import plain_numbers
from ppi_cli.errors import InputError, NotEstimableError
from ppi_cli.inference.arrays import ratio
from ppi_cli.inference.regression.fitting import Adjustment, Problem, fit
from ppi_cli.inference.regression.models import MODELS
from ppi_cli.inference.regression.terms import Terms
from ppi_cli.inference.study import Study
from ppi_cli.limits import MAX_LABELED_CELLS
from ppi_cli.planning.subject import Subject
from ppi_cli.planning.trials import Trials, attempt, redrawn, trials
from ppi_cli.report import LABELS_ALONE, PREDICTIONS_ALONE, BacktestReport, Notice, Performance
from ppi_cli.request import REGRESSIONS, Method, Statement

# Rows × terms drawn at once: enough to hide the cost of a call, and few enough to stay in the cache.
CHUNK_CELLS = 2**18
# Coverage this many Monte Carlo errors below its level is no accident, even in a table of twenty rows.
SHORTFALL = 3


@dataclass(frozen=True)
class Redrawing:
    # Labeled and unlabeled rows.
    sizes: Sequence[tuple[int, int]]
    draws: int
    seed: int
    methods: Sequence[Method]


def run_backtest(subject: Subject, redrawing: Redrawing, statement: Statement) -> BacktestReport:
    if not subject.study.is_plain:
        raise InputError(
            f"'{subject.data.columns.label_prob}' records unequal chances of being labeled, so these rows "
            "do not stand for their population. Backtest a uniform sample, or a fully labeled table."
        )
    truth, refusals = _truth(subject), Counter[str]()
    results: list[Performance] = []
    for n, n_unlabeled in redrawing.sizes:
        found = _trials(subject, redrawing, n, n_unlabeled, statement, refusals)
        results += _performances(found, truth, n, n_unlabeled, statement)
    return BacktestReport(
        command="backtest",
        method=Method.AUTO.value,
        alpha=statement.alpha,
        alternative=statement.alternative.value,
        n_labeled=len(subject.data.labeled.rows),
        n_unlabeled=0,
        n_dropped=subject.data.tally.n_missing,
        details={"term": subject.term, "truth": truth, "draws": redrawing.draws, "seed": redrawing.seed},
        warnings=(*subject.warnings, *_warnings(results, refusals, len(subject.data.labeled.rows))),
        title=f"Backtest of {subject.description}",
        results=tuple(results),
    )


def _truth(subject: Subject) -> float:
    study, question, label = subject.study, subject.question, subject.data.labeled.label
    if question.command == "mean":
        return float(label.mean())
    if question.command == "quantile":
        return float(np.quantile(label, question.levels[0], method="inverted_cdf"))
    terms = Terms.of(study.labeled, question.intercept)
    problem = Problem(study.cells, terms(study.labeled.rows).dense(), label, study.labeled.weight)
    with np.errstate(all="ignore"):
        coefficients, converged = fit(
            MODELS[question.command], problem, np.ones(1, dtype=bool), Adjustment.NONE
        )
    if not converged.all():
        raise NotEstimableError(
            "The model has no finite fit to the whole file, so there is no truth to cover. Use fewer terms."
        )
    return float((terms.uncentring(study)[0] @ coefficients[0])[subject.index])


def _trials(
    subject: Subject,
    redrawing: Redrawing,
    n: int,
    n_unlabeled: int,
    statement: Statement,
    refusals: Counter[str],
) -> dict[str, Trials]:
    """By method, of the chosen term. The default's reasons for refusing are added to `refusals`."""
    table, question = subject.data.labeled, subject.question
    n_terms = len(term_names(table, question, subject.term))
    if (n + n_unlabeled) * n_terms > MAX_LABELED_CELLS:
        raise InputError(f"A study may have {MAX_LABELED_CELLS:,} terms × rows. Lower -n or --n-unlabeled.")
    trusting = replace(table, label=table.rows.predictions[0])
    lowest, highest = MODELS[question.command if question.command in REGRESSIONS else "ols"].support
    can_trust = lowest <= trusting.label.min() and trusting.label.max() <= highest
    parts = defaultdict[str, list[Trials]](list)

    def run(study: Study, method: Method) -> Iterator[Trials]:
        for each in trials(study, attempt(study, replace(question, method=method)), statement, n_terms):
            yield Trials(*(values[:, [subject.index]] for values in (each.estimate, each.low, each.high)))

    # Each size has its own stream, so its figures do not depend on which other sizes were asked for.
    rng = np.random.default_rng([redrawing.seed, n])
    at_once = max(CHUNK_CELLS // ((n + n_unlabeled + n_terms) * n_terms), 1)
    for done in range(0, redrawing.draws, at_once):
        n_studies = min(at_once, redrawing.draws - done)
        rows = redrawn(table, n, n_unlabeled, n_studies, rng)
        for method in redrawing.methods:
            own, alone = run(study := Study(*rows), method)
            parts[method.value].append(own)
            if method is Method.AUTO:
                parts[LABELS_ALONE].append(alone)
                refusals.update({each.code: int(each.cells.sum()) for each in study.findings.refusals})
        if can_trust:
            # With no unlabeled rows the published interval is the classical one.
            study = Study(*redrawn(trusting, n + n_unlabeled, 0, n_studies, rng), same_population=True)
            parts[PREDICTIONS_ALONE].append(next(run(study, Method.PPI)))
    order = (*(method.value for method in redrawing.methods), LABELS_ALONE, PREDICTIONS_ALONE)
    return {name: Trials.joined(parts[name]) for name in order if name in parts}


def _performances(
    found: dict[str, Trials], truth: float, n: int, n_unlabeled: int, statement: Statement
) -> Iterator[Performance]:
    alone = found[LABELS_ALONE].median_width()
    for name, each in found.items():
        (coverage, error), width = each.coverage(truth), each.median_width()
        chance = np.sqrt(statement.alpha * (1 - statement.alpha) / len(each.estimate))
        # The width of an interval from labels alone falls as the root of their number.
        is_comparable = name != PREDICTIONS_ALONE and np.isfinite(width + alone).all()
        worth = n * ratio(alone, width if is_comparable else 0, np.nan) ** 2
        yield Performance(
            name,
            n,
            n_unlabeled,
            coverage.item(),
            error.item(),
            falls_short=bool(coverage.item() < 1 - statement.alpha - SHORTFALL * chance),
            median_width=plain_numbers(width)[0],
            effective_n=plain_numbers(worth)[0],
            labels_saved=plain_numbers(worth - n)[0],
            n_refused=int(np.isnan(each.estimate).sum()),
        )


def _warnings(results: list[Performance], refusals: Counter[str], n_rows: int) -> Iterator[Notice]:
    default = [row for row in results if row.method == Method.AUTO]
    if short := ", ".join(
        f"{row.coverage:.1%} at {row.n_labeled:,} labels" for row in default if row.falls_short
    ):
        yield Notice("low-coverage", f"The default method covers only {short}. Plan for more labels.")
    if n_refused := sum(row.n_refused for row in default):
        # What is left over are studies in which no labeled row has the term's level.
        refusals["unlabeled-level"] += n_refused - refusals.total()
        reasons = ", ".join(f"{code}: {count:,}" for code, count in (+refusals).most_common())
        yield Notice(
            "refused-draws",
            f"The default method refused {n_refused:,} studies ({reasons}); each counts as a miss.",
        )
    if any(row.n_labeled > n_rows for row in default):
        yield Notice(
            "small-table",
            f"A study of more labels than the file's {n_rows:,} only repeats them, and cannot show the "
            "rare values that new labels would bring.",
        )
