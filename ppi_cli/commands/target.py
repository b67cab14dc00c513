"""The flags with which `allocate` and `backtest` choose one number to estimate."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from ppi_cli.commands import parsing
from ppi_cli.commands.options import (
    MODEL,
    START,
    Categorical,
    Names,
    NoIntercept,
    Positive,
    References,
    option,
)
from ppi_cli.errors import InputError
from ppi_cli.request import Columns, Method, Question


class Regression(StrEnum):
    OLS = "ols"
    LOGISTIC = "logistic"
    POISSON = "poisson"


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    label: Annotated[str | None, option(START, "COL", "The trusted outcome.", "-y", "--label")] = None
    predictions: Annotated[Names, option(START, "COL", "Its prediction.", "-p", "--pred")] = None
    levels: Annotated[
        Names, option(MODEL, "LEVEL", "This quantile, in place of the mean.", "-q", "--quantiles")
    ] = None
    model: Annotated[
        Regression | None, option(MODEL, "NAME", "A coefficient of ols, logistic or poisson.", "--model")
    ] = None
    covariates: Annotated[
        Names, option(MODEL, "COL,...", "The model's covariates.", "-x", "--covariates")
    ] = None
    term: Annotated[
        str | None, option(MODEL, "TERM", "Which coefficient, such as age or region=west.", "--term")
    ] = None
    categorical: Categorical = None
    references: References = None
    no_intercept: NoIntercept = False
    positive: Positive = None

    def columns(self) -> Columns:
        predictions = parsing.names("-p", self.predictions)
        if self.label is None or len(predictions) != 1:
            raise InputError("Name the label with -y, and one prediction of it with -p.")
        return Columns(
            self.label,
            predictions,
            self.positive,
            parsing.names("-x", self.covariates),
            parsing.names("--categorical", self.categorical),
            parsing.pairs("--reference", self.references, "COL=LEVEL"),
            intercept=not self.no_intercept,
        )

    def question(self, method: Method) -> Question:
        if self.model:
            if self.levels:
                raise InputError("-q asks for a quantile and --model for a coefficient. Give one of them.")
            return Question(self.model.value, method, intercept=not self.no_intercept)
        for flag, given in (
            ("-x", self.covariates),
            ("--term", self.term is not None),
            ("--categorical", self.categorical),
            ("--reference", self.references),
            ("--no-intercept", self.no_intercept),
        ):
            if given:
                raise InputError(f"{flag} describes a regression. Add --model ols, logistic or poisson.")
        if not self.levels:
            return Question("mean", method)
        if len(levels := parsing.quantile_levels(self.levels)) > 1:
            raise InputError("-q takes one level here. Run the command once for each.")
        return Question("quantile", method, levels=levels)
