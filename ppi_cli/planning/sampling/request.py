"""The sample that the user asked for. Importing this costs nothing."""

from dataclasses import dataclass
from enum import StrEnum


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
