"""Values that a column must not hold, refused with their place in the file."""

from dataclasses import dataclass
from math import inf, nextafter

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.reading.files import ROW, Field, Kind, Source, canonical
from ppi_cli.reading.layout import Layout


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    # Completes "…, but", and ends with the remedy.
    rule: str


@dataclass(frozen=True)
class Allowed:
    """What a command accepts."""

    label: Range | None = None
    predictions: Range | None = None
    classes: bool = False


WEIGHTS = Range(0, inf, "a weight cannot be negative.")
PROBABILITIES = Range(
    nextafter(0, 1),
    1,
    "a chance of being labeled lies above 0 and at most at 1. Was it rounded, or is it a percentage?",
)


def check_ranges(frame: pl.DataFrame, source: Source, layout: Layout, allowed: Allowed) -> None:
    ranges = [(layout.label, allowed.label), (layout.weight, WEIGHTS), (layout.probability, PROBABILITIES)]
    for field, limits in (*ranges, *((field, allowed.predictions) for field in layout.predictions)):
        if field and limits and field.kind is Kind.NUMBER and field.alias in frame:
            outside = ~frame[field.alias].is_between(limits.low, limits.high)
            if outside.any():
                refuse_first(frame.filter(outside), source, field, limits.rule)


def refuse_first(rows: pl.DataFrame, source: Source, field: Field, rule: str) -> None:
    value = canonical(rows[field.alias][:1])[0]
    raise InputError(f"{source.locate(rows[ROW][0])}: column '{field.column}' holds '{value}', but {rule}")
