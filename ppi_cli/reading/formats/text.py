"""Text files as blocks of whole UTF-8 lines, parsed on several threads, in order and in flat memory."""

import codecs
import gzip
import io
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, repeat
from typing import IO, AnyStr, cast
lazy import bz2
lazy import lzma
lazy from compression import zstd

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.limits import MAX_LINE_BYTES
from ppi_cli.reading.formats.source import ROW, File, RowError, unreadable
from ppi_cli.threads import map_ahead

GZIP_MAGIC, XZ_MAGIC, BZIP2_MAGIC = b"\x1f\x8b", b"\xfd7zXZ\0", re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P)")
# A frame of data, or one to be skipped, with which pzstd begins.
ZSTD_MAGIC = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
BARE_CR = re.compile(rb"\r[^\n]")
# Large enough to hide the fixed cost of a call to Polars, and small enough to hold one for each parser.
BLOCK_BYTES = 12 * 2**20
# With short lines it is the arrays kept for each line that take the memory.
BLOCK_LINES = 2**17
FIRST_BLOCK_BYTES = 2**19
# Enough rows to learn a file's layout from, and cheap for a thousand files.
HEAD_BYTES = 2**15
TOO_LONG = f"the line is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB. Is this a table?"


@contextmanager
def decompressed(file: File) -> Iterator[IO[bytes]]:
    """The bytes of a plain, gzip, bzip2, xz or zstd file."""
    with file.path.open("rb") as stream:
        magic = stream.peek()
        if magic.startswith(GZIP_MAGIC):
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream))
        elif BZIP2_MAGIC.match(magic):
            yield bz2.BZ2File(stream)
        elif magic.startswith(XZ_MAGIC):
            try:
                with lzma.LZMAFile(stream) as unpacked:
                    yield unpacked
            except lzma.LZMAError as error:
                raise unreadable(file.name, error) from error
        elif ZSTD_MAGIC.match(magic):
            window = zstd.DecompressionParameter.window_log_max  # `zstd --long=31` passes the default
            try:
                yield cast(IO[bytes], zstd.ZstdFile(stream, options={window: window.bounds()[1]}))
            except zstd.ZstdError as error:
                raise unreadable(file.name, error) from error
        else:
            yield stream


def first_bytes(file: File, count: int) -> bytes:
    with decompressed(file) as stream:
        return stream.read(count)


def blocks(
    file: File,
    encoding: str | None = None,
    *,
    skip_lines: int = 0,
    quotes: bool = False,
    largest: int | None = None,
) -> Iterator[bytes]:
    """Runs of whole lines that end in LF, of up to about `largest` bytes.

    With `quotes`, no run ends inside a pair of them.
    """
    head = first_bytes(file, HEAD_BYTES)
    line_bytes = len(head) // (max(head.count(b"\n"), head.count(b"\r")) + 1) + 1
    largest = min(largest or BLOCK_BYTES, BLOCK_LINES * line_bytes)
    # A short first block is all that a look at the leading rows has to pay for.
    sizes = chain([min(FIRST_BLOCK_BYTES, largest)], repeat(largest))
    quote = '"' if quotes else None
    with decompressed(file) as stream:
        if encoding is not None:
            lines = io.TextIOWrapper(stream, encoding)
            runs = _transcoded(file, encoding, _runs(lines, skip_lines, sizes, quote))
        else:
            if head.startswith(codecs.BOM_UTF8):
                stream.read(len(codecs.BOM_UTF8))
            if BARE_CR.search(head):
                # Only a text stream ends a line at a bare CR; Latin-1 keeps every byte as it is.
                lines = io.TextIOWrapper(stream, "latin-1")
                runs = (run.encode("latin-1") for run in _runs(lines, skip_lines, sizes, quote))
            else:
                runs = _runs(stream, skip_lines, sizes, b'"' if quotes else None)
        yield from file.watched(map(_with_lf_line_ends, runs))


def _with_lf_line_ends(run: bytes) -> bytes:
    if b"\r" in run:
        codes = np.frombuffer(run, np.uint8)
        followers = codes.take(np.flatnonzero(codes == ord("\r")) + 1, mode="clip")
        if (followers == ord("\n")).all():
            run = run.replace(b"\r", b"")  # several times faster than a search for the pair
        else:
            run = run.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return run if run.endswith(b"\n") else run + b"\n"


def _runs[AnyStr: (bytes, str)](
    stream: IO[AnyStr], skip_lines: int, sizes: Iterator[int], quote: AnyStr | None
) -> Iterator[AnyStr]:
    for _ in range(skip_lines):
        if not stream.readline(MAX_LINE_BYTES):
            return
    while run := _read_lines(stream, next(sizes)):
        if quote is not None and quote in run and run.count(quote) % 2:
            run += run[:0].join(_rest_of_quoted_cell(stream, quote))
        yield run


def _read_lines[AnyStr: (bytes, str)](stream: IO[AnyStr], size: int) -> AnyStr:
    """`size` characters and the rest of the last line."""
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        # Finding the end first saves a copy of the whole block.
        start = stream.tell()
        stream.seek(start + size)
        size += len(stream.readline(MAX_LINE_BYTES + 1))
        stream.seek(start)
        return stream.read(size)
    return stream.read(size) + stream.readline(MAX_LINE_BYTES + 1)


def _rest_of_quoted_cell[AnyStr: (bytes, str)](stream: IO[AnyStr], quote: AnyStr) -> Iterator[AnyStr]:
    allowance = MAX_LINE_BYTES + 1
    while allowance > 0 and (line := stream.readline(allowance)):
        yield line
        if line.count(quote) % 2:
            return
        allowance -= len(line)


def _transcoded(file: File, encoding: str, runs: Iterator[str]) -> Iterator[bytes]:
    try:
        for run in runs:
            if not run.isascii() and _is_accented_utf8(run.encode(encoding)):
                raise InputError(
                    f"{file.name}: the text is UTF-8, which --encoding {encoding} would garble. The flag "
                    "applies to every CSV file: save the others as UTF-8 too, and leave it out."
                )
            yield run.encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeError as error:
        raise InputError(
            f"{file.name}: the text is not {encoding}. --encoding applies to every CSV file: "
            "name the right one, or save them all as UTF-8."
        ) from error


def _is_accented_utf8(data: bytes) -> bool:
    return not data.isascii() and data.decode(errors="ignore").encode() == data


def line_at(block: bytes, offset: int) -> int:
    """The line, counted from 1, that holds a byte."""
    return block.count(b"\n", 0, offset) + 1


def check_text(block: bytes, remedy: str) -> None:
    """Refuse a block that is not UTF-8 text, or that holds a line past the limit."""
    if len(block) > MAX_LINE_BYTES:
        for number, line in enumerate(block.split(b"\n"), start=1):
            if len(line) > MAX_LINE_BYTES:
                raise RowError(number, TOO_LONG)
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise RowError(1, f"the text is UTF-16, not UTF-8. {remedy}")
    if np.frombuffer(block, np.int8).min(initial=1) > 0:
        return  # ASCII, with no NUL
    if (offset := block.find(b"\0")) >= 0:
        raise RowError(line_at(block, offset), f"a NUL byte: the file is corrupt, or is not UTF-8. {remedy}")
    try:
        block.decode()
    except UnicodeDecodeError as error:
        problem = f"byte 0x{block[error.start]:02X} is not UTF-8 text. {remedy}"
        raise RowError(line_at(block, error.start), problem) from None


# Each holds a block and its cells. On two cores, the third works while the others wait for Polars.
PARSERS = 3

Parsed = tuple[pl.DataFrame, int]


def parse_in_order(
    texts: Iterator[bytes], parse: Callable[[bytes], Parsed], lines_before: int = 0
) -> Iterator[pl.DataFrame]:
    """Apply `parse`, which gives a block's rows and its count of lines, and number rows through the file."""
    try:
        with closing(map_ahead(parse, texts, PARSERS, eager=1)) as parsed:
            for frame, lines in parsed:
                frame.replace_column(frame.get_column_index(ROW), frame[ROW] + lines_before)
                yield frame
                lines_before += lines
    except RowError as error:
        raise RowError(error.row + lines_before, error.problem) from None
