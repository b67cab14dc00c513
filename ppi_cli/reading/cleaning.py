"""From a file's typed frame to rows that are complete, in range, and numeric where they stand for 0 and 1."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, nextafter
from typing import Self

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Ints
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.limits import MAX_GROUPS
from ppi_cli.reading.formats import ROW, Field, Kind, Source, canonical, meaning, read
from ppi_cli.reading.formats.source import folded
from ppi_cli.reading.formats.values import THIRD_VALUE, by_meaning
from ppi_cli.reading.roles import COUNT, Layout, Part, Role
from ppi_cli.reading.vocabulary import Key
from ppi_cli.request import MOST_ROWS

# The stratum of the rows that lack a prediction which is also given to --strata.
NO_PREDICTION = "(no prediction)"


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    # Completes "…, but", and ends with the remedy.
    rule: str

    @property
    def widened(self) -> tuple[float, float]:
        """Far enough to hold each end as a Float32 stores it: 0.3 is 0.30000001 there."""
        low, high = pl.Series([self.low, self.high], dtype=pl.Float64).cast(pl.Float32)
        return min(self.low, low or self.low), max(self.high, high)  # an end just above 0 must not become 0


@dataclass(frozen=True)
class Allowed:
    """What a command accepts."""

    label: Range | None = None
    predictions: Range | None = None
    classes: bool = False
    missing_predictions: bool = True
    missing_covariates: bool = False
    # Covariates only help, so a level needs no labeled row.
    rare_levels: bool = False


WEIGHTS = Range(0, inf, "a weight cannot be negative.")
EXPOSURES = Range(nextafter(0, 1), inf, "an exposure is above 0. Leave such rows out with --where.")
COUNTS = Range(0, MOST_ROWS * 1000, "a count is a number of rows, from 0 up.")
PROBABILITIES = Range(
    nextafter(0, 1),
    1,
    "a chance of being labeled lies above 0 and at most at 1. Was it rounded, or is it a percentage?",
)


class Tally:
    """What reading found beside the rows themselves: those that it left out, and why."""

    def __init__(self) -> None:
        self.n_missing = self.n_weightless = self.n_missing_predictions = 0
        self.missing_by_column = Counter[str]()
        # The place and the column of the first missing value, in words.
        self.first_missing = ""
        self.unlabeled_by_file = Counter[str]()
        self.diagnostics: list[Diagnostic] = []
        # Rows whose groups and strata, in that order, no labeled row shares.
        self.unlabeled_keys = Counter[Key]()
        # Each cell and "column=level" that no labeled row has.
        self.unlabeled_levels = Counter[tuple[int, str]]()

    def merge(self, other: Self) -> Self:
        self.n_missing += other.n_missing
        self.missing_by_column.update(other.missing_by_column)
        self.first_missing = self.first_missing or other.first_missing
        self.n_weightless += other.n_weightless
        self.n_missing_predictions += other.n_missing_predictions
        self.unlabeled_by_file.update(other.unlabeled_by_file)
        self.diagnostics += other.diagnostics
        self.unlabeled_keys.update(other.unlabeled_keys)
        self.unlabeled_levels.update(other.unlabeled_levels)
        self.check_size()
        return self

    def complete_rows(self, frame: pl.DataFrame, fields: Sequence[Field], source: Source) -> pl.DataFrame:
        """The rows that have every field; the others are counted."""
        gaps = [field for field in fields if frame[field.alias].has_nulls()]
        if not gaps:
            return frame
        is_missing = pl.any_horizontal(pl.col(field.alias).is_null() for field in gaps)
        missing = frame.filter(is_missing)
        self.n_missing += n_rows(missing)
        self.missing_by_column.update(
            {field.column: n_rows(missing.filter(pl.col(field.alias).is_null())) for field in gaps}
        )
        gap = next(field for field in gaps if missing[field.alias][0] is None)
        self.first_missing = self.first_missing or _no_value(missing, source, gap)
        return frame.filter(~is_missing)

    def refuse_missing(self, layout: Layout | None = None) -> None:
        if self.first_missing:
            counts = ", ".join(f"{count} in '{name}'" for name, count in self.missing_by_column.items())
            rows = "1 row has" if self.n_missing == 1 else f"{self.n_missing} rows have"
            remedy = "Fill them in, or leave those rows out with --drop-missing."
            if layout and layout.label in layout.predictions and self.missing_by_column[layout.label.column]:
                remedy = (
                    f"If those without '{layout.label.column}' are the unlabeled rows, name its prediction "
                    "with -p: with --pred-x alone, every row needs the label."
                )
            raise InputError(f"{self.first_missing} In all, {rows} a missing value ({counts}). {remedy}")

    def check_size(self) -> None:
        if max(len(self.unlabeled_keys), len(self.unlabeled_levels)) > MAX_GROUPS:
            raise InputError(
                f"More than {MAX_GROUPS:,} groups, strata or levels have no labeled row, which is past the "
                "limit. Is an id column given to --by, --strata or -x?"
            )


@dataclass(frozen=True)
class Cleaner:
    layout: Layout
    allowed: Allowed
    # With --positive: the value that counts as 0, if there is one.
    negative: str | None = None
    drops_missing: bool = False

    def unlabeled_frames(self, part: Part, tally: Tally) -> Iterator[pl.DataFrame]:
        layout, source = self.layout, part.source
        observed = layout.observed if part.role is Role.MIXED else []
        joined, needed = np.array(part.joined), [*layout.shared, *layout.counted(source)]
        for frame in read(source, [*needed, *observed, *layout.optional(source)]):
            if observed and frame[observed[0].alias].count():
                frame = frame.filter(~layout.is_labeled)
            frame = frame.drop(field.alias for field in observed) if observed else frame
            if len(frame) and len(inside := joined[(joined >= frame[ROW][0]) & (joined <= frame[ROW][-1])]):
                frame = _without(frame, inside)
            frame = self.clean(frame, needed, source, tally)
            if len(frame):
                tally.unlabeled_by_file[source.name] += n_rows(frame)
                yield frame
        if source.cut_last_rows:
            tally.diagnostics.append(Diagnostic("doubtful-rows", {"file": source.name}))
        # Where the label and what predicts it are all that a file has, a row may well have nothing.
        used = {folded(field.column) for field in layout.labeled_fields}
        if source.kept_empty_rows and len(source.header) > 1 and not used >= set(map(folded, source.header)):
            tally.diagnostics.append(Diagnostic("doubtful-rows:kept", {"file": source.name}))

    def clean(
        self, frame: pl.DataFrame, needed: Sequence[Field], source: Source, tally: Tally
    ) -> pl.DataFrame:
        layout = self.layout
        if COUNT in frame:
            frame = frame.filter(pl.col(COUNT).ne_missing(0))
        gaps = [field for field in (*layout.stand_ins, *layout.hints) if frame[field.alias].has_nulls()]
        frame = frame.with_columns(
            canonical(frame[key.alias]).fill_null(NO_PREDICTION)
            for key in layout.strata
            if any(key.column == field.column for field in gaps)
        )
        frame = tally.complete_rows(frame, [field for field in needed if field not in gaps], source)
        self._check_ranges(frame, source)
        if layout.weight and (weightless := frame[layout.weight.alias] == 0).any():
            tally.n_weightless += n_rows(frame.filter(weightless))
            frame = frame.filter(~weightless)
        if gaps:
            lacking = frame.filter(pl.any_horizontal(pl.col(field.alias).is_null() for field in gaps))
            tally.n_missing_predictions += n_rows(lacking)
            if len(lacking) and not self.allowed.missing_predictions:
                raise InputError(
                    f"{_no_value(lacking, source, gaps[0])} Leaving such rows out would bias the estimate, "
                    "and only --method auto can keep them."
                )
        if layout.positive is not None:
            coded = {field for field in needed if field.kind is Kind.CLASS and field not in layout.worded}
            frame = frame.with_columns(self._as_binary(frame, field, source) for field in coded)
        return frame

    def _check_ranges(self, frame: pl.DataFrame, source: Source) -> None:
        layout, allowed = self.layout, self.allowed
        ranges = [
            (layout.label, allowed.label),
            (layout.weight, WEIGHTS),
            (layout.exposure, EXPOSURES),
            (layout.count, COUNTS),
            (layout.probability, PROBABILITIES),
            *((field, allowed.predictions) for field in layout.predictions),
        ]
        for field, limits in ranges:
            if field and limits and field.kind is Kind.NUMBER and field.alias in frame:
                outside = ~frame[field.alias].is_between(*limits.widened)
                if outside.any():
                    refuse_first(frame.filter(outside), source, field, limits.rule)
        if layout.count and COUNT in frame and len(parts := frame.filter(pl.col(COUNT) % 1 != 0)):
            rule = "a count is a whole number. Give numbers of rows or pixels, rounded, not areas or shares."
            refuse_first(parts, source, layout.count, rule)

    def _as_binary(self, frame: pl.DataFrame, field: Field, source: Source) -> pl.Series:
        values, positive, negative = frame[field.alias], str(self.layout.positive), self.negative
        binary = by_meaning(values, {meaning(negative or positive): 0.0, meaning(positive): 1.0})
        if binary.null_count() > values.null_count():
            rule = f"with --positive it may hold only '{positive}' and '{negative}'. {THIRD_VALUE}"
            rule += " For the share of every class, leave out --positive." if self.allowed.classes else ""
            refuse_first(frame.filter(binary.is_null() & values.is_not_null()), source, field, rule)
        return binary


def n_rows(frame: pl.DataFrame) -> int:
    """That its lines stand for."""
    return int(frame[COUNT].fill_null(1).sum()) if COUNT in frame else len(frame)


def _without(frame: pl.DataFrame, joined: Ints) -> pl.DataFrame:
    if COUNT not in frame:
        return frame.filter(~np.isin(frame[ROW].to_numpy(), joined))
    taken = np.bincount(np.searchsorted(frame[ROW].to_numpy(), joined), minlength=len(frame))
    return frame.with_columns(pl.col(COUNT) - taken)


def refuse_first(rows: pl.DataFrame, source: Source, field: Field, rule: str) -> None:
    value = canonical(rows[field.alias][:1])[0]
    place = source.locate_first(rows, field)
    raise InputError(f"{place}: column '{field.column}' holds '{value}', but {rule}")


def _no_value(rows: pl.DataFrame, source: Source, field: Field) -> str:
    return f"{source.locate_first(rows, field)}: column '{field.column}' has no value."
