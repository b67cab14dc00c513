"""Rows that are not independent as they stand: an item's epochs or ratings, and systems side by side."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.keys import NO_KEYS
from ppi_cli.reading.expressions import derive, operand_of
from ppi_cli.reading.formats import ROW, Source, leading_values, read
from ppi_cli.reading.formats.json_lines import JsonLinesSource
from ppi_cli.reading.formats.shaping import Expression, Operand
from ppi_cli.reading.identity import joint_fingerprints
from ppi_cli.reading.roles import key_fields
from ppi_cli.request import Columns, SideBySide, refuse_if

# In the logs of Inspect and of lm-evaluation-harness: the item, and what tells its rows apart.
REPEATED_BY = {"id": "epoch", "doc_id": "filter"}


def settle_repeats(sources: Sequence[Source], ids: tuple[str, ...]) -> None:
    """With --combine, mark the files in which rows share an id. A log's own id needs no --id."""
    for source in sources:
        names = ids or tuple(_item(source))
        if source.shaping.combine and names and all(map(source.find, names)) and _has_repeats(source, names):
            source.shaping = replace(source.shaping, repeated_id=names)


def refuse_repeated_items(sources: Sequence[Source], columns: Columns) -> None:
    for source in () if columns.cluster else sources:
        for item in _item(source):
            keys = [name for name in columns.cell_keys if source.find(name)]
            refuse_if(
                _has_repeats(source, (item, *keys)),
                f"{source.name} has a row for each '{REPEATED_BY[item]}' of one '{item}', and those are not "
                f"independent. Keep one with --where, average them with --combine mean, or pass "
                f"--cluster {item}{f' with --id {item},{REPEATED_BY[item]}' * bool(columns.id)}.",
            )


def refuse_idle_combine(sources: Sequence[Source], columns: Columns) -> None:
    """Raters' rows that nothing joins would pass for independent labels."""
    if not sources[0].shaping.combine or columns.id or any(map(_item, sources)):
        return
    try:
        for name in (columns.label, *columns.predictions):
            leading_values([source.reshaped(combine=None) for source in sources], name)
    except InputError:
        return  # a list, or a fault that reading will name
    raise InputError("--combine finds no lists. To combine rows, name the column that they share with --id.")


def _item(source: Source) -> list[str]:
    """The column of a log's items, if this is a log."""
    header = set(source.header) if isinstance(source, JsonLinesSource) else set()
    return [item for item, repeat in REPEATED_BY.items() if {item, repeat} <= header][:1]


def _has_repeats(source: Source, names: Sequence[str]) -> bool:
    fields = key_fields("id", names)
    frames = (frame.drop_nulls() for frame in read(source, fields))
    keys = np.concatenate(
        [NO_KEYS, *(joint_fingerprints([frame[each.alias] for each in fields]) for frame in frames)]
    )
    return len(np.unique(keys)) < len(keys)


def stacked(sources: Sequence[Source], wide: SideBySide, ids: tuple[str, ...], first: int) -> list[Source]:
    """Each file once for every system, with that system's columns under common names.

    Rows are paired by their id or else by their place; the files are numbered from `first`.
    """
    copies = []
    for number, source in enumerate(sources, start=first):
        for system, own in wide.systems.items():
            copies.append(each := copy(source))
            derive(each, wide.between, Expression("", f"'{system.replace("'", "''")}'", ()))
            for name, column in own.items():
                if source.find(column):
                    alias = Expression("", None, (Operand(operand_of(source, column), pl.String),))
                    derive(each, name, alias)
            operands = tuple(Operand(operand_of(source, name), pl.String, False) for name in ids)
            by_id = f"concat_ws('|', {', '.join(f'c{at}' for at in range(len(ids)))})"
            by_place = Expression("", f"CAST(c0 AS BIGINT) + {number << 40}", (Operand(ROW, pl.Float64),))
            derive(each, wide.pair, Expression("", by_id, operands) if ids else by_place)
    return copies
