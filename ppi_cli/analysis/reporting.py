"""From the analyses of one request to its report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from statistics import fmean
from typing import Any

import numpy as np

from ppi_cli.analysis.estimands.answers import Analysis, Answer
from ppi_cli.analysis.estimands.base import Request
from ppi_cli.analysis.gates import gate_of
from ppi_cli.analysis.notices import of_sample, refusal, warnings_of
from ppi_cli.destination import Destination
from ppi_cli.report import AppliedDesign, Estimate, EstimateReport


def report_of(analyses: Sequence[Analysis], destination: Destination) -> EstimateReport:
    """Several are the parts of one request, on the same rows."""
    first, answers = analyses[0], list(map(_answer, analyses))
    estimand, statement = first.estimand, first.request.statement
    tallies = [each.data.tally for each in analyses]

    def ordered(rows: list[Estimate]) -> tuple[Estimate, ...]:
        """The scores of different groups cannot be compared."""
        is_sorted = destination.sort and not estimand.is_leaderboard
        return tuple(_sorted(rows, destination.pivot) if is_sorted else rows)

    estimates = ordered([*answer.estimates for answer in answers])
    most = max(analyses, key=lambda each: len(each.data.labeled.rows))
    n_labeled, details = len(most.data.labeled.rows), defaultdict[str, list[Any]](list)
    gate = gate_of(estimates, [*answer.prospects for answer in answers], n_labeled, statement)
    for key, entries in (item for answer in answers for item in answer.details.items()):
        details[key] += entries
    notices = (
        warnings_of(each, [*answer.diagnostics, *of_sample(each)])
        for each, answer in zip(analyses, answers, strict=True)
    )
    notes = dict.fromkeys(note for answer in answers for note in answer.notes)
    if first.request.labels and first.data.columns.between and statement.simultaneous:
        notes["The intervals hold together within each label."] = None
    # Several labels are known to be on one scale only if all are shares.
    is_one_scale = not first.request.labels or all(abs(row.estimate or 0) <= 1 for row in estimates)
    return EstimateReport(
        command=estimand.command,
        method=estimand.method.value,
        alpha=statement.alpha,
        alternative=statement.alternative.value,
        n_labeled=n_labeled,
        n_unlabeled=int(most.study.n_unlabeled.sum()) + most.data.tally.unlabeled_keys.total(),
        n_dropped=max(tally.n_missing for tally in tallies),
        n_missing_predictions=max(tally.n_missing_predictions for tally in tallies),
        details=dict(details),
        warnings=tuple(dict.fromkeys(notice for own in notices for notice in own)),
        title=answers[0].title,
        notes=(*notes, *([f"Gate: {gate.verdict}. {gate.reason}".strip()] if gate else [])),
        estimates=estimates,
        standings=ordered([*answer.standings for answer in answers]),
        gate=gate,
        simultaneous=statement.simultaneous,
        sequential=statement.sequential,
        null=statement.null,
        ratios=statement.exponentiate,
        shared_axis=(estimand.has_one_unit or statement.exponentiate) and is_one_scale,
        design=_design(analyses),
        term_heading=estimand.term_heading(first.data),
        quantity=answers[0].quantity or (answers[0].title if len(answers) == 1 else "estimate"),
        shows_errors=estimand.shows_errors,
        has_metrics=estimand.has_metrics,
        is_leaderboard=estimand.is_leaderboard,
        pivot=destination.pivot,
    )


def _sorted(rows: list[Estimate], pivot: str | None) -> list[Estimate]:
    """From the highest. The rows of one line of a pivoted table stay together, by their mean."""
    lines = defaultdict[tuple[object, ...], list[Estimate]](list)
    for row in rows:
        names = {"term": row.term} | dict(row.group)
        lines[*(value for name, value in names.items() if name != pivot), pivot or len(lines)].append(row)
    means = (
        fmean([row.from_highest for row in line if row.estimate is not None] or [inf])
        for line in lines.values()
    )
    return [*line for _, line in sorted(zip(means, lines.values(), strict=True), key=lambda pair: pair[0])]


def _design(analyses: Sequence[Analysis]) -> AppliedDesign:
    first = analyses[0]
    columns, labeled, wide = first.data.columns, first.data.labeled, first.data.columns.side_by_side
    clusters, estimand = labeled.rows.cluster, first.estimand
    n_clusters = None if clusters is None else len(np.unique(clusters))
    is_clustered = clusters is not None and not (wide and columns.cluster == wide.pair)
    has_references = not (labeled.names.has_rare_levels or columns.sides)
    labels, predictions = (
        tuple(dict.fromkeys([*names(each.data.columns) for each in analyses]))
        for names in (lambda own: [own.label], lambda own: own.predictions[own.n_assessed :])
    )
    if wide:
        labels, predictions = (
            tuple(own[name] for own in wide.systems.values() for name in names)
            for names in (labels, predictions)
        )
    return AppliedDesign(
        label=labels,
        predictions=predictions,
        label_prob=columns.label_prob,
        strata=columns.strata,
        survey_strata=columns.survey_strata,
        weight=columns.weight,
        count_=columns.count,
        cluster=columns.cluster if is_clustered else None,
        n_clusters=n_clusters if is_clustered else None,
        paired=bool(columns.between and n_clusters and n_clusters < first.study.units.runs.size),
        finite_population=estimand.finite_population,
        sampled_by_label=estimand.sampled_by_label,
        exposure=columns.exposure,
        absorb=columns.absorb,
        reference={
            each.name: each.levels[-1]
            for each in labeled.names.categories
            if has_references and 0 < each.width < len(each.levels)
        },
        where=first.request.inputs.where,
    )


def _answer(analysis: Analysis) -> Answer:
    with np.errstate(all="ignore"):
        answer = analysis.estimand.answer(analysis)
    if all(row.estimate is None for row in answer.estimates):
        raise refusal(analysis.request, analysis.data, analysis.diagnostics)
    return _among_labels(answer, analysis.request) if analysis.request.labels else answer


def _among_labels(answer: Answer, request: Request) -> Answer:
    """Everything says which label it is about."""
    label = request.columns.label
    for rows in (answer.estimates, answer.standings):
        for at, row in enumerate(rows):
            if row.term != label and not row.term.startswith((f"{label}=", f"{label} / ")):
                rows[at] = row._replace(term=f"{label}: {row.term}")
    return replace(
        answer,
        title=answer.title.replace(f" {label}", f" {', '.join(request.labels)}", 1),
        details={
            key: [each | {"label": label} for each in entries] for key, entries in answer.details.items()
        },
        notes=[
            f"{label}: {note if request.columns.by else note[0].lower() + note[1:]}" for note in answer.notes
        ],
    )
