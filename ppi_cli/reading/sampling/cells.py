"""A sheet's cells, as the format that it is written in needs them."""

import json
from collections.abc import Sequence

import polars as pl

from ppi_cli.formulas import FORMULA_START, SIGNED_NUMBER
from ppi_cli.reading.files.numbers import as_text

# Only spellings that a number gives back: no leading zeros, and no more digits than a float holds.
INTEGER = r"^(?:0|-?[1-9][0-9]{0,14})$"
FRACTION = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,24})?(?:[eE][+-][0-9]{1,2})?$"
TRUTH = r"^(?:true|false)$"


def text_of(cells: pl.Series) -> pl.Series:
    """Lists and records become JSON, and bytes hexadecimal."""
    if cells.dtype.is_nested():
        texts = [
            None if cell is None else json.dumps(cell, ensure_ascii=False, default=_spelled)
            for cell in cells.to_list()
        ]
        return pl.Series(cells.name, texts, dtype=pl.String)
    try:
        return as_text(cells)
    except pl.exceptions.ComputeError:
        return cells.bin.encode("hex")


def _spelled(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def as_one_type(parts: Sequence[pl.Series]) -> pl.Series:
    """The parts end to end; as text if their files disagree on the type, since text loses nothing."""
    types = {part.dtype for part in parts if part.count()} or {parts[0].dtype}
    if len(types) > 1:
        return pl.concat([text_of(part) for part in parts])
    (dtype,) = types
    return pl.concat([part if part.count() else pl.Series([None] * len(part), dtype=dtype) for part in parts])


def typed(cells: pl.Series) -> pl.Series:
    """Text as numbers or truth values, if every cell is one."""
    if cells.dtype != pl.String or not cells.count():
        return cells
    for pattern, dtype in ((INTEGER, pl.Int64), (FRACTION, pl.Float64)):
        if cells.str.contains(pattern).all():
            return cells.cast(dtype)
    return cells == "true" if cells.str.contains(TRUTH).all() else cells


def for_json(cells: pl.Series) -> pl.Series:
    """JSON has no bytes, at any depth."""
    return text_of(cells) if _holds_bytes(cells.dtype) else cells


def _holds_bytes(dtype: object) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_holds_bytes(field.dtype) for field in dtype.fields)
    return _holds_bytes(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else dtype == pl.Binary


def defused(text: pl.Series) -> pl.Series:
    """The text, behind an apostrophe where a spreadsheet would run it as a formula."""
    runs = text.str.contains(f"^{FORMULA_START.pattern}") & ~text.str.contains(f"^{SIGNED_NUMBER.pattern}$")
    return ("'" + text).zip_with(runs.fill_null(False), text)
