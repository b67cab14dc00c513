"""The structure of a block of delimited text: its quotes, its records and their fields.

Polars pads short rows, and shifts or drops others when only some columns are selected, so every block
is measured here before Polars sees it.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppi_cli.reading.formats.source import RowError
from ppi_cli.reading.formats.text import line_at

NEWLINE, QUOTE, SPACE, TAB = b'\n" \t'
# Looking this far into each record rules out nearly all that only begin like a blank one.
BLANK_PROBES = 8
# A comparison of this many bytes stays in the cache and needs no fresh memory.
CACHED_BYTES = 2**19
STRAY_QUOTE = (
    'a stray or unclosed quote ("). Put the whole cell in quotes and double those inside it, as in '
    '"5"" nail"; if this is the last row, the file may be truncated.'
)
BACKSLASH_QUOTE = (
    'a quote is escaped by a backslash (\\"), as Spark does by default. Write the file with doubled '
    "quotes (in Spark, .option('escape', '\"')), or as Parquet."
)
UNQUOTED_ROWS = (
    'a quote (") opens a cell that would swallow the lines below, each of which looks like a whole row. '
    "Save the file with quoting, or as Parquet or JSON Lines."
)
# Spreadsheets quote these files, and prose in a cell is full of both. Others are often written unquoted.
QUOTED_DELIMITERS = b",;"

Positions = NDArray[np.int64]


@dataclass(frozen=True)
class Records:
    """A block, and for each record in it one entry of every array."""

    text: bytes
    ends: Positions  # of the newline that closes the record
    lines: Positions  # on which the record starts, from 1
    fields: Positions
    line_count: int
    delimiter: bytes

    @cached_property
    def starts(self) -> Positions:
        return np.concatenate(([0], self.ends[:-1] + 1))

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        """Those with only empty cells."""
        codes, starts = np.frombuffer(self.text, np.uint8), self.starts
        filler = np.zeros(256, np.bool_)
        filler[[NEWLINE, QUOTE, SPACE, TAB, self.delimiter[0]]] = True
        suspects = np.flatnonzero(filler.take(codes.take(starts)))
        for step in range(1, BLANK_PROBES if len(suspects) else 0):
            suspects = suspects[filler[codes[np.minimum(starts[suspects] + step, self.ends[suspects])]]]
        empty_cells = re.compile(rb'(?:[ \t%b]|"[ \t]*+"(?!"))*+\n' % re.escape(self.delimiter))
        blank = np.zeros(len(starts), np.bool_)
        blank[suspects] = [bool(empty_cells.match(self.text, start)) for start in starts[suspects].tolist()]
        return blank

    def without_blanks(self) -> bytes:
        kept = np.repeat(~self.blank, self.ends + 1 - self.starts)
        return np.frombuffer(self.text, np.uint8)[kept].tobytes()


def measure(text: bytes, delimiter: bytes, width: int = 1) -> Records:
    """Find the records of a block that ends in a newline, in a file of `width` fields."""
    codes = np.frombuffer(text, np.uint8)
    newlines, delimiters = _bits(codes, NEWLINE, delimiter[0])
    ends = _positions(newlines)
    line_count = len(ends)
    lines = np.arange(1, line_count + 1)
    if b'"' in text:
        (quotes,) = _bits(codes, QUOTE)
        inside = _odd_so_far(quotes)
        if not _quotes_enclose_cells(quotes, inside, newlines | delimiters):
            tidied = _without_padding_around_quotes(text, delimiter)
            if len(tidied) < len(text):
                return measure(tidied, delimiter, width)
        outside = _count_before(quotes, ends) % 2 == 0
        if width > 1 and delimiter not in QUOTED_DELIMITERS and not outside.all():
            _refuse_swallowed_rows(delimiters, ends, outside, width)
        delimiters &= ~inside
        ends, lines = ends[outside], np.concatenate(([1], lines[outside][:-1] + 1))
    fields = np.diff(_count_before(delimiters, ends), prepend=0) + 1
    return Records(
        text=text, ends=ends, lines=lines, fields=fields, line_count=line_count, delimiter=delimiter
    )


def line_ends(text: bytes) -> Positions:
    return _positions(_bits(np.frombuffer(text, np.uint8), NEWLINE)[0])


# Sets of byte positions are packed 64 to a word, which makes the work on them several times cheaper.
Bits = NDArray[np.uint64]
ONE, TOP = np.uint64(1), np.uint64(63)


def _bits(codes: NDArray[np.uint8], *wanted: int) -> Bits:
    """For each wanted byte, its positions."""
    packed = np.zeros((len(wanted), -(-len(codes) // 64) * 8), np.uint8)
    for start in range(0, len(codes), CACHED_BYTES):
        for own, code in zip(packed, wanted, strict=True):
            piece = np.packbits(codes[start : start + CACHED_BYTES] == code, bitorder="little")
            own[start // 8 :][: len(piece)] = piece
    return packed.view("<u8")


def _positions(bits: Bits) -> Positions:
    words = np.flatnonzero(bits != 0)
    filled = bits.take(words)
    if np.bitwise_count(filled).max() > 1:
        return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_))
    return words * 64 + np.bitwise_count(filled - ONE)  # long lines: one to a word


def _count_before(bits: Bits, positions: Positions) -> Positions:
    words = positions >> 6
    through_word = np.cumsum(np.bitwise_count(bits), dtype=np.int64).take(words)
    return through_word - np.bitwise_count(bits.take(words) >> (positions & 63).view(np.uint64))


def _odd_so_far(bits: Bits) -> Bits:
    """The positions up to and including which an odd number of bits is set."""
    parity = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << np.uint64(shift)
    parity[1:] ^= -np.bitwise_xor.accumulate(parity[:-1] >> TOP)
    return parity


def _quotes_enclose_cells(quotes: Bits, inside: Bits, separators: Bits) -> bool:
    """Whether each quote lies at the edge of a cell or next to another, as RFC 4180 has it."""
    edges = separators | quotes
    after_edge = edges << ONE | np.concatenate(([ONE], edges[:-1] >> TOP))
    before_edge = edges >> ONE | np.concatenate((edges[1:] << TOP, [np.uint64(0)]))
    misplaced = quotes & (inside & ~after_edge | ~inside & ~before_edge)
    return not (misplaced.any() or inside[-1] >> TOP)


def _refuse_swallowed_rows(delimiters: Bits, ends: Positions, closes: NDArray[np.bool_], width: int) -> None:
    """Without quoting, one row may begin a cell with a quote and a later row end one with another."""
    is_row = np.diff(_count_before(delimiters, ends), prepend=0) == width - 1
    is_empty = np.diff(ends, prepend=-1) == 1
    first_lines = np.flatnonzero(np.concatenate(([True], closes[:-1])))
    swallows = np.logical_and.reduceat(is_row | is_empty, first_lines) & ~closes[first_lines]
    if swallows.any():
        raise RowError(int(first_lines[swallows.argmax()]) + 1, UNQUOTED_ROWS)


def _without_padding_around_quotes(text: bytes, delimiter: bytes) -> bytes:
    """Allow spaces around a quoted cell, and paired quotes within a bare one; refuse any other quote."""
    stop = re.escape(delimiter) + rb"\n"
    padding = b"" if delimiter == b" " else b" *+"
    plain = rb'[^"%b]*+' % stop
    in_quotes = rb'"[^"]*+(?:""[^"]*+)*+"'
    bare = rb'(?!%b")%b(?:"%b"%b)*+' % (padding, plain, plain, plain)
    well_formed = re.match(rb"(?:(?:%b%b%b|%b)[%b])*+" % (padding, in_quotes, padding, bare, stop), text)
    if well_formed is not None and well_formed.end() < len(text):
        is_escaped = re.compile(rb'"[^"]*\\"').match(text, well_formed.end())
        raise RowError(line_at(text, well_formed.end()), BACKSLASH_QUOTE if is_escaped else STRAY_QUOTE)
    if not re.search(rb'[%b] +"|" +[%b]' % (stop, stop), b"\n" + text):
        return text
    tidied = bytearray()
    for cell in re.finditer(rb"(?:%b(%b)%b|(%b))([%b])" % (padding, in_quotes, padding, bare, stop), text):
        tidied += (cell[1] or cell[2]) + cell[3]
    return bytes(tidied)
