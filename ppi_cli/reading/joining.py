"""With --id: labels kept in their own files are joined to the pool's rows, which then count once."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Keys
from ppi_cli.reading.checks import check_ranges
from ppi_cli.reading.cleaning import Cleaner
from ppi_cli.reading.files import ROW, Kind, Source, canonical, leading_values, read
from ppi_cli.reading.identity import IdSet, UniqueIds, described, refuse_duplicate, row_ids
from ppi_cli.reading.labels import Held, read_labeled
from ppi_cli.reading.layout import Layout, Part, Role
from ppi_cli.reading.runner import Runner
from ppi_cli.reading.sheet import PROBABILITY_COLUMN, is_sheet
from ppi_cli.reading.tally import Tally
from ppi_cli.report import Notice

ID, FILE = "__id__", "__file__"
PADDED = r"^0+([0-9]+)$"
# More digits than a spreadsheet keeps, and a last one that shows it.
ROUNDED = r"^[0-9]{15,}0$"
# Fewer ids than this could all end in 0 by chance.
ROWS_TO_SHOW_ROUNDING = 6


def join_labels(
    cleaner: Cleaner, parts: Sequence[Part], runner: Runner, tally: Tally, scratch: Path
) -> tuple[Held, list[Part]]:
    """The labeled rows, and the parts that hold the unlabeled ones."""
    layout = cleaner.layout
    has_plain_pool = any(part.role is Role.UNLABELED for part in parts)
    label_files = [
        part
        for part in parts
        if part.role is not Role.UNLABELED and (has_plain_pool or _only_labels(layout, part))
    ]
    pool = [part for part in parts if part not in label_files]
    labels = _read_labels(cleaner, label_files)
    wanted = IdSet(labels[ID].to_numpy())
    unique = UniqueIds(layout.id, [part.source for part in pool], scratch)
    held, found, remaining = Held(), [np.zeros(0, dtype=np.uint64)], []
    answers, chances = _answers(cleaner, labels, label_files), _chances(cleaner, labels, label_files)
    for part in pool:
        source, joined = part.source, []
        own = layout.observed if part.role is Role.MIXED else []
        for frame in runner.watched(
            read(source, [*layout.shared, *own, *layout.optional(source), *layout.id])
        ):
            ids = row_ids(frame, layout.id, source)
            unique.add(ids)
            matches = wanted.holds(ids)
            found.append(ids[matches])
            frame = frame.with_columns(pl.Series(ID, ids))
            # The pool's own values are used for all that it has: a spreadsheet may have changed the copies.
            rows = frame.filter(matches).drop(field.alias for field in own)
            rows = rows.join(answers, on=ID, maintain_order="left")
            joined += rows[ROW].to_list()
            held.add(source, rows)
            if own:
                held.add(source, frame.filter(cleaner.is_labeled() & ~pl.col(ROW).is_in(rows[ROW].implode())))
        remaining.append(replace(part, joined=tuple(joined)))
    unique.check()
    is_found = np.isin(labels[ID].to_numpy(), np.concatenate(found))
    apart: list[int] = []
    for index, part in enumerate(label_files):
        in_file = (labels[FILE] == index).to_numpy()
        if (
            not (is_found & in_file).any()
            and _is_complete(layout, part)
            and not (pool and is_sheet(part.source))
        ):
            # No row of it is in the pool, so it stands beside the pool as it would without --id.
            apart.append(index)
            own_chance = next(iter(layout.optional(part.source)), None)
            beside = read_labeled(replace(cleaner, layout=replace(layout, probability=own_chance)), part)
            for source, frame in beside.frames:
                held.add(source, frame.with_columns(pl.Series(ID, row_ids(frame, layout.id, source))))
            remaining += [part] if part.role is Role.MIXED else []
        elif (lost := in_file & ~is_found).any():
            _refuse_lost(layout, part, labels.filter(lost), bool(pool))
        elif part.role is Role.LABELED:
            blank = labels.filter(in_file).join(answers, on=ID, how="anti", maintain_order="left")
            tally.complete_rows(blank, layout.observed, part.source)
    if len(rows := labels.filter(pl.col(FILE).is_in(apart))):
        _refuse_repeats(layout, rows[ID].to_numpy(), [label_files[index] for index in apart])
        _refuse_lost_zeros(layout, rows, label_files, pool)
        _refuse_rounded(layout, rows, label_files, pool)
    if not (layout.probability or layout.weight or len(layout.keys) > layout.n_cell_keys):
        tally.notices += _bare_label_notices(layout, label_files)
    return _with_chances(layout, held, chances, tally), remaining


def _is_complete(layout: Layout, part: Part) -> bool:
    return all(part.source.find(field.column) for field in layout.shared)


def _only_labels(layout: Layout, part: Part) -> bool:
    return part.role is Role.LABELED or is_sheet(part.source) or not _is_complete(layout, part)


def _read_labels(cleaner: Cleaner, parts: Sequence[Part]) -> pl.DataFrame:
    """Every row of the label files, labeled or not, with keys in their one spelling."""
    layout, held = cleaner.layout, Held()
    for index, part in enumerate(parts):
        fields, seen = [*layout.observed, *layout.id, *layout.optional(part.source)], []
        for frame in read(part.source, fields):
            check_ranges(frame, part.source, layout, cleaner.allowed)
            seen.append(row_ids(frame, layout.id, part.source))
            spelled = [canonical(frame[field.alias]) for field in fields if field.kind is not Kind.NUMBER]
            held.add(
                part.source, frame.with_columns(*spelled, pl.Series(ID, seen[-1]), pl.lit(index).alias(FILE))
            )
        _refuse_repeats(layout, np.concatenate([np.zeros(0, dtype=np.uint64), *seen]), [part])
    types = {field.alias: pl.Float64 if field.kind is Kind.NUMBER else pl.String for field in layout.observed}
    nothing = pl.DataFrame(schema={ID: pl.UInt64, FILE: pl.Int32, **types})
    return pl.concat([nothing, *(frame for _, frame in held.frames)], how="diagonal_relaxed")


def _answers(cleaner: Cleaner, labels: pl.DataFrame, parts: Sequence[Part]) -> pl.DataFrame:
    """The labels by id. A row that was drawn twice, as in a pilot and a sheet, counts once if they agree."""
    layout = cleaner.layout
    answers = labels.filter(cleaner.is_labeled()).select(ID, *(field.alias for field in layout.observed))
    if any(is_sheet(part.source) for part in parts):
        answers = answers.unique(maintain_order=True)
    _refuse_repeats(layout, answers[ID].to_numpy(), parts)
    return answers


def _chances(cleaner: Cleaner, labels: pl.DataFrame, parts: Sequence[Part]) -> pl.DataFrame | None:
    """The chances by id; where there are two, that of the unlabeled copy: the sheet as it was sent out."""
    field = cleaner.layout.probability
    if field is None or field.alias not in labels:
        return None
    recording = [index for index, part in enumerate(parts) if cleaner.layout.optional(part.source)]
    ranked = labels.filter(pl.col(FILE).is_in(recording)).sort(
        pl.col(field.alias).is_null(), cleaner.is_labeled(), maintain_order=True
    )
    return ranked.select(ID, field.alias).unique(ID, keep="first")


def _with_chances(layout: Layout, held: Held, chances: pl.DataFrame | None, tally: Tally) -> Held:
    """Labels from before a sheet was drawn were certain, given that draw: each stands for itself alone."""
    if chances is None or layout.probability is None:
        return held
    alias, complete, n_earlier = layout.probability.alias, Held(), 0
    for source, frame in held.frames:
        is_listed = pl.col(ID).is_in(chances[ID].implode())
        if alias in frame:
            otherwise = pl.col(alias)
        elif layout.probability.column == PROBABILITY_COLUMN:
            otherwise = pl.lit(1.0)
            n_earlier += len(frame.filter(~is_listed))
        else:
            otherwise = pl.lit(None)
        listed = pl.col(ID).replace_strict(chances[ID], chances[alias], default=None)
        chance = pl.when(is_listed).then(listed).otherwise(otherwise)
        complete.add(source, frame.with_columns(chance.cast(pl.Float64).alias(alias)))
    if n_earlier:
        message = (
            f"{n_earlier:,} labeled rows are on no sample sheet, so each stands only for itself, and the "
            "sheet's rows for all unlabeled rows."
        )
        tally.notices.append(Notice("labels-beside-sheet", message))
    return complete


def _bare_label_notices(layout: Layout, label_files: Sequence[Part]) -> list[Notice]:
    """A sheet that comes back as ids and labels alone has lost its design, and nothing in it shows that."""
    bare = [part.source.name for part in label_files if not _is_complete(layout, part)]
    if not bare:
        return []
    message = (
        f"The labels in {bare[0]} are taken to be a uniform random sample. If ppi sample chose those rows, "
        "give its sheet too, which restores their chances."
    )
    return [Notice("assumed-uniform", message)]


def _refuse_repeats(layout: Layout, ids: Keys, parts: Sequence[Part]) -> None:
    distinct, counts = np.unique(ids, return_counts=True)
    if np.any(counts > 1):
        refuse_duplicate(distinct[counts.argmax()], layout.id, [part.source for part in parts])


def _refuse_lost_zeros(
    layout: Layout, rows: pl.DataFrame, label_files: Sequence[Part], pool: Sequence[Part]
) -> None:
    """Labeled rows that seem to lie outside the pool only because a spreadsheet shortened every id."""
    sources = [part.source for part in pool]
    if not any(
        re.match(PADDED, value) for field in layout.id for value in leading_values(sources, field.column)
    ):
        return

    def unpadded(frame: pl.DataFrame, source: Source) -> Keys:
        short = (canonical(frame[field.alias]).str.replace(PADDED, "${1}") for field in layout.id)
        return row_ids(frame.with_columns(short), layout.id, source)

    ids = rows[ID].to_numpy()
    wanted = IdSet(ids)
    for source in sources:
        for frame in read(source, layout.id):
            short_ids = unpadded(frame, source)
            if (matches := wanted.holds(short_ids)).any():
                row = rows.filter(ids == short_ids[matches][0])
                raise InputError(
                    f"{label_files[row[FILE][0]].source.locate(row[ROW][0])}: {described(row, layout.id)} is "
                    f"not in the pool, but {described(frame.filter(matches), layout.id)} is. A spreadsheet "
                    "drops leading zeros unless the column is formatted as text; restore the ids."
                )


def _refuse_rounded(
    layout: Layout, rows: pl.DataFrame, label_files: Sequence[Part], pool: Sequence[Part]
) -> None:
    """The same for long ids: all of these end in 0, and the pool's do not."""
    for field in layout.id:
        if len(rows) >= ROWS_TO_SHOW_ROUNDING and rows[field.alias].str.contains(ROUNDED).all():
            in_pool = leading_values([part.source for part in pool], field.column)
            if not all(re.match(ROUNDED, value) for value in in_pool):
                _refuse_lost(layout, label_files[rows[FILE][0]], rows, has_pool=True)


def _refuse_lost(layout: Layout, part: Part, lost: pl.DataFrame, has_pool: bool) -> None:
    if not has_pool:
        for field in layout.shared:
            part.source.require(field.column)
    others = f", nor are {len(lost) - 1:,} more" if len(lost) > 1 else ""
    raise InputError(
        f"{part.source.locate(lost[ROW][0])}: {described(lost, layout.id)} is not in the pool{others}. "
        "A spreadsheet drops leading zeros and rounds long ids unless the column is formatted as text; "
        "restore the ids, or give the pool that the rows were drawn from."
    )
