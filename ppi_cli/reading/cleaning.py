"""From a file's typed frame to rows that are complete, in range, and numeric where they stand for 0 and 1."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Self

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.findings import listed
from ppi_cli.reading.checks import Allowed, check_ranges, refuse_first
from ppi_cli.reading.files import ROW, Field, Kind, Source, canonical, leading_values, read
from ppi_cli.reading.layout import Layout, Part, Role
from ppi_cli.reading.tally import Tally
from ppi_cli.reading.vocabulary import meaning


@dataclass(frozen=True)
class Cleaner:
    layout: Layout
    allowed: Allowed
    # With --positive: the value that counts as 0, if there is one.
    negative: str | None = None

    def is_labeled(self) -> pl.Expr:
        return pl.all_horizontal(pl.col(field.alias).is_not_null() for field in self.layout.observed)

    def unlabeled_frames(self, part: Part, tally: Tally) -> Iterator[pl.DataFrame]:
        layout, source = self.layout, part.source
        observed = layout.observed if part.role is Role.MIXED else []
        joined = np.array(part.joined)
        for frame in read(source, [*layout.shared, *observed, *layout.optional(source)]):
            if observed and frame[observed[0].alias].count():
                frame = frame.filter(~self.is_labeled())
            if len(frame) and len(inside := joined[(joined >= frame[ROW][0]) & (joined <= frame[ROW][-1])]):
                frame = frame.filter(~np.isin(frame[ROW].to_numpy(), inside))
            frame = self.clean(frame.drop(field.alias for field in observed), layout.shared, source, tally)
            if len(frame):
                yield frame

    def clean(
        self, frame: pl.DataFrame, needed: Sequence[Field], source: Source, tally: Tally
    ) -> pl.DataFrame:
        layout = self.layout
        frame = tally.complete_rows(frame, needed, source)
        check_ranges(frame, source, layout, self.allowed)
        if (
            layout.weight in needed
            and layout.weight
            and (weightless := frame[layout.weight.alias] == 0).any()
        ):
            tally.n_weightless += int(weightless.sum())
            frame = frame.filter(~weightless)
        if layout.positive is not None:
            coded = {field for field in needed if field.kind is Kind.CLASS}
            frame = frame.with_columns(self._as_binary(frame, field, source) for field in coded)
        return frame

    def with_negative(self, labeled: Sequence[pl.DataFrame], sources: Sequence[Source]) -> Self:
        """Take as 0 the commonest label other than --positive, so that a typo is what gets refused."""
        layout = self.layout
        if layout.positive is None or not labeled:
            return self
        labels = pl.concat([canonical(frame[layout.label.alias].drop_nulls()) for frame in labeled])
        seen = labels.value_counts(name="n").sort("n", labels.name, descending=True)[labels.name].to_list()
        for field in layout.predictions:
            seen += leading_values(sources, field.column) if field.kind is Kind.CLASS else []
        positive = meaning(layout.positive)
        others = [value for value in dict.fromkeys(seen) if meaning(value) != positive]
        if len(others) == len(set(seen)):
            raise InputError(
                f"--positive {layout.positive}: '{layout.label.column}' never has that value. "
                f"It holds {listed(others)}."
            )
        # Every batch must agree on it, so if it has not been met yet it is sought now.
        negatives = (value for value in chain(others, self._predicted(sources)) if meaning(value) != positive)
        return replace(self, negative=next(negatives, None))

    def _predicted(self, sources: Sequence[Source]) -> Iterator[str]:
        for field, source in product(self.layout.predictions, sources):
            if field.kind is Kind.CLASS and source.find(field.column):
                for frame in read(source, [field]):
                    yield from canonical(frame[field.alias].drop_nulls().unique(maintain_order=True))

    def _as_binary(self, frame: pl.DataFrame, field: Field, source: Source) -> pl.Series:
        values, positive, negative = frame[field.alias], str(self.layout.positive), self.negative
        distinct = values.unique(maintain_order=True)
        codes = {meaning(negative or positive): 0.0, meaning(positive): 1.0}
        numbers = pl.Series([codes.get(meaning(value)) for value in canonical(distinct)], dtype=pl.Float64)
        binary = values.replace_strict(distinct, numbers, return_dtype=pl.Float64)
        if binary.has_nulls():
            rule = f"with --positive it may hold only '{positive}' and '{negative}'. Correct the third value."
            refuse_first(frame.filter(binary.is_null()), source, field, rule)
        return binary
