from typing import Annotated

from ppi_cli.commands import parsing
from ppi_cli.commands.estimating import Common, run
from ppi_cli.commands.options import (
    MODEL,
    BasisOption,
    Bounds,
    Categorical,
    Covariates,
    Files,
    FinitePopulation,
    Label,
    Names,
    References,
    Simultaneous,
    Total,
    option,
)
from ppi_cli.request import Columns, Question, Statement

KnownMeans = Annotated[
    Names,
    option(MODEL, "TERM=X,...", "The covariates' true means, in place of unlabeled rows.", "--known-means"),
]


def ssls(
    *,
    files: Files = None,
    label: Label,
    covariates: Covariates = None,
    known_means: KnownMeans = None,
    categorical: Categorical = None,
    references: References = None,
    basis: BasisOption = None,
    bounds: Bounds = None,
    common: Common,
    simultaneous: Simultaneous = False,
    finite_population: FinitePopulation = False,
    total: Total = False,
) -> None:
    """What is the average label, given covariates for every row but no predictions?

    Example: ppi ssls tracts.csv -y count -x income,vacant --finite-population --total
    """
    columns = Columns(
        label,
        covariates=parsing.names("-x", covariates),
        categorical=parsing.names("--categorical", categorical),
        references=parsing.pairs("--reference", references, "COL=LEVEL"),
    )
    degree, spline = parsing.basis(basis)
    question = Question(
        "ssls",
        degree=degree,
        spline=spline,
        bounds=parsing.bounds(bounds),
        known_means=parsing.numbers_by_term("--known-means", known_means),
        finite_population=finite_population,
    )
    run(files, common, columns, question, Statement(simultaneous=simultaneous, total=total))
