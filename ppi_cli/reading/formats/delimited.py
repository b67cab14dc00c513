"""CSV, TSV and their kin, read block by block."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.reading.formats.dialect import Dialect, choose_delimiter, learn_dialect, split_records
from ppi_cli.reading.formats.margins import TYPICAL_ROWS, footer_of, may_be_footer
from ppi_cli.reading.formats.records import Positions, Records, measure
from ppi_cli.reading.formats.source import ROW, File, ReadOptions, RowError, Selection, Source
from ppi_cli.reading.formats.text import HEAD_BYTES, Parsed, blocks, check_text, parse_in_order

ENCODING_REMEDY = "Pass --encoding (often cp1252 or utf-16), or save the file as UTF-8."
# Polars would take a block that starts so for a zlib stream, or for one with a byte order mark.
MISTAKEN_STARTS = (b"x", b"\xef")
EMPTY = "empty"  # the column that marks empty rows, in a block that has any
# The end of a block is searched this far for a footer.
TAIL_BYTES = 2**14
BLANK_LINES = re.compile(rb'(?:(?:[ \t,;|]|"")*+\n)*+')


@dataclass(eq=False)
class DelimitedSource(Source):
    """`ROW` is the physical line on which a record starts."""

    dialect: Dialect
    encoding: str | None
    lines_above: int  # the header
    header_lines: int
    # Looking for NA slows the parse by a sixth, so it waits until a block has held more than numbers.
    may_have_na: bool = False

    @property
    def decimal_commas(self) -> frozenset[int]:
        return self.dialect.decimal_commas

    @property
    def has_comma_locale(self) -> bool:
        return self.dialect.delimiter == ";" and bool(self.decimal_commas)

    def leading_rows(self) -> list[tuple[int, list[str]]]:
        # Under a title the delimiter is not known yet, so any will do.
        head = next(blocks(self.file, self.encoding, skip_lines=self.lines_above, largest=HEAD_BYTES))
        lines = enumerate(head.decode(errors="replace").split("\n"), start=self.lines_above + 1)
        divider = f"[,;|\t{re.escape(self.dialect.delimiter)}]"
        return [(number, re.split(divider, line.replace('"', ""))) for number, line in lines][1:]

    def cells(self, selection: Selection) -> Iterator[pl.DataFrame]:
        lines_before = self.lines_above + self.header_lines
        texts = blocks(self.file, self.encoding, skip_lines=lines_before, quotes=True)
        frames = parse_in_order(self._without_footer(texts), partial(self._parse, selection), lines_before)
        return self._without_padding(frames)

    def _without_footer(self, texts: Iterator[bytes]) -> Iterator[bytes]:
        """A footer that ends a block is held back, until another block shows that rows follow it."""
        held, tail, has_total = b"", b"", False
        for text in texts:
            text, tail = held + text, (tail + text[-TAIL_BYTES:])[-TAIL_BYTES:]
            size, has_total = _footer(tail, self.dialect.delimiter)
            cut = max(len(text) - size, 0)
            held = text[cut:]
            if cut:
                yield text[:cut]
        self.cut_last_rows |= bool(held) and not has_total and self.keeps_empty_rows

    def _parse(self, selection: Selection, text: bytes) -> Parsed:
        check_text(text, ENCODING_REMEDY)
        records = measure(text, self.dialect.delimiter.encode(), self.dialect.width)
        self._check_widths(records)
        # An empty record has all its delimiters, which an empty line has only in a file of one column.
        are_rows = records.fields == self.dialect.width
        frame = self._columns(records.text, selection) if are_rows.all() else pl.DataFrame()
        # A number on every row shows that none is blank, sooner than the bytes can.
        is_full = any(each.dtype == pl.Float64 and each.count() == len(are_rows) for each in frame)
        if is_full or (frame.width and not records.blank.any()):
            return _numbered(frame, records.lines), records.line_count
        frame = _numbered(self._columns(records.without_blanks(), selection), records.lines[~records.blank])
        if (are_rows & records.blank).any() and self.keeps_empty_rows:
            every_row = pl.DataFrame({ROW: records.lines, EMPTY: records.blank}).filter(are_rows)
            frame = every_row.join(frame, on=ROW, how="left", maintain_order="left")
        return frame, records.line_count

    def _without_padding(self, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Drop the empty rows that are no data: those a spreadsheet adds at the end, and spacing."""
        is_leading = self.dialect.width == 1  # an empty line may set off the header
        held: list[pl.DataFrame] = []  # the empty rows since the last value
        for frame in frames:
            if EMPTY in frame and self.dialect.double_spaced and self.dialect.width == 1:
                frame = frame.filter(~frame[EMPTY] | ((frame[ROW] - self.lines_above) % 2 == 1))
            rows = frame.drop(EMPTY) if EMPTY in frame else frame
            filled = np.flatnonzero(~frame[EMPTY].to_numpy()) if EMPTY in frame else range(len(frame))
            if self.file.partitions:
                yield rows
            elif len(filled):
                self.kept_empty_rows |= any(map(len, held)) or len(filled) <= int(filled[-1])
                yield from held
                yield rows[filled[0] if is_leading else 0 : filled[-1] + 1]
                is_leading, held = False, [rows[filled[-1] + 1 :]]
            elif not is_leading:
                held.append(rows)
        self.cut_last_rows |= any(map(len, held))

    def _check_widths(self, records: Records) -> None:
        dialect = self.dialect
        wrong = records.fields != dialect.width
        if dialect.trailing_delimiter:
            delimiter = dialect.delimiter.encode()
            last_bytes = np.frombuffer(records.text, np.uint8)[records.ends - 1]
            for record in np.flatnonzero(last_bytes != ord(delimiter)):
                line = records.text[records.starts[record] : records.ends[record]]
                wrong[record] |= not line.rstrip(b" ").removesuffix(b'""').endswith(delimiter)
        if not wrong.any() or not (wrong := wrong & ~records.blank).any():
            return
        record = wrong.argmax()
        found = records.fields[record]
        if found < dialect.width:
            fault, remedy = "too few", "The file may be truncated; every row needs all its delimiters."
        else:
            fault = "too many"
            remedy = (
                f"Quote any cell that holds {dialect.delimiter!r}; for a title above the header "
                "pass --skip-rows, and for another delimiter --delimiter."
            )
        expected = dialect.width - (dialect.trailing_delimiter and found == dialect.width)
        raise RowError(int(records.lines[record]), f"{fault} fields: {found}, not {expected}. {remedy}")

    def _columns(self, text: bytes, selection: Selection) -> pl.DataFrame:
        positions = selection.positions or [0]
        if not text:
            return pl.DataFrame(schema=dict.fromkeys(map(str, positions), pl.String))

        guarded = text.startswith(MISTAKEN_STARTS)

        def parse(numeric: frozenset[int]) -> pl.DataFrame:
            # With no column of text, Polars does not check the encoding again.
            texts = set(positions) - numeric
            return pl.read_csv(
                b"\n" + text if guarded else text,
                skip_lines=int(guarded),
                has_header=False,
                separator=self.dialect.delimiter,
                columns=positions,
                null_values={str(at): "NA" for at in numeric} if numeric and self.may_have_na else None,
                schema={
                    str(at): pl.String if at in texts else pl.Float64 for at in range(self.dialect.width)
                },
            )

        if numeric := selection.numeric - self.decimal_commas:
            with suppress(pl.exceptions.ComputeError):  # words, padding and faults are settled from the text
                return parse(numeric)
            self.may_have_na = True
        return parse(frozenset())


def _numbered(frame: pl.DataFrame, lines: Positions) -> pl.DataFrame:
    if frame.height != len(lines):
        raise RowError(1, "the rows from here on cannot be told apart. Check the quotes.")
    return frame.insert_column(0, pl.Series(ROW, lines))


def open_delimited(file: File, options: ReadOptions) -> DelimitedSource:
    """Find the header and learn the dialect."""
    lines_above, head = options.skip_rows, b""
    for block in blocks(
        file, options.encoding, skip_lines=options.skip_rows, quotes=True, largest=HEAD_BYTES
    ):
        head = BLANK_LINES.sub(b"", block, count=1)
        lines_above += block.count(b"\n", 0, len(block) - len(head))
        if head:
            break
    if not head:
        return DelimitedSource(file, (), learn_dialect("", ","), options.encoding, lines_above, 0)
    try:
        check_text(head, ENCODING_REMEDY)
        text = head.decode()
        delimiter = options.delimiter or choose_delimiter(file.name, text)
        records = split_records(text, delimiter)
        if not records:
            raise RowError(1, "this is not a header of column names. Check its quotes.")
        header_lines = records[0][0]
        measure(b"\n".join(head.split(b"\n", header_lines)[:header_lines]) + b"\n", delimiter.encode())
    except RowError as error:
        raise InputError(f"{file.name}, line {lines_above + error.row}: {error.problem}") from None
    dialect = learn_dialect(text, delimiter)
    return DelimitedSource(file, dialect.header, dialect, options.encoding, lines_above, header_lines)


def _footer(tail: bytes, delimiter: str) -> tuple[int, bool]:
    """The size in bytes of the footer of some text, and whether it has a total."""
    end = tail.find(b"\n", len(tail.rstrip(b' "\n' + delimiter.encode())))
    lines = tail[:end].rsplit(b"\n", TYPICAL_ROWS)[1:]

    def cells(line: bytes) -> list[str]:
        [row] = csv.reader([line.decode(errors="replace")], delimiter=delimiter)
        return [cell.strip() for cell in row]

    if not lines or not may_be_footer(cells(lines[-1])):
        return 0, False
    start, has_total = footer_of([*map(cells, lines)])
    footer = b"\n".join(lines[start:])
    # With an odd number of quotes, these lines end a cell that began above them.
    return len(footer) + len(tail) - end if footer and footer.count(b'"') % 2 == 0 else 0, has_total
