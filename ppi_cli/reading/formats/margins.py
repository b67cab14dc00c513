"""What spreadsheets put among and below the rows: empty records, notes and totals."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from math import isclose

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ppi_cli.reading.formats.source import ROW, Field, RowError, quoted
from ppi_cli.reading.formats.values import TRUTH_WORDS, as_text, is_missing_word, looks_numeric

# So many rows at either end of a file show what its rows are like.
TYPICAL_ROWS = 200
# Fewer values than this could all differ by chance.
ROWS_TO_SHOW_IDS = 20
# Numbers are ids if they are this close together, on average.
ID_SPACING = 10
TOTAL_CAPTION = re.compile("(?:grand )?totals?:?", re.IGNORECASE)
SUMMARY_CAPTION = re.compile(f"{TOTAL_CAPTION.pattern}|(?:average|mean|median|count):?", re.IGNORECASE)
# The marks of prose, which set a note apart from a column that has none of them.
NOTE_MARKS = frozenset(" :*(")
# A total is sought in so many last rows, of a file that a spreadsheet could hold.
FOOTER_ROWS, SHEET_ROWS = 10, 2**20
# A total may have been rounded. It also dwarfs its terms, where a small count could equal a sum by chance.
TOTAL_TOLERANCE, TOTAL_TO_LARGEST = 1e-4, 3


def names_its_rows(cells: pl.DataFrame) -> bool:
    """Whether the first column holds ids or groups, which even a row without a prediction would have."""
    texts = pl.DataFrame([as_text(each).str.strip_chars() for each in cells if not each.dtype.is_nested()])
    if texts.width < 2:
        return False
    first, *others = texts.filter(pl.any_horizontal(pl.all() != ""))[:TYPICAL_ROWS]
    if first.has_nulls() or first.is_empty():
        return False
    is_unique = first.n_unique() == len(first) >= ROWS_TO_SHOW_IDS
    is_value = looks_numeric(first) | is_missing_word(first) | first.str.to_lowercase().is_in([*TRUTH_WORDS])
    if is_value.any():
        numbers = first.cast(pl.Int64, strict=False).to_numpy()
        return is_unique and bool(np.ptp(numbers) < ID_SPACING * len(first))
    # The classes of a label or a prediction are words too, but another column spells them alike.
    return is_unique or (len(others) > 1 and set(first).isdisjoint(cell for each in others for cell in each))


def may_be_footer(row: Sequence[str]) -> bool:
    return not any(row[1:]) or SUMMARY_CAPTION.fullmatch(next(filter(None, row))) is not None


def footer_of(rows: Sequence[Sequence[str]]) -> tuple[int, bool]:
    """Where a captioned total and notes begin among these last rows, and whether there is such a total."""
    filled = [(at, row) for at, row in enumerate(rows) if any(row)]
    unseen = NOTE_MARKS.difference(*(row[0] for _, row in filled if any(row[1:])))
    start, is_table = len(rows), any(any(row[1:]) for row in rows)
    while is_table and not any(filled[-1][1][1:]) and not unseen.isdisjoint(filled[-1][1][0]):
        start, _ = filled.pop()
    captions = {at: next(filter(None, row)) for at, row in filled}
    totals = [at for at, caption in captions.items() if TOTAL_CAPTION.fullmatch(caption)]
    summaries = list(takewhile(lambda at: SUMMARY_CAPTION.fullmatch(captions[at]), reversed(captions)))
    has_total = len(totals) == 1 and totals[0] in summaries
    return summaries[-1] if has_total else start, has_total


def refusing_totals(batches: Iterator[pl.DataFrame], numeric: Sequence[Field]) -> Iterator[pl.DataFrame]:
    """The batches, unless one of their last rows is the sum of those above, whatever its caption."""
    tails, last = {field: _Tail() for field in numeric}, list[int]()
    for batch in batches:
        yield batch
        if not tails or (rows := batch[ROW].to_numpy())[-1] > SHEET_ROWS:
            yield from batches
            return
        last = [*last, *rows[-FOOTER_ROWS:].tolist()][-FOOTER_ROWS:]
        for field, tail in tails.items():
            tail.add(batch[field.alias].to_numpy())
    for field, tail in tails.items():
        if (at := tail.total()) is not None:
            raise RowError(
                last[at],
                f"{tail.values[at]:.10g} in column {quoted(field.column)} is the sum of the rows above. "
                "Delete this total and any other summary rows; or, if it is data, move it to the top.",
            )


class _Tail:
    """The last values of a column, and the sum and the largest of those above them."""

    def __init__(self) -> None:
        self.values, self.sum, self.largest = np.zeros(0), 0.0, 0.0

    def add(self, values: NDArray[np.float64]) -> None:
        values = np.concatenate((self.values, values))
        values[np.isnan(values)] = 0
        above = values[:-FOOTER_ROWS]
        self.values = values[-FOOTER_ROWS:].copy()
        with np.errstate(all="ignore"):
            self.sum += float(above.sum())
        self.largest = float(max(above.max(initial=self.largest), -above.min(initial=0)))

    def total(self) -> int | None:
        """Where it is. Averages and counts may stand between a total and its terms."""
        values, total, largest = self.values.tolist(), self.sum, self.largest
        for start, term in enumerate(values):
            for at, value in enumerate(values[start:], start):
                if abs(value) > TOTAL_TO_LARGEST * largest and isclose(value, total, rel_tol=TOTAL_TOLERANCE):
                    return at
            total, largest = total + term, max(largest, abs(term))
        return None
