"""One function for each command, with its long flags as keywords. The command line calls these.

Data is a path, or a Polars, pandas or Arrow table. Nothing heavy is imported until there is work to do.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Unpack

from ppi_cli import options as declared
from ppi_cli.destination import Destination
from ppi_cli.options import Data
from ppi_cli.parsing import parsed
from ppi_cli.report import BacktestReport, EstimateReport, PlanReport, Report, Sheet
from ppi_cli.request import Inputs, Method, Statement, build, refuse_if
from ppi_cli.startup import load_special_functions
lazy from ppi_cli import plan_options
lazy from ppi_cli.analysis.estimands import requests_for
lazy from ppi_cli.analysis.estimands.base import Request
lazy from ppi_cli.analysis.reporting import report_of
lazy from ppi_cli.analysis.run import analyse
lazy from ppi_cli.output.deliver import check_destinations, deliver, deliver_sheet
lazy from ppi_cli.planning.allocate import plan_from_guess, plan_from_pilot
lazy from ppi_cli.planning.backtest import run_backtest
lazy from ppi_cli.planning.pilot import pilot_request, read_pilot
lazy from ppi_cli.plans import Goal, Guess, Market, Redrawing, SampleRequest, Scheme
lazy from ppi_cli.reading.files import Files, open_files
lazy from ppi_cli.sampling.run import take_sample


def mean(*data: Data, **options: Unpack[declared.MeanOptions]) -> EstimateReport:
    """What is the average label: a pass rate, a mean score, each class's share, or a ratio of totals?

    Example: ppi mean evals.csv -y human -p judge --by model
    """
    return _estimate("mean", data, parsed(declared.MeanOptions, options))


def quantile(*data: Data, **options: Unpack[declared.QuantileOptions]) -> EstimateReport:
    """What is the median label, or any other quantile?

    Example: ppi quantile survey.csv register.parquet -y income -p income_pred -q 0.1,0.5,0.9
    """
    return _estimate("quantile", data, parsed(declared.QuantileOptions, options))


def compare(*data: Data, **options: Unpack[declared.CompareOptions]) -> EstimateReport:
    """Which system has the higher average label, and by how much? --cluster pairs them by item.

    Example: ppi compare evals.csv -y human -p judge --between model --cluster item --best highest
    """
    values = parsed(declared.CompareOptions, options)
    refuse_if(
        values.get("simultaneous") and values.get("no_simultaneous"),
        "--no-simultaneous contradicts --simultaneous.",
    )
    return _estimate(
        "compare", data, {"null": 0.0, "simultaneous": not values.get("no_simultaneous")} | values
    )


def rank(*data: Data, **options: Unpack[declared.RankOptions]) -> EstimateReport:
    """Which players are best, from battles between two at a time? Bradley-Terry scores and their ranks.

    Example: ppi rank battles.csv --sides model_a,model_b -y human -p judge
    """
    return _estimate("rank", data, parsed(declared.RankOptions, options))


def ols(*data: Data, **options: Unpack[declared.OlsOptions]) -> EstimateReport:
    """How does the label change with the covariates? Linear regression.

    Example: ppi ols survey.csv register.parquet -y income -p income_pred -x age,region
    """
    return _regress("ols", data, parsed(declared.OlsOptions, options))


def logistic(*data: Data, **options: Unpack[declared.LogisticOptions]) -> EstimateReport:
    """How do the odds of a yes-or-no label change with the covariates?

    Example: ppi logistic posts.csv -y polite -p polite_llm -x hedge,platform --exponentiate
    """
    return _regress("logistic", data, parsed(declared.LogisticOptions, options))


def poisson(*data: Data, **options: Unpack[declared.PoissonOptions]) -> EstimateReport:
    """How does the rate of a counted label change with the covariates?

    Example: ppi poisson visits.csv -y visits -p visits_pred -x age,plan --exponentiate
    """
    return _regress("poisson", data, parsed(declared.PoissonOptions, options))


def ssls(*data: Data, **options: Unpack[declared.SslsOptions]) -> EstimateReport:
    """What is the average label, given covariates for every row but no predictions?

    Example: ppi ssls tracts.csv -y count -x income,vacant --label-prob label_prob --total --finite-population
    """
    return _estimate("ssls", data, parsed(declared.SslsOptions, options))


def accuracy(*data: Data, **options: Unpack[declared.AccuracyOptions]) -> EstimateReport:
    """How good is a classifier, a map or a judge? Precision, recall, F1 and kappa, or bias and error.

    Example: ppi accuracy posts.csv -y human --of classifier -p judge
    """
    return _estimate("accuracy", data, parsed(declared.AccuracyOptions, options))


def sample(*data: Data, **options: Unpack[plan_options.SampleOptions]) -> Sheet:
    """Which rows should be labeled? Writes a sheet of them, with the chance that each had.

    After the pool, give any earlier sheets and labels: they are left out, and show where errors are large.

    Example: ppi sample preds.parquet -p judge -y human --id item -n 300 -o to_label.csv
    """
    values = parsed(plan_options.SampleOptions, options)
    pilot = values.get("pilot", ())
    scheme = Scheme.STRATIFIED if "strata" in values else Scheme.TARGETED if pilot else None
    request = build(SampleRequest, {"scheme": scheme, "has_pilot": bool(pilot)} | values)
    refuse_if(not data, "There is no pool. Give a FILE.")
    inputs = build(Inputs, values | {"files": data, "labeled": () if _are_same(pilot, data) else pilot})

    with open_files(inputs, (*request.id, *filter(None, [request.cluster]))) as files:
        check_destinations(request.output, None, files.paths)
        load_special_functions()
        sheet = take_sample(files, request)
    deliver_sheet(sheet, request.output)
    return sheet


def allocate(*data: Data, **options: Unpack[plan_options.AllocateOptions]) -> PlanReport:
    """How many labels, and how many predictions, should I buy? The files are a pilot.

    Example: ppi allocate pilot.csv -y human -p judge --budget 500 --label-cost 2 --unlabeled-cost 0.01
    """
    values = parsed(plan_options.AllocateOptions, options)
    statement = build(Statement, values)
    market = build(Market, values)
    destination = build(Destination, values)
    goal, method = Goal.of(values, statement.alpha), values.get("method", Method.AUTO)
    refuse_if(
        method not in (Method.AUTO, Method.PPI, Method.TUNED),
        f"allocate has no --method {method}. It has auto, ppi, ppi++.",
    )
    unusable = plan_options.Guessing if data else plan_options.Piloting
    refuse_if(
        not data and "correlation" not in values, "Give a pilot FILE with -y and -p, or else --correlation."
    )
    refuse_if(
        any(values.get(key, False) is not False for key in unusable.__annotations__),
        "--correlation, --label-sd and --share stand in for a pilot. They plan a mean without a pilot, and "
        "take no FILE and no flags about columns, models or files.",
    )

    if not data:
        check_destinations(destination.output, destination.plot, [])
        load_special_functions()
        deliver(report := plan_from_guess(build(Guess, values), method, goal, market, statement), destination)
        return report
    request, planned = pilot_request(values | {"files": data})
    return _reported(
        lambda files: plan_from_pilot(read_pilot(files, request, planned, values.get("term")), goal, market),
        destination,
        request,
    )


def backtest(*data: Data, **options: Unpack[plan_options.BacktestOptions]) -> BacktestReport:
    """Do the intervals cover on my data, and how many labels do they save? Every row needs a label.

    Example: ppi backtest gold.csv -y human -p judge -n 50,100,200
    """
    values = parsed(plan_options.BacktestOptions, options)
    redrawing, destination = build(Redrawing, values), build(Destination, values)

    request, planned = pilot_request(values | {"labeled": data})
    return _reported(
        lambda files: run_backtest(read_pilot(files, request, planned, values.get("term")), redrawing),
        destination,
        request,
    )


def _regress(model: str, data: tuple[Data, ...], values: Mapping[str, Any]) -> EstimateReport:
    return _estimate(model, data, {"null": 1.0 if values.get("exponentiate") else 0.0, **values})


def _estimate(command: str, data: tuple[Data, ...], values: Mapping[str, Any]) -> EstimateReport:
    destination = build(Destination, values)
    requests = requests_for(command, {**values, "files": data})
    groups = [*requests[0].part, *requests[0].columns.by, "term"]
    refuse_if(destination.pivot not in (None, *groups), f"--pivot takes one of these: {', '.join(groups)}.")

    def work(files: Files) -> EstimateReport:
        return report_of(
            [analyse(files, each, is_plotted=bool(destination.plot)) for each in requests], destination
        )

    return _reported(work, destination, *requests)


def _reported[R: Report](
    work: Callable[[Files], R], destination: Destination, request: Request, *others: Request
) -> R:
    """The destination is checked before the work, and written after it."""
    columns = request.columns
    required = columns.on_every_row(with_covariates=not request.estimand.allowed().missing_covariates)
    later = [*(each.columns.label, *each.columns.predictions) for each in others]
    later += [*own.values() for own in columns.side_by_side.systems.values()] if columns.side_by_side else []
    with open_files(request.inputs, required, tuple(later)) as files:
        check_destinations(destination.output, destination.plot, files.paths)
        load_special_functions()
        report = work(files)
    deliver(report, destination)
    return report


def _are_same(one: tuple[Data, ...], other: tuple[Data, ...]) -> bool:
    def identities(inputs: tuple[Data, ...]) -> set[object]:
        return {Path(each) if isinstance(each, str | os.PathLike) else id(each) for each in inputs}

    return identities(one) == identities(other)
