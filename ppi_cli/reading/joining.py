"""With --id: labels kept in their own files are joined to the pool's rows, which then count once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.inference.keys import KeyIndex
from ppi_cli.reading.battles import OWN_SIDES, own_sides, with_sides_in_order, with_sides_of_pool
from ppi_cli.reading.cleaning import Tally
from ppi_cli.reading.formats import ROW, Field, Kind, Source, canonical, leading_values, read
from ppi_cli.reading.formats.combining import combined_rows
from ppi_cli.reading.formats.source import Selection
from ppi_cli.reading.identity import FILE, ID, UniqueIds, described, refuse_repeats, row_ids, with_ids
from ppi_cli.reading.labels import Held, read_labeled
from ppi_cli.reading.passes import Runner
from ppi_cli.reading.roles import PROBABILITY, ROUND, SHEET, Layout, Part, Role, are_shards, is_sheet
from ppi_cli.reading.rounds import as_pilot, with_round

PADDED = r"^0+([0-9]+)$"
# More digits than a spreadsheet keeps, and a last one that shows it.
ROUNDED = r"^[0-9]{15,}0$"
# Fewer ids than this could all end in 0 by chance.
ROWS_TO_SHOW_ROUNDING = 6
# A larger file is no batch that people label, and is too large to hold.
BATCH_BYTES = 2**22


def join_labels(
    layout: Layout, parts: Sequence[Part], runner: Runner, tally: Tally, scratch: Path
) -> tuple[Held, list[Part]]:
    """The labeled rows, and the parts that hold the unlabeled ones."""
    pool = _pool(layout, parts)
    label_files = [part for part in parts if part not in pool]
    join = _Join(layout, label_files, pool, tally)
    unique = UniqueIds(layout.id, join.pool, scratch)
    remaining = [join.add_pool_file(part, runner, unique) for part in pool]
    unique.check()
    remaining += [part for part in join.add_files_beside_pool() if part.role is Role.MIXED]
    # If nothing matched at all, any file with labels may be the one that spells its ids differently.
    with_labels = [part.source for part in parts if part.has_labels]
    join.warn_of(join.unmatched or ([] if len(join.found) else with_labels))
    bare = [part.source.name for part in label_files if not (layout.shared and _is_complete(layout, part))]
    if bare and not (layout.probability or layout.weight or layout.strata):
        tally.diagnostics.append(Diagnostic("assumed-uniform", {"file": bare[0]}))
    return join.labeled_rows(), remaining


def _is_complete(layout: Layout, part: Part) -> bool:
    return all(part.source.find(field.column) for field in layout.shared)


def _pool(layout: Layout, parts: Sequence[Part]) -> list[Part]:
    """The files to which the others give labels: those without a label column, if there are any."""
    if plain := [part for part in parts if part.role is Role.UNLABELED]:
        return plain
    mixed = [part for part in parts if part.role is Role.MIXED and not is_sheet(part.source)]
    pool = [part for part in mixed if _is_complete(layout, part)]
    if len(pool) == len(parts) > 1:
        # Their columns do not tell the files apart, but a file of labels has one on every row.
        partly = [part for part in pool if not _is_all_labeled(layout, part)]
        if len(partly) == len(parts) == 2 and not are_shards([part.source for part in parts]):
            # The smaller may be a half-labeled batch of the other.
            sizes = [part.source.file.path.stat().st_size for part in parts]
            return [parts[sizes.index(max(sizes))]] if min(sizes) < BATCH_BYTES else pool
        return partly or pool
    return pool


def _is_all_labeled(layout: Layout, part: Part) -> bool:
    frames = read(part.source, layout.observed, batch_rows=2_048)
    return all(frame.select(layout.is_labeled.all()).item() for frame in frames)


class _Join:
    """Its tables hold each row's `ID` and place: the position of its `FILE` in `sources`, and its `ROW`."""

    def __init__(self, layout: Layout, label_files: list[Part], pool: list[Part], tally: Tally) -> None:
        self.layout, self.label_files, self.tally = layout, label_files, tally
        self.pool = [part.source for part in pool]
        self.sources = [*(part.source for part in label_files), *self.pool]
        self.observed = [field.alias for field in layout.observed]
        # Every row of the label files, labeled or not; and one labeled row for each id.
        self.listed = self._read_label_files()
        self.labels = self.listed.filter(layout.is_labeled)
        if (how := self.sources[0].shaping.combine) and len(self.labels):
            self.labels = combined_rows(self.labels, [ID], layout.observed, how, self._place)
        elif any(is_sheet(part.source) for part in label_files):
            # A row that was drawn twice, as in a pilot and a sheet, counts once if its labels agree.
            self.labels = self.labels.unique([ID, *self.observed], keep="first", maintain_order=True)
        refuse_repeats(self.labels, layout.id, self.sources)
        self.wanted = KeyIndex(self.listed[ID].unique().sort().to_numpy())
        # The listed ids that the pool has, the labeled rows, and the files of labels that match nothing.
        self.found, self.held, self.unmatched = self.listed[ID].clear(), Held(), list[Source]()

    def add_pool_file(self, part: Part, runner: Runner, unique: UniqueIds) -> Part:
        """Hold its labeled rows. All but the label comes from here: a spreadsheet may have changed a copy."""
        layout, source, is_labeled = self.layout, part.source, self.layout.is_labeled
        own = layout.observed if part.role is Role.MIXED else []
        sides = [alias for alias in OWN_SIDES if alias in self.labels]
        labels, joined, n_found = self.labels.select(ID, *self.observed, *sides), [], len(self.found)
        fields = [*layout.shared, *own, *layout.optional(source), *layout.id]
        for batch in runner.watched(read(source, fields, keep=True)):
            frame = with_ids(batch, layout.id, source)
            unique.add(frame[ID].to_numpy())
            matched = frame.filter(self.wanted.holds(frame[ID].to_numpy()))
            self.found.append(matched[ID])
            if own and len(twice := matched.filter(is_labeled)):
                self._refuse_disagreement(twice, source)
            rows = matched.drop(field.alias for field in own).join(labels, on=ID, maintain_order="left")
            rows = with_sides_of_pool(rows, layout, source)
            joined += rows[ROW].to_list()
            self.held.add(source, rows)
            if own:
                self.held.add(source, frame.filter(is_labeled & ~pl.col(ROW).is_in(rows[ROW].implode())))
        if own and len(self.found) == n_found and _is_all_labeled(layout, part):
            self.unmatched.append(source)
        return replace(part, joined=tuple(joined))

    def _refuse_disagreement(self, rows: pl.DataFrame, source: Source) -> None:
        """A row that the pool has labeled too counts once if the labels agree."""
        if OWN_SIDES[0] in self.labels:
            own = {alias: rows[side.alias] for alias, side in zip(OWN_SIDES, self.layout.sides, strict=True)}
            rows = with_sides_in_order(rows.with_columns(**own), self.layout)
        both = pl.concat([self.labels, self._table(rows, source)], how="diagonal_relaxed")
        refuse_repeats(both.unique([ID, *self.observed]), self.layout.id, self.sources)

    def add_files_beside_pool(self) -> list[Part]:
        """A label file lies wholly in the pool or, if it has every column, may lie wholly outside it."""
        layout, pool, beside = self.layout, self.pool, []
        # Labels go with their rows where a filter removes those.
        for source in (each.reshaped(filters=(), repeated_id=()) for each in pool if each.shaping.filters):
            for frame in read(source, layout.id) if self.found.n_unique() < len(self.wanted) else ():
                ids = row_ids(frame.drop_nulls(), layout.id, source)
                self.found.append(pl.Series(ids[self.wanted.holds(ids)]))
        outside = self.listed.filter(~pl.col(ID).is_in(self.found.implode()))
        for index, part in enumerate(self.label_files):
            source = part.source
            rows = self.listed.filter(pl.col(FILE) == index)
            lost = outside.filter(pl.col(FILE) == index)
            if len(lost) == len(rows) and _is_complete(layout, part) and not (pool and is_sheet(source)):
                beside.append(part)
                own_layout = layout if layout.optional(source) else replace(layout, probability=None)
                for _, frame in read_labeled(own_layout, part).frames:
                    self.held.add(source, with_ids(frame, layout.id, source))
            elif len(lost):
                for field in () if pool else layout.shared:
                    source.require(field.column)
                self._refuse_lost(lost)
            elif part.role is Role.LABELED:
                blank = rows.join(self.labels, on=ID, how="anti", maintain_order="left")
                self.tally.complete_rows(blank, layout.observed, source)
        if len(outside):
            refuse_repeats(outside.unique([ID, FILE]), layout.id, self.sources)
            self._refuse_damaged(outside)
            self.unmatched += [self.sources[index] for index in outside[FILE].unique(maintain_order=True)]
        return beside

    def warn_of(self, unmatched: list[Source]) -> None:
        """Show an unmatched id beside one of the pool, so that two spellings stand out."""
        if unmatched:
            others = [source for source in self.sources[::-1] if source not in unmatched] or unmatched[1:]
            one, other = _first_id(unmatched, self.layout.id), _first_id(others, self.layout.id)
            if one and other:
                self.tally.diagnostics.append(Diagnostic("unmatched-ids", {"one": one, "other": other}))

    def labeled_rows(self) -> Held:
        """With their inclusion probabilities, and the place from which each joined value came."""
        field, frames = self.layout.probability, self.held.frames
        origins = dict.fromkeys(self.observed, self.labels)
        if field and field.alias in self.listed:
            recording = [index for index, source in enumerate(self.sources) if self.layout.optional(source)]
            rows = self.listed.filter(pl.col(FILE).is_in(recording))
            # Of two copies the unlabeled one comes first: it is the sheet as it was sent out.
            rows = rows.sort(pl.col(field.alias).is_null(), self.layout.is_labeled, maintain_order=True)
            origins[field.alias] = rows.unique(ID, keep="first")
            frames = [
                (source, _with_chances(with_round(frame, source), self.layout, origins[field.alias]))
                for source, frame in frames
            ]
        held = Held()
        for source, frame in frames:
            held.add(_Joined(source.file, source.header, source, self.sources, origins), frame)
        return held

    def _read_label_files(self) -> pl.DataFrame:
        layout, held = self.layout, Held()
        for source in self.sources[: len(self.label_files)]:
            fields = [*layout.observed, *layout.id, *layout.optional(source), *own_sides(layout, source)]
            for frame in read(source.reshaped(repeated_id=()), fields):
                frame = with_sides_in_order(frame, layout)
                held.add(source, self._table(with_round(with_ids(frame, layout.id, source), source), source))
        types = {
            each.alias: pl.Float64 if each.kind is Kind.NUMBER else pl.String for each in layout.observed
        }
        nothing = pl.DataFrame(schema={ID: pl.UInt64, FILE: pl.Int32, **types})
        listed = pl.concat([nothing, *(frame for _, frame in held.frames)], how="diagonal_relaxed")
        for rows in () if self.sources[0].shaping.combine else listed.partition_by(FILE):
            refuse_repeats(rows, layout.id, self.sources)
        return listed

    def _table(self, frame: pl.DataFrame, source: Source) -> pl.DataFrame:
        """With keys in their one spelling, since files may hold them in different types."""
        keys = [field for field in (*self.layout.observed, *self.layout.id) if field.kind is not Kind.NUMBER]
        spelled = (canonical(frame[field.alias]) for field in keys)
        return frame.with_columns(*spelled, pl.lit(self.sources.index(source)).alias(FILE))

    def _place(self, rows: pl.DataFrame) -> str:
        return self.sources[rows[FILE][0]].locate(rows[ROW][0])

    def _refuse_lost(self, lost: pl.DataFrame, clue: str = "") -> NoReturn:
        others = f", nor are {len(lost) - 1:,} more" if len(lost) > 1 else ""
        example = "" if clue else f" The pool is {_first_id(self.pool, self.layout.id) or 'empty'}."
        raise InputError(
            f"{self._place(lost)}: {described(lost, self.layout.id)} is not in the pool{clue or others}."
            f"{example} "
            "A spreadsheet drops leading zeros and rounds long ids unless the column is formatted as text; "
            "restore the ids, or give the pool that the rows were drawn from."
        )

    def _refuse_damaged(self, rows: pl.DataFrame) -> None:
        """Labeled rows that seem to lie outside the pool only because a spreadsheet changed every id."""
        ids, is_padded = self.layout.id, False
        for field in ids:
            in_pool = leading_values(self.pool, field.column)
            is_padded |= any(re.match(PADDED, value) for value in in_pool)
            are_rounded = len(rows) >= ROWS_TO_SHOW_ROUNDING and rows[field.alias].str.contains(ROUNDED).all()
            if are_rounded and not all(re.match(ROUNDED, value) for value in in_pool):
                self._refuse_lost(rows)
        for source in self.pool if is_padded else ():
            for frame in read(source, ids):
                short = (canonical(frame[field.alias]).str.replace(PADDED, "${1}") for field in ids)
                unpadded = pl.Series(row_ids(frame.with_columns(short), ids, source))
                if len(lost := rows.filter(pl.col(ID).is_in(unpadded.implode()))):
                    padded = described(frame.filter(unpadded == lost[ID][0]), ids)
                    self._refuse_lost(lost, f", but {padded} is")


@dataclass(eq=False)
class _Joined(Source):
    """A file to whose rows the join gave some values of other files."""

    own: Source
    files: Sequence[Source]
    # By a field's alias: the `FILE` and `ROW` that gave each `ID` its value.
    origins: Mapping[str, pl.DataFrame]

    def cells(self, selection: Selection) -> Iterator[pl.DataFrame]:
        return self.own.cells(selection)

    def locate_first(self, rows: pl.DataFrame, field: Field) -> str:
        origins = self.origins.get(field.alias)
        if origins is not None and len(given := origins.join(rows[:1], on=ID, how="semi")):
            return self.files[given[FILE][0]].locate_first(given, field)
        return self.own.locate_first(rows, field)


def _with_chances(frame: pl.DataFrame, layout: Layout, recorded: pl.DataFrame) -> pl.DataFrame:
    """Labeled rows, with the probability and round that are `recorded` for their `ID`, or else their own."""
    frame = as_pilot(frame) if layout.has_sheets else frame

    def column(name: str) -> pl.Expr:
        given = pl.col(ID).replace_strict(
            recorded[ID], recorded[name], default=None, return_dtype=recorded[name].dtype
        )
        own = pl.col(name) if name in frame else None
        return pl.when(pl.col(ID).is_in(recorded[ID].implode())).then(given).otherwise(own).alias(name)

    return frame.with_columns(map(column, (PROBABILITY, ROUND, SHEET)))


def _first_id(sources: Sequence[Source], ids: Sequence[Field]) -> str | None:
    rows = ((source, row) for source in sources for row in read(source, ids, batch_rows=1))
    return next((f"{source.name}, which has {described(row, ids)}" for source, row in rows), None)
