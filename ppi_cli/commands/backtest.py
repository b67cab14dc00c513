from typing import Annotated

import typer

from ppi_cli.commands import parsing
from ppi_cli.commands.options import Alpha, Names, OutputOptions, ReadingOptions, option
from ppi_cli.commands.rules import METHODS, check_request
from ppi_cli.commands.target import TargetOptions
from ppi_cli.errors import InputError
from ppi_cli.limits import MAX_LABELED_ROWS
from ppi_cli.request import Method, Statement

STUDIES = "Redrawn studies"
DEFAULT_SIZES = "50,100,200"
# More than this many unlabeled rows for each label add time, and little precision.
UNLABELED_PER_LABEL = 10
# No estimator takes fewer.
FEWEST_LABELS = 3
# The Monte Carlo error is then a fiftieth of a percentage point.
MOST_DRAWS = 1_000_000


def backtest(
    *,
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Rows that all have a label and a prediction.")
    ],
    target: TargetOptions,
    sizes: Annotated[
        Names, option(STUDIES, "N,...", f"Labels in a study; {DEFAULT_SIZES} if not given.", "-n")
    ] = None,
    n_unlabeled: Annotated[
        int | None,
        option(
            STUDIES,
            "N",
            f"Unlabeled rows in a study; {UNLABELED_PER_LABEL} for each label if not given.",
            "--n-unlabeled",
            min=1,
            max=MAX_LABELED_ROWS,
        ),
    ] = None,
    draws: Annotated[
        int, option(STUDIES, "N", "Studies of each size.", "--draws", min=1, max=MOST_DRAWS)
    ] = 1000,
    seed: Annotated[int, option(STUDIES, "N", "The same seed draws the same studies.", "--seed", min=0)] = 0,
    alpha: Alpha = 0.05,
    reading: ReadingOptions,
    output: OutputOptions,
) -> None:
    """Do the intervals cover on my data, and how many labels do they save?

    Example: ppi backtest gold.csv -y human -p judge -n 50,100,200
    """
    inputs, statement = reading.inputs(None, labeled=files), Statement(parsing.alpha(alpha))
    columns, question = target.columns(), target.question(Method.AUTO)
    check_request(inputs, columns, question, statement)
    pairs = [(n, n_unlabeled or UNLABELED_PER_LABEL * n) for n in _sizes(sizes)]
    methods = [method for method in METHODS[question.command] if method is not Method.FINITE_SAMPLE]

    from ppi_cli.planning.backtest import Redrawing, run_backtest
    from ppi_cli.planning.subject import read_subject
    from ppi_cli.reading.dataset import open_files

    with open_files(inputs) as opened:
        output.check(opened.paths)
        subject = read_subject(opened, columns, question, target.term)
        report = run_backtest(subject, Redrawing(pairs, draws, seed, methods), statement)
    output.deliver(report)


def _sizes(values: Names) -> list[int]:
    most = MAX_LABELED_ROWS // UNLABELED_PER_LABEL
    sizes = {parsing.number("-n", text) for text in parsing.names("-n", values or [DEFAULT_SIZES])}
    for size in sizes:
        if not (size.is_integer() and FEWEST_LABELS <= size <= most):
            raise InputError(f"-n takes whole numbers from {FEWEST_LABELS} to {most:,}, not {size:.15g}.")
    return sorted(map(int, sizes))
