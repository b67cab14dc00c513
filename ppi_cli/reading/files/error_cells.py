"""The cells of a workbook that show an error such as #DIV/0!, which fastexcel reads as empty."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

WORKBOOK_PART = "xl/workbook.xml"
ERROR_CELL = re.compile(
    rb'<(?:\w+:)?c (?=[^>]*\bt="e")[^>]*?\br="([A-Z]+)([0-9]+)"[^>]*(?<!/)>.*?<(?:\w+:)?v>([^<]*)<', re.DOTALL
)


def error_cells(path: Path, sheet: str) -> Iterator[tuple[int, int, str]]:
    """Row and column, both from 0, and text. Only the XML formats (.xlsx, .xlsm) are searched."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if WORKBOOK_PART not in archive.namelist():
            return
        xml = archive.read(_sheet_part(archive, sheet))
    if b't="e"' in xml:
        for letters, row, text in ERROR_CELL.findall(xml):
            column = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
            yield int(row) - 1, column - 1, text.decode()


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> str:
    entries = ElementTree.fromstring(archive.read(WORKBOOK_PART)).iterfind(".//{*}sheet")
    attributes = {entry.get("name"): entry.attrib for entry in entries}[sheet]
    [link] = (value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
    return target[1:] if target.startswith("/") else f"xl/{target}"
