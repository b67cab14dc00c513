from enum import StrEnum
from typing import Annotated

from ppi_cli.commands import parsing
from ppi_cli.commands.averaging import MeanOptions
from ppi_cli.commands.estimating import Common, run
from ppi_cli.commands.options import (
    INTERVAL,
    START,
    Files,
    Label,
    Predictions,
    option,
)
from ppi_cli.request import Columns, Statement


class Best(StrEnum):
    HIGHEST = "highest"
    LOWEST = "lowest"


def compare(
    *,
    files: Files = None,
    label: Label,
    predictions: Predictions = None,
    between: Annotated[str, option(START, "COL", "The systems to compare.", "--between")],
    baseline: Annotated[
        str | None, option(START, "LEVEL", "Compare with this one, not all pairs.", "--baseline")
    ] = None,
    best: Annotated[
        Best | None, option(START, "highest|lowest", "List those that could be the best.", "--best")
    ] = None,
    common: Common,
    simultaneous: Annotated[
        bool,
        option(
            INTERVAL, None, "Intervals that hold together within a group.", "--simultaneous/--no-simultaneous"
        ),
    ] = True,
    options: MeanOptions,
) -> None:
    """Which system has the higher average label, and by how much? --cluster pairs them by item.

    Example: ppi compare evals.csv -y human -p judge --between model --cluster item --best highest
    """
    question = options.question("compare")
    statement = Statement(null=0.0, simultaneous=simultaneous, baseline=baseline, best=best and best.value)
    run(files, common, Columns(label, parsing.names("-p", predictions), between=between), question, statement)
