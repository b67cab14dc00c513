"""The verdicts of battles as scores for the first side, whichever way a file spells or orders them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.diagnostics import listed
from ppi_cli.reading.expressions import derive, operand_of
from ppi_cli.reading.formats import ROW, Field, Source, canonical, leading_values
from ppi_cli.reading.formats.shaping import Expression, Operand
from ppi_cli.reading.formats.source import folded
from ppi_cli.reading.kinds import VERDICTS_REMEDY
from ppi_cli.reading.roles import Layout
from ppi_cli.request import Columns, refuse_if

# The last two are those of MT-Bench and Arena-Hard.
TIE = r"^(tie|draw|both|neither)([^a-z]|$)|^\[\[c\]\]$|^(\[\[)?a=b(\]\])?$"
OWN_SIDES = "own first side", "own second side"


def score_verdicts(columns: Columns, sources: Sequence[Source]) -> None:
    """A verdict that names the winner, its side or a tie becomes 1, 0 or ½."""
    first, second = columns.sides
    of_sides = [_words_for(first, second, "first"), _words_for(second, first, "second")]
    for name in (columns.label, *columns.predictions):
        seen = leading_values(sources, name)
        if not _read_as_numbers(name, seen, of_sides, columns, sources):
            _read_as_words(name, seen, of_sides, columns, sources)


def _read_as_numbers(
    name: str, seen: list[str], of_sides: list[set[str]], columns: Columns, sources: Sequence[Source]
) -> bool:
    """If they lie from 0 to 1 or, as in AlpacaEval, from 1 to 2."""
    scores = pl.Series(seen, dtype=pl.String).cast(pl.Float64, strict=False).fill_null(-1)
    if scores.is_between(0, 1).all():
        is_derived = any(folded(name) in source.shaping.derived for source in sources)
        refuse_if(
            "0" in of_sides[0] and {"0", "1"} >= set(seen) and not is_derived,
            f"In '{name}', 1 could mean that the first side won, or {columns.sides[1]}. Say which: "
            f"--with '{name}={name}' for the first, or --with '{name}=1 - {name}'.",
        )
        return True
    is_label, is_numbered = name == columns.label, "1" in of_sides[0] and "2" in of_sides[1]
    refuse_if(
        is_label and is_numbered and {"0", "2"} <= set(seen),
        f"In '{name}', 2 names a side, so 0 could be a tie, no verdict or a loss. Say which with "
        f"--na-values 0, or --with '{name}=CASE {name} WHEN 1 THEN 1 WHEN 2 THEN 0 ELSE 0.5 END'.",
    )
    # A prediction is only a hint, so it needs no sides of those names.
    if (is_label and not is_numbered) or not scores.is_between(1, 2).all():
        return False
    for source in (source for source in sources if source.find(name)):
        derive(source, name, Expression(name, "2 - c0", (Operand(operand_of(source, name), pl.Float64),)))
    return True


def _read_as_words(
    name: str, seen: list[str], of_sides: list[set[str]], columns: Columns, sources: Sequence[Source]
) -> None:
    """One reading holds for the whole column, since a player may be called A."""
    side_words, players = set.union(*of_sides), {*leading_values(sources, side) for side in columns.sides}
    names_sides = all(word.lower() in side_words or re.match(TIE, word.lower()) for word in seen)
    refuse_if(
        names_sides and {player.lower() for player in players} <= side_words,
        f"In '{name}', {listed(sorted(players))} could be players or sides. Recode it with --with.",
    )
    for source in (source for source in sources if source.find(name)):
        sides = columns.sides if not names_sides and all(map(source.find, columns.sides)) else ()
        operands = (Operand(operand_of(source, each), pl.String, each == name) for each in (name, *sides))
        sql = _scoring(of_sides, has_players=bool(sides), is_label=name == columns.label)
        derive(source, name, Expression(name, sql, tuple(operands)))
    refuse_if(
        set(leading_values(sources, name)) <= {"0.5"},
        f"'{name}' names no winner: it holds {listed(seen)}. {VERDICTS_REMEDY}",
    )


def _words_for(side: str, other: str, place: str) -> set[str]:
    """Those that say that it won: for model_a, also A, A>B, [[A]] and the like."""
    own, rival = (each.lower().rpartition("_")[2] for each in (side, other))
    short = {own, f"{own}>{rival}", f"{own}>>{rival}"}
    if {own, rival} != {"a", "b"}:
        own, rival = "ab" if place == "first" else "ba"
    bracketed = (f"[[{word}]]" for word in (own, f"{own}>{rival}", f"{own}>>{rival}", *short))
    return {side.lower(), side.lower().replace("_", " "), place, *short, *bracketed}


def _scoring(of_sides: list[set[str]], has_players: bool, is_label: bool) -> str:
    """SQL for the verdict c0, where c1 and c2 are the players, and `of_sides` the words for their sides."""
    cases = ["WHEN c0 IN ('true', 'false') THEN c0"]
    if has_players:
        cases += ["WHEN c0 = c1 THEN '1'", "WHEN c0 = c2 THEN '0'"]
    if is_label and "2" in of_sides[1]:
        cases.append("WHEN c0 = '0' THEN '0, beside sides that are numbered 1 and 2'")
    for score, words in zip("10", of_sides, strict=True):
        spelled = (word.replace("'", "''") for word in sorted(words))
        cases += (f"WHEN lower(c0) = '{word}' THEN '{score}'" for word in spelled)
    cases.append(f"WHEN lower(c0) ~ '{TIE}' THEN '0.5'")
    # Anything else is refused in a label. In a prediction it is no verdict.
    return f"CASE {' '.join(cases)} ELSE {'c0' if is_label else 'CAST(TRY_CAST(c0 AS DOUBLE) AS TEXT)'} END"


def own_sides(layout: Layout, source: Source) -> list[Field]:
    """A file of labels may show the sides in another order than the pool, as raters saw them."""
    fields = [replace(side, alias=alias) for side, alias in zip(layout.sides, OWN_SIDES, strict=False)]
    return fields if all(source.find(field.column) for field in fields) else []


def with_sides_in_order(labels: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """So that the verdicts of several raters can be combined."""
    if OWN_SIDES[0] not in labels:
        return labels
    first, second = (canonical(labels[alias]) for alias in OWN_SIDES)
    is_kept, label = (first <= second).fill_null(True), labels[layout.label.alias]
    return labels.with_columns(
        first.zip_with(is_kept, second), second.zip_with(is_kept, first), label.zip_with(is_kept, 1 - label)
    )


def with_sides_of_pool(rows: pl.DataFrame, layout: Layout, source: Source) -> pl.DataFrame:
    if OWN_SIDES[0] not in rows:
        return rows
    first, second = (canonical(rows[side.alias]) for side in layout.sides)
    label = rows[layout.label.alias]
    is_kept, is_swapped = (
        ((rows[OWN_SIDES[0]] == a) & (rows[OWN_SIDES[1]] == b)).fill_null(True)
        for a, b in ((first, second), (second, first))
    )
    if len(others := rows.filter(~is_kept & ~is_swapped)):
        raise InputError(
            f"{source.locate(others[ROW][0])}: the label of this id is for a battle of other players."
        )
    return rows.drop(OWN_SIDES).with_columns(label.zip_with(is_kept, 1 - label))
