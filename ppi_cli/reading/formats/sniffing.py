"""What the leading values of a column say of it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import polars as pl

from ppi_cli.reading.formats.batches import PROBE, read
from ppi_cli.reading.formats.source import Field, Kind, Source
from ppi_cli.reading.formats.values import TRUTH_WORDS, as_text, canonical, looks_numeric

# How far they are sought.
LEADING_SOURCES, LEADING_BATCHES, LEADING_BATCH_ROWS = 4, 64, 2_048
ENOUGH_VALUES = 200


def sniff(sources: Sequence[Source], column: str) -> Kind | None:
    """NUMBER or KEY, or None if no value was seen.

    A column that is mostly numbers is NUMBER, so that reading it names the odd cell.
    """
    found = [values for values in _leading(sources, column) if len(values)]
    if not found:
        return None
    if all(
        values.dtype.is_numeric() or as_text(values).cast(pl.Float64, strict=False).count() == len(values)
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


def _spelled(found: Iterable[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series([], dtype=pl.String), *map(canonical, found)])


def _leading(sources: Sequence[Source], column: str) -> Iterator[pl.Series]:
    for source in islice((source for source in sources if source.find(column) is not None), LEADING_SOURCES):
        if (key := (column, source.shaping)) not in source.seen:
            source.seen[key] = list(_first_values(source.reshaped(repeated_id=()), column))
        yield from source.seen[key]


def _first_values(source: Source, column: str) -> Iterator[pl.Series]:
    """Labels may be sparse, so the search goes on until there are enough values to judge by."""
    batches, n_values = read(source, [Field(PROBE, column, Kind.CLASS)], batch_rows=LEADING_BATCH_ROWS), 0
    for batch in islice(batches, LEADING_BATCHES):
        yield (values := batch[PROBE].drop_nulls())
        if (n_values := n_values + len(values)) >= ENOUGH_VALUES:
            return
