"""`ppi backtest`: small studies redrawn from a fully labeled table, whose own value is the truth."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import inf, sqrt

import numpy as np

from ppi_cli.analysis.notices import warnings_of
from ppi_cli.inference.design import Design, Units
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.inference.rows import Labeled
from ppi_cli.inference.segments import Segments
from ppi_cli.limits import DENSE_BYTES, MAX_HELD_BYTES, ROW_BYTES
from ppi_cli.planning.forecast import design_gain
from ppi_cli.planning.pilot import Pilot
from ppi_cli.planning.trials import Trials, fit_studies, redrawn
from ppi_cli.plans import Redrawing
from ppi_cli.report import LABELS_ALONE, PREDICTIONS_ALONE, BacktestReport, Performance
from ppi_cli.request import Method, refuse_if

# Rows × terms drawn at once: enough to hide the cost of a call, and few enough to stay in the cache.
CHUNK_NUMBERS = 2**18
# Coverage this many Monte Carlo errors below its level is no accident, even in a table of twenty rows.
SHORTFALL = 3


def run_backtest(pilot: Pilot, redrawing: Redrawing) -> BacktestReport:
    data, statement, refusals = pilot.analysis.data, pilot.analysis.request.statement, Counter[str]()
    refuse_if(
        pilot.is_weighted,
        f"'{data.columns.label_prob}' records unequal chances of being labeled, so these rows do not stand "
        f"for their population. Backtest a uniform sample, or a fully labeled table.",
    )
    with np.errstate(all="ignore"):
        truth, gain = float(pilot.estimand.truth(data.labeled)[pilot.index]), design_gain(pilot)
    results = [
        row
        for sizes in redrawing.sizes
        for row in _performances(
            _trials(pilot, redrawing, *sizes, refusals), truth, *sizes, statement.alpha, gain
        )
    ]
    return BacktestReport(
        command="backtest",
        method=Method.AUTO.value,
        alpha=statement.alpha,
        alternative=statement.alternative.value,
        n_labeled=len(data.labeled.rows),
        n_unlabeled=0,
        n_dropped=data.tally.n_missing,
        n_missing_predictions=data.tally.n_missing_predictions,
        details={"term": pilot.term, "truth": truth, "draws": redrawing.draws, "seed": redrawing.seed},
        warnings=warnings_of(pilot.analysis, list(_diagnostics(results, refusals, len(data.labeled.rows)))),
        title=f"Backtest of {pilot.description}",
        results=tuple(results),
    )


def _trials(
    pilot: Pilot, redrawing: Redrawing, n: int, n_unlabeled: int, refusals: Counter[str]
) -> dict[str, Trials]:
    """By method. The default's reasons for refusing are added to `refusals`."""
    data, estimand, statement = pilot.analysis.data, pilot.estimand, pilot.analysis.request.statement
    table = replace(data.labeled, probability=None)
    n_terms = len(estimand.terms(table))
    trusting = _trusting(table)
    parts = defaultdict[str, list[Trials]](list)
    most = MAX_HELD_BYTES // (ROW_BYTES + DENSE_BYTES * n_terms)
    refuse_if(n + n_unlabeled > most, f"A study may have {most:,} rows. Lower -n or --n-unlabeled.")
    is_simple = table.rows.cluster is None and not table.names.indicators
    published = [method for method in (Method.PPI, Method.TUNED) if method in estimand.methods and is_simple]
    trusted_units = trusting and Units.of(np.zeros(len(trusting.rows), dtype=int), 1, trusting.rows.cluster)
    # With no unlabeled rows the published interval is the classical one.
    classical = replace(estimand, method=[*published, Method.AUTO][0])
    methods = [Method.AUTO, *([] if data.tally.n_missing_predictions else published)]
    # Each size has its own stream, so its figures do not depend on which other sizes were asked for.
    rng = np.random.default_rng([redrawing.seed, n])
    at_once = max(CHUNK_NUMBERS // ((n + n_unlabeled + n_terms) * n_terms), 1)
    for done in range(0, redrawing.draws, at_once):
        n_studies = min(at_once, redrawing.draws - done)
        rows = redrawn(table, pilot.units, n, n_unlabeled, n_studies, rng)
        for method in methods:
            studies = fit_studies(replace(estimand, method=method), *rows)
            own, alone = Trials.of(studies, statement, pilot.index)
            parts[method.value].append(own)
            if method is Method.AUTO:
                parts[LABELS_ALONE].append(alone)
                for each in (each for each in studies.diagnostics if each.refuses):
                    refusals[each.code.partition(":")[0]] += int(np.count_nonzero(np.asarray(each.cells)))
        if trusting and trusted_units:
            rows = redrawn(trusting, trusted_units, n + n_unlabeled, 0, n_studies, rng)
            studies = fit_studies(classical, *rows, Design(assume_same_population=True))
            parts[PREDICTIONS_ALONE].append(Trials.of(studies, statement, pilot.index)[0])
    return {
        name: Trials.joined(parts[name])
        for name in (*map(str, methods), LABELS_ALONE, PREDICTIONS_ALONE)
        if name in parts
    }


def _trusting(table: Labeled) -> Labeled | None:
    """The rows that have a prediction, with it as their label; None if no label could have such values."""
    (label, *others) = table.outcomes
    prediction = table.rows.predictions[0]
    kept = np.flatnonzero(~np.isnan(prediction))
    if (
        table.names.indicators
        or not table.cells.any(~np.isnan(prediction)).all()
        or prediction[kept].min() < label.support[0]
        or prediction[kept].max() > label.support[1]
    ):
        return None
    trusting = replace(table, outcomes=(replace(label, observed=prediction), *others))
    return trusting.take(
        kept, Segments.of_counts(table.cells.sum(~np.isnan(prediction))), table.strata_of_cells
    )


def _performances(
    found: dict[str, Trials], truth: float, n: int, n_unlabeled: int, alpha: float, gain: float
) -> Iterator[Performance]:
    alone = found[LABELS_ALONE].median_width()
    for name, each in found.items():
        coverage, error = each.coverage(truth)
        width = each.median_width()
        # The width of an interval from labels alone falls as the root of their number.
        has_worth = name != PREDICTIONS_ALONE and width > 0 and width + alone < inf
        worth = n * gain * (alone / width) ** 2 if has_worth else None
        yield Performance(
            method=name,
            n_labeled=n,
            n_unlabeled=n_unlabeled,
            coverage=coverage,
            coverage_error=error,
            falls_short=coverage < 1 - alpha - SHORTFALL * sqrt(alpha * (1 - alpha) / len(each.estimate)),
            median_width=width if width < inf else None,
            effective_n=worth,
            labels_saved=None if worth is None else worth - n,
            n_refused=int(np.isnan(each.estimate).sum()),
        )


def _diagnostics(results: list[Performance], refusals: Counter[str], n_rows: int) -> Iterator[Diagnostic]:
    default = [row for row in results if row.method == Method.AUTO]
    if short := ", ".join(
        f"{row.coverage:.1%} at {row.n_labeled:,} labels" for row in default if row.falls_short
    ):
        yield Diagnostic("low-coverage", {"figures": short})
    if n_refused := sum(row.n_refused for row in default):
        # What is left over are studies in which no labeled row has the term's level.
        refusals["unlabeled-level"] += max(n_refused - refusals.total(), 0)
        reasons = ", ".join(f"{code}: {count:,}" for code, count in (+refusals).most_common())
        yield Diagnostic("refused-draws", {"count": n_refused, "reasons": reasons})
    if any(row.n_labeled > n_rows for row in default):
        yield Diagnostic("small-table", {"count": n_rows})
