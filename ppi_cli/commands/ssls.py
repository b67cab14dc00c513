from typing import Annotated

from ppi_cli.commands import parsing
from ppi_cli.commands.averaging import TotalOptions
from ppi_cli.commands.estimating import Common, run
from ppi_cli.commands.options import (
    MODEL,
    Categorical,
    Covariates,
    Files,
    Label,
    Names,
    References,
    option,
)
from ppi_cli.request import Columns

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
    common: Common,
    options: TotalOptions,
) -> None:
    """What is the average label, given covariates for every row but no predictions?

    Example: ppi ssls tracts.csv -y count -x income,vacant --label-prob label_prob --total --finite-population
    """
    columns = Columns(
        label,
        covariates=parsing.names("-x", covariates),
        categorical=parsing.names("--categorical", categorical),
        references=parsing.pairs("--reference", references, "COL=LEVEL"),
    )
    question = options.question("ssls", parsing.numbers_by_term("--known-means", known_means))
    run(files, common, columns, question, options.statement())
