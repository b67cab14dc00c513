"""From files and flags to sources."""

import codecs
import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
lazy import zipfile

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.limits import MAX_LINE_BYTES
from ppi_cli.reading.formats.converted import (
    ARROW_FILE,
    ARROW_STREAM,
    LOG_MEMBERS,
    PACKAGES,
    open_arrow,
    open_document,
    open_inspect_archive,
    open_statistical,
)
from ppi_cli.reading.formats.delimited import open_delimited
from ppi_cli.reading.formats.inputs import PARQUET_SUFFIXES, find_files
from ppi_cli.reading.formats.json_lines import open_json_lines
from ppi_cli.reading.formats.parquet import PARQUET_MAGIC, open_parquet
from ppi_cli.reading.formats.source import UNNAMED, File, ReadOptions, Source, folded, quoted, reading
from ppi_cli.reading.formats.text import decompressed, first_bytes
from ppi_cli.reading.formats.values import canonical
from ppi_cli.reading.formats.workbook import WORKBOOK_MAGICS, open_workbook

# A format is known by the function that opens it.
Format = Callable[[File, ReadOptions], Source]

FORMATS_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv"), open_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), open_json_lines),
    **dict.fromkeys(PARQUET_SUFFIXES, open_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods"), open_workbook),
}
# Sound files of formats that are not read, by their first bytes.
OTHER_FORMATS = {
    rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]": "R data",
    rb"Obj\x01": "Avro",
    rb"SQLite format 3\0": "a SQLite database",
    rb"(?s).{8}DUCK.\0": "a DuckDB database",
    rb"\x89HDF": "HDF5",
    rb"FEA1.*\0": "Feather version 1",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x04\x05]\x95": "a Python pickle",
    rb"7z\xbc\xaf": "a 7z archive",
}
COMPRESSED = re.compile(r"\.(?:gz|zst|bz2|xz)$", re.IGNORECASE)
# The parts of which every workbook has one.
WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
TAB_SPELLINGS = ("\\t", "tab")
SIGNATURE_BYTES = 256


def open_sources(
    input_lists: Sequence[Sequence[object]], options: ReadOptions, scratch: Path
) -> list[list[Source]]:
    """The sources that each list of paths and tables gives. Streams and tables are copied into `scratch`."""
    file_lists = find_files(input_lists, scratch)
    formats = {file: _format_of(file, bool(options.records)) for files in file_lists for file in files}
    _refuse_unused(options, set(formats.values()))
    options = replace(
        options,
        scratch=scratch,
        delimiter=_delimiter(options.delimiter),
        encoding=_encoding(options.encoding),
    )
    if len(formats) > 1 and (options.skip_rows or options.delimiter):
        sources = _open_mixed(formats, options)
    else:
        sources = {file: _open(file, format_, options) for file, format_ in formats.items()}
    return [_with_columns([sources[file] for file in files], options) for files in file_lists]


def _with_columns(sources: list[Source], options: ReadOptions) -> list[Source]:
    """A task that had no rows to write leaves an empty shard. Any other empty file is a fault."""
    kept = [source for source in sources if source.header or not source.file.is_shard] or sources
    for source in kept:
        if not source.header:
            below = f" below the {options.skip_rows} lines of --skip-rows" if options.skip_rows else ""
            raise InputError(f"{source.name} is empty{below}: it has no columns.")
    return kept


def _open(file: File, format_: Format, options: ReadOptions) -> Source:
    with reading(file.name):
        source = format_(file, options)
    source.has_required = any(folded(name) in map(folded, source.leaves) for name in options.required)
    return source


def _open_mixed(formats: dict[File, Format], options: ReadOptions) -> dict[File, Source]:
    """Spare the clean files that come with one which needs --skip-rows or --delimiter.

    A file is clean when only without the flags does its header share a name with another file's header.
    """

    def attempts(options: ReadOptions) -> dict[File, Source]:
        sources = {}
        for file, format_ in formats.items():
            with suppress(InputError):  # raised again below if this reading is the one that stands
                sources[file] = _open(file, format_, options)
        return sources

    flagged, plain = attempts(options), attempts(replace(options, skip_rows=0, delimiter=None))
    changed = [file for file in plain if file not in flagged or plain[file].header != flagged[file].header]
    names = {folded(name) for source in flagged.values() for name in source.header}

    def is_clean(file: File) -> bool:
        own = {folded(name) for name in flagged[file].header} if file in flagged else set()
        named = {folded(name) for name in plain[file].header if not name.startswith(UNNAMED)}
        return bool(named & (names - own))

    clean = [file for file in changed if is_clean(file)]
    flaggable = [file for file in formats if formats[file] in (open_delimited, open_workbook)]
    if len(clean) < len(flaggable):  # a flag is never ignored altogether
        flagged |= {file: plain[file] for file in clean}
    return {file: flagged.get(file) or _open(file, format_, options) for file, format_ in formats.items()}


def _format_of(file: File, has_records: bool) -> Format:
    """By the first bytes where they tell, since a pipe has no name; otherwise by the name."""
    with reading(file.name):
        start = first_bytes(file, SIGNATURE_BYTES)
    others = [name for magic, name in OTHER_FORMATS.items() if re.match(magic, start)]
    if start.startswith(WORKBOOK_MAGICS):
        members = _members(file)
        if not members or WORKBOOK_PARTS & members:
            return open_workbook
        if LOG_MEMBERS & members:
            return open_inspect_archive
        others = ["a zip archive"]
    if others:
        raise InputError(f"{file.name} is {others[0]}, which is not read. Save its rows as Parquet or CSV.")
    # Text may start so too, but holds no NUL.
    if start.startswith((PARQUET_MAGIC, ARROW_FILE, ARROW_STREAM)) and b"\0" in start:
        return open_parquet if start.startswith(PARQUET_MAGIC) else open_arrow
    if any(magic.match(start) for magic in PACKAGES):
        return open_statistical
    suffix = Path(COMPRESSED.sub("", file.name)).suffix.lower()
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    found = FORMATS_BY_SUFFIX.get(
        suffix, open_json_lines if re.match(rb"\{|\[\s*\{", text) else open_delimited
    )
    return open_document if found is open_json_lines and _is_document(file, suffix, has_records) else found


def _members(file: File) -> set[str]:
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(file.path) as archive:
        return set(archive.namelist())
    return set()


def _is_document(file: File, suffix: str, has_records: bool) -> bool:
    """JSON Lines has a whole object on its first line. One line alone is a document if it holds rows."""
    with reading(file.name), decompressed(file) as stream:
        first = stream.readline(MAX_LINE_BYTES + 1).removeprefix(codecs.BOM_UTF8).strip()
        while not first and (line := stream.readline(MAX_LINE_BYTES + 1)):
            first = line.strip()
        is_alone = not stream.read(SIGNATURE_BYTES).strip()
    if suffix in (".jsonl", ".ndjson") or not first:
        return first == b"{" or first.startswith(b"[")
    return not (first.startswith(b"{") and first.endswith(b"}")) or (
        is_alone and (has_records or suffix == ".json" or b"[" in first)
    )


def _stem(file: File) -> str:
    return Path(COMPRESSED.sub("", file.name)).stem


def name_files(sources: Sequence[Source], column: str) -> None:
    """For --file-column. A file that has such a column keeps its own."""
    seen: dict[str, Source] = {}
    for source in (source for source in sources if not source.find(column)):
        source.file.own_name = {column: (stem := _stem(source.file))}
        if (other := seen.setdefault(canonical(pl.Series([stem]))[0], source)) is not source:
            raise InputError(f"--file-column: {other.name} and {source.name} give one name. Rename one.")
    if not seen:
        raise InputError(
            f"--file-column: every file has a column {quoted(column)} already. Choose another name."
        )


def _refuse_unused(options: ReadOptions, formats: set[Format]) -> None:
    text, workbook = open_delimited in formats, open_workbook in formats
    for flag, unused, files in (
        ("--delimiter", options.delimiter is not None and not text, "CSV and TSV files"),
        ("--encoding", options.encoding is not None and not text, "CSV and TSV files"),
        ("--skip-rows", options.skip_rows and not (text or workbook), "CSV files, TSV files and workbooks"),
        ("--records", options.records is not None and open_document not in formats, "JSON documents"),
        ("--sheet", options.sheet is not None and not workbook, "Excel workbooks"),
    ):
        if unused:
            raise InputError(f"{flag} is for {files}, and none is given. Leave it out.")


def _delimiter(typed: str | None) -> str | None:
    if typed is not None and typed.lower() in TAB_SPELLINGS:
        return "\t"
    if typed is not None and (len(typed) != 1 or not typed.isascii() or typed in '"\r\n\0'):
        raise InputError(
            f"--delimiter must be one ASCII character, such as ';', or 'tab'; not {quoted(typed)}."
        )
    return typed


def _encoding(typed: str | None) -> str | None:
    """The codec's name, or None for UTF-8, which needs no decoding."""
    if typed is None:
        return None
    try:
        io.TextIOWrapper(io.BytesIO(), typed)
        name = codecs.lookup(typed).name
    except LookupError, ValueError:
        raise InputError(f"--encoding {quoted(typed)} is not known. Try cp1252, latin-1 or utf-16.") from None
    return None if name in ("utf-8", "utf-8-sig") else typed
