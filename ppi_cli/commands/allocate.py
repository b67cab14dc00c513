from dataclasses import dataclass, replace
from typing import Annotated

import typer

from ppi_cli.commands import parsing
from ppi_cli.commands.options import (
    INTERVAL,
    READING,
    START,
    Alpha,
    Id,
    Names,
    OutputOptions,
    ReadingOptions,
    Side,
    option,
)
from ppi_cli.commands.rules import check_request
from ppi_cli.commands.target import TargetOptions
from ppi_cli.errors import InputError
from ppi_cli.planning.goals import MOST_ROWS, Aim, Goal, Guess, Market
from ppi_cli.request import Alternative, Method, Statement

GOAL, GUESS = "Goal: give one", "Without a pilot"
METHODS = (Method.AUTO, Method.PPI, Method.TUNED)

Number = float | None


@dataclass(frozen=True, kw_only=True)
class MarketOptions:
    label_cost: Annotated[float, option(START, "COST", "The whole cost of one labeled row.", "--label-cost")]
    unlabeled_cost: Annotated[
        float, option(START, "COST", "Of one prediction; 0 needs --pool-size.", "--unlabeled-cost")
    ]
    pool_size: Annotated[
        int | None, option(START, "N", "How many rows there are, labeled or not.", "--pool-size")
    ] = None
    already_labeled: Annotated[
        int, option(START, "N", "Random labels that are paid for.", "--already-labeled", show_default=False)
    ] = 0

    def market(self) -> Market:
        if parsing.number("--unlabeled-cost", self.unlabeled_cost) < 0:
            raise InputError("--unlabeled-cost cannot be negative.")
        if self.unlabeled_cost >= _positive("--label-cost", self.label_cost):
            raise InputError(
                "--label-cost is the whole cost of a labeled row, its prediction included, "
                "so it must be above --unlabeled-cost."
            )
        if self.unlabeled_cost == 0 and self.pool_size is None:
            raise InputError("With --unlabeled-cost 0, say how many rows there are with --pool-size.")
        if self.pool_size is not None and not 0 < self.pool_size <= MOST_ROWS:
            raise InputError(f"--pool-size lies between 1 and {MOST_ROWS:,}.")
        if not 0 <= self.already_labeled <= (self.pool_size or MOST_ROWS):
            raise InputError("--already-labeled lies between 0 and --pool-size, which counts those rows too.")
        return Market(self.label_cost, self.unlabeled_cost, self.pool_size, self.already_labeled)


@dataclass(frozen=True, kw_only=True)
class GoalOptions:
    budget: Annotated[Number, option(GOAL, "COST", "Spend at most this.", "--budget")] = None
    half_width: Annotated[Number, option(GOAL, "X", "Reach an interval of ± X.", "--half-width")] = None
    effective_n: Annotated[Number, option(GOAL, "N", "Be worth this many labels.", "--effective-n")] = None
    power: Annotated[
        Number, option(GOAL, "CHANCE", "Detect --effect this often, such as 0.8.", "--power")
    ] = None
    effect: Annotated[Number, option(GOAL, "X", "How far the truth lies from the null.", "--effect")] = None

    def goal(self, alpha: float) -> Goal:
        values = zip(Aim, (self.budget, self.half_width, self.effective_n, self.power), strict=True)
        given = [(aim, value) for aim, value in values if value is not None]
        if len(given) != 1:
            raise InputError("Give exactly one goal: --budget, --half-width, --effective-n or --power.")
        if (self.power is None) != (self.effect is None):
            raise InputError("--power and --effect go together. Give both, or neither.")
        aim, value = given[0]
        if aim is Aim.POWER and not alpha < value < 1:
            hint = f" Did you mean --power {value / 100:g}?" if 1 < value < 100 else ""
            raise InputError(f"--power lies strictly between --alpha and 1, not at {value:g}.{hint}")
        effect = None if self.effect is None else _positive("--effect", self.effect)
        return Goal(aim, _positive(f"--{aim}", value), effect)


@dataclass(frozen=True, kw_only=True)
class GuessOptions:
    correlation: Annotated[
        Number, option(GUESS, "R", "Of the label with its prediction.", "--correlation")
    ] = None
    label_sd: Annotated[Number, option(GUESS, "X", "The label's standard deviation.", "--label-sd")] = None
    share: Annotated[Number, option(GUESS, "P", "For a 0/1 label, the share of ones.", "--share")] = None

    def guess(self) -> Guess:
        if self.correlation is None:
            raise InputError("Give a pilot FILE with -y and -p, or else --correlation.")
        if not -1 < self.correlation < 1:
            raise InputError(f"--correlation lies strictly between -1 and 1, not at {self.correlation:g}.")
        if self.share is not None and self.label_sd is not None:
            raise InputError("--share fixes the standard deviation, so it cannot go with --label-sd.")
        if self.share is not None and not 0 < self.share < 1:
            raise InputError(f"--share lies strictly between 0 and 1, not at {self.share:g}.")
        sd = None if self.label_sd is None else _positive("--label-sd", self.label_sd)
        return Guess(self.correlation, sd, self.share)


def allocate(
    *,
    files: Annotated[
        Names,
        typer.Argument(
            metavar="[FILE]...", help="A pilot: rows with labels and predictions.", show_default=False
        ),
    ] = None,
    prices: MarketOptions,
    goals: GoalOptions,
    guesses: GuessOptions,
    target: TargetOptions,
    alpha: Alpha = 0.05,
    alternative: Side = Alternative.TWO_SIDED,
    method: Annotated[
        Method, option(INTERVAL, "NAME", "The method of the study: auto, ppi or ppi++.", "--method")
    ] = Method.AUTO,
    id: Id = None,
    label_prob: Annotated[
        str | None, option(READING, "COL", "Each pilot row's chance of being labeled.", "--label-prob")
    ] = None,
    reading: ReadingOptions,
    output: OutputOptions,
) -> None:
    """How many labels, and how many predictions, should I buy?

    Example: ppi allocate pilot.csv -y human -p judge --budget 500 --label-cost 2 --unlabeled-cost 0.01
    """
    if method not in METHODS:
        raise InputError(f"allocate has no --method {method}. It has {', '.join(METHODS)}.")
    statement = Statement(parsing.alpha(alpha), alternative)
    goal, market = goals.goal(alpha), prices.market()
    if not files:
        guess = guesses.guess()
        if target != TargetOptions() or reading != ReadingOptions() or id or label_prob:
            raise InputError(
                "--correlation plans a mean without a pilot, so it takes no flags about columns, "
                "models or files. Leave them out, or give a pilot FILE in its place."
            )
        output.check([])

        from ppi_cli.planning.allocate import plan_from_guess

        return output.deliver(plan_from_guess(guess, method, goal, market, statement))
    if guesses != GuessOptions():
        raise InputError("--correlation, --label-sd and --share stand in for a pilot. Give them or a FILE.")
    inputs, question = reading.inputs(files), target.question(method)
    columns = replace(target.columns(), id=parsing.names("--id", id))
    # The pilot's design is no part of the planned study, so every method can take it.
    check_request(inputs, columns, question, statement)

    from ppi_cli.planning.allocate import plan_from_pilot
    from ppi_cli.planning.subject import read_subject
    from ppi_cli.reading.dataset import open_files

    with open_files(inputs) as opened:
        output.check(opened.paths)
        subject = read_subject(opened, replace(columns, label_prob=label_prob), question, target.term)
        report = plan_from_pilot(subject, goal, market, statement)
    return output.deliver(report)


def _positive(flag: str, value: float) -> float:
    if parsing.number(flag, value) <= 0:
        raise InputError(f"{flag} must be above 0, not {value:g}.")
    return value
