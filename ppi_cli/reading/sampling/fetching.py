"""The second pass over a pool: the chosen rows, with all their columns."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ppi_cli.inference.arrays import Floats, Ints
from ppi_cli.reading.files import ROW, Field, Kind, Source, fingerprints
from ppi_cli.reading.files.numbers import with_decimal_points
from ppi_cli.reading.files.source import folded
from ppi_cli.reading.identity import IdSet
from ppi_cli.reading.sampling.candidates import Candidates
from ppi_cli.reading.sampling.cells import as_one_type
from ppi_cli.reading.sampling.storage import Numbering
from ppi_cli.reading.tally import Tally

# The Arrow format from before strings could share a buffer.
COPYING = pl.CompatLevel.oldest()


@dataclass(frozen=True)
class Chosen:
    """The rows in the order of the draw, with those of a cluster together."""

    # By name; a series itself cannot be called * or ^a$, which Polars reads as patterns.
    columns: dict[str, pl.Series]
    chances: Floats
    # Whether the files held everything as text, so that types are still to be told.
    is_text: bool
    # Where each row is: its file, and its `ROW` there.
    places: list[tuple[Source, int]]


def fetch(pool: Candidates, drawn: Ints, chances: Floats, clusters: Numbering) -> Chosen:
    """The rows of the units that were drawn, by the numbers that the survey gave them."""
    by_unit = np.argsort(drawn)
    units = drawn[by_unit]
    wanted = IdSet(clusters.keys(units)) if pool.cluster else None
    names: dict[str, str] = {}
    pieces: list[dict[str, pl.Series]] = []
    found: list[Ints] = []
    places: list[tuple[Source, int]] = []
    start = 0
    for source in pool.sources:
        names = _names(source, names)
        fields = [Field(f"cell{index}", name, Kind.VERBATIM) for index, name in enumerate(source.columns)]
        numbers = _comma_numbers(pool, source)
        for frame in pool.frames(source, fields):
            rows = pool.complete(pool.unlabeled(frame), source, Tally())
            if pool.cluster and wanted:
                keys = fingerprints(rows[pool.cluster.alias])
                positions: Ints = np.flatnonzero(wanted.holds(keys))
                found.append(clusters.find(keys[positions]))
            else:
                found.append(units[slice(*np.searchsorted(units, [start, start + len(rows)]))])
                positions = found[-1] - start
            start += len(rows)
            if len(positions):
                places += [(source, row) for row in rows[ROW].gather(positions)]
                pieces.append(
                    {
                        names[field.column]: _taken(rows[field.alias], positions, index in numbers)
                        for index, field in enumerate(fields)
                    }
                )
    place = by_unit[np.searchsorted(units, np.concatenate(found))]
    order = np.argsort(place, kind="stable")
    columns = {name: _joined(pieces, name).gather(order) for name in dict.fromkeys(names.values())}
    is_text = not all(source.columnar for source in pool.sources)
    return Chosen(columns, chances[place[order]], is_text, [places[index] for index in order])


def _names(source: Source, known: dict[str, str]) -> dict[str, str]:
    """Each column's name in the sheet: that of an earlier file, where the two differ only by case."""
    others = {folded(name): name for name in known.values() if name not in source.columns}
    return known | {name: others.pop(folded(name), name) for name in source.columns if name not in known}


def _comma_numbers(pool: Candidates, source: Source) -> set[int]:
    """The columns in which 1,5 is known to be a number. In any other it may be a list, and stays as it is."""
    prediction = pool.prediction if pool.prediction and pool.prediction.kind is Kind.NUMBER else None
    name = source.find(prediction.column) if prediction else None
    return {
        position
        for position, column in enumerate(source.header)
        if source.has_comma_locale or (column == name and position in source.decimal_commas)
    }


def _taken(cells: pl.Series, positions: Ints, decimal_comma: bool) -> pl.Series:
    cells = cells.gather(positions)
    if not cells.dtype.is_numeric():
        # Gathered text points into its batch, and would keep all of it in memory.
        copy = cells.to_frame().write_ipc_stream(None, compat_level=COPYING).getvalue()
        cells = pl.read_ipc_stream(copy).to_series()
    return with_decimal_points(cells) if decimal_comma else cells


def _joined(pieces: list[dict[str, pl.Series]], name: str) -> pl.Series:
    lengths = (len(next(iter(piece.values()))) for piece in pieces)
    parts = [
        piece[name] if name in piece else pl.repeat(None, length, eager=True)
        for piece, length in zip(pieces, lengths, strict=True)
    ]
    return as_one_type(parts)
