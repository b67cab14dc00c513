"""Which columns a run reads, as what, and from which files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.reading.formats import Field, Kind, Source, leading_values
from ppi_cli.request import Columns

# The columns in which a sample sheet records how its rows were drawn.
PROBABILITY_COLUMN = "ppi_label_prob"
CLUSTER_COLUMN = "ppi_cluster_column"
ROUND_COLUMN = "ppi_round"

# The aliases of fields that not every file has, and of the name of the sheet that a row is on.
PROBABILITY, COUNT, ROUND, SHEET = "probability", "count", "round", "sheet"


class Role(Enum):
    LABELED = auto()
    UNLABELED = auto()
    # Rows with a label are labeled, and the others are not.
    MIXED = auto()


@dataclass(frozen=True)
class Part:
    """A file, or some of its rows, and its role."""

    source: Source
    role: Role
    # Positions of rows that count elsewhere, as labeled rows. A line of counts is named once for each.
    joined: tuple[int, ...] = ()

    @property
    def has_labels(self) -> bool:
        return self.role is not Role.UNLABELED


@dataclass(frozen=True)
class Covariate:
    name: str
    # What every row has, and what labeled rows have: the same, unless the covariate is predicted.
    shown: Field
    observed: Field

    @property
    def is_predicted(self) -> bool:
        return self.shown != self.observed


@dataclass(frozen=True)
class Layout:
    label: Field
    predictions: tuple[Field, ...]
    # The denominator of a ratio.
    per: Covariate | None
    numeric: tuple[Covariate, ...]
    categorical: tuple[Covariate, ...]
    # The columns of --by, then of --between, then of --strata; the first `n_cell_keys` name a cell.
    keys: tuple[Field, ...]
    n_cell_keys: int
    id: tuple[Field, ...]
    weight: Field | None
    probability: Field | None
    cluster: Field | None
    positive: str | None
    # The covariates that only help to predict the label. A row may lack them.
    hints: tuple[Field, ...] = ()
    survey_strata: tuple[Field, ...] = ()
    count: Field | None = None
    # So many of the predictions, the first ones, are themselves being assessed. No row may lack them.
    n_assessed: int = 0
    # The predictions that hold any words, to be used as categories.
    worded: tuple[Field, ...] = ()
    exposure: Field | None = None
    absorbed: tuple[Field, ...] = ()
    # The covariates, if they are the sides of a battle.
    sides: tuple[Field, ...] = ()

    def as_survey(self) -> Self:
        """With no other rows beside them, the labeled rows are a survey, and their strata are its strata."""
        return replace(
            self, keys=self.keys[: self.n_cell_keys], survey_strata=self.survey_strata + self.strata
        )

    def with_strata(self, strata: tuple[Field, ...]) -> Self:
        return replace(self, keys=(*self.keys[: self.n_cell_keys], *strata))

    def of_strata_alone(self) -> Self:
        nothing: dict[str, Any] = dict.fromkeys(
            ("predictions", "numeric", "categorical", "hints", "survey_strata", "absorbed"), ()
        )
        return replace(
            self,
            keys=self.strata,
            n_cell_keys=0,
            per=None,
            weight=None,
            cluster=None,
            exposure=None,
            **nothing,
        )

    @property
    def strata(self) -> tuple[Field, ...]:
        return self.keys[self.n_cell_keys :]

    @property
    def covariates(self) -> list[Covariate]:
        return [*filter(None, [self.per]), *self.numeric, *self.categorical]

    @property
    def has_classes(self) -> bool:
        return self.label.kind is Kind.CLASS and self.positive is None

    @property
    def shared(self) -> list[Field]:
        """What is read of every row."""
        shown = [covariate.shown for covariate in self.covariates]
        return [
            *self.predictions,
            *shown,
            *self.keys,
            *self.survey_strata,
            *self.absorbed,
            *filter(None, (self.weight, self.cluster, self.exposure)),
        ]

    @property
    def observed(self) -> list[Field]:
        """What makes a row labeled."""
        truths = [covariate.observed for covariate in self.covariates]
        return [field for field in (self.label, *truths) if field not in self.shared]

    @property
    def labeled_fields(self) -> list[Field]:
        """What is read of a labeled row."""
        return [*self.shared, *self.observed, *filter(None, [self.probability])]

    @property
    def is_labeled(self) -> pl.Expr:
        return pl.all_horizontal(pl.col(field.alias).is_not_null() for field in self.observed)

    @property
    def stand_ins(self) -> list[Field]:
        """The predictions of what is observed. A row may lack them."""
        guesses = (each.shown for each in self.covariates if each.is_predicted)
        return [field for field in (*self.predictions[self.n_assessed :], *guesses) if field != self.label]

    @property
    def has_sheets(self) -> bool:
        return self.probability is not None and self.probability.column == PROBABILITY_COLUMN

    def optional(self, source: Source) -> list[Field]:
        """The chance of being labeled, which only labeled rows need; and a sheet's round."""
        if not (self.probability and source.find(self.probability.column)):
            return []
        has_round = self.has_sheets and source.find(ROUND_COLUMN)
        return (
            [self.probability, Field(ROUND, ROUND_COLUMN, Kind.NUMBER)] if has_round else [self.probability]
        )

    def counted(self, source: Source) -> list[Field]:
        return [self.count] if self.count and source.find(self.count.column) else []


def is_sheet(source: Source) -> bool:
    return source.find(PROBABILITY_COLUMN) is not None


def are_shards(sources: Sequence[Source]) -> bool:
    """Whether files are the parts of one table: those of a folder or a glob, or numbered alike."""
    names = {re.sub("[0-9]+", "0", source.name) for source in sources}
    return len(names) <= 1 or all(source.file.is_shard or source.file.partitions for source in sources)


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


def key_fields(alias: str, names: Sequence[str]) -> tuple[Field, ...]:
    return tuple(Field(f"{alias}{index}", name, Kind.KEY) for index, name in enumerate(names))
