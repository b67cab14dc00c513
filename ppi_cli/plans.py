"""What the user asked of `sample`, `allocate` and `backtest`, in plain types like those of `request`."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from ppi_cli.destination import SheetFormat
from ppi_cli.request import MOST_ROWS, refuse_if


class Scheme(StrEnum):
    UNIFORM = "uniform"
    STRATIFIED = "stratified"
    TARGETED = "targeted"


@dataclass(frozen=True, kw_only=True)
class SampleRequest:
    """Which rows to draw for labeling, and where to write them."""

    n: int | None = None
    per_stratum: int | None = None
    blind: bool = False
    seed: int = 0
    # None leaves the choice to the rows: targeted by a probability or by earlier labels, or else uniform.
    scheme: Scheme | None = None
    label: str | None = None
    positive: str | None = None
    predictions: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()
    cluster: str | None = None
    has_pilot: bool = False
    drop_missing: bool = False
    output: Path | None = None
    format: SheetFormat | None = None

    def __post_init__(self) -> None:
        scheme, label, has_pilot = self.scheme, self.label or "", self.has_pilot
        refuse_if(
            (self.n is None) == (self.per_stratum is None), "Give the size as -n, or else as --per-stratum."
        )
        refuse_if(self.per_stratum and not self.strata, "--per-stratum needs --strata COL.")
        refuse_if(
            self.per_stratum and has_pilot, "--per-stratum fixes the sizes, so it does not use --pilot."
        )
        refuse_if(
            len(self.predictions) > 1 and not self.blind,
            "A sample follows one prediction. Give -p the best of them.",
        )
        refuse_if(
            self.blind and (not (self.id and self.predictions) or set(self.id) & set(self.predictions)),
            "--blind leaves the columns of -p off the sheet, and needs another as --id to join them again.",
        )
        refuse_if(scheme is Scheme.STRATIFIED and not self.strata, "--scheme stratified needs --strata COL.")
        refuse_if(
            scheme is not Scheme.STRATIFIED and self.strata,
            f"--scheme {scheme} does not use --strata. Leave out one of them.",
        )
        refuse_if(
            scheme is Scheme.UNIFORM and has_pilot,
            "--scheme uniform does not use --pilot. Leave out one of them.",
        )
        refuse_if(
            scheme is Scheme.TARGETED and not self.predictions,
            "A targeted sample needs a prediction: -p COL.",
        )
        refuse_if(
            "," in label, "A sheet is drawn for one label. Add the columns of the others to it afterwards."
        )
        refuse_if(has_pilot and not label, "--pilot needs the name of its label: -y COL.")
        refuse_if(
            self.positive is not None and not label,
            "--positive is for earlier labels, or those of --pilot. Name them with -y, or leave it out.",
        )
        refuse_if(
            label in (*self.id, *self.strata, *self.predictions, self.cluster),
            f"-y {label} is left empty for the labels, so no other flag can name that column.",
        )
        refuse_if(
            label.strip().casefold().startswith("ppi_"),
            "Names that start with ppi_ are kept for the sheet's own columns. Give -y another.",
        )
        refuse_if(
            self.drop_missing and not (self.predictions or self.strata or self.cluster or has_pilot),
            "--drop-missing is for gaps in --strata or --cluster, and neither is given.",
        )
        refuse_if(
            self.format and self._named_format not in (None, self.format),
            f"--format {self.format} contradicts the name {self.output}. Change one of them.",
        )
        refuse_if(
            self.output and self.output.suffix and not (self.format or self._named_format),
            f"-o {self.output}: end the name in .csv, .parquet or .jsonl, or give --format.",
        )

    @property
    def prediction(self) -> str | None:
        return next(iter(self.predictions), None)

    @property
    def unit(self) -> str:
        return "cluster" if self.cluster else "row"

    @property
    def sheet_format(self) -> SheetFormat:
        """A sheet that is only returned keeps its types."""
        return self.format or self._named_format or (SheetFormat.CSV if self.output else SheetFormat.PARQUET)

    @property
    def _named_format(self) -> SheetFormat | None:
        known = {f".{each}": each for each in SheetFormat} | {
            ".pq": SheetFormat.PARQUET,
            ".ndjson": SheetFormat.JSON_LINES,
        }
        return known.get(self.output.suffix.lower()) if self.output else None


class Aim(StrEnum):
    BUDGET = "budget"
    HALF_WIDTH = "half-width"
    EFFECTIVE_N = "effective-n"
    POWER = "power"


@dataclass(frozen=True)
class Goal:
    """What a plan must achieve."""

    aim: Aim
    value: float
    # For power: how far the truth lies from the null.
    effect: float | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any], alpha: float) -> Goal:
        given = [(aim, values[key]) for aim in Aim if (key := aim.replace("-", "_")) in values]
        refuse_if(len(given) != 1, "Give exactly one goal: --budget, --half-width, --effective-n or --power.")
        refuse_if(
            ("power" in values) != ("effect" in values),
            "--power and --effect go together. Give both, or neither.",
        )
        refuse_if(values.get("power", 1) <= alpha, "--power must be above --alpha.")
        return cls(*given[0], values.get("effect"))


@dataclass(frozen=True)
class Market:
    label_cost: float
    unlabeled_cost: float
    # All the rows there are, labeled or not.
    pool_size: int | None = None
    already_labeled: int = 0

    def __post_init__(self) -> None:
        refuse_if(self.unlabeled_cost < 0, "--unlabeled-cost cannot be negative.")
        refuse_if(
            self.unlabeled_cost >= self.label_cost,
            "--label-cost is the whole cost of a labeled row, its prediction included, so it must be above "
            "--unlabeled-cost.",
        )
        refuse_if(
            self.unlabeled_cost == 0 and self.pool_size is None,
            "With --unlabeled-cost 0, say how many rows there are with --pool-size.",
        )
        refuse_if(
            self.already_labeled > (self.pool_size or MOST_ROWS),
            "--already-labeled is at most --pool-size, which counts those rows too.",
        )


@dataclass(frozen=True)
class Guess:
    """What stands in for a pilot."""

    correlation: float
    label_sd: float | None = None
    # Of ones, if the label and its prediction are 0 or 1.
    share: float | None = None

    def __post_init__(self) -> None:
        refuse_if(
            self.share and self.label_sd,
            "--share fixes the standard deviation, so it cannot go with --label-sd.",
        )


@dataclass(frozen=True, kw_only=True)
class Redrawing:
    """The studies of a backtest."""

    n: tuple[int, ...] = (50, 100, 200)
    n_unlabeled: int | None = None
    draws: int = 1000
    seed: int = 0

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """Labeled and unlabeled rows. More than ten for each label add time, and little precision."""
        return [(n, self.n_unlabeled or 10 * n) for n in sorted(self.n)]
