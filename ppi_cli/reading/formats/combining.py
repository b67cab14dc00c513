"""With --combine: one value from several raters or samples, in rows that share an id or in a list."""

from collections.abc import Callable, Sequence

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.reading.formats.source import Field, Kind, quoted
from ppi_cli.reading.formats.values import canonical
from ppi_cli.request import Combine

# As JSON and Python write one. [UNK] is a word.
LIST = r"""^\[\s*(?:["'\[0-9.+-]|(?i:true|false|null|none|nan)|\]).*$"""
# As judges are told to give a verdict: [[A]], [[8]].
VERDICT = r"^\[\[[^,\[\]]*\]\]$"
OWNER = "__owner__"


def are_lists(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.str.contains(LIST) & ~cells.str.contains(VERDICT)
    return cells.is_not_null()


def holds_lists(cells: pl.Series) -> bool:
    if cells.dtype == pl.String:
        return cells.str.starts_with("[").any() and are_lists(cells).any()
    return isinstance(cells.dtype, pl.List | pl.Array)


def elements(cells: pl.Series) -> pl.DataFrame:
    """Each with the index of its cell as `OWNER`. A cell that is no list is its own only element."""
    lists = cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells
    if cells.dtype == pl.String:
        inside = cells.str.strip_chars().str.strip_prefix("[").str.strip_suffix("]").str.split(",")
        lists = inside.list.eval(pl.element().str.strip_chars(" \"'").replace("None", None))
    return lists.to_frame("value").with_row_index(OWNER).explode("value", empty_as_null=True, keep_nulls=True)


def combined_rows(
    rows: pl.DataFrame,
    keys: Sequence[str],
    fields: Sequence[Field],
    how: Combine,
    locate: Callable[[pl.DataFrame], str],
) -> pl.DataFrame:
    """One row for each key. Columns that are not among the `fields` keep their first value.

    Words have no mean, so they take their majority, and under `mean` a tie is missing.
    """
    fields = [field for field in fields if field.alias not in keys and field.kind is not Kind.VERBATIM]
    rows = rows.with_columns(canonical(rows[each.alias]) for each in fields if each.kind is not Kind.NUMBER)

    def candidates(field: Field) -> pl.Expr:
        values = pl.col(field.alias).drop_nulls()
        if field.kind is Kind.KEY:
            return values.unique()
        return values.mean().implode() if field.kind is Kind.NUMBER and how is Combine.MEAN else values.mode()

    others = pl.exclude(*keys, *(field.alias for field in fields)).first()
    found = rows.group_by(keys, maintain_order=True).agg(others, *map(candidates, fields))
    for field in fields:
        is_tied = found[field.alias].list.len() > 1
        if is_tied.any() and (how is Combine.MAJORITY or field.kind is Kind.KEY):
            tied = found.filter(is_tied)
            values = " and ".join(map(quoted, canonical(tied[field.alias][0].sort()[:2])))
            problem = (
                f"rows of one id have {values}, so they cannot be combined. Add the column to --id."
                if field.kind is Kind.KEY
                else f"the majority is tied between {values}. Add a rating, or use --combine mean."
            )
            raise InputError(f"{locate(tied)}, column {quoted(field.column)}: {problem}")
        found = found.with_columns(
            pl.when(~is_tied).then(pl.col(field.alias).list.first()).alias(field.alias)
        )
    return found.select(rows.columns)
