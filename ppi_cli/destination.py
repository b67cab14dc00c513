"""Where a report goes, and in what form."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from ppi_cli.request import refuse_if

STANDARD_OUTPUT = Path("-")
# Endings that promise a format which is not written.
OTHER_FORMATS = (
    ".arrow .bz2 .doc .docx .feather .gz .htm .html .jpeg .jpg .jsonl .ndjson .ods .odt .parquet .pdf "
    ".png .pptx .pq .rtf .svg .toml .tsv .xls .xlsx .xml .xz .yaml .yml .zip .zst"
)


class Format(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    LATEX = "latex"
    JSON = "json"
    CSV = "csv"


FORMATS_BY_SUFFIX = {".md": Format.MARKDOWN, ".tex": Format.LATEX, ".json": Format.JSON, ".csv": Format.CSV}


class Order(StrEnum):
    ESTIMATE = "estimate"


@dataclass(frozen=True, kw_only=True)
class Destination:
    """Where a report goes. With no `output` it is only returned."""

    output: Path | None = None
    format: Format | None = None
    json: bool = False
    plot: Path | None = None
    sort: Order | None = None
    pivot: str | None = None

    def __post_init__(self) -> None:
        asked = Format.JSON if self.json else self.format
        refuse_if(
            self.format not in (None, asked), f"--json contradicts --format {self.format}. Give one of them."
        )
        refuse_if(asked and not self.output, "format and json are for output. Use to_dict() or to_polars().")
        refuse_if(
            not asked and self._suffix in OTHER_FORMATS.split(),
            f"-o {self.output}: ppi does not write {self._suffix} files. End the name in .txt, .md, .tex, "
            ".csv or .json, or give --format.",
        )
        refuse_if(
            self.pivot and self.chosen_format in (Format.JSON, Format.CSV),
            f"--pivot is for tables, and --format {self.chosen_format} has a row for each estimate.",
        )

    @property
    def chosen_format(self) -> Format:
        named = FORMATS_BY_SUFFIX.get(self._suffix, Format.TABLE)
        return Format.JSON if self.json else self.format or named

    @property
    def _suffix(self) -> str:
        return self.output.suffix.lower() if self.output else ""


class SheetFormat(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"
    JSON_LINES = "jsonl"
