"""The rows of a pool that may be drawn."""

from collections.abc import Iterator, Sequence

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.reading.files import Field, Kind, Source, read, sniff
from ppi_cli.reading.runner import Runner
from ppi_cli.reading.sheet import CLUSTER_COLUMN, PROBABILITY_COLUMN
from ppi_cli.reading.tally import Tally
from ppi_cli.request import SampleRequest


class Candidates:
    """A row may be drawn if it has no label yet, and has every value that the design needs."""

    def __init__(self, sources: Sequence[Source], request: SampleRequest, runner: Runner) -> None:
        self.sources, self._runner = sources, runner
        for source in sources:
            if recorded := source.find(PROBABILITY_COLUMN) or source.find(CLUSTER_COLUMN):
                raise InputError(
                    f"{source.name} has the column '{recorded}', so it is already a sample. Draw from the "
                    "pool that it came from, or remove the column if these rows are the whole population."
                )
        self.label = Field("label", request.label, Kind.CLASS) if request.label else None
        self.prediction = None
        if request.prediction:
            kind = Kind.CLASS if sniff(sources, request.prediction) is Kind.KEY else Kind.NUMBER
            self.prediction = Field("prediction", request.prediction, kind)
        self.cluster = Field("cluster", request.cluster, Kind.KEY) if request.cluster else None
        self.strata = [Field(f"stratum{index}", name, Kind.KEY) for index, name in enumerate(request.strata)]
        self.id = [Field(f"id{index}", name, Kind.KEY) for index, name in enumerate(request.id)]
        self._needed = [*filter(None, (self.prediction, self.cluster)), *self.strata]

    def frames(self, source: Source, others: Sequence[Field]) -> Iterator[pl.DataFrame]:
        """All rows of the source, whether or not they may be drawn."""
        label = [self.label] if self.label and source.find(self.label.column) else []
        return self._runner.watched(read(source, [*self._needed, *label, *others]))

    def unlabeled(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.label and self.label.alias in frame and frame[self.label.alias].count():
            return frame.filter(frame[self.label.alias].is_null())
        return frame

    def complete(self, frame: pl.DataFrame, source: Source, tally: Tally) -> pl.DataFrame:
        return tally.complete_rows(frame, self._needed, source)
