"""What the user asked for, in plain types. Importing this costs nothing, so usage errors are quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

REGRESSIONS = ("ols", "logistic", "poisson")


class Method(StrEnum):
    AUTO = "auto"
    PPI = "ppi"
    TUNED = "ppi++"
    SSLS = "ssls"
    FINITE_SAMPLE = "finite-sample"


class Alternative(StrEnum):
    TWO_SIDED = "two-sided"
    GREATER = "greater"
    LESS = "less"


@dataclass(frozen=True)
class Inputs:
    """Where the rows are, and how to read them."""

    files: tuple[str, ...] = ()
    labeled: tuple[str, ...] = ()
    unlabeled: tuple[str, ...] = ()
    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    drop_missing: bool = False
    scheduler: str | None = None


@dataclass(frozen=True)
class Columns:
    """The part that each column plays."""

    label: str
    predictions: tuple[str, ...] = ()
    positive: str | None = None
    covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    references: Mapping[str, str] = field(default_factory=dict)
    # Covariates that only labeled rows have, and the column that predicts each.
    predicted: Mapping[str, str] = field(default_factory=dict)
    intercept: bool = True
    id: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    between: str | None = None
    weight: str | None = None
    label_prob: str | None = None
    strata: tuple[str, ...] = ()
    cluster: str | None = None

    @property
    def design_flags(self) -> list[str]:
        named = {
            "--weight": self.weight,
            "--label-prob": self.label_prob,
            "--strata": self.strata,
            "--cluster": self.cluster,
        }
        return [flag for flag, column in named.items() if column]


@dataclass(frozen=True)
class Question:
    """What to estimate, and by which method."""

    command: str
    method: Method = Method.AUTO
    lambda_: float | None = None
    levels: tuple[float, ...] = ()
    intercept: bool = True
    degree: int = 1
    spline: bool = False
    bounds: tuple[float, float] | None = None
    known_means: Mapping[str, float] | None = None
    finite_population: bool = False
    same_population: bool = False


@dataclass(frozen=True)
class Statement:
    """What to say about the estimates. Numbers are on the scale that is printed."""

    alpha: float = 0.05
    alternative: Alternative = Alternative.TWO_SIDED
    null: float | None = None
    simultaneous: bool = False
    exponentiate: bool = False
    total: bool = False
    joint_null: Mapping[str, float] | None = None
    baseline: str | None = None
    best: str | None = None

    @property
    def tail(self) -> float:
        """The chance that each printed end misses."""
        return self.alpha / 2 if self.alternative is Alternative.TWO_SIDED else self.alpha


class Scheme(StrEnum):
    UNIFORM = "uniform"
    STRATIFIED = "stratified"
    TARGETED = "targeted"


class SheetFormat(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"
    JSON_LINES = "jsonl"


@dataclass(frozen=True)
class SampleRequest:
    """Which rows to draw for labelling."""

    size: int
    seed: int = 0
    # None leaves the choice to the prediction: targeted if it is a probability, and otherwise uniform.
    scheme: Scheme | None = None
    label: str | None = None
    positive: str | None = None
    prediction: str | None = None
    id: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()
    cluster: str | None = None
    has_pilot: bool = False

    @property
    def unit(self) -> str:
        return "cluster" if self.cluster else "row"
