"""The columns in which a sample sheet records how its rows were drawn."""

from collections.abc import Sequence
from dataclasses import replace

from ppi_cli.errors import InputError
from ppi_cli.reading.files import Source, leading_values
from ppi_cli.request import Columns

PROBABILITY_COLUMN = "ppi_label_prob"
CLUSTER_COLUMN = "ppi_cluster_column"


def is_sheet(source: Source) -> bool:
    return source.find(PROBABILITY_COLUMN) is not None


def with_recorded_design(columns: Columns, sources: Sequence[Source]) -> Columns:
    """Add the design that the sources record, where no flag has said otherwise."""
    if columns.label_prob is None and any(map(is_sheet, sources)):
        columns = replace(columns, label_prob=PROBABILITY_COLUMN)
    recording = [source for source in sources if source.find(CLUSTER_COLUMN)]
    if columns.cluster is None and (names := leading_values(recording, CLUSTER_COLUMN)):
        if len(names) > 1:
            raise InputError(
                f"{CLUSTER_COLUMN} names several columns ({', '.join(names)}). Choose one with --cluster."
            )
        columns = replace(columns, cluster=names[0])
    return columns
