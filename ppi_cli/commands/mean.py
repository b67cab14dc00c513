from ppi_cli.commands import parsing
from ppi_cli.commands.estimating import Common, run
from ppi_cli.commands.options import (
    BasisOption,
    Bounds,
    Categorical,
    Covariates,
    Files,
    FinitePopulation,
    Label,
    Predictions,
    Simultaneous,
    Total,
)
from ppi_cli.request import Columns, Question, Statement


def mean(
    *,
    files: Files = None,
    label: Label,
    predictions: Predictions = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    basis: BasisOption = None,
    bounds: Bounds = None,
    common: Common,
    simultaneous: Simultaneous = False,
    finite_population: FinitePopulation = False,
    total: Total = False,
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
    degree, spline = parsing.basis(basis)
    question = Question(
        "mean",
        degree=degree,
        spline=spline,
        bounds=parsing.bounds(bounds),
        finite_population=finite_population,
    )
    run(files, common, columns, question, Statement(simultaneous=simultaneous, total=total))
