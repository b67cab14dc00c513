"""What the user asked for, in plain types that refuse what cannot be honoured together.

A field takes the value of the option of its name. Importing this costs nothing, so usage errors are quick.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

from ppi_cli.errors import InputError

# More rows than anyone has, and still exact as a float.
MOST_ROWS = 10**12
# The fields whose options have shorter names.
OPTION_OF = {"predictions": "pred", "predicted": "pred_x", "references": "reference"}


def build[Part](kind: type[Part], values: Mapping[str, Any]) -> Part:
    names = ((each.name, OPTION_OF.get(each.name, each.name)) for each in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: values[option] for name, option in names if option in values})


def refuse_if(is_broken: object, message: str) -> None:
    if is_broken:
        raise InputError(message)


class Method(StrEnum):
    AUTO = "auto"
    PLAIN = "plain"
    PPI = "ppi"
    TUNED = "ppi++"
    SSLS = "ssls"
    FINITE_SAMPLE = "finite-sample"

    @property
    def is_published(self) -> bool:
        """The others share the default's estimator, and take every design."""
        return self not in (Method.AUTO, Method.PLAIN)


class Model(StrEnum):
    OLS = "ols"
    LOGISTIC = "logistic"
    POISSON = "poisson"


class Alternative(StrEnum):
    TWO_SIDED = "two-sided"
    GREATER = "greater"
    LESS = "less"


class Best(StrEnum):
    HIGHEST = "highest"
    LOWEST = "lowest"


class Combine(StrEnum):
    MEAN = "mean"
    MAJORITY = "majority"


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Where the rows are, as paths or tables, and how to read them."""

    files: tuple[Any, ...] = ()
    labeled: tuple[Any, ...] = ()
    unlabeled: tuple[Any, ...] = ()
    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    records: str | None = None
    where: tuple[str, ...] = ()
    with_: tuple[str, ...] = ()
    na_values: tuple[str, ...] = ()
    file_column: str | None = None
    combine: Combine | None = None
    drop_missing: bool = False
    scheduler: str | None = None

    def __post_init__(self) -> None:
        refuse_if(
            not (self.files or self.labeled),
            "There is no input. Give a FILE, or --labeled FILE with --unlabeled FILE.",
        )


@dataclass(frozen=True)
class SideBySide:
    """Systems that have columns of their own, to be compared as if each had rows of its own."""

    # By system: its own column for each common name.
    systems: Mapping[str, Mapping[str, str]]
    # The names of the columns that tell the systems apart, and that pair their rows.
    between: str = "ppi_column"
    pair: str = "ppi_row"


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The part that each column plays."""

    label: str
    predictions: tuple[str, ...] = ()
    positive: str | None = None
    per: str | None = None
    covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    references: Mapping[str, str] = field(default_factory=dict)
    # Columns that only labeled rows have, and the one that predicts each.
    predicted: Mapping[str, str] = field(default_factory=dict)
    no_intercept: bool = False
    id: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    between: str | None = None
    weight: str | None = None
    label_prob: str | None = None
    strata: tuple[str, ...] = ()
    cluster: str | None = None
    survey_strata: tuple[str, ...] = ()
    count: str | None = None
    # So many of the predictions, the first ones, are those of --of.
    n_assessed: int = 0
    side_by_side: SideBySide | None = None
    exposure: str | None = None
    absorb: tuple[str, ...] = ()
    margins: bool = False
    # The two players of a battle, which are read as covariates.
    sides: tuple[str, ...] = ()
    # The covariates in each term of the model, once the files have shown which entries of -x are products.
    formula: tuple[tuple[str, ...], ...] = ()

    def __post_init__(self) -> None:
        self.refuse_other_roles(self.label.__eq__)
        refuse_if(
            self.count and self.count == self.weight,
            f"'{self.count}' cannot be given to both --count and --weight. Give it to --count.",
        )
        factors = {part.strip() for entry in self.covariates for part in re.split("[:*]", entry)}
        for flag, named, others in (
            ("--categorical", self.categorical, self.label),
            ("--reference", self.references, None),
            ("--pred-x", self.predicted, self.per),
        ):
            for name in named:
                refuse_if(
                    name not in (*self.covariates, *factors, others),
                    f"{flag} names '{name}', which is not a covariate. Add it to -x.",
                )
        for name, guess in self.predicted.items():
            refuse_if(
                guess in (*self.predicted, self.label),
                f"--pred-x {name}={guess}: '{guess}' is itself to be predicted. Name its prediction.",
            )
        refuse_if(self.between in self.by, f"'{self.between}' cannot be given to both --between and --by.")

    def refuse_other_roles(self, is_label: Callable[[str], bool]) -> None:
        roles = {
            "--of": self.predictions[: self.n_assessed],
            "-p": self.predictions,
            "--sides": self.sides,
            "-x": self.covariates,
            "--absorb": self.absorb,
            "--by": self.by,
            "--per": [self.per or self.exposure or ""],
            "--between": [self.between or ""],
            "--count": [self.count or ""],
            # With --pred-x alone every row has the label, as in a case-control validation.
            "--strata": self.strata if self.predictions or not self.predicted else (),
        }
        for flag, names in roles.items():
            remedy = " If rows were chosen by it, use --sampled-by-label." if flag == "--strata" else ""
            refuse_if(
                any(map(is_label, names)),
                f"'{self.label}' is the label, so it cannot also be given to {flag}.{remedy}",
            )

    @property
    def cell_keys(self) -> tuple[str, ...]:
        """Those whose values name one analysis."""
        return (*self.by, *filter(None, [self.between]))

    def on_every_row(self, with_covariates: bool) -> tuple[str, ...]:
        lists = (
            self.id,
            self.cell_keys,
            self.absorb,
            self.survey_strata,
            self.covariates if with_covariates else (),
        )
        named = *(*each for each in lists), self.per, self.exposure, self.cluster, self.weight, self.count
        return tuple(name for name in named if name and name not in (*self.predicted, *self.predictions))

    @property
    def design_flags(self) -> list[str]:
        named = {
            "--weight": self.weight,
            "--label-prob": self.label_prob,
            "--strata": self.strata,
            "--cluster": self.cluster,
            "--survey-strata": self.survey_strata,
        }
        return [flag for flag, column in named.items() if column]


@dataclass(frozen=True, kw_only=True)
class Statement:
    """What to say about the estimates. Numbers are on the scale that is printed."""

    alpha: float = 0.05
    alternative: Alternative = Alternative.TWO_SIDED
    null: float | None = None
    simultaneous: bool = False
    exponentiate: bool = False
    total: bool = False
    fail_under: float | None = None
    fail_over: float | None = None
    # The most labels that there will be, if the result is looked at more than once.
    sequential: int | None = None

    def __post_init__(self) -> None:
        for flag, bar, open_side in (
            ("--fail-under", self.fail_under, Alternative.LESS),
            ("--fail-over", self.fail_over, Alternative.GREATER),
        ):
            refuse_if(
                bar is not None and self.alternative is open_side,
                f"{flag} tests the end that --alternative {open_side} leaves open. Change one of them.",
            )
        refuse_if(
            self.fail_under is not None and self.fail_over is not None and self.fail_under > self.fail_over,
            "No interval can lie above --fail-under and below a lower --fail-over. Swap them.",
        )

    @property
    def is_two_sided(self) -> bool:
        return self.alternative is Alternative.TWO_SIDED

    @property
    def tail(self) -> float:
        """The chance that each printed end misses."""
        return self.alpha / 2 if self.is_two_sided else self.alpha

    @property
    def has_gate(self) -> bool:
        return self.fail_under is not None or self.fail_over is not None

    def passes(self, low: Any, high: Any) -> Any:
        """Whether intervals with these ends clear the bars."""
        return (self.fail_under is None or low >= self.fail_under) & (
            self.fail_over is None or high <= self.fail_over
        )

    def fails(self, low: Any, high: Any) -> Any:
        """Whether they lie wholly on the wrong side of one. An end that was left open never does."""
        is_under = self.fail_under is not None and self.is_two_sided and high < self.fail_under
        is_over = self.fail_over is not None and self.is_two_sided and low > self.fail_over
        return (low > high) | is_under | is_over
