"""What the estimating commands share: their common flags, the rules between flags, and the run itself."""

from dataclasses import dataclass, replace
from typing import Annotated

from ppi_cli.commands import parsing
from ppi_cli.commands.options import (
    DESIGN,
    INTERVAL,
    OUTPUT,
    READING,
    Alpha,
    Cluster,
    Id,
    Lambda,
    MethodOption,
    Names,
    OutputOptions,
    Positive,
    ReadingOptions,
    RoleOptions,
    Side,
    Strata,
    option,
)
from ppi_cli.commands.rules import check_request
from ppi_cli.errors import ClosedPipeError, GateError, InputError
from ppi_cli.report import Estimate
from ppi_cli.request import Alternative, Columns, Method, Question, Statement


@dataclass(frozen=True, kw_only=True)
class _IntervalOptions:
    alpha: Alpha = 0.05
    alternative: Side = Alternative.TWO_SIDED
    null: Annotated[float | None, option(INTERVAL, "X", "The value that p-values test.", "--null")] = None
    method: MethodOption = Method.AUTO
    lambda_: Lambda = None


@dataclass(frozen=True, kw_only=True)
class _DesignOptions:
    weight: Annotated[
        str | None, option(DESIGN, "COL", "Reweights rows to a target population.", "--weight")
    ] = None
    label_prob: Annotated[
        str | None, option(DESIGN, "COL", "Each row's chance of being labeled.", "--label-prob")
    ] = None
    strata: Strata = None
    cluster: Cluster = None
    same_population: Annotated[
        bool,
        option(DESIGN, None, "Go on although labeled and unlabeled rows differ.", "--assume-same-population"),
    ] = False
    id: Id = None
    positive: Positive = None


# A dataclass lists the fields of its last base first.
@dataclass(frozen=True, kw_only=True)
class Common(OutputOptions, ReadingOptions, _DesignOptions, _IntervalOptions, RoleOptions):
    scheduler: Annotated[
        str | None, option(READING, "ADDRESS", "Read on this Dask cluster.", "--scheduler")
    ] = None
    fail_under: Annotated[
        float | None, option(OUTPUT, "X", "Exit 3 unless every lower end is at least X.", "--fail-under")
    ] = None
    fail_over: Annotated[
        float | None, option(OUTPUT, "X", "Exit 3 unless every upper end is at most X.", "--fail-over")
    ] = None


def run(files: Names, common: Common, columns: Columns, question: Question, statement: Statement) -> None:
    """Complete the command's own part of the request with the common flags, and carry it out."""
    columns = replace(
        columns,
        positive=common.positive,
        id=parsing.names("--id", common.id),
        by=parsing.names("--by", common.by),
        weight=common.weight,
        label_prob=common.label_prob,
        strata=parsing.names("--strata", common.strata),
        cluster=common.cluster,
    )
    lambda_, null = (
        parsing.optional_number("--lambda", common.lambda_),
        parsing.optional_number("--null", common.null),
    )
    question = replace(
        question, method=common.method, lambda_=lambda_, same_population=common.same_population
    )
    statement = replace(
        statement,
        alpha=parsing.alpha(common.alpha),
        alternative=common.alternative,
        null=statement.null if null is None else null,
    )
    inputs = common.inputs(files, common.labeled, common.unlabeled, common.scheduler)
    check_request(inputs, columns, question, statement)
    _check_gates(common)

    from ppi_cli.analysis.run import analyse
    from ppi_cli.reading.dataset import open_files

    with open_files(inputs) as opened:
        common.check(opened.paths)
        report = analyse(opened, columns, question, statement)
    try:
        common.deliver(report)
    except ClosedPipeError:
        # A reader that stops early must not hide a missed gate.
        _enforce_gates(common, report.estimates)
        raise
    _enforce_gates(common, report.estimates)


def _check_gates(common: Common) -> None:
    for flag, bar, open_side in (
        ("--fail-under", common.fail_under, Alternative.LESS),
        ("--fail-over", common.fail_over, Alternative.GREATER),
    ):
        if parsing.optional_number(flag, bar) is not None and common.alternative is open_side:
            raise InputError(
                f"{flag} tests the end that --alternative {open_side} leaves open. Change one of them."
            )


def _enforce_gates(common: Common, estimates: tuple[Estimate, ...]) -> None:
    misses = []
    for row in estimates:
        name = ", ".join([*(f"{column}={value}" for column, value in row.group.items()), row.term])
        for flag, bar, end, sign in (
            ("--fail-under", common.fail_under, row.ci_low, 1),
            ("--fail-over", common.fail_over, row.ci_high, -1),
        ):
            if bar is not None and (end is None or sign * end < sign * bar):
                side = "lower" if sign > 0 else "upper"
                found = f"there is no {side} end" if end is None else f"the {side} end is {end:.6g}"
                misses.append(f"{flag} {bar:g} is not met for {name}: {found}.")
    if misses:
        raise GateError(misses[0] + (f" {len(misses) - 1:,} more miss it too." if len(misses) > 1 else ""))
