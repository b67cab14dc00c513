"""The options of the estimating commands, each declared once: a key is a keyword in Python, and a flag."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Required, TypedDict

from ppi_cli import destination, parsing, request
from ppi_cli.limits import MAX_LABELED_ROWS
from ppi_cli.parsing import Option, between, choice, each, names, number, pairs, switch, whole

# The panels of the help, in their order.
PANELS = START, GOAL, GUESS, STUDIES, MODEL, INTERVAL, DESIGN, READING, OUTPUT = (
    "Start here",
    "Goal: give one",
    "Without a pilot",
    "Redrawn studies",
    "Model",
    "Interval",
    "Study design",
    "Reading files",
    "Output",
)

# A path, or a Polars, pandas or Arrow table.
Data = Any
Path = str | os.PathLike[str]
# Text with commas between, or a list.
Names = str | Iterable[str]
Numbers = str | float | Iterable[float]


def on_off(panel: str, help_text: str) -> Option:
    return Option(panel, "", help_text, switch)


def _method(published: str = "") -> Option:
    others = f"; as published, {published}" if published else ""
    return Option(
        INTERVAL,
        "NAME",
        f"auto (the default), or plain for textbook variances{others}.",
        choice(request.Method),
    )


Lambda = Annotated[float, Option(INTERVAL, "X", "With --method ppi: the weight on predictions.", number)]
Label = Annotated[str, Option(START, "COL", "The trusted outcome.", short="-y")]
Id = Annotated[Names, Option(READING, "COL,...", "Row identity: joins labels to another file's rows.", names)]
Prediction = Annotated[Names, Option(START, "COL", "Its prediction.", names, "-p")]
Predictions = Annotated[Names, Option(START, "COL,...", "Its prediction; there may be several.", names, "-p")]
Alpha = Annotated[
    float, Option(INTERVAL, "RATE", "The error rate: 0.05 (the default) gives 95% intervals.", parsing.alpha)
]
Side = Annotated[
    str,
    Option(
        INTERVAL,
        "SIDE",
        "two-sided (the default), greater (a lower bound) or less.",
        choice(request.Alternative),
    ),
]
LabelProb = Annotated[str, Option(DESIGN, "COL", "Each row's chance of being labeled.")]
Strata = Annotated[Names, Option(DESIGN, "COL,...", "Labels were drawn separately within these.", names)]
Count = Annotated[str, Option(DESIGN, "COL", "In a table of counts: the rows that each line stands for.")]
Finite = Annotated[bool, on_off(DESIGN, "Estimate these very rows, not the population behind them.")]
ByLabel = Annotated[bool, on_off(DESIGN, "Labeled rows were chosen by their label, as 50 of each.")]
Output = Annotated[Path, Option(OUTPUT, "FILE", "Write it here, atomically.", parsing.path, "-o")]
Simultaneous = Annotated[bool, on_off(INTERVAL, "Intervals that hold together.")]
Per = Annotated[str, Option(MODEL, "COL", "A ratio: the label's total over this column's.")]


class Reading(TypedDict, total=False):
    where: Annotated[
        Names, Option(READING, "EXPR", "Keep the rows for which this SQL is true.", parsing.repeated)
    ]
    with_: Annotated[
        Names | Mapping[str, str], Option(READING, "NAME=EXPR", "A column derived by SQL.", parsing.repeated)
    ]
    na_values: Annotated[Numbers, Option(READING, "VALUE,...", "More spellings of a missing value.", names)]
    file_column: Annotated[str, Option(READING, "NAME", "A column that holds each file's name.")]
    combine: Annotated[
        str,
        Option(
            READING,
            "mean|majority",
            "One value from rows that share an id, or from a list.",
            choice(request.Combine),
        ),
    ]
    records: Annotated[str, Option(READING, "PATH", "Where the rows are in a JSON document.")]
    positive: Annotated[
        str | float, Option(READING, "VALUE", "Of a label's two values, the one that counts as 1.")
    ]
    drop_missing: Annotated[bool, on_off(READING, "Leave out, and count, rows with a missing value.")]
    delimiter: Annotated[str, Option(READING, "CHAR", "The separator of a text file.")]
    encoding: Annotated[str, Option(READING, "NAME", "For text that is not UTF-8, such as cp1252.")]
    skip_rows: Annotated[int, Option(READING, "N", "Rows above the header.", whole(0))]
    sheet: Annotated[str, Option(READING, "NAME", "The sheet of a workbook.")]


class Reporting(TypedDict, total=False):
    format: Annotated[
        str,
        Option(
            OUTPUT,
            "NAME",
            "table, markdown, latex, json or csv; by default as -o ends.",
            choice(destination.Format),
        ),
    ]
    json: Annotated[bool, on_off(OUTPUT, "Short for --format json.")]
    output: Output
    plot: Annotated[Path, Option(OUTPUT, "FILE", "Draw it in a .png, .svg or .pdf file.", parsing.path)]


class Labeling(TypedDict):
    label: Label


class Predicting(Labeling, total=False):
    pred: Predictions


class SeveralLabels(TypedDict, total=False):
    label: Annotated[
        Required[Names],
        Option(START, "COL,...", "The trusted outcome; or several, each with its -p.", names, "-y"),
    ]
    pred: Predictions


class Estimating(Reading, Reporting, total=False):
    by: Annotated[Names, Option(START, "COL,...", "One analysis for each group.", names)]
    labeled: Annotated[Data, Option(START, "FILE", "A file whose rows are all labeled.", parsing.inputs)]
    unlabeled: Annotated[
        Data, Option(START, "FILE", "A file whose labels, if any, are not read.", parsing.inputs)
    ]
    alpha: Alpha
    alternative: Side
    null: Annotated[float, Option(INTERVAL, "X", "The value that p-values test.", number)]
    simultaneous: Simultaneous
    sequential: Annotated[
        int,
        Option(
            INTERVAL,
            "N",
            "Stay valid however often you look, up to N labeled rows.",
            whole(1, MAX_LABELED_ROWS),
        ),
    ]
    method: Annotated[str, _method()]
    weight: Annotated[
        str, Option(DESIGN, "COL", "Survey weights, or others that reweight rows to a population.")
    ]
    label_prob: LabelProb
    strata: Strata
    survey_strata: Annotated[
        Names,
        Option(DESIGN, "COL,...", "The rows themselves were drawn within these; clusters are nested.", names),
    ]
    count: Count
    cluster: Annotated[str, Option(DESIGN, "COL", "Rows that share this value are not independent.")]
    assume_same_population: Annotated[
        bool, on_off(DESIGN, "Go on although labeled and unlabeled rows differ.")
    ]
    id: Id
    scheduler: Annotated[str, Option(READING, "ADDRESS", "Read on this Dask cluster.")]
    sort: Annotated[
        str, Option(OUTPUT, "estimate", "Order the rows from the highest.", choice(destination.Order))
    ]
    pivot: Annotated[str, Option(OUTPUT, "COL", "Spread a column of --by, or term, across the page.")]
    fail_under: Annotated[float, Option(OUTPUT, "X", "Exit 3 unless every lower end is at least X.", number)]
    fail_over: Annotated[float, Option(OUTPUT, "X", "Exit 3 unless every upper end is at most X.", number)]


class Covariates(TypedDict, total=False):
    covariates: Annotated[
        Names,
        Option(
            START, "COL,...", "Covariates; text is categorical, and a:b or a*b an interaction.", names, "-x"
        ),
    ]
    categorical: Annotated[
        Names, Option(MODEL, "COL,...", "Numeric columns that are codes for categories.", names)
    ]


class References(Covariates, total=False):
    reference: Annotated[
        Names | Mapping[str, Any],
        Option(MODEL, "COL=LEVEL,...", "The level that the others are compared with.", pairs),
    ]


class Terms(References, total=False):
    no_intercept: Annotated[bool, on_off(MODEL, "Fit no intercept.")]


class PredictedCovariates(TypedDict, total=False):
    pred_x: Annotated[
        Names | Mapping[str, str],
        Option(MODEL, "COL=PRED,...", "A column that only labeled rows have, and its prediction.", pairs),
    ]


class Averaging(TypedDict, total=False):
    basis: Annotated[str, Option(MODEL, "poly:K|spline", "Add non-linear terms.", parsing.basis)]
    bounds: Annotated[Numbers, Option(MODEL, "LOW,HIGH", "The values that a label can take.", parsing.bounds)]
    finite_population: Finite


class Totalling(Averaging, total=False):
    total: Annotated[bool, on_off(DESIGN, "Report the sum over all rows, not the mean.")]


class MeanOptions(SeveralLabels, Covariates, Estimating, Totalling, PredictedCovariates, total=False):
    per: Per
    sampled_by_label: ByLabel
    method: Annotated[str, _method("ppi, ppi++ or finite-sample")]
    lambda_: Lambda


class AccuracyOptions(Labeling, Estimating, total=False):
    of: Annotated[
        Required[Names], Option(START, "COL,...", "The classifiers, maps or judges to assess.", names)
    ]
    pred: Annotated[Names, Option(START, "COL,...", "Other predictions of the label, as hints.", names, "-p")]
    metric: Annotated[
        Names, Option(START, "NAME,...", "Keep only these, such as recall or f1=forest.", names)
    ]
    categorical: Annotated[
        Names, Option(MODEL, "COL", "The label, if its numbers are codes of classes.", names)
    ]
    finite_population: Finite
    sampled_by_label: ByLabel


class QuantileOptions(SeveralLabels, Estimating, total=False):
    method: Annotated[str, _method("ppi or finite-sample")]
    lambda_: Lambda
    quantiles: Annotated[
        Numbers, Option(START, "LEVEL,...", "Quantile levels; 0.5 by default.", each(between(0, 1)), "-q")
    ]


class CompareOptions(SeveralLabels, Estimating, Averaging, total=False):
    between: Annotated[str, Option(START, "COL", "The systems to compare; without it, the labels are.")]
    baseline: Annotated[str | float, Option(START, "LEVEL", "Compare with this one, not all pairs.")]
    best: Annotated[
        str, Option(START, "highest|lowest", "List those that could be the best.", choice(request.Best))
    ]
    no_simultaneous: Annotated[bool, on_off(INTERVAL, "Separate intervals; by default they hold together.")]


class RankOptions(Predicting, Estimating, total=False):
    sides: Annotated[
        Required[Names], Option(START, "COL,...", "The two columns that name a battle's players.", names)
    ]


class RegressionOptions(Predicting, Terms, PredictedCovariates, Estimating, total=False):
    method: Annotated[str, _method("ppi or ppi++")]
    lambda_: Lambda
    margins: Annotated[bool, on_off(MODEL, "Report average marginal effects, on the label's scale.")]
    joint_null: Annotated[
        Names | Mapping[str, float],
        Option(
            INTERVAL,
            "TERM=X,...",
            "Test values for several terms, or a whole factor, at once.",
            parsing.numbers_by_term,
        ),
    ]


class OlsOptions(RegressionOptions, total=False):
    absorb: Annotated[
        Names, Option(MODEL, "COL,...", "One or two sets of fixed effects, not reported.", names)
    ]


class LogisticOptions(RegressionOptions, total=False):
    exponentiate: Annotated[bool, on_off(MODEL, "Report odds ratios or rate ratios.")]


class PoissonOptions(LogisticOptions, total=False):
    per: Annotated[str, Option(MODEL, "COL", "The exposure, such as years at risk.")]


class SslsOptions(Labeling, References, Estimating, Totalling, total=False):
    method: Annotated[str, _method("ssls")]
    known_means: Annotated[
        Names | Mapping[str, float],
        Option(
            MODEL,
            "TERM=X,...",
            "The covariates' true means, in place of unlabeled rows.",
            parsing.numbers_by_term,
        ),
    ]
