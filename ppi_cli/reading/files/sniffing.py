"""What a column holds, judged from leading rows."""

from collections.abc import Sequence
from itertools import islice

import polars as pl

from ppi_cli.reading.files.batches import read
from ppi_cli.reading.files.fields import Field, Kind
from ppi_cli.reading.files.keys import canonical
from ppi_cli.reading.files.numbers import TRUTH_WORDS, looks_numeric
from ppi_cli.reading.files.source import Source

LEADING_SOURCES = 4
BATCH_ROWS = 2_048
LEADING_BATCHES = 64
ENOUGH_VALUES = 200


def sniff(sources: Sequence[Source], column: str) -> Kind | None:
    """NUMBER or KEY, or None if no value was seen.

    A column that is mostly numbers is NUMBER, so that reading it names the odd cell.
    """
    values = _leading(sources, column)
    if values.is_empty():
        return None
    numeric = looks_numeric(values)
    if (numeric | values.str.to_lowercase().is_in(list(TRUTH_WORDS))).all():
        return Kind.NUMBER
    return Kind.NUMBER if 2 * numeric.sum() > len(values) else Kind.KEY


def leading_values(sources: Sequence[Source], column: str) -> list[str]:
    """The distinct values among those that `sniff` sees, in order of appearance."""
    return _leading(sources, column).unique(maintain_order=True).to_list()


def _leading(sources: Sequence[Source], column: str) -> pl.Series:
    holders = islice((source for source in sources if source.find(column) is not None), LEADING_SOURCES)
    return pl.concat([pl.Series([], dtype=pl.String), *(_first_values(source, column) for source in holders)])


def _first_values(source: Source, column: str) -> pl.Series:
    """Labels may be sparse, so the search goes on until there are enough values to judge by."""
    values = pl.Series([], dtype=pl.String)
    batches = read(source, [Field("value", column, Kind.CLASS)], batch_rows=BATCH_ROWS)
    for batch in islice(batches, LEADING_BATCHES):
        values.append(canonical(batch["value"].drop_nulls()))
        if len(values) >= ENOUGH_VALUES:
            break
    return values
