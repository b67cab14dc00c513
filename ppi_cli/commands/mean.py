from ppi_cli.commands import parsing
from ppi_cli.commands.averaging import TotalOptions
from ppi_cli.commands.estimating import Common, run
from ppi_cli.commands.options import (
    Categorical,
    Covariates,
    Files,
    Label,
    Predictions,
)
from ppi_cli.request import Columns


def mean(
    *,
    files: Files = None,
    label: Label,
    predictions: Predictions = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    common: Common,
    options: TotalOptions,
) -> None:
    """What is the average label: a pass rate, a mean score, or each class's share?

    Example: ppi mean evals.csv -y human -p judge --by model
    """
    columns = Columns(
        label,
        parsing.names("-p", predictions),
        covariates=parsing.names("-x", covariates),
        categorical=parsing.names("--categorical", categorical),
    )
    run(files, common, columns, options.question("mean"), options.statement())
