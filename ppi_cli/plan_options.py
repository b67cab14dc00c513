"""The options of `sample`, `allocate` and `backtest`, declared as in `options`."""

from typing import Annotated, Required, TypedDict

from ppi_cli import destination, parsing, plans, request
from ppi_cli.limits import MAX_LABELED_ROWS
from ppi_cli.options import (
    DESIGN,
    GOAL,
    GUESS,
    INTERVAL,
    MODEL,
    OUTPUT,
    START,
    STUDIES,
    Alpha,
    Count,
    Data,
    Id,
    Label,
    LabelProb,
    Names,
    Numbers,
    Output,
    Per,
    Prediction,
    Reading,
    Reporting,
    Side,
    Strata,
    Terms,
    on_off,
)
from ppi_cli.parsing import Option, between, choice, each, names, number, whole


class SampleOptions(Reading, total=False):
    n: Annotated[int, Option(START, "N", "How many rows to draw; with --cluster, clusters.", whole(1), "-n")]
    pred: Prediction
    label: Annotated[
        str, Option(START, "COL", "The label: the sheet gets an empty column for it.", short="-y")
    ]
    id: Annotated[
        Names, Option(START, "COL,...", "Row identity: keeps earlier rounds out of the draw.", names)
    ]
    seed: Annotated[int, Option(START, "N", "Another seed than 0 gives another sample.", whole(0))]
    scheme: Annotated[
        str,
        Option(
            DESIGN,
            "NAME",
            "uniform, stratified or targeted. The default is stratified with --strata, targeted when -p is a "
            "probability or there are labels to learn from, and otherwise uniform.",
            choice(plans.Scheme),
        ),
    ]
    pilot: Annotated[
        Data, Option(DESIGN, "FILE", "Labeled rows that show where errors are large.", parsing.inputs)
    ]
    strata: Annotated[Names, Option(DESIGN, "COL,...", "Draw separately within these.", names)]
    cluster: Annotated[str, Option(DESIGN, "COL", "Draw whole sets of rows that share this value.")]
    per_stratum: Annotated[int, Option(DESIGN, "N", "That many from each stratum, in place of -n.", whole(2))]
    blind: Annotated[bool, on_off(OUTPUT, "Leave the predictions off the sheet. Needs --id.")]
    output: Output
    format: Annotated[
        str,
        Option(
            OUTPUT, "NAME", "csv, parquet or jsonl; by default as -o ends.", choice(destination.SheetFormat)
        ),
    ]


class Target(Terms, total=False):
    """The one number that a plan or a backtest is about."""

    label: Label
    pred: Prediction
    quantiles: Annotated[
        Numbers, Option(MODEL, "LEVEL", "This quantile, in place of the mean.", each(between(0, 1)), "-q")
    ]
    per: Per
    model: Annotated[
        str, Option(MODEL, "NAME", "A coefficient of ols, logistic or poisson.", choice(request.Model))
    ]
    between: Annotated[str, Option(MODEL, "COL", "A difference between these systems.")]
    baseline: Annotated[str | float, Option(MODEL, "LEVEL", "The one that is subtracted.")]
    term: Annotated[str, Option(MODEL, "TERM", "Which coefficient or difference, such as age or 'b - a'.")]
    cluster: Annotated[str, Option(DESIGN, "COL", "Whole sets of rows are labeled; it pairs the systems.")]


class Guessing(TypedDict, total=False):
    correlation: Annotated[float, Option(GUESS, "R", "Of the label with its prediction.", between(-1, 1))]
    label_sd: Annotated[float, Option(GUESS, "X", "The label's standard deviation.", between(0))]
    share: Annotated[float, Option(GUESS, "P", "For a 0/1 label, the share of ones.", between(0, 1))]


class Piloting(Target, Reading, total=False):
    id: Id
    label_prob: LabelProb
    strata: Strata
    count: Count


class AllocateOptions(Piloting, Guessing, Reporting, total=False):
    label_cost: Annotated[
        Required[float], Option(START, "COST", "The whole cost of one labeled row.", between(0))
    ]
    unlabeled_cost: Annotated[
        Required[float], Option(START, "COST", "Of one prediction; 0 needs --pool-size.", number)
    ]
    pool_size: Annotated[
        int, Option(START, "N", "How many rows there are, labeled or not.", whole(1, request.MOST_ROWS))
    ]
    already_labeled: Annotated[
        int, Option(START, "N", "Random labels that are paid for.", whole(0, request.MOST_ROWS))
    ]
    budget: Annotated[float, Option(GOAL, "COST", "Spend at most this.", between(0))]
    half_width: Annotated[float, Option(GOAL, "X", "Reach an interval of ± X.", between(0))]
    effective_n: Annotated[float, Option(GOAL, "N", "Be worth this many labels.", between(0))]
    power: Annotated[float, Option(GOAL, "CHANCE", "Detect --effect this often, such as 0.8.", between(0, 1))]
    effect: Annotated[float, Option(GOAL, "X", "How far the truth lies from the null.", between(0))]
    alpha: Alpha
    alternative: Side
    method: Annotated[
        str,
        Option(INTERVAL, "NAME", "Of the study: auto (the default), ppi or ppi++.", choice(request.Method)),
    ]


class BacktestOptions(Target, Reading, Reporting, total=False):
    # No estimator takes fewer than three labels.
    n: Annotated[
        Numbers,
        Option(
            STUDIES,
            "N,...",
            "Labels in a study; 50,100,200 by default.",
            each(whole(3, MAX_LABELED_ROWS // 10)),
            "-n",
        ),
    ]
    n_unlabeled: Annotated[
        int,
        Option(
            STUDIES,
            "N",
            "Unlabeled rows in a study; by default 10 for each label.",
            whole(1, MAX_LABELED_ROWS),
        ),
    ]
    # At a million, the Monte Carlo error is a fiftieth of a percentage point.
    draws: Annotated[
        int, Option(STUDIES, "N", "Studies of each size; 1,000 by default.", whole(1, 1_000_000))
    ]
    seed: Annotated[int, Option(STUDIES, "N", "The same seed draws the same studies.", whole(0))]
    alpha: Alpha
