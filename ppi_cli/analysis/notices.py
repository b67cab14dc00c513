"""The warnings of an analysis, and the message if nothing could be estimated."""

from collections import defaultdict
from collections.abc import Iterator
from unicodedata import normalize

import numpy as np

from ppi_cli.analysis.estimands.answers import Analysis
from ppi_cli.analysis.estimands.base import Request
from ppi_cli.analysis.messages import named, worded
from ppi_cli.errors import NotEstimableError
from ppi_cli.inference.diagnostics import Diagnostic, listed
from ppi_cli.reading.dataset import Dataset
from ppi_cli.reading.formats.values import MISSING_WORDS
from ppi_cli.report import Notice
from ppi_cli.request import Method

# Below this, coverage was not measured, or (for the published methods) was measured to fall short.
FEW_LABELS = 20
FEW_FOR_PUBLISHED = 100


def warnings_of(analysis: Analysis, others: list[Diagnostic]) -> tuple[Notice, ...]:
    """Those of the fit, then the `others`, then those of reading."""
    data = analysis.data
    return worded(
        [*analysis.diagnostics, *others, *_unlabeled_groups(data), *_of_reading(analysis)],
        _cell_names(analysis.request, data),
    )


def _cell_names(request: Request, data: Dataset) -> list[str]:
    part = {"label": request.columns.label} if request.labels else request.part
    return [named([*part.items(), *zip(data.columns.cell_keys, key, strict=True)]) for key in data.cells]


def refusal(request: Request, data: Dataset, diagnostics: tuple[Diagnostic, ...]) -> NotEstimableError:
    refusals = [
        *(each for each in diagnostics if each.refuses or each.code.startswith("undefined")),
        *_unlabeled_groups(data),
        *_crossing(data),
    ]
    reasons = [notice.message for notice in worded(refusals, _cell_names(request, data))]
    if data.columns.between:
        reasons.insert(0, "No difference can be estimated: that takes two levels with enough labels.")
    elif data.columns.by:
        reasons.insert(0, "No group can be estimated.")
    return NotEstimableError(" ".join(reasons))


def _crossing(data: Dataset) -> list[Diagnostic]:
    return [each for each in data.tally.diagnostics if each.code == "clusters-cross-strata"]


def _unlabeled_groups(data: Dataset) -> Iterator[Diagnostic]:
    if keys := sorted(data.unlabeled_cells()):
        names = (named(zip(data.columns.cell_keys, key, strict=True)) for key in keys)
        yield Diagnostic("unlabeled-group", {"groups": listed(names)})


def of_sample(analysis: Analysis) -> Iterator[Diagnostic]:
    study, method, stands = analysis.study, analysis.estimand.method, ~analysis.refused
    n_units, by_cell = np.round(study.effective_units), study.by_cell
    facts = {
        "count": n_units,
        "method": method,
        "unit": "clusters" if analysis.data.columns.cluster else "rows",
    }
    if method is Method.AUTO:
        yield Diagnostic("few-labels", facts, stands & (n_units < FEW_LABELS))
    elif method is not Method.FINITE_SAMPLE:
        yield Diagnostic("few-labels:published", facts, stands & (n_units < FEW_FOR_PUBLISHED))
    if analysis.estimand.uses_pool:
        is_census = study.design.finite_population & ~study.cells.any(study.uncertainty > 0)
        has_hints = analysis.estimand.has_hints(analysis.data.columns)
        code = "no-unlabeled:sizes" if analysis.data.is_tabulated else "no-unlabeled"
        yield Diagnostic(code, cells=stands & (study.n_unlabeled == 0) & ~is_census & has_hints)
        has_no_sizes = bool(analysis.data.columns.strata) and study.design.survey_units is None
        has_no_sizes &= study.labeled.probability is None and not study.n_unlabeled.any()
        has_no_sizes &= not _crossing(analysis.data)
        yield Diagnostic("no-unlabeled:strata", cells=stands & has_no_sizes & ~is_census)
        yield Diagnostic("no-unlabeled:census", cells=stands & is_census)
    is_lonely = (study.inclusion.n_unlabeled > 0) & ~study.inclusion.centred_strata
    yield Diagnostic("lonely-stratum", cells=stands & by_cell.any(is_lonely) & (by_cell.sizes > 1))
    if (n_drawn := study.design.survey_units) is not None and np.any(n_drawn == 1):
        unit = "cluster" if analysis.data.columns.cluster else "row"
        yield Diagnostic("lonely-stratum:survey", {"count": np.sum(n_drawn == 1), "unit": unit})


def _of_reading(analysis: Analysis) -> Iterator[Diagnostic]:
    data, requested = analysis.data, analysis.request.columns
    n_unlabeled = int(analysis.study.n_unlabeled.sum())
    columns, labeled = data.columns, data.labeled
    label, rows = labeled.outcomes[0], labeled.rows
    own = [at for at in label.predictions if labeled.names.predictions[at] not in labeled.names.indicators]
    own = own or list(range(len(rows.columns) - len(rows.predicted_classes), len(rows.columns)))
    copies = [
        labeled.names.columns[at]
        for at in own
        if np.array_equal(rows.columns[at], label.observed) and not label.is_complete
    ]
    copies += [
        columns.predicted[name]
        for name, given, true in zip(
            labeled.names.columns, rows.columns, labeled.observed.columns, strict=True
        )
        if name in labeled.names.predicted and np.array_equal(given, true)
    ]
    if n_unlabeled and copies:
        yield Diagnostic("copied-labels", {"columns": listed(copies)})
    if columns.label_prob != requested.label_prob:
        yield from _sheet_of_fewer_rows(analysis)
    # By default, only a probability makes `ppi sample` draw rows with unequal chances.
    scores = np.concatenate([np.zeros(0), *rows.predictions[:1]])
    may_be_targeted = np.any((scores > 0) & (scores < 1)) or not columns.predictions
    yield from (each for each in data.tally.diagnostics if each.code != "assumed-uniform" or may_be_targeted)
    if data.tally.n_weightless:
        yield Diagnostic("zero-weight", {"count": data.tally.n_weightless})
    yield from _suspect_levels(data)


def _sheet_of_fewer_rows(analysis: Analysis) -> Iterator[Diagnostic]:
    """A sheet that was drawn from some of the rows says nothing of the others, unless they are a stratum."""
    study, chances = analysis.study, analysis.data.labeled.probability
    assert chances is not None
    by_unit, n_rows = study.units.sum(1 / chances), int(study.n_unlabeled.sum()) + len(chances)
    # With a filter or groups, the number of labels is random too.
    most = by_unit.sum() + 3 * np.sqrt(by_unit @ by_unit)
    if most < n_rows and not analysis.data.columns.strata:
        yield Diagnostic("sheet-of-fewer-rows", {"count": by_unit.sum(), "n_rows": n_rows})


def _suspect_levels(data: Dataset) -> Iterator[Diagnostic]:
    keys = [*data.cells, *data.unlabeled_cells()]
    spellings = {name: {key[index] for key in keys} for index, name in enumerate(data.columns.cell_keys)}
    for category in data.labeled.names.coded:
        spellings[category.name] = set(category.levels)
        if words := [level for level in category.levels if level.lower() in MISSING_WORDS]:
            yield Diagnostic("missing-word-level", {"column": category.name, "levels": listed(words)})
    for name, levels in spellings.items():
        folded = defaultdict(list)
        for level in sorted(levels):
            folded[normalize("NFKC", level).casefold().rstrip(".")].append(level)
        if alike := [level for same in folded.values() if len(same) > 1 for level in same]:
            yield Diagnostic("levels-differ-by-case", {"column": name, "levels": listed(alike)})
