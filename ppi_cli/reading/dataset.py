"""The way in: from paths and column names to labeled rows in memory and a pool to fold."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import polars as pl

from ppi_cli.errors import InputError, NotEstimableError
from ppi_cli.inference.arrays import Ints
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.inference.rows import UNBOUNDED, Labeled
from ppi_cli.reading.battles import score_verdicts
from ppi_cli.reading.cleaning import Allowed, Cleaner, Tally, n_rows
from ppi_cli.reading.coding import Encoder
from ppi_cli.reading.counts import (
    count_tables,
    expanded,
    has_every_column,
    refuse_uncounted_table,
    sized_strata,
    with_inclusion_probabilities,
    without_labeled,
)
from ppi_cli.reading.expressions import own_columns, refuse_related_covariates, with_formula
from ppi_cli.reading.files import Files
from ppi_cli.reading.formats import Field, Kind, Source
from ppi_cli.reading.formats.advice import nearest
from ppi_cli.reading.formats.source import folded
from ppi_cli.reading.identity import shared_ids
from ppi_cli.reading.joining import join_labels
from ppi_cli.reading.kinds import is_declared_categorical, layout_of
from ppi_cli.reading.labels import (
    Held,
    check_label_count,
    combined,
    label_kind,
    negative_label,
    read_labeled,
    refuse_mostly_numbers,
    rounded_probabilities,
)
from ppi_cli.reading.pool import FilePool, Reader
from ppi_cli.reading.repeats import refuse_idle_combine, refuse_repeated_items, settle_repeats, stacked
from ppi_cli.reading.roles import (
    PROBABILITY,
    ROUND_COLUMN,
    Layout,
    Part,
    Role,
    is_sheet,
    with_recorded_design,
)
from ppi_cli.reading.rounds import (
    across_rounds,
    as_pilot,
    drawn_rows,
    refuse_unjoined_blind_sheets,
    skipped_rows,
    with_round,
)
from ppi_cli.reading.survey import Survey, clusters_cross_strata, design_frames
from ppi_cli.reading.vocabulary import Key
from ppi_cli.request import Columns, refuse_if


@dataclass(frozen=True)
class Dataset:
    # With any design that a sample sheet records.
    columns: Columns
    labeled: Labeled
    pool: FilePool
    # The values of --by, and of --between, for each cell.
    cells: list[Key]
    labeled_by_file: Counter[str]
    # Complete once the pool has been folded.
    tally: Tally
    # The units drawn in each survey stratum, if the rows are a survey.
    survey_units: Ints | None
    # A table of counts says how many rows there are.
    is_tabulated: bool

    def unlabeled_cells(self) -> dict[Key, int]:
        """The cells that only unlabeled rows have, with their sizes."""
        known, sizes = set(self.cells), defaultdict[Key, int](int)
        for key, count in self.tally.unlabeled_keys.items():
            if (cell := key[: len(self.cells[0])]) not in known:
                sizes[cell] += count
        return sizes


def load(
    files: Files, columns: Columns, allowed: Allowed, *, folds_again: bool = False, random_size: bool = False
) -> Dataset:
    """`folds_again` says that the pool may be folded more than once, so parsed text is worth keeping.

    With `random_size`, weighted rows are a survey even if it has no strata: their total is an estimate.
    """
    files, columns = _prepared(files, columns)
    parts, tally = _parts(files, columns), Tally()
    recording = [part.source for part in parts if columns.id or part.has_labels]
    columns = with_recorded_design(columns, recording)
    has_hints = allowed.missing_covariates and not files.inputs.drop_missing
    layout = layout_of(
        columns, parts, classes=allowed.classes, has_hints=has_hints, has_words=allowed.missing_predictions
    )
    _refuse_filters_of_labels(layout, parts)
    refuse_unjoined_blind_sheets(layout, files.sources)

    # The labeled rows, and the parts that hold the others.
    with_labels, tables = [part for part in parts if part.has_labels], count_tables(layout, parts)
    if layout.id:
        of_rows = [part for part in parts if part not in tables]
        held, pool_parts = join_labels(layout, of_rows, files.runner, tally, files.scratch)
        tally.diagnostics += shared_ids([frame for _, frame in held.frames], layout)
    else:
        held = files.runner.fold(partial(read_labeled, layout), with_labels, Held())
        pool_parts = [part for part in parts if part.role is not Role.LABELED]
    cleaner = Cleaner(layout, allowed, negative_label(held, layout, files.sources), files.inputs.drop_missing)
    for covariate in layout.categorical:
        if not is_declared_categorical(covariate.name, columns):
            refuse_mostly_numbers(held.frames, covariate.observed)
    tally.diagnostics += _doubtful_files(layout, files, parts)
    tally.diagnostics += _unfiltered(files, [*pool_parts, *tables] if layout.id else parts, tables)
    frame, labeled_by_file = _cleaned(held, cleaner, [] if tables else pool_parts, tally)

    # The design, so far as sheets, tables of counts and a survey's strata give it.
    if layout.has_sheets:
        frame = _weighted_by_round(
            frame, list(filter(is_sheet, recording)), cleaner, tables or pool_parts, tally
        )
    refuse_uncounted_table(layout, pool_parts, frame)
    only_sizes = bool(tables) and not has_every_column(layout, tables)
    if only_sizes:
        layout = layout.with_strata(sized_strata(layout, tables))
        frame, pool_parts = with_inclusion_probabilities(replace(cleaner, layout=layout), tables, frame), []
        layout = replace(layout, probability=Field(PROBABILITY, "", Kind.NUMBER))
    elif tables:
        pool_parts = without_labeled(cleaner, tables, frame)
        # The tables hold the rows that were left out, too.
        tally.n_missing = tally.n_weightless = 0
    if _is_stratified_sample(layout, cleaner, pool_parts):
        if clusters_cross_strata(layout, frame):
            tally.diagnostics.append(Diagnostic("clusters-cross-strata", {"cluster": columns.cluster}))
        else:
            layout = layout.as_survey()
    survey = None
    if layout.survey_strata or (random_size and layout.weight) or only_sizes:
        names = {part.source.name for part in pool_parts} | set(() if tables else labeled_by_file)
        sources = [source for source in files.sources if source.name in names]
        survey = Survey.of(layout, [frame] if only_sizes else design_frames(layout, sources))

    encoder = Encoder.of(layout, columns, frame, survey, allowed.rare_levels)
    support = (allowed.label.low, allowed.label.high) if allowed.label else UNBOUNDED
    kind = label_kind(layout, frame, [part.source for part in with_labels])
    labeled = encoder.labeled(frame, kind, support)
    pool = FilePool(
        parts=pool_parts,
        reader=Reader(cleaner, encoder, labeled.rows.none()),
        runner=files.runner,
        tally=tally,
        scratch=files.scratch if folds_again else None,
    )
    return Dataset(
        columns=columns,
        labeled=labeled,
        pool=pool,
        cells=encoder.cells,
        labeled_by_file=labeled_by_file,
        tally=tally,
        survey_units=survey.n_units if survey else None,
        is_tabulated=bool(tables),
    )


def _prepared(files: Files, columns: Columns) -> tuple[Files, Columns]:
    """With one row for each item and system, the model's formula, and verdicts as scores."""
    # A name in another case is the label's too, unless a file has both.
    columns.refuse_other_roles(
        lambda name: (
            folded(name) == folded(columns.label)
            and not any({name, columns.label} <= set(source.header) for source in files.sources)
        )
    )
    settle_repeats(files.sources, columns.id)
    refuse_repeated_items(files.sources, columns)
    if columns.side_by_side:
        files, columns = _stacked(files, columns)
    refuse_idle_combine(files.sources, columns)
    columns = with_formula(columns, files.sources)
    if columns.margins:
        refuse_related_covariates(columns, files.sources)
    if columns.sides:
        score_verdicts(columns, files.sources)
    return files, columns


def _cleaned(
    held: Held, cleaner: Cleaner, pool: list[Part], tally: Tally
) -> tuple[pl.DataFrame, Counter[str]]:
    """The usable labeled rows, and how many each file gave."""
    layout, frames, by_file = cleaner.layout, [], Counter[str]()
    for source, frame in held.frames:
        if layout.has_sheets and any(PROBABILITY in each for _, each in held.frames):
            frame = as_pilot(with_round(frame, source))
        if layout.probability and PROBABILITY not in frame:
            source.require(layout.probability.column)
        frames.append(expanded(cleaner.clean(frame, layout.labeled_fields, source, tally), layout, source))
        by_file[source.name] += len(frames[-1])
        check_label_count(by_file.total())
    if tally.n_missing and not cleaner.drops_missing:
        # The message gives the count over all rows, so the pool is read for it.
        for part in pool:
            sum(1 for _ in cleaner.unlabeled_frames(part, tally))
        tally.refuse_missing(layout)
    if not by_file.total():
        hint = " Does --where leave any?" if any(part.source.shaping.filters for part in pool) else ""
        raise NotEstimableError(
            f"Too few labels: no usable row has a value in '{layout.observed[0].column}'.{hint}"
        )
    return combined(frames, layout), by_file


def _weighted_by_round(
    labeled: pl.DataFrame, sheets: list[Source], cleaner: Cleaner, pool: list[Part], tally: Tally
) -> pl.DataFrame:
    @cache
    def n_unlabeled() -> int:
        """This takes a pass of its own."""
        return sum(n_rows(frame) for part in pool for frame in cleaner.unlabeled_frames(part, Tally()))

    layout = cleaner.layout
    tally.diagnostics += rounded_probabilities(labeled, n_unlabeled)
    labeled, of_rounds = across_rounds(labeled, drawn_rows(layout, sheets), layout, n_unlabeled)
    tally.diagnostics += [*of_rounds, *skipped_rows(layout, sheets)]
    return labeled


def _is_stratified_sample(layout: Layout, cleaner: Cleaner, pool: list[Part]) -> bool:
    """One with no other rows, so that its weights or chances must give the sizes of its strata."""
    unlabeled = (frame for part in pool for frame in cleaner.unlabeled_frames(part, Tally()))
    return bool(layout.strata and (layout.weight or layout.probability)) and next(unlabeled, None) is None


def _stacked(files: Files, columns: Columns) -> tuple[Files, Columns]:
    wide, lists = columns.side_by_side, (files.mixed, files.labeled, files.unlabeled)
    assert wide
    for name in (name for own in wide.systems.values() for name in own.values()):
        if not any(source.find(name) for source in files.sources):
            files.sources[0].require(name)
    mixed, labeled, unlabeled = (stacked(each, wide, columns.id, at << 20) for at, each in enumerate(lists))
    ids = (*columns.id, wide.between) if columns.id else ()
    return replace(files, mixed=mixed, labeled=labeled, unlabeled=unlabeled), replace(columns, id=ids)


def _refuse_filters_of_labels(layout: Layout, parts: list[Part]) -> None:
    for source in (part.source for part in parts if part.has_labels):
        labels, shared = (
            {*own_columns(source, each.column) for each in fields}
            for fields in (layout.observed, layout.shared)
        )
        for condition in source.shaping.filters:
            refuse_if(
                {folded(str(each.column)) for each in condition.own_columns()} & (labels - shared),
                f"{condition.text} reads the label, so unlabeled rows cannot be tested. For a share or a "
                "mean among such rows, derive columns with --with, and divide with --per.",
            )


def _unfiltered(files: Files, parts: list[Part], tables: list[Part]) -> Iterator[Diagnostic]:
    """Unlabeled rows that escape a filter would stand for rows that the labels no longer do."""
    applied = {each.text for source in files.sources for each in source.shaping.filters}
    for part in parts:
        for text in sorted(applied - {each.text for each in part.source.shaping.filters}):
            refuse_if(
                part in tables,
                f"{text} cannot be applied to {part.source.name}, which lacks its columns. Count the rows by "
                "those too; or derive a column with --with, and give it to --by.",
            )
            yield Diagnostic("unfiltered-file", {"filter": text, "file": part.source.name})
            return


def _parts(files: Files, columns: Columns) -> list[Part]:
    # The columns whose presence gives a file labeled rows. With --pred-x alone, every row has the label.
    label = [columns.label] if columns.predictions or not columns.predicted else []
    observed = [*label, *columns.predicted]
    parts = [Part(source, Role.LABELED) for source in files.labeled]
    for source in files.mixed:
        parts.append(Part(source, Role.MIXED if any(map(source.find, observed)) else Role.UNLABELED))
    parts += [Part(source, Role.UNLABELED) for source in files.unlabeled]
    if not any(part.has_labels for part in parts):
        if not files.mixed:
            raise InputError("There are no labeled rows. Give a FILE or --labeled FILE.")
        likeliest = max(files.mixed, key=lambda source: nearest(observed[0], source.header) is not None)
        likeliest.require(observed[0])
    return parts


def _doubtful_files(layout: Layout, files: Files, parts: list[Part]) -> Iterator[Diagnostic]:
    for source in files.sources:
        if source.file.is_unfinished:
            yield Diagnostic("unfinished-log", {"file": source.name})
    yield from _misnamed_label(layout, files.mixed, parts)
    if not (layout.probability or layout.strata or layout.weight):
        sheets = (part.source for part in parts if part.has_labels and ROUND_COLUMN in part.source.header)
        yield from (Diagnostic("assumed-uniform:sheet", {"file": sheet.name}) for sheet in islice(sheets, 1))


def _misnamed_label(layout: Layout, mixed: list[Source], parts: list[Part]) -> Iterator[Diagnostic]:
    """A file without the label's column is unlabeled, which is a loss if the column is only misspelt."""
    label = layout.observed[0].column
    with_labels = {part.source for part in parts if part.has_labels}
    known = {name for source in with_labels for name in source.header}
    known = set(map(folded, known | {field.column for field in (*layout.shared, *layout.id)}))
    owners = {name: source for source in mixed[::-1] if source not in with_labels for name in source.header}
    if near := nearest(label, (name for name in owners if folded(name) not in known)):
        yield Diagnostic("label-column-absent", {"file": owners[near].name, "label": label, "near": near})
