from dataclasses import dataclass
from typing import Annotated

from ppi_cli.commands import parsing
from ppi_cli.commands.estimating import Common, run
from ppi_cli.commands.options import (
    INTERVAL,
    MODEL,
    Categorical,
    Covariates,
    Files,
    Label,
    Names,
    NoIntercept,
    Predictions,
    References,
    Simultaneous,
    option,
)
from ppi_cli.request import Columns, Question, Statement

Exponentiate = Annotated[bool, option(MODEL, None, "Report odds ratios or rate ratios.", "--exponentiate")]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    files: Files = None
    label: Label
    predictions: Predictions = None
    covariates: Covariates = None
    predicted: Annotated[
        Names,
        option(MODEL, "COL=PRED", "A covariate that only labeled rows have, and its prediction.", "--pred-x"),
    ] = None
    categorical: Categorical = None
    references: References = None
    no_intercept: NoIntercept = False
    simultaneous: Simultaneous = False
    joint_null: Annotated[
        Names, option(INTERVAL, "TERM=X,...", "Test a value for every term at once.", "--joint-null")
    ] = None


def ols(*, model: ModelOptions, common: Common) -> None:
    """How does the label change with the covariates? Linear regression.

    Example: ppi ols survey.csv register.parquet -y income -p income_pred -x age,region
    """
    _regress("ols", model, common, exponentiate=False)


def logistic(*, model: ModelOptions, exponentiate: Exponentiate = False, common: Common) -> None:
    """How do the odds of a yes-or-no label change with the covariates?

    Example: ppi logistic posts.csv -y polite -p polite_llm -x hedge,platform --exponentiate
    """
    _regress("logistic", model, common, exponentiate)


def poisson(*, model: ModelOptions, exponentiate: Exponentiate = False, common: Common) -> None:
    """How does the rate of a counted label change with the covariates?

    Example: ppi poisson visits.csv -y visits -p visits_pred -x age,plan --exponentiate
    """
    _regress("poisson", model, common, exponentiate)


def _regress(command: str, model: ModelOptions, common: Common, exponentiate: bool) -> None:
    columns = Columns(
        model.label,
        parsing.names("-p", model.predictions),
        covariates=parsing.names("-x", model.covariates),
        categorical=parsing.names("--categorical", model.categorical),
        references=parsing.pairs("--reference", model.references, "COL=LEVEL"),
        predicted=parsing.pairs("--pred-x", model.predicted, "COL=PRED"),
        intercept=not model.no_intercept,
    )
    statement = Statement(
        null=1.0 if exponentiate else 0.0,
        simultaneous=model.simultaneous,
        exponentiate=exponentiate,
        joint_null=parsing.numbers_by_term("--joint-null", model.joint_null),
    )
    run(model.files, common, columns, Question(command, intercept=columns.intercept), statement)
