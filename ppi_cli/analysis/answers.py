"""What each kind of question contributes to its report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ppi_cli.inference.study import Study
from ppi_cli.reading.dataset import Dataset
from ppi_cli.reading.tally import Key
from ppi_cli.reading.vocabulary import by_value
from ppi_cli.report import Estimate
from ppi_cli.request import Question, Statement


@dataclass(frozen=True)
class Analysis:
    data: Dataset
    study: Study
    question: Question
    statement: Statement

    def group(self, key: Key) -> dict[str, str]:
        return dict(zip(self.data.columns.by, key, strict=False))


@dataclass
class Answer:
    title: str
    estimates: list[Estimate]
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def in_order(key: Sequence[str]) -> list[Any]:
    return [by_value(value) for value in key]


def for_group(group: dict[str, str], sentence: str) -> str:
    names = ", ".join(f"{column}={value}" for column, value in group.items())
    return f"{names}: {sentence}" if names else f"{sentence[0].upper()}{sentence[1:]}"
