"""Files as people save them, read as streams of typed columns.

Start at `opening.open_sources`, which makes a `Source` of each file, and `batches.read`, which streams one.
"""

from ppi_cli.reading.formats.batches import read
from ppi_cli.reading.formats.opening import open_sources
from ppi_cli.reading.formats.sniffing import leading_values, sniff
from ppi_cli.reading.formats.source import ROW, Field, Kind, ReadOptions, Source
from ppi_cli.reading.formats.values import canonical, fingerprints, meaning

__all__ = [
    "ROW",
    "Field",
    "Kind",
    "ReadOptions",
    "Source",
    "canonical",
    "fingerprints",
    "leading_values",
    "meaning",
    "open_sources",
    "read",
    "sniff",
]
