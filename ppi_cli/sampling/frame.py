"""The rows of a pool that may be drawn, and what a scheme needs to know of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Array, Floats, Ints, safe_divide
from ppi_cli.inference.keys import NO_KEYS, KeyIndex
from ppi_cli.limits import MAX_GROUPS
from ppi_cli.plans import SampleRequest
from ppi_cli.reading.cleaning import Tally
from ppi_cli.reading.formats import ROW, Field, Kind, Source, canonical, fingerprints, read, sniff
from ppi_cli.reading.formats.source import folded
from ppi_cli.reading.identity import UniqueIds, described, joint_fingerprints, row_ids
from ppi_cli.reading.passes import Runner, Spill
from ppi_cli.reading.roles import key_fields
from ppi_cli.sampling.earlier import Earlier
from ppi_cli.sampling.expected_error import Curve, are_probabilities

# Small enough for the processor's cache. Changing it changes the sample that a seed gives.
BLOCK_UNITS = 2**15


class Candidates:
    """A row may be drawn if it is in no earlier round, has no label, and has its cluster and stratum."""

    def __init__(self, earlier: Earlier, request: SampleRequest, runner: Runner) -> None:
        sources = self.sources = earlier.pool
        self.earlier, self._runner = KeyIndex(earlier.ids), runner
        self.label = Field("label", request.label, Kind.CLASS) if request.label else None
        self.prediction = None
        if request.prediction:
            kind = Kind.CLASS if sniff(sources, request.prediction) is Kind.KEY else Kind.NUMBER
            self.prediction = Field("prediction", request.prediction, kind)
        self.cluster = Field("cluster", request.cluster, Kind.KEY) if request.cluster else None
        self.strata, self.id = key_fields("stratum", request.strata), key_fields("id", request.id)
        self._design = [*filter(None, [self.cluster]), *self.strata]
        # Where the prediction is the stratum, the rows that lack it are one more stratum.
        predicted = folded(request.prediction or "")
        self._needed = [key for key in self._design if key is self.cluster or folded(key.column) != predicted]

    def frames(self, source: Source, others: Sequence[Field]) -> Iterator[pl.DataFrame]:
        """All rows of the source, whether or not they may be drawn."""
        label = [self.label] if self.label and source.find(self.label.column) else []
        return self._runner.watched(
            read(source, [*self._design, *label, *(self.id if self.earlier else ()), *others])
        )

    def drawable(self, frame: pl.DataFrame, source: Source, tally: Tally) -> pl.DataFrame:
        if self.label and self.label.alias in frame and frame[self.label.alias].count():
            frame = frame.filter(frame[self.label.alias].is_null())
        if self.earlier:
            frame = frame.filter(~self.earlier.holds(row_ids(frame, self.id, source)))
        return tally.complete_rows(frame, self._needed, source)


class Blocks(Spill[Array]):
    """One value for each unit, given back in blocks that do not depend on the batches it came in."""

    def __iter__(self) -> Iterator[Array]:
        rest: Array = np.zeros(0)
        for piece in super().__iter__():
            rest = np.concatenate([rest, piece]) if len(rest) else piece
            while len(rest) >= BLOCK_UNITS:
                yield rest[:BLOCK_UNITS]
                rest = rest[BLOCK_UNITS:]
        if len(rest):
            yield rest


class Frame:
    """The sampling frame: the units, in the pool's order, and the stratum or expected error of each."""

    def __init__(self, pool: Candidates, curve: Curve | None, scratch: Path) -> None:
        self._pool, self._curve = pool, curve
        self.n_rows = n_read = 0
        self.tally = Tally()
        self.strata, self.clusters = KeyIndex(), KeyIndex()
        self.unit_strata, self.unit_errors = Blocks(scratch), Blocks(scratch)
        # Of each batch: the lowest and highest prediction, and one between 0 and 1 if there is any.
        self._telling: list[Any] = []
        self._cluster_strata, self._cluster_squares = np.zeros(0, dtype=np.int32), np.zeros(0)
        unique = UniqueIds(pool.id, pool.sources, scratch)
        # By stratum: the number of predictions, their sum and their squares, about the first of them.
        self._moments, self._origin = np.zeros((3, MAX_GROUPS)), np.nan
        # The earlier rows that the pool has.
        self.met = [NO_KEYS]
        fields = [*filter(None, [pool.prediction]), *(() if pool.earlier else pool.id)]
        for source in pool.sources:
            # A file's rows can be counted only by reading one of its columns.
            for frame in pool.frames(source, fields or [Field("any", source.header[0], Kind.VERBATIM)]):
                if pool.id:
                    unique.add(ids := row_ids(frame, pool.id, source))
                    self.met.append(ids[pool.earlier.holds(ids)] if pool.earlier else NO_KEYS)
                n_read += len(frame)
                if len(rows := pool.drawable(frame, source, self.tally)):
                    self._add(rows, source)
        unique.check()
        self.has_probabilities = bool(self._telling) and are_probabilities(np.array(self._telling))
        self.has_shares = all(0 <= value <= 1 for value in self._telling)
        self.n_labeled = n_read - self.n_rows - self.tally.n_missing
        if pool.cluster:
            self.unit_strata.append(self._cluster_strata)
            self.unit_errors.append(np.sqrt(self._cluster_squares))

    @property
    def n_units(self) -> int:
        return len(self.clusters) if self._pool.cluster else self.n_rows

    def stratum_counts(self) -> Ints:
        nothing = np.zeros(len(self.strata), dtype=np.int64)
        return sum((np.bincount(block, minlength=len(nothing)) for block in self.unit_strata), nothing)

    def prediction_spreads(self) -> Floats:
        """By stratum; 0 without a numeric prediction."""
        count, sums, squares = self._moments[:, : len(self.strata)]
        return np.sqrt(np.maximum(safe_divide(squares, count) - safe_divide(sums, count) ** 2, 0))

    def _add(self, rows: pl.DataFrame, source: Source) -> None:
        self.n_rows += len(rows)
        strata, errors, field = self._strata(rows), None, self._pool.prediction
        if field and field.kind is Kind.NUMBER:
            self._note(predictions := rows[field.alias].to_numpy(), strata)
            with np.errstate(over="ignore"):
                errors = self._curve(predictions) if self._curve else None
        if self._pool.cluster:
            self._add_clusters(self._pool.cluster, rows, source, strata, errors)
        elif strata is not None:
            self.unit_strata.append(strata)
        elif errors is not None:
            self.unit_errors.append(errors)

    def _strata(self, rows: pl.DataFrame) -> Ints | None:
        if not self._pool.strata:
            return None
        keys = [rows[field.alias] for field in self._pool.strata]
        keys = [canonical(key).fill_null("") if key.has_nulls() else key for key in keys]
        strata, _ = self.strata.add(joint_fingerprints(keys))
        if len(self.strata) > MAX_GROUPS:
            raise InputError(f"There are more than {MAX_GROUPS:,} strata. Is an id column given to --strata?")
        return strata.astype(np.int32)

    def _note(self, predictions: Floats, strata: Ints | None) -> None:
        is_known = ~np.isnan(predictions)
        if len(known := predictions if is_known.all() else predictions[is_known]):
            self._telling += [known.min(), known.max(), known[np.argmax((known > 0) & (known < 1))]]
            self._origin = known[0] if np.isnan(self._origin) else self._origin
        if strata is not None:
            for power, sums in enumerate(self._moments):
                found = np.bincount(strata[is_known], (known - self._origin) ** power)
                sums[: len(found)] += found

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
