"""The flags of the commands that estimate means."""

from dataclasses import dataclass
from typing import Annotated

from ppi_cli.commands import parsing
from ppi_cli.commands.options import DESIGN, MODEL, Simultaneous, option
from ppi_cli.request import Question, Statement


@dataclass(frozen=True, kw_only=True)
class MeanOptions:
    basis: Annotated[str | None, option(MODEL, "poly:K|spline", "Add non-linear terms.", "--basis")] = None
    bounds: Annotated[
        str | None, option(MODEL, "LOW,HIGH", "The values that a label can take.", "--bounds")
    ] = None
    finite_population: Annotated[
        bool,
        option(
            DESIGN, None, "Estimate these very rows, not the population behind them.", "--finite-population"
        ),
    ] = False

    def question(self, command: str, known_means: dict[str, float] | None = None) -> Question:
        degree, spline = parsing.basis(self.basis)
        return Question(
            command,
            degree=degree,
            spline=spline,
            bounds=parsing.bounds(self.bounds),
            known_means=known_means,
            finite_population=self.finite_population,
        )


@dataclass(frozen=True, kw_only=True)
class TotalOptions(MeanOptions):
    simultaneous: Simultaneous = False
    total: Annotated[bool, option(DESIGN, None, "Report the sum over all rows, not the mean.", "--total")] = (
        False
    )

    def statement(self) -> Statement:
        return Statement(simultaneous=self.simultaneous, total=self.total)
