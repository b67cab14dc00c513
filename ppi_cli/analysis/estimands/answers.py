"""From a fit to the rows and notes that an estimand contributes to the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppi_cli.analysis.estimates import Estimates, look_at
from ppi_cli.analysis.gates import Prospect
from ppi_cli.analysis.messages import for_group
from ppi_cli.inference.arrays import Ints, Mask, safe_divide
from ppi_cli.inference.diagnostics import Diagnostic, listed
from ppi_cli.inference.result import Result
from ppi_cli.inference.sequential import Look
from ppi_cli.inference.study import Study, has_no_width
from ppi_cli.reading.dataset import Dataset
from ppi_cli.reading.vocabulary import Key, by_value
from ppi_cli.report import Estimate
lazy from ppi_cli.analysis.estimands.base import Estimand, Request

# Predictions that make labels worth less than this many each get an explanation.
LITTLE_GAIN = 1.15
# A lower one explains by itself why they gain little.
HIGH_CORRELATION = 0.6
# More notes than this would bury the table.
MOST_NOTES = 12


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """A request, its rows, and their fit, in which some cell has an estimate."""

    request: Request
    # As it suits the rows.
    estimand: Estimand
    data: Dataset
    study: Study
    result: Result
    refused: Mask
    diagnostics: tuple[Diagnostic, ...]

    @property
    def look(self) -> Look:
        return look_at(self.study, self.request.statement)

    def group(self, key: Key) -> dict[str, str]:
        return {**self.request.part, **dict(zip(self.data.columns.by, key, strict=False))}

    def estimated(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each cell that was not refused, and its group."""
        for cell in np.flatnonzero(~self.refused).tolist():
            yield cell, self.group(self.data.cells[cell])


@dataclass
class Answer:
    """What an estimand contributes to the report."""

    title: str
    estimates: list[Estimate]
    details: dict[str, list[Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    prospects: list[Prospect] = field(default_factory=list)
    # What people are shown in place of the estimates, if those are too many.
    standings: list[Estimate] = field(default_factory=list)
    # For the axis of a plot, if the title will not do.
    quantity: str = ""


def by_group_and_term(analysis: Analysis) -> tuple[Answer, Estimates]:
    """A level that a group does not have gets no row there."""
    estimand, data, study, result = analysis.estimand, analysis.data, analysis.study, analysis.result
    statement, refused = analysis.request.statement, analysis.refused[:, None]
    terms, order = estimand.terms(data.labeled), estimand.printed_order(data)
    present = np.broadcast_to(result.present, (len(data.cells), len(terms)))
    estimable = present & ~refused & np.isin(np.arange(len(terms)), order) & ~np.asarray(result.withheld)
    is_point = estimable & has_no_width(study, result)
    estimable &= ~is_point
    family = estimand.family(result, estimable, analysis.request)
    estimates = Estimates.of(result, statement, study, estimable, family)

    groups = [analysis.group(key) for key in data.cells]
    by_cell = estimates.rows(groups, terms, study.n_labeled[:, None], study.n_unlabeled[:, None])
    rows = {
        key: [own[index] for index in order if shown[index]]
        for key, own, shown in zip(data.cells, by_cell, (present | refused).tolist(), strict=True)
    }
    for key, size in (unlabeled := data.unlabeled_cells()).items():
        rows[key] = [Estimate(analysis.group(key), terms[index], n_unlabeled=size) for index in order]
    points = {"terms": lambda cell: listed(terms, is_point[cell])}
    answer = Answer(
        title=estimand.title(data.labeled, statement),
        estimates=[*rows[key] for key in (sorted(rows, key=in_order) if unlabeled else data.cells)],
        prospects=estimates.prospects(),
        diagnostics=[Diagnostic("no-variance:terms", points, is_point.any(axis=1))],
    )
    return answer, estimates


def notes_on_little_gain(analysis: Analysis, estimates: Estimates) -> Iterator[str]:
    """Strata may already hold all that the predictions know, so they need no such note."""
    estimand, columns, share = analysis.estimand, analysis.data.columns, analysis.study.unlabeled_share
    if columns.strata or not estimand.has_hints(columns):
        return
    little = (estimates.gain < LITTLE_GAIN) & (share > 0)[:, None] & ~analysis.result.allows_for_pool_tail
    cells = np.flatnonzero(np.any(little, axis=1))
    for cell in cells[:MOST_NOTES].tolist():
        if share[cell] < 1 - 1 / LITTLE_GAIN:
            reasons = [f"only {share[cell]:.0%} of the rows are unlabeled"]
        else:
            reasons = list(estimand.why_little_gain(analysis, cell, np.flatnonzero(little[cell])))
        group = analysis.group(analysis.data.cells[cell])
        yield from (for_group(group, f"the predictions add little: {reason}.") for reason in reasons)
    if len(cells) > MOST_NOTES:
        yield f"The predictions add little in {len(cells) - MOST_NOTES:,} more groups."


def by_correlation(analysis: Analysis, cell: int, terms: Ints) -> Iterator[str]:
    """Why one numeric prediction helps none of the terms."""
    labeled, n_terms = analysis.data.labeled, analysis.result.intervals.estimate.shape[1]
    names, rows = labeled.names, slice(labeled.cells.starts[cell], labeled.cells.stops[cell])
    if len(terms) < n_terms or len(names.predictions) != 1 or names.predicted or names.indicators:
        return
    label, filled = labeled.label[rows], analysis.study.labeled.rows.predictions[0][rows]
    y, f = label - label.mean(), filled - filled.mean()
    if abs(correlation := safe_divide(y @ f, np.sqrt(y @ y * (f @ f)))) < HIGH_CORRELATION:
        yield f"their correlation with the label is {correlation:.2f}"
    elif analysis.estimand.is_leaderboard and (filled.min() < 0 or filled.max() > 1):
        yield "they do not lie from 0 to 1, as verdicts do; --with can recode them"
    elif n_terms > 1:
        yield "the terms already explain much of what they do"
    else:
        yield "the labels are too few to show how rarely they err"


def in_order(key: Sequence[str]) -> list[Any]:
    return [by_value(value) for value in key]
