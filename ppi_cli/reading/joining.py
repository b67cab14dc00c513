"""With --id: labels kept in their own files are joined to the pool's rows, which then count once."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Keys
from ppi_cli.reading.checks import check_ranges
from ppi_cli.reading.cleaning import Cleaner
from ppi_cli.reading.files import ROW, Kind, canonical, read
from ppi_cli.reading.identity import IdSet, UniqueIds, described, refuse_duplicate, row_ids
from ppi_cli.reading.labels import Held, read_labeled
from ppi_cli.reading.layout import Layout, Part, Role
from ppi_cli.reading.runner import Runner
from ppi_cli.reading.sheet import is_sheet
from ppi_cli.reading.tally import Tally

ID, FILE = "__id__", "__file__"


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
    answers = _answers(cleaner, labels, label_files)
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
            rows = frame.filter(matches).with_columns(pl.Series(ID, ids[matches]))
            rows = _joined(layout, rows.drop(field.alias for field in own), answers)
            joined += rows[ROW].to_list()
            held.add(source, rows)
            if own:
                held.add(source, frame.filter(cleaner.is_labeled() & ~pl.col(ROW).is_in(rows[ROW].implode())))
        remaining.append(replace(part, joined=tuple(joined)))
    unique.check()
    is_found = np.isin(labels[ID].to_numpy(), np.concatenate(found))
    for index, part in enumerate(label_files):
        in_file = (labels[FILE] == index).to_numpy()
        if (
            not (is_found & in_file).any()
            and _is_complete(layout, part)
            and not (pool and is_sheet(part.source))
        ):
            # No row of it is in the pool, so it stands beside the pool as it would without --id.
            held.merge(read_labeled(cleaner, part))
            remaining += [part] if part.role is Role.MIXED else []
        elif (lost := in_file & ~is_found).any():
            _refuse_lost(layout, part, labels.filter(lost), bool(pool))
        elif part.role is Role.LABELED:
            blank = labels.filter(in_file).join(answers, on=ID, how="anti", maintain_order="left")
            tally.complete_rows(blank, layout.observed, part.source)
    return held, remaining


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
    """The labels by id. A row's chance may come from another file, such as the sheet as it was sent out."""
    layout = cleaner.layout
    answers = labels.filter(cleaner.is_labeled()).select(ID, *(field.alias for field in layout.observed))
    _refuse_repeats(layout, answers[ID].to_numpy(), parts)
    if layout.probability and layout.probability.alias in labels:
        chances = labels.select(ID, layout.probability.alias).drop_nulls().unique(ID, keep="first")
        answers = answers.join(chances, on=ID, how="left")
    return answers


def _joined(layout: Layout, rows: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """The pool's own values are used for everything it has, since a spreadsheet may have changed the copies."""
    if layout.probability and layout.probability.alias in answers:
        rows = rows.drop(layout.probability.alias, strict=False)
    return rows.join(answers, on=ID, maintain_order="left")


def _refuse_repeats(layout: Layout, ids: Keys, parts: Sequence[Part]) -> None:
    distinct, counts = np.unique(ids, return_counts=True)
    if np.any(counts > 1):
        refuse_duplicate(distinct[counts.argmax()], layout.id, [part.source for part in parts])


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
