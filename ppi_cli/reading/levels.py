"""Which levels, classes and words get a term. The labeled rows decide."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.rows import Category
from ppi_cli.limits import MAX_COMPARED, MAX_LEVELS
from ppi_cli.reading.formats import Field, meaning
from ppi_cli.reading.roles import Covariate, Layout
from ppi_cli.reading.vocabulary import Vocabulary, spelling
from ppi_cli.request import Columns, refuse_if

# A column with this many labeled rows and no value twice is an id, not a category.
ID_LIKE_ROWS = 30
# A word or level that only helps to predict gets a term if it has so many labels; and words only as many
# terms as a group has tens of labels.
FEWEST_IN_LEVEL, LABELS_PER_WORD = 3, 10


def predicted_words(values: pl.Series, layout: Layout, most: int) -> tuple[str, ...]:
    """The one that means 1, and the commonest others but one, with which the rare ones are merged."""
    counts, one = Counter[str](), meaning(layout.positive or "1")
    for value, count in values.drop_nulls().value_counts().rows():
        counts[meaning(value)] += count
    others = sorted(
        (word for word in counts if word != one and counts[word] >= FEWEST_IN_LEVEL),
        key=lambda word: (-counts[word], word),
    )
    # If the labeled rows show only one word, the unlabeled ones may still hold that for 1.
    has_one = one in counts or len(counts) == 1
    words = [one, *others[1:]] if has_one else others[1:]
    return tuple(words[:most] or others or [""])


def spells_classes(field: Field, layout: Layout, labeled: pl.DataFrame) -> bool:
    """Otherwise its words are only hints."""
    if not layout.has_classes:
        return False
    observed, predicted = (set(labeled[each.alias].drop_nulls().unique()) for each in (layout.label, field))
    if field in layout.worded:
        observed, predicted = set(map(meaning, observed)), set(map(meaning, predicted))
    # An assessment compares classes, so other words could not help it.
    if predicted and not predicted & observed and (layout.n_assessed or field not in layout.worded):
        raise InputError(
            f"'{layout.label.column}' holds {listed(sorted(observed))} and '{field.column}' holds "
            f"{listed(sorted(predicted))}. They must spell the classes alike; --with can recode one."
        )
    return not predicted or bool(predicted & observed)


def categories_of(
    layout: Layout, columns: Columns, labeled: pl.DataFrame, has_rare_levels: bool
) -> tuple[Category, ...]:
    covariates = layout.categorical
    listed_names = [each.name for each in covariates if (each.name,) in columns.formula]
    if columns.sides:
        players = Vocabulary.of({*labeled[each.observed.alias].unique() for each in covariates}).levels
        refuse_if(
            len(players) > MAX_LEVELS, f"There are {len(players):,} players; the limit is {MAX_LEVELS}."
        )
        return tuple(Category(each.name, players, len(players)) for each in covariates)
    # Without an intercept, the first categorical covariate has a term for every level.
    complete = listed_names[: columns.no_intercept]
    found = (
        _common_levels(each, labeled)
        if has_rare_levels
        else _category(each, labeled, columns.references.get(each.name), each.name not in complete)
        for each in covariates
    )
    return tuple(each if each.name in listed_names else replace(each, width=0) for each in found)


def _common_levels(covariate: Covariate, labeled: pl.DataFrame) -> Category:
    """Rare ones are merged with the commonest, which has no term."""
    levels = _category(covariate, labeled, None, has_reference=False).levels
    counts = dict(labeled[covariate.observed.alias].value_counts().rows())
    commonest = max(levels, key=counts.__getitem__)
    common = [level for level in levels if counts[level] >= FEWEST_IN_LEVEL and level != commonest]
    return Category(covariate.name, (*common, commonest), len(common))


def _category(
    covariate: Covariate, labeled: pl.DataFrame, reference: str | None, has_reference: bool
) -> Category:
    name, distinct = covariate.name, labeled[covariate.observed.alias].drop_nulls().unique()
    if distinct.is_empty():
        raise InputError(f"No labeled row has a value in '{name}'. Leave it out of -x.")
    if len(distinct) > MAX_LEVELS or len(distinct) == labeled[distinct.name].count() >= ID_LIKE_ROWS:
        raise InputError(
            f"The covariate '{name}' has {len(distinct):,} levels in {len(labeled):,} labeled rows. "
            f"The limit is {MAX_LEVELS}, and levels must repeat. "
            "If it is an id, leave it out of -x, or give it to --cluster."
        )
    levels = Vocabulary.of(distinct.to_list()).levels
    if not has_reference:
        if reference is not None:
            raise InputError(
                f"With --no-intercept every level of '{name}' gets a term, so it has no --reference."
            )
        return Category(name, levels, len(levels))
    reference = levels[0] if reference is None else spelling(reference)
    if reference not in levels:
        raise InputError(
            f"--reference: no labeled row has {name}={reference}. Its levels are {listed(levels)}."
        )
    return Category(name, (*(level for level in levels if level != reference), reference), len(levels) - 1)


def classes_of(layout: Layout, predictions: Sequence[Field], labeled: pl.DataFrame) -> tuple[str, ...]:
    """A hint may spell a class in another case."""
    classes: set[str] = set()
    for field in (layout.label, *predictions):
        known = set(map(meaning, classes)) if field in layout.worded else set()
        classes |= {each for each in labeled[field.alias].drop_nulls().unique() if meaning(each) not in known}
    if len(classes) > MAX_COMPARED:
        raise InputError(
            f"'{layout.label.column}' has {len(classes):,} classes; the limit is {MAX_COMPARED}."
        )
    return Vocabulary.of(classes).levels
