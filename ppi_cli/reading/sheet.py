"""The columns in which a sample sheet records how its rows were drawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Floats
from ppi_cli.reading.files import Source, leading_values
from ppi_cli.report import Notice
from ppi_cli.request import Columns

PROBABILITY_COLUMN = "ppi_label_prob"
CLUSTER_COLUMN = "ppi_cluster_column"
# Rounding that can move a weight by less than this share does no harm.
HARMLESS_ROUNDING = 0.01
# Of so many different chances, one shows all the decimals that were kept.
ENOUGH_CHANCES = 100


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


def rounding_notices(columns: Columns, chances: Floats | None, n_unlabeled: int) -> list[Notice]:
    """A spreadsheet saves numbers as it shows them. Equal chances are rescaled, so take no harm."""
    if columns.label_prob != PROBABILITY_COLUMN or chances is None:
        return []
    values = np.unique(chances[chances < 1])
    if len(values) < 2:
        return []
    decimals = max(
        len(np.format_float_positional(value).partition(".")[2]) for value in values[:ENOUGH_CHANCES]
    )
    # The chances of strata may be round in truth, and then the labels stand for exactly all rows, whether or
    # not the pool still holds the labeled ones.
    are_exact = np.isclose(np.sum(1 / chances), [n_unlabeled, n_unlabeled + len(chances)], rtol=1e-9).any()
    if are_exact or 0.5 * 10.0**-decimals < HARMLESS_ROUNDING * values[0]:
        return []
    return [
        Notice(
            "rounded-chances",
            f"The chances in '{PROBABILITY_COLUMN}' have only {decimals} decimals. If a spreadsheet rounded "
            "them, the estimate is biased: to restore them, give the original sheet too, with --id.",
        )
    ]
