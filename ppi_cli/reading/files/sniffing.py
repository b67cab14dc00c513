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
    found = [values for values in _leading(sources, column) if len(values)]
    if not found:
        return None
    if all(
        values.dtype.is_numeric()
        or values.cast(pl.String).cast(pl.Float64, strict=False).count() == len(values)
        for values in found
    ):
        return Kind.NUMBER
    values = _spelled(found)
    numeric = looks_numeric(values)
    if (numeric | values.str.to_lowercase().is_in(list(TRUTH_WORDS))).all():
        return Kind.NUMBER
    return Kind.NUMBER if 2 * numeric.sum() > len(values) else Kind.KEY


def leading_values(sources: Sequence[Source], column: str) -> list[str]:
    """The distinct values among those that `sniff` sees, in order of appearance."""
    return _spelled(_leading(sources, column)).unique(maintain_order=True).to_list()


def _spelled(found: Sequence[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series([], dtype=pl.String), *map(canonical, found)])


def _leading(sources: Sequence[Source], column: str) -> list[pl.Series]:
    """Labels may be sparse, so in each file the search goes on until there are enough values to judge by."""
    found = []
    for source in islice((source for source in sources if source.find(column) is not None), LEADING_SOURCES):
        n_values = 0
        for batch in islice(
            read(source, [Field("value", column, Kind.CLASS)], batch_rows=BATCH_ROWS), LEADING_BATCHES
        ):
            found.append(batch["value"].drop_nulls())
            if (n_values := n_values + len(found[-1])) >= ENOUGH_VALUES:
                break
    return found
