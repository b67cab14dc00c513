"""Whether each column is read as numbers, classes or keys. The flags and the leading values decide."""

from collections.abc import Sequence
from dataclasses import replace

from ppi_cli.errors import InputError
from ppi_cli.reading.formats import Field, Kind, Source, leading_values, meaning, sniff
from ppi_cli.reading.formats.values import TRUTH_WORDS
from ppi_cli.reading.roles import COUNT, PROBABILITY, Covariate, Layout, Part, key_fields
from ppi_cli.reading.vocabulary import spelling
from ppi_cli.request import Columns, Combine, refuse_if

WORDS_REMEDY = "If the column holds two words, name the one that counts as 1 with --positive."
VERDICTS_REMEDY = (
    "A verdict is 1, 0 or 0.5; tie; the name of a column of --sides; or, in a file that has those, a player."
)
ALIKE_REMEDY = "A prediction is a score in every file, or a word in every file."


def layout_of(
    columns: Columns, parts: Sequence[Part], *, classes: bool, has_hints: bool, has_words: bool
) -> Layout:
    """The command may take a label of `classes`, missing covariates, and any words as predictions."""
    sources = [part.source for part in parts]
    with_labels = [part.source for part in parts if part.has_labels]
    label, predictions = _outcomes(columns, sources, with_labels, classes, has_words)
    hints = predictions[columns.n_assessed :] if has_words else ()
    covariates = [
        _covariate(index, columns, sources, with_labels) for index in range(len(columns.covariates))
    ]
    return Layout(
        label=label,
        predictions=predictions or ((label,) if columns.predicted else ()),
        per=_predictable("per", columns.per, Kind.NUMBER, columns) if columns.per else None,
        numeric=tuple(covariate for covariate in covariates if covariate.shown.kind is Kind.NUMBER),
        categorical=tuple(covariate for covariate in covariates if covariate.shown.kind is Kind.KEY),
        keys=key_fields("key", (*columns.cell_keys, *columns.strata)),
        n_cell_keys=len(columns.cell_keys),
        id=key_fields("id", columns.id),
        weight=Field("weight", columns.weight, Kind.NUMBER) if columns.weight else None,
        probability=Field(PROBABILITY, columns.label_prob, Kind.NUMBER) if columns.label_prob else None,
        cluster=Field("cluster", columns.cluster, Kind.KEY) if columns.cluster else None,
        positive=None if columns.positive is None else spelling(columns.positive),
        hints=tuple(covariate.shown for covariate in covariates if has_hints),
        survey_strata=key_fields("survey", columns.survey_strata),
        count=Field(COUNT, columns.count, Kind.NUMBER) if columns.count else None,
        n_assessed=columns.n_assessed,
        exposure=Field("exposure", columns.exposure, Kind.NUMBER) if columns.exposure else None,
        sides=tuple(covariate.shown for covariate in covariates if columns.sides),
        absorbed=key_fields("absorbed", columns.absorb),
        worded=tuple(field for field in hints if field.kind is Kind.CLASS),
    )


def is_declared_categorical(name: str, columns: Columns) -> bool:
    return name in columns.categorical or name in columns.references


def _outcomes(
    columns: Columns,
    sources: Sequence[Source],
    with_labels: Sequence[Source],
    allows_classes: bool,
    has_words: bool,
) -> tuple[Field, tuple[Field, ...]]:
    positive, is_averaged = columns.positive, sources[0].shaping.combine is Combine.MEAN
    are_classes = positive is None and allows_classes and _are_classes(columns, sources, with_labels)
    refuse_if(
        are_classes and is_averaged,
        f"'{columns.label}' holds classes, which have no mean. Use --combine majority, or name one with "
        "--positive.",
    )
    remedy = WORDS_REMEDY if positive is None else ALIKE_REMEDY
    if columns.sides:
        remedy = VERDICTS_REMEDY
    if columns.per and positive is None:
        remedy = f"--per takes no classes, so give each class a column of 0 and 1. {remedy}"

    def prediction(index: int, name: str) -> Field:
        is_hint = has_words and index >= columns.n_assessed
        has_any_words = is_hint and (
            sniff(sources, name) is Kind.KEY or (not is_averaged and _has_verdicts(sources, name))
        )
        if are_classes or has_any_words:
            kind = Kind.CLASS
        else:
            kind = Kind.NUMBER if positive is None else _prediction_kind(sources, name, positive)
        others = "" if has_words else " Only --method auto and plain take any words as predictions."
        return Field(f"prediction{index}", name, kind, remedy + others)

    label = Field(
        "label", columns.label, Kind.CLASS if are_classes or positive is not None else Kind.NUMBER, remedy
    )
    if positive is not None and is_averaged:
        label = replace(label, kind=Kind.NUMBER, positive=spelling(positive))
    return label, tuple(prediction(index, name) for index, name in enumerate(columns.predictions))


def _has_verdicts(sources: Sequence[Source], name: str) -> bool:
    """Such as pass and fail, beside which a third word may turn up anywhere. True and false have no third."""
    words = {value.lower() for value in leading_values(sources, name)}
    return bool(words) and words <= TRUTH_WORDS.keys() - {"true", "false"}


def _are_classes(columns: Columns, sources: Sequence[Source], with_labels: Sequence[Source]) -> bool:
    if columns.label in columns.categorical:
        return True
    # The first labels of a sparse column may lie beyond the rows that are looked at.
    label = sniff(with_labels, columns.label)
    if not columns.predictions:
        return label is Kind.KEY
    return sniff(sources, columns.predictions[0]) is Kind.KEY and label is not Kind.NUMBER


def _prediction_kind(sources: Sequence[Source], name: str, positive: str) -> Kind:
    """Beside a label of two values, a prediction holds those same values or else a score."""
    values = {value.casefold() for value in leading_values(sources, name)}
    is_coded = len(set(map(meaning, values))) <= 2 and spelling(positive).casefold() in values
    return Kind.CLASS if is_coded or sniff(sources, name) is Kind.KEY else Kind.NUMBER


def _covariate(
    index: int, columns: Columns, sources: Sequence[Source], with_labels: Sequence[Source]
) -> Covariate:
    name = columns.covariates[index]
    stand_in = columns.predicted.get(name)
    declared = is_declared_categorical(name, columns)
    kind = (
        Kind.KEY if declared else sniff(with_labels, name) or sniff(sources, stand_in or name) or Kind.NUMBER
    )
    if stand_in and kind is Kind.KEY and not declared and sniff(sources, stand_in) is Kind.NUMBER:
        raise InputError(
            f"--pred-x {name}={stand_in}: '{name}' holds categories and '{stand_in}' numbers. "
            "Give the predicted category, or code the covariate as 0 and 1."
        )
    remedy = f"If the column holds categories, pass --categorical {name}."
    return _predictable(f"covariate{index}", name, kind, columns, remedy)


def _predictable(alias: str, name: str, kind: Kind, columns: Columns, remedy: str = "") -> Covariate:
    observed, stand_in = Field(alias, name, kind, remedy), columns.predicted.get(name)
    return Covariate(
        name, Field(f"{alias} guess", stand_in, kind, remedy) if stand_in else observed, observed
    )
