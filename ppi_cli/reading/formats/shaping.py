"""What is done to a file's rows as they are read: filters, derived columns, and more missing values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.request import Combine

parsed = cache(pl.sql_expr)


class Operand(NamedTuple):
    """A column that an expression reads."""

    # One of the file's own, by name, or an earlier expression.
    column: str | Expression
    # Float64, Boolean, Datetime or String.
    dtype: type[pl.DataType]
    # Whether text such as NA is missing.
    has_missing_words: bool = True


@dataclass(frozen=True)
class Expression:
    # As the user gave it, with its flag.
    text: str
    # Its operands are called c0, c1, and so on. Without any SQL, it is another name for its one operand.
    sql: str | None
    operands: tuple[Operand, ...]

    def own_columns(self) -> Iterator[Operand]:
        """Those of the file that it reads, through earlier expressions too."""
        for each in self.operands:
            yield from [each] if isinstance(each.column, str) else each.column.own_columns()

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern, re.sub("'[^']*'", "", self.sql or ""), re.IGNORECASE) is not None

    def evaluate(self, operands: Sequence[pl.Series], n_rows: int) -> pl.Series:
        # The row numbers give a constant its length.
        frame = pl.DataFrame({f"c{at}": values for at, values in enumerate(operands)})
        frame = frame if operands else pl.select(row=pl.int_range(n_rows))
        try:
            values = frame.with_columns(value=parsed(self.sql or "c0"))["value"]
        except pl.exceptions.PolarsError as error:
            raise self.refusal(error) from None
        return values.cast(pl.Float64) if values.dtype.is_decimal() else values

    def refusal(self, cause: object) -> InputError:
        reason = str(cause).partition("\n")[0].rstrip(".")
        for at, (column, *_) in enumerate(self.operands):
            reason = reason.replace(f"c{at}", column if isinstance(column, str) else "a derived column")
        if self.mentions(r"\b(?:date|datediff|date_part|extract|strftime|timestamp)\b"):
            reason += (
                ". Dates such as 2024-02-01 need no conversion: compare them with text or, in an expression "
                "of its own, write b - a for the days between two, or EXTRACT(YEAR FROM a)"
            )
        return InputError(f"{self.text}: {reason}.")


@dataclass(frozen=True, eq=False)
class Shaping:
    # By folded name.
    derived: Mapping[str, Expression] = field(default_factory=dict)
    filters: tuple[Expression, ...] = ()
    # In lower case.
    missing_values: tuple[str, ...] = ()
    combine: Combine | None = None
    # The columns of an id that several of the file's rows share, and which are to become one row.
    repeated_id: tuple[str, ...] = ()

    def without_missing_values(self, cells: pl.Series) -> pl.Series:
        """A number matches however it is spelled, so that -99 is -99.0 too."""
        if not self.missing_values or cells.dtype.is_nested() or cells.dtype in (pl.Null, pl.Binary):
            return cells
        listed = pl.Series(self.missing_values)
        numbers = listed.cast(pl.Float64, strict=False).drop_nulls()
        if cells.dtype.is_numeric():
            dtype = pl.Float32 if cells.dtype == pl.Float32 else pl.Float64
            is_missing = cells.cast(dtype).is_in(numbers.cast(dtype).implode())
        else:
            text = cells.cast(pl.String).str.strip_chars()
            is_missing = text.str.to_lowercase().is_in(listed.implode())
            if len(numbers):
                is_missing |= text.cast(pl.Float64, strict=False).is_in(numbers.implode()).fill_null(False)
        return cells.clone().scatter(is_missing.arg_true(), None) if is_missing.any() else cells
