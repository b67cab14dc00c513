"""A source's cells as batches of typed fields."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import and_

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.reading.formats.combining import are_lists, combined_rows, elements, holds_lists
from ppi_cli.reading.formats.margins import refusing_totals
from ppi_cli.reading.formats.shaping import Expression, Operand
from ppi_cli.reading.formats.source import CODE, ROW, Field, Kind, RowError, Selection, Source, folded, quoted
from ppi_cli.reading.formats.values import (
    A_LIST,
    THIRD_VALUE,
    as_text,
    by_meaning,
    canonical,
    has_infinite_dates,
    meaning,
    to_keys,
    to_numbers,
    to_times,
    with_decimal_points,
)

# Batches of long text are delivered before they reach their count of rows.
MAX_BATCH_BYTES = 32 * 2**20
# The alias of a look at leading values; and how that of an id begins, which --na-values spares.
PROBE, ID_ALIAS = "probe", "id"
LABEL = "label"
# How an expression asks whether a value is missing, and how it fills one in.
TESTS_FOR_GAPS = r"\bis\s+(?:not\s+)?(?:null|distinct)\b"
FILLS_GAPS = r"\b(?:coalesce|ifnull|greatest|least)\b"


def read(
    source: Source,
    fields: Sequence[Field],
    *,
    only_with: str | None = None,
    keep: bool = False,
    batch_rows: int = 262_144,
) -> Iterator[pl.DataFrame]:
    """Stream the fields and `ROW` in file order, at most `batch_rows` at a time.

    With `only_with`, only the rows where that field is not null are converted and delivered. With `keep`, the
    same cells will be read again.
    """
    if source.shaping.repeated_id:
        yield from _without_repeats(source, fields, only_with).iter_slices(batch_rows)
        return
    converter = _Converter(source, fields)

    def batches() -> Iterator[pl.DataFrame]:
        selection = converter.selection(only_with, batch_rows)
        for cells in source.kept.cells(source, selection, keep) if source.kept else source.cells(selection):
            for condition in source.shaping.filters if cells.height else ():
                cells = cells.filter(converter.evaluated(cells, condition))
            for field in fields if cells.height else ():
                if field.alias == only_with and (present := converter.typed(cells, field)).has_nulls():
                    cells = cells.filter(present.is_not_null())
            if cells.height:
                yield pl.DataFrame([*(converter.typed(cells, field) for field in fields), cells[ROW]])

    try:
        frames = batches() if source.columnar else _regrouped(batches(), batch_rows)
        # The shards of a Parquet table were never a spreadsheet, and may be thousands.
        may_have_total = not (source.columnar and source.file.is_shard)
        numeric = [field for field in fields if field.kind is Kind.NUMBER and may_have_total]
        yield from source.file.watched(refusing_totals(frames, numeric))
    except RowError as error:
        raise InputError(f"{source.locate(error.row)}: {error.problem}") from None


class _Converter:
    """From a source's cells, by position, to the values of fields, which may be derived."""

    def __init__(self, source: Source, fields: Sequence[Field]) -> None:
        self.source = source
        derived = source.shaping.derived
        self.columns = {
            each.alias: derived.get(folded(each.column)) or source.require(each.column) for each in fields
        }
        as_number = [
            (self.columns[field.alias], field.kind is Kind.NUMBER and not field.positive) for field in fields
        ]
        expressions = [
            *source.shaping.filters,
            *(each for each, _ in as_number if isinstance(each, Expression)),
        ]
        as_number += [
            (each.column, each.dtype == pl.Float64) for one in expressions for each in one.own_columns()
        ]
        self.as_number = [
            (source.header.index(name), is_number) for name, is_number in as_number if name in source.header
        ]

    def selection(self, only_with: str | None, batch_rows: int) -> Selection:
        positions, needed = {position for position, _ in self.as_number}, self.columns.get(only_with or "")
        return Selection(
            positions=sorted(positions),
            batch_rows=batch_rows,
            numeric=frozenset(
                positions - {position for position, is_number in self.as_number if not is_number}
            ),
            not_null=self.source.header.index(needed) if needed in self.source.header else None,
        )

    def typed(self, cells: pl.DataFrame, field: Field) -> pl.Series:
        return self._typed(cells, self.columns[field.alias], field, field.alias == LABEL)

    def evaluated(self, cells: pl.DataFrame, expression: Expression) -> pl.Series:
        return expression.evaluate([self._operand(cells, each) for each in expression.operands], cells.height)

    def _derived(self, cells: pl.DataFrame, expression: Expression, is_label: bool) -> pl.Series:
        """An unlabeled row stays unlabeled, whatever an ELSE says."""
        operands = [self._operand(cells, each, is_label) for each in expression.operands]
        values, fills = expression.evaluate(operands, cells.height), expression.mentions(FILLS_GAPS)
        if expression.mentions(TESTS_FOR_GAPS) or (fills and not is_label):
            return values
        if operands and all(each.has_nulls() for each in operands):
            values = values.clone().scatter(
                reduce(and_, (each.is_null() for each in operands)).arg_true(), None
            )
        if is_label and not fills:
            self._refuse_made_up(expression, operands, values, cells[ROW])
        return values

    def _refuse_made_up(
        self, expression: Expression, operands: list[pl.Series], labels: pl.Series, rows: pl.Series
    ) -> None:
        """A label that rests on only some of its operands."""
        for (column, *_), own in zip(expression.operands, operands, strict=True):
            if len(made_up := rows.filter(own.is_null() & labels.is_not_null())):
                name, row = column if isinstance(column, str) else "COLUMN", made_up[0]
                raise expression.refusal(
                    f"it gives a label at {self.source.locate(row)}, where {quoted(name)} is missing. To "
                    f"leave such rows unlabeled, write CASE WHEN {name} IS NOT NULL THEN ... END; to keep "
                    "them, say what a gap means with IS NULL or COALESCE"
                )

    def _cells(self, cells: pl.DataFrame, column: str | Expression, is_label: bool = False) -> pl.Series:
        source = self.source
        if isinstance(column, Expression):
            if column.sql is None:
                return self._cells(cells, column.operands[0].column, is_label)
            return self._derived(cells, column, is_label)
        if column == ROW or column in source.header:
            return cells[ROW if column not in source.header else str(source.header.index(column))]
        return pl.repeat(source.file.constants[column], cells.height, dtype=pl.String, eager=True)

    def _operand(self, cells: pl.DataFrame, operand: Operand, is_label: bool = False) -> pl.Series:
        name = operand.column if isinstance(operand.column, str) else operand.column.text
        if operand.dtype in (pl.String, pl.Datetime):
            kind = Kind.CLASS if operand.has_missing_words or operand.dtype == pl.Datetime else Kind.KEY
            keys = canonical(self._typed(cells, operand.column, Field("operand", name, kind), is_label))
            with self._locating(cells[ROW], name):
                return keys if operand.dtype == pl.String else to_times(keys)
        numbers = self._typed(cells, operand.column, Field("operand", name, Kind.NUMBER), is_label)
        if operand.dtype == pl.Boolean:
            return numbers.cast(pl.Boolean)
        # As it is stored, or its 0.1 would not equal 0.1.
        is_single = isinstance(operand.column, str) and self._cells(cells, name).dtype == pl.Float32
        return numbers.cast(pl.Float32) if is_single else numbers

    def _typed(
        self, cells: pl.DataFrame, column: str | Expression, field: Field, is_label: bool
    ) -> pl.Series:
        source, values, rows = self.source, self._cells(cells, column, is_label), cells[ROW]
        has_lists = field.kind in (Kind.NUMBER, Kind.CLASS) and values.count() and holds_lists(values)
        if has_lists and (how := source.shaping.combine):
            owners, values = elements(values)
            rows = rows.gather(owners)
        with self._locating(rows, column if isinstance(column, str) else field.column, field.kind):
            if has_lists and not how:
                raise RowError(are_lists(values).arg_true()[0], A_LIST)
            position = source.header.index(column) if column in source.header else None
            values = _typed(values, field, source, position)
        if has_lists and how:
            frame = pl.DataFrame({field.alias: values, ROW: rows})
            # A look at what a column holds needs no vote.
            voted = [] if field.alias == PROBE else [field]
            frame = combined_rows(frame, [ROW], voted, how, lambda tied: source.locate(tied[ROW][0]))
            values = frame[field.alias]
        return values.alias(field.alias)

    @contextmanager
    def _locating(self, rows: pl.Series, name: str, kind: Kind | None = None) -> Iterator[None]:
        """Put the place to a fault in a column's cells."""
        try:
            yield
        except RowError as error:
            problem = error.problem
            if kind is Kind.NUMBER and self.source.find(name + CODE):
                problem = f"it has value labels. Its numbers are in {quoted(name + CODE)}."
            raise InputError(
                f"{self.source.locate(rows[error.row])}, column {quoted(name)}: {problem}"
            ) from None


def _typed(cells: pl.Series, field: Field, source: Source, position: int | None) -> pl.Series:
    if field.kind is Kind.VERBATIM:
        return as_text(cells) if has_infinite_dates(cells) else cells
    if not field.alias.startswith(ID_ALIAS):
        cells = source.shaping.without_missing_values(cells)
    if field.kind is Kind.NUMBER and field.positive is None:
        return to_numbers(cells, decimal_comma=position in source.decimal_commas, remedy=field.remedy)
    if source.has_comma_locale and cells.dtype == pl.String:
        cells = with_decimal_points(cells)
    keys = to_keys(cells, missing_words=field.kind is not Kind.KEY)
    return keys if field.positive is None else _as_share(keys, field.positive)


def _as_share(keys: pl.Series, positive: str) -> pl.Series:
    """Words that are to be averaged."""
    numbers = by_meaning(keys, {meaning(positive): 1.0}, otherwise=0.0)
    if len(others := sorted(set(map(meaning, canonical(keys.filter(numbers == 0).unique()))))) > 1:
        raise RowError(
            (numbers == 0).arg_true()[0],
            f"beside {quoted(positive)} it has both {quoted(others[0])} and {quoted(others[1])}. "
            f"{THIRD_VALUE}",
        )
    return numbers


def _without_repeats(source: Source, fields: Sequence[Field], only_with: str | None) -> pl.DataFrame:
    """The rows of an id may lie anywhere in the file, so all are held."""
    assert source.shaping.combine
    ids = [Field(f"{ID_ALIAS} {at}", name, Kind.KEY) for at, name in enumerate(source.shaping.repeated_id)]
    rows = pl.concat(read(source.reshaped(repeated_id=()), [*fields, *ids]))
    keys = [each.alias for each in ids]
    rows = rows.with_columns(canonical(rows[key]) for key in keys)
    found = combined_rows(
        rows, keys, fields, source.shaping.combine, lambda tied: source.locate(tied[ROW][0])
    )
    return found.drop(keys).drop_nulls(only_with or [])


def _regrouped(frames: Iterator[pl.DataFrame], batch_rows: int) -> Iterator[pl.DataFrame]:
    """Join small frames and divide large ones."""
    held: list[pl.DataFrame] = []
    rows, size = 0, 0.0
    for frame in frames:
        for piece in frame.iter_slices(batch_rows):
            if rows + piece.height > batch_rows or size > MAX_BATCH_BYTES:
                yield pl.concat(held, rechunk=True)
                held, rows, size = [], 0, 0.0
            held.append(piece)
            rows += piece.height
            size += piece.estimated_size()
    if held:
        yield pl.concat(held, rechunk=True)
