"""The first pass over a pool: its units, and the stratum or the expected error of each."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Floats, Ints
from ppi_cli.limits import MAX_GROUPS
from ppi_cli.reading.files import ROW, Field, Kind, Source, fingerprints
from ppi_cli.reading.identity import UniqueIds, described, row_ids
from ppi_cli.reading.sampling.candidates import Candidates
from ppi_cli.reading.sampling.storage import Numbering, Spool
from ppi_cli.reading.tally import Tally


class Survey:
    def __init__(self, pool: Candidates, curve: Callable[[Floats], Floats] | None, scratch: Path) -> None:
        """`curve` gives the error to expect of each prediction."""
        self._pool, self._curve = pool, curve
        self.n_rows = self.n_labeled = 0
        self.tally = Tally()
        self.strata, self.clusters = Numbering(), Numbering()
        self.unit_strata, self.unit_errors = (
            Spool(scratch / "strata", np.int32),
            Spool(scratch / "errors", float),
        )
        # Of each batch: the lowest and highest prediction, and one between 0 and 1 if there is any.
        self.telling_predictions = np.zeros(0)
        self._cluster_strata, self._cluster_squares = np.zeros(0, dtype=np.int64), np.zeros(0)
        unique = UniqueIds(pool.id, pool.sources, scratch)
        for source in pool.sources:
            # A file's rows can be counted only by reading one of its columns.
            others = pool.id or ([] if pool.prediction else [Field("any", source.header[0], Kind.VERBATIM)])
            for frame in pool.frames(source, others):
                if pool.id:
                    unique.add(row_ids(frame, pool.id, source))
                unlabeled = pool.unlabeled(frame)
                self.n_labeled += len(frame) - len(unlabeled)
                if len(rows := pool.complete(unlabeled, source, self.tally)):
                    self._add(rows, source)
        unique.check()
        if pool.cluster:
            self.unit_strata.add(self._cluster_strata)
            self.unit_errors.add(np.sqrt(self._cluster_squares))

    @property
    def n_units(self) -> int:
        return len(self.clusters) if self._pool.cluster else self.n_rows

    def stratum_counts(self) -> Ints:
        nothing = np.zeros(len(self.strata), dtype=np.int64)
        return sum((np.bincount(block, minlength=len(nothing)) for block in self.unit_strata), nothing)

    def _add(self, rows: pl.DataFrame, source: Source) -> None:
        self.n_rows += len(rows)
        strata, errors = self._strata(rows, source), self._errors(rows)
        if self._pool.cluster:
            self._add_clusters(self._pool.cluster, rows, source, strata, errors)
        elif strata is not None:
            self.unit_strata.add(strata)
        elif errors is not None:
            self.unit_errors.add(errors)

    def _strata(self, rows: pl.DataFrame, source: Source) -> Ints | None:
        if not self._pool.strata:
            return None
        strata, _ = self.strata.add(row_ids(rows, self._pool.strata, source))
        if len(self.strata) > MAX_GROUPS:
            raise InputError(f"There are more than {MAX_GROUPS:,} strata. Is an id column given to --strata?")
        return strata

    def _errors(self, rows: pl.DataFrame) -> Floats | None:
        if self._curve is None or self._pool.prediction is None:
            return None
        predictions = rows[self._pool.prediction.alias].to_numpy()
        between = np.argmax((predictions > 0) & (predictions < 1))
        telling = [predictions.min(), predictions.max(), predictions[between]]
        self.telling_predictions = np.append(self.telling_predictions, telling)
        with np.errstate(over="ignore"):
            return self._curve(predictions)

    def _add_clusters(
        self, field: Field, rows: pl.DataFrame, source: Source, strata: Ints | None, errors: Floats | None
    ) -> None:
        clusters, firsts = self.clusters.add(fingerprints(rows[field.alias]))
        if errors is not None:
            self._cluster_squares = np.append(self._cluster_squares, np.zeros(len(firsts)))
            np.add.at(self._cluster_squares, clusters, errors**2)
        if strata is not None:
            self._cluster_strata = np.append(self._cluster_strata, strata[firsts])
            if len(strays := rows.filter(self._cluster_strata[clusters] != strata)):
                raise InputError(
                    f"{source.locate(strays[ROW][0])}: {described(strays, [field])} is in several strata. "
                    "Clusters are drawn whole, so give --strata a column that is constant within each."
                )
