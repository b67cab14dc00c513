"""One estimating command: load the rows, check them, and fit."""

from dataclasses import replace
from math import inf

import numpy as np

from ppi_cli.analysis.estimands.answers import Analysis
from ppi_cli.analysis.estimands.base import Estimand, Request
from ppi_cli.analysis.messages import worded
from ppi_cli.analysis.notices import refusal
from ppi_cli.errors import InputError
from ppi_cli.inference.design import Design
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.moments import TooManyKeys
from ppi_cli.inference.study import fit
from ppi_cli.limits import (
    KEY_NUMBERS,
    MAX_CLUSTER_NUMBERS,
    MAX_HELD_BYTES,
    MAX_TERMS,
    MOST_PLOTTED,
    MOST_PLOTTED_RANKS,
)
from ppi_cli.reading.dataset import Dataset, load
from ppi_cli.reading.files import Files
from ppi_cli.reading.formats import Source
from ppi_cli.reading.roles import PROBABILITY_COLUMN, are_shards
from ppi_cli.request import Method, refuse_if


def analyse(files: Files, request: Request, is_plotted: bool = False) -> Analysis:
    asked, files = request.estimand, _without_other_labels(files, request)
    random_size = request.statement.total and not asked.finite_population
    data = load(
        files, request.columns, asked.allowed(), folds_again=asked.folds_again, random_size=random_size
    )
    estimand = asked.suited_to(data)
    _check_size(estimand, data)
    n_shown = estimand.n_shown(data) * request.n_parts if is_plotted else 0
    most = MOST_PLOTTED_RANKS if estimand.shows_ranks else MOST_PLOTTED
    refuse_if(
        n_shown > most,
        f"--plot draws at most {most} estimates, and this result has {n_shown:,}. Use fewer groups or terms, "
        "or leave out --plot.",
    )
    refuse_if(
        len(data.labeled.rows) > (planned := request.statement.sequential or inf),
        f"There are {len(data.labeled.rows):,} labeled rows, which is past --sequential {planned}. That "
        "number is fixed before the first look: raising it now lets the error rate grow past its level.",
    )
    _check_recorded_design(data, estimand.method)
    design = Design(
        is_plain=estimand.method is Method.PLAIN,
        finite_population=estimand.finite_population,
        total=request.statement.total,
        assume_same_population=estimand.assume_same_population,
        survey_units=data.survey_units,
        sampled_by_label=estimand.sampled_by_label,
    )
    try:
        refused, diagnostics, found = fit(estimand, data.labeled, data.pool, design)
    except TooManyKeys:
        raise InputError(
            f"There are too many clusters, or pairs of absorbed levels: the limit is {MAX_CLUSTER_NUMBERS:,} "
            f"for (terms + {KEY_NUMBERS}) × clusters. Use fewer terms, or larger clusters."
        ) from None
    if design.total or design.finite_population:
        _refuse_rows_that_may_count_twice(files, request, data)
    if found is None:
        raise refusal(request, data, diagnostics)
    study, result = found
    return Analysis(
        request=request,
        estimand=estimand,
        data=data,
        study=study,
        result=result,
        refused=refused,
        diagnostics=diagnostics,
    )


def _without_other_labels(files: Files, request: Request) -> Files:
    """Of several labels, each may have a file of its own."""
    own = (request.columns.label, *request.columns.predictions)

    def is_used(source: Source) -> bool:
        return any(map(source.find, own)) or not any(map(source.find, request.labels))

    return replace(
        files, mixed=list(filter(is_used, files.mixed)), labeled=list(filter(is_used, files.labeled))
    )


def _check_size(estimand: Estimand, data: Dataset) -> None:
    refuse_if(
        (width := estimand.width(data.labeled)) > MAX_TERMS,
        f"The model has {width:,} terms; the limit is {MAX_TERMS:,}.",
    )
    refuse_if(
        (size := estimand.held_bytes(data)) > MAX_HELD_BYTES,
        f"With {len(data.labeled.rows):,} labeled rows this would take about {size / 1e9:,.2f} GB of memory; "
        f"the limit is {MAX_HELD_BYTES / 1e9:g}. Use fewer terms, groups or labeled rows.",
    )


def _check_recorded_design(data: Dataset, method: Method) -> None:
    """A sheet that was drawn uniformly declares nothing, so every method can take it."""
    probability = data.labeled.probability
    is_uniform = (
        probability is not None and data.columns.label_prob == PROBABILITY_COLUMN and np.ptp(probability) == 0
    )
    flags = [flag for flag in data.columns.design_flags if flag != "--label-prob" or not is_uniform]
    refuse_if(
        flags and method.is_published,
        f"The sample sheet records a design ({', '.join(flags)}), which --method {method} cannot honour. Use "
        f"--method auto.",
    )


def _refuse_rows_that_may_count_twice(files: Files, request: Request, data: Dataset) -> None:
    """A mean hardly notices labeled rows that are in the pool too, but a total or an enumeration does."""
    flag = "--total" if request.statement.total else "--finite-population"
    labeled, unlabeled = data.labeled_by_file, data.tally.unlabeled_by_file
    if doubts := worded(each for each in data.tally.diagnostics if each.code.startswith("doubtful-rows")):
        raise InputError(f"{flag} needs the number of rows, which is in doubt. {doubts[0].message}")
    unmatched = worded(each for each in data.tally.diagnostics if each.code == "unmatched-ids")
    if (request.columns.id or data.is_tabulated) and not unmatched:
        return
    refuse_if(
        data.columns.label_prob != request.columns.label_prob and len(files.sources) > 1,
        f"The rows of a sample sheet are in its pool too, and {flag} would count them twice. Pass --id; "
        f"or, if you took them out of the pool, --label-prob {PROBABILITY_COLUMN}.",
    )
    # Shards that each have some labels are one table, and so are partitions.
    mostly_labeled = [name for name in labeled if labeled[name] > unlabeled[name]]
    for pool in files.sources if unmatched else files.mixed:
        others = (
            mostly_labeled
            if pool.find(request.columns.label)
            else [name for name in labeled if name != pool.name]
        )
        if others and pool.name not in others and unlabeled[pool.name] and not pool.file.partitions:
            raise InputError(
                f"{unmatched[0].message} {flag} needs each row once."
                if unmatched
                else f"Are the labeled rows of {others[0]} in {pool.name} too? {flag} would count "
                f"them twice. If they are, name the column that joins them with --id; if not, give "
                f"{pool.name} as --unlabeled."
            )
    partly = [source for source in files.mixed if unlabeled[source.name]]
    if not unmatched and any(labeled[source.name] for source in partly) and not are_shards(partly):
        raise InputError(
            f"Do {listed(source.name for source in partly)} share rows? {flag} would count them twice. Name "
            "the column of ids with --id; or, if the files are parts of one table, give their folder or a "
            "quoted glob."
        )
