"""Typed frames to the kernel's rows, with codes that the labeled rows fix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Array, Ints
from ppi_cli.inference.rows import MISSING_CODE, Category, Labeled, Names, Outcome, Rows
from ppi_cli.inference.rows import Kind as OutcomeKind
from ppi_cli.inference.segments import Segments, sort_codes
from ppi_cli.inference.survey import nested
from ppi_cli.limits import MAX_GROUPS
from ppi_cli.reading.cleaning import Tally
from ppi_cli.reading.formats import Field, canonical, fingerprints, meaning
from ppi_cli.reading.formats.values import by_meaning
from ppi_cli.reading.levels import LABELS_PER_WORD, categories_of, classes_of, predicted_words, spells_classes
from ppi_cli.reading.roles import COUNT, Layout
from ppi_cli.reading.survey import Survey
from ppi_cli.reading.vocabulary import Combinations, Key, Vocabulary
from ppi_cli.request import Columns

STRATUM, SURVEY_STRATUM = "stratum", "survey stratum"

# A batch in the order of the file: an array for each alias, and each row's stratum if there are several.
Coded = dict[str, Array]


@dataclass(frozen=True)
class Encoder:
    layout: Layout
    strata: Combinations
    strata_of_cells: Segments
    # Of the categorical covariates or, for a label of classes, of each prediction.
    categories: tuple[Category, ...]
    classes: tuple[str, ...]
    survey: Survey | None
    # For each prediction whose words are categories, the meanings that get a column of 0 and 1.
    words: Mapping[Field, tuple[str, ...]]
    has_rare_levels: bool
    columns: Columns

    @classmethod
    def of(
        cls,
        layout: Layout,
        columns: Columns,
        labeled: pl.DataFrame,
        survey: Survey | None,
        has_rare_levels: bool,
    ) -> Self:
        keys = [labeled[field.alias] for field in layout.keys]
        if keys and len(labeled) > MAX_GROUPS and (n_keys := pl.DataFrame(keys).n_unique()) > MAX_GROUPS:
            raise InputError(
                f"There are {n_keys:,} groups and strata; the limit is {MAX_GROUPS:,}. "
                "Is an id column given to --by, --between or --strata?"
            )
        strata = Combinations.of(keys)
        cells = Segments.of_changes(np.zeros(len(strata)), *strata.codes.T[: layout.n_cell_keys])
        as_classes = [field for field in layout.predictions if spells_classes(field, layout, labeled)]
        classes = classes_of(layout, as_classes, labeled) if layout.has_classes else ()
        predicted = tuple(Category(field.column, classes, len(classes)) for field in as_classes)
        n_words = max(len(labeled) // cells.size // LABELS_PER_WORD, 1)
        return cls(
            layout=layout,
            strata=strata,
            strata_of_cells=cells,
            categories=predicted if classes else categories_of(layout, columns, labeled, has_rare_levels),
            classes=classes,
            survey=survey if layout.survey_strata or layout.cluster else None,
            words={
                each: predicted_words(labeled[each.alias], layout, n_words)
                for each in layout.worded
                if each not in as_classes
            },
            has_rare_levels=has_rare_levels,
            columns=columns,
        )

    @cached_property
    def vocabularies(self) -> list[Vocabulary]:
        return [Vocabulary(category.levels) for category in self.categories]

    @cached_property
    def cells(self) -> list[Key]:
        """The values of --by, and of --between, for each cell."""
        keys = self.strata.keys()
        return [keys[stratum][: self.layout.n_cell_keys] for stratum in self.strata_of_cells.starts.tolist()]

    @property
    def names(self) -> Names:
        layout = self.layout
        covariates = (*layout.numeric, *layout.categorical)
        return Names(
            predictions=tuple(self._numbers.values()),
            numeric=tuple(covariate.name for covariate in layout.numeric),
            categories=() if layout.has_classes else self.categories,
            predicted_classes=self.categories if layout.has_classes else (),
            predicted=frozenset(each.name for each in covariates if each.is_predicted),
            hints=frozenset(each.name for each in covariates if each.shown in layout.hints),
            indicators=frozenset(self._numbers.values()) - {field.column for field in layout.shared},
            has_rare_levels=self.has_rare_levels,
            interactions=tuple(factors for factors in self.columns.formula if factors[1:]),
            unlisted=frozenset(each.name for each in covariates if (each.name,) not in self.columns.formula),
            has_intercept=not self.columns.no_intercept,
        )

    def labeled(self, frame: pl.DataFrame, kind: OutcomeKind, support: tuple[float, float]) -> Labeled:
        """The labeled rows, from the frame that fixed the codes. `kind` and `support` are the label's."""
        layout = self.layout
        rows, order = self.rows(self.encode(frame, Tally()))
        rows = replace(rows, count=None)

        def values(field: Field, vocabulary: Vocabulary | None = None) -> Array:
            column = frame[field.alias]
            return (_codes(vocabulary, column) if vocabulary else column.to_numpy())[order]

        classes = Vocabulary(self.classes) if self.classes else None
        n_predictions = len(self._numbers) - bool(layout.per)
        outcomes = [
            Outcome(
                name=layout.label.column,
                observed=values(layout.label, classes).astype(float),
                predictions=tuple(range(n_predictions)),
                kind=kind,
                support=support,
                is_complete=layout.label in layout.predictions,
                classes=self.classes,
            )
        ]
        if per := layout.per:
            observed = values(per.observed)
            outcomes.append(Outcome(per.name, observed, (n_predictions,), is_complete=not per.is_predicted))
        levels = zip(layout.categorical, self.vocabularies, strict=False)
        with_true_covariates = replace(
            rows,
            numeric=tuple(values(covariate.observed) for covariate in layout.numeric),
            categories=tuple(values(covariate.observed, vocabulary) for covariate, vocabulary in levels),
        )
        return Labeled(
            rows=rows,
            outcomes=tuple(outcomes),
            names=self.names,
            strata_of_cells=self.strata_of_cells,
            probability=values(layout.probability) if layout.probability else None,
            with_true_covariates=with_true_covariates if self.names.predicted else None,
        )

    def encode(self, frame: pl.DataFrame, tally: Tally) -> Coded:
        """Rows whose stratum or level no labeled row has are counted, and left out."""
        layout = self.layout
        numbers = (
            *self._numeric_predictions,
            *(each.shown for each in layout.numeric),
            layout.weight,
            layout.exposure,
        )
        coded = {
            field.alias: frame[field.alias].to_numpy()
            for field in numbers
            if field and field not in self.words
        }
        for field, words in self.words.items():
            codes = by_meaning(frame[field.alias], {word: at for at, word in enumerate(words)}, -1).to_numpy()
            # One column is enough to show that the prediction is missing.
            coded |= {f"{field.alias}={word}": 1.0 * (codes == at) for at, word in enumerate(words)}
            coded[f"{field.alias}={words[0]}"][np.isnan(codes)] = np.nan
        # With no column at all, something must still show how many rows there are.
        if layout.count or not layout.shared:
            coded[COUNT] = frame[COUNT].to_numpy() if COUNT in frame else np.ones(len(frame))
        coded |= {field.alias: fingerprints(frame[field.alias]) for field in layout.absorbed}
        if self.survey:
            coded[SURVEY_STRATUM] = self.survey.codes(frame)
        if layout.cluster:
            cluster = fingerprints(frame[layout.cluster.alias])
            coded[layout.cluster.alias] = nested(cluster, coded[SURVEY_STRATUM]) if self.survey else cluster
        kept = None
        if layout.keys:
            keys = [frame[field.alias] for field in layout.keys]
            coded[STRATUM] = self.strata.encode(keys)
            if (unknown := coded[STRATUM] == len(self.strata)).any():
                n_rows = coded[COUNT][unknown] if COUNT in coded else None
                tally.unlabeled_keys.update(_counted([key.filter(unknown) for key in keys], n_rows))
                kept = ~unknown
        for field, vocabulary in zip(self._categorical, self.vocabularies, strict=True):
            coded[field.alias] = _codes(vocabulary, frame[field.alias], in_any_case=field in layout.worded)
            if not layout.has_classes and (field in layout.stand_ins or self.has_rare_levels):
                continue  # a guess at a level, or a level that only helps, may be any word
            unknown = coded[field.alias] == len(vocabulary)
            if (unknown := unknown if kept is None else unknown & kept).any():
                strata = coded[STRATUM][unknown] if layout.keys else np.zeros(unknown.sum(), int)
                cells = pl.Series("cell", self.strata_of_cells.codes[strata])
                for cell, level in _counted([cells, frame[field.alias].filter(unknown)]):
                    tally.unlabeled_levels[int(cell), f"{field.column}={level}"] += 1
        tally.check_size()
        return coded if kept is None else {alias: values[kept] for alias, values in coded.items()}

    def rows(self, coded: Coded) -> tuple[Rows, Ints | slice]:
        """The rows sorted by stratum, and the order that sorts them."""
        order: Ints | slice = slice(None)
        if STRATUM in coded:
            strata = Segments.of_codes(coded[STRATUM], len(self.strata))
            if np.any(coded[STRATUM][1:] < coded[STRATUM][:-1]):
                order = sort_codes(coded[STRATUM], len(self.strata))
        else:
            strata = Segments.of_counts(np.array([len(next(iter(coded.values())))]))
        layout = self.layout
        codes = tuple(coded[field.alias] for field in self._categorical)
        unsorted = Rows(
            strata=strata,
            predictions=tuple(coded[alias] for alias in self._numbers),
            numeric=tuple(coded[covariate.shown.alias] for covariate in layout.numeric),
            categories=() if layout.has_classes else codes,
            predicted_classes=codes if layout.has_classes else (),
            weight=coded[layout.weight.alias] if layout.weight else None,
            cluster=coded[layout.cluster.alias] if layout.cluster else None,
            survey_stratum=coded.get(SURVEY_STRATUM),
            count=coded.get(COUNT),
            exposure=coded[layout.exposure.alias] if layout.exposure else None,
            absorbed=tuple(coded[field.alias] for field in layout.absorbed),
        )
        return unsorted.take(order, strata), order

    @cached_property
    def _numbers(self) -> dict[str, str]:
        """The alias and the name of each numeric prediction. The word that means 1 has its column's name."""
        found, one = {}, meaning(self.layout.positive or "1")
        for field in self._numeric_predictions:
            for word in self.words.get(field, [None]):
                name = field.column if word in (None, one) else f"{field.column}={word}"
                found[field.alias if word is None else f"{field.alias}={word}"] = name
        return found

    @property
    def _numeric_predictions(self) -> tuple[Field, ...]:
        layout = self.layout
        per = [layout.per.shown] if layout.per else []
        return tuple(self.words) if layout.has_classes else (*layout.predictions, *per)

    @property
    def _categorical(self) -> tuple[Field, ...]:
        if self.layout.has_classes:
            return tuple(field for field in self.layout.predictions if field not in self.words)
        return tuple(each.shown for each in self.layout.categorical)


def _codes(vocabulary: Vocabulary, values: pl.Series, in_any_case: bool = False) -> Ints:
    codes = np.full(len(values), MISSING_CODE, dtype=np.int32)
    present = values.is_not_null().to_numpy() if values.has_nulls() else slice(None)
    codes[present] = vocabulary.encode(values.drop_nulls())
    if in_any_case and len(others := np.flatnonzero(codes == len(vocabulary))):
        known = {meaning(level): at for at, level in enumerate(vocabulary.levels)}
        codes[others] = by_meaning(values.gather(others), known, len(vocabulary)).to_numpy()
    return codes


def _counted(columns: Sequence[pl.Series], n_rows: Array | None = None) -> Counter[Key]:
    lines = pl.DataFrame(columns).with_columns(len=1 if n_rows is None else n_rows.astype(int))
    counts = lines.group_by([column.name for column in columns], maintain_order=True).sum()
    spelled = [canonical(counts[column.name]).to_list() for column in columns]
    totals: Counter[Key] = Counter()
    for key, count in zip(zip(*spelled, strict=True), counts["len"].to_list(), strict=True):
        totals[key] += count
    return totals
