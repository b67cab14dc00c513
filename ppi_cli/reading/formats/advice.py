"""What to say when a file lacks a column that was named."""

import difflib
import re
from collections.abc import Iterable

import polars as pl

from ppi_cli.reading.formats.source import TITLE_ROWS, UNNAMED, Source, folded, quoted

LISTED_COLUMNS, MOST_PROBED, SHORT_TEXT = 20, 1_000, 30


def advice_on(source: Source, name: str) -> str:
    for row, cells in source.leading_rows()[:TITLE_ROWS]:
        # A header has no numbers, or is wider than the title above it.
        is_full = len(cells) == len(source.header) and not source.header[-1].startswith(UNNAMED)
        is_data = is_full and any(re.fullmatch(r"[-+.0-9]+", cell.strip()) for cell in cells)
        if folded(name) in map(folded, cells) and not is_data:
            return (
                f"The name appears lower down ({source.locate(row)}); "
                f"if that is the header, pass --skip-rows {row - 1}."
            )
    if (parts := re.split(r"\s*[,:*+]\s*", name))[1:] and all(part and source.find(part) for part in parts):
        return f"It has {' and '.join(map(quoted, parts))}, but only one column can be named here."
    names = tuple(dict.fromkeys((*source.columns, *source.leaves, *source.shaping.derived)))
    likely = _likely_columns(source) if len(names) > LISTED_COLUMNS else ()
    shown = (likely or names)[:LISTED_COLUMNS]
    suggestion = f"Did you mean {quoted(near)}? " if (near := nearest(name, names)) else ""
    listed = ", ".join(map(quoted, shown)) or "none"
    more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    return f"{suggestion}Its {'likeliest ' if likely else ''}columns are {listed}{more}."


def _likely_columns(source: Source) -> tuple[str, ...]:
    """Of a nested file: numbers and short text, with those that differ from row to row first."""
    if not any("." in name for name in source.leaves):
        return ()
    leaves = [name for name in source.leaves[:MOST_PROBED] if source.find_own(name)]
    cells, found = source.leading_cells(TITLE_ROWS), {}
    for name in leaves:
        values = cells.get_column(str(source.header.index(name)), default=pl.Series()).drop_nulls()
        if len(values) and not values.dtype.is_nested() and values.dtype != pl.Binary:
            text = values.cast(pl.String, strict=False)
            if (text.str.len_chars() <= SHORT_TEXT).all() and not text.str.contains(r"^[\[{]").any():
                found[name] = values.n_unique() == 1, name.count(".")
    return tuple(sorted(found, key=found.__getitem__))


def nearest(name: str, columns: Iterable[str]) -> str | None:
    """The column that `name` may be a slip for."""
    spellings = {folded(column): column for column in columns}
    return next((spellings[match] for match in difflib.get_close_matches(folded(name), spellings, n=1)), None)
