"""`ppi allocate`, from a pilot or a guess to its report."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ppi_cli.analysis.messages import worded
from ppi_cli.analysis.notices import FEW_FOR_PUBLISHED, warnings_of
from ppi_cli.errors import InputError, NotEstimableError
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.planning.forecast import forecast_from_guess, forecast_from_pilot
from ppi_cli.planning.pilot import Pilot
from ppi_cli.planning.search import Planner, Sizes
from ppi_cli.plans import Aim, Goal, Guess, Market
from ppi_cli.report import Plan, PlanReport, TradeOff
from ppi_cli.request import Method, Statement

# Budgets to compare, as multiples of the plan's cost.
MULTIPLES = (0.25, 0.5, 1, 2, 4)
# A pilot that leaves the width less certain than this gets a warning.
ROUGH_PILOT = 0.1


def plan_from_guess(
    guess: Guess, method: Method, goal: Goal, market: Market, statement: Statement
) -> PlanReport:
    report = _plan(Planner(forecast_from_guess(guess, method), market, statement), method, goal)
    notes = []
    if method is Method.PPI:
        notes.append("The predictions are taken to be as spread out as the labels.")
    if method is Method.AUTO and guess.share is None:
        notes.append("The label is taken to be continuous. For a 0/1 label, give --share.")
    title = f"Plan for a mean, at a correlation of {guess.correlation:g}"
    return replace(report, title=title, notes=(*report.notes, *notes))


def plan_from_pilot(pilot: Pilot, goal: Goal, market: Market) -> PlanReport:
    analysis, forecast = pilot.analysis, forecast_from_pilot(pilot)
    study, tally = analysis.study, analysis.data.tally
    planner, columns = Planner(forecast, market, analysis.request.statement), analysis.data.columns
    in_clusters = f"rows, about {pilot.rows_per_unit:,.3g} in each of some random values of {columns.cluster}"
    rows = in_clusters if columns.cluster else "random rows"
    report = _plan(planner, pilot.estimand.method, goal, rows)
    notes = list(report.notes)
    if pilot.is_weighted:
        notes.append("The pilot is weighted by its design; the plan is for labels drawn uniformly.")
    if columns.cluster:
        n_clusters = round(report.plan.n_labeled / pilot.rows_per_unit)
        report = replace(report, details={**report.details, "n_clusters": n_clusters})
        notes.append(f"The labeled rows are in {n_clusters:,} values of {columns.cluster} in all.")
    if len(analysis.data.cells) > 2:
        notes.append("The rows are those of all levels, and the interval is that of --no-simultaneous.")
    rough = Diagnostic("small-pilot", {"count": study.cells.n_rows, "error": forecast.error})
    return replace(
        report,
        title=f"Plan for {pilot.description}",
        n_labeled=study.cells.n_rows,
        n_unlabeled=int(study.n_unlabeled.sum()),
        n_dropped=tally.n_missing,
        n_missing_predictions=tally.n_missing_predictions,
        details={"term": pilot.term, **report.details},
        warnings=(*warnings_of(analysis, [rough] if forecast.error > ROUGH_PILOT else []), *report.warnings),
        notes=tuple(notes),
    )


def _plan(planner: Planner, method: Method, goal: Goal, rows: str = "random rows") -> PlanReport:
    if goal.aim in (Aim.HALF_WIDTH, Aim.POWER) and planner.forecast.unitless:
        raise InputError(f"--{goal.aim} cannot be planned: {planner.forecast.unitless}")
    sizes, alone = _options(planner, goal)
    if sizes is None:
        raise _out_of_reach(planner, goal)
    plan, labels_only = _described(planner, goal, sizes), alone and _described(planner, goal, alone)
    statement, correlation = planner.statement, planner.forecast.correlation
    few = Diagnostic(
        "few-labels:published",
        {"count": plan.n_labeled, "method": method, "unit": "rows"},
        np.ones(1, dtype=bool),
    )
    return PlanReport(
        command="allocate",
        method=method.value,
        alpha=statement.alpha,
        alternative=statement.alternative.value,
        n_labeled=0,
        n_unlabeled=0,
        n_dropped=0,
        details={
            "goal": {"kind": goal.aim.value, "value": goal.value, "effect": goal.effect},
            "correlation": round(correlation, 12),
            "already_labeled": planner.market.already_labeled,
            "labels_alone_are_better": plan.n_unlabeled == 0,
        },
        warnings=worded([few] if method is not Method.AUTO and plan.n_labeled < FEW_FOR_PUBLISHED else []),
        notes=tuple(_advice(planner, goal, plan, labels_only, rows)),
        goal=_worded(goal),
        plan=plan,
        labels_only=labels_only,
        trade_off=tuple(_trade_off(planner, goal, plan)),
    )


def _options(planner: Planner, goal: Goal) -> tuple[Sizes | None, Sizes | None]:
    """The best plan, and the best with labels alone, which also wins a tie."""
    alone = planner.best(goal, with_predictions=False)
    mixed = planner.best(goal, with_predictions=True)
    if alone is None or mixed is None:
        return alone or mixed, alone
    loss = (planner.half_width if goal.aim is Aim.BUDGET else planner.cost)(*np.transpose([alone, mixed]))
    return alone if loss[0] <= loss[1] else mixed, alone


def _described(planner: Planner, goal: Goal, sizes: Sizes) -> Plan:
    n, n_unlabeled = np.array(sizes)[:, None]
    has_units = planner.forecast.unitless is None
    return Plan(
        *sizes,
        # Without the binary rounding that would put 3 × 0.1 over a budget of 0.3.
        cost=float(f"{planner.cost(n, n_unlabeled).item():.13g}"),
        std_error=np.sqrt(planner.variance(n, n_unlabeled)).item() if has_units else None,
        half_width=planner.half_width(n, n_unlabeled).item() if has_units else None,
        effective_n=planner.effective_n(n, n_unlabeled).item(),
        power=None if goal.effect is None else planner.power(n, n_unlabeled, goal.effect).item(),
    )


def _trade_off(planner: Planner, goal: Goal, plan: Plan) -> Iterator[TradeOff]:
    """What other budgets would buy, where they buy something else."""
    scale, seen = plan.cost or plan.n_labeled * planner.market.label_cost, set()
    for multiple in MULTIPLES:
        sizes, alone = _options(planner, Goal(Aim.BUDGET, multiple * scale))
        if multiple * scale == plan.cost:
            sizes = plan.n_labeled, plan.n_unlabeled
        if sizes is not None and sizes not in seen:
            seen.add(sizes)
            yield TradeOff(_described(planner, goal, sizes), alone and _described(planner, goal, alone))


def _out_of_reach(planner: Planner, goal: Goal) -> NotEstimableError:
    fewest, most, market = planner.fewest_labels, planner.most_rows, planner.market
    if fewest > most:
        return NotEstimableError(f"Too few labels: this needs {fewest:,}, and --pool-size is {most:,}.")
    if goal.aim is Aim.BUDGET:
        cost = (fewest - market.already_labeled) * market.label_cost
        return NotEstimableError(
            f"Too few labels: this needs at least {fewest:,}. Raise --budget to {cost:.13g} or more."
        )
    limit = _described(planner, goal, (most, 0))
    reached = {Aim.HALF_WIDTH: limit.half_width, Aim.POWER: limit.power}.get(goal.aim, limit.effective_n)
    return NotEstimableError(
        f"--{goal.aim} {goal.value:g} is out of reach: labeling all {most:,} rows gives {reached:.4g}. "
        f"Ask for less{', or raise --pool-size' if market.pool_size else ''}."
    )


def _worded(goal: Goal) -> str:
    return {
        Aim.BUDGET: f"the narrowest interval for a budget of {goal.value:,.13g}",
        Aim.HALF_WIDTH: f"the cheapest half-width of {goal.value:,.13g}",
        Aim.EFFECTIVE_N: f"the cheapest study worth {goal.value:,.13g} labels",
        Aim.POWER: f"the cheapest {100 * goal.value:.10g}% power for an effect of {goal.effect or 0:,.13g}",
    }[goal.aim]


def _advice(planner: Planner, goal: Goal, plan: Plan, alone: Plan | None, rows: str) -> Iterator[str]:
    bought, correlation = planner.market.already_labeled, planner.forecast.correlation
    labels = f"Label {plan.n_labeled - bought:,} {'more ' if bought else ''}{rows}"
    if plan.n_labeled == bought:
        labels = "Label no more rows"
    if plan.n_unlabeled == 0:
        reason = f"at a correlation of {correlation:.2f} with these prices and rows, predictions do not pay"
        if plan.n_labeled == planner.most_rows:
            reason = "every row gets one"
        elif plan.n_labeled == planner.fewest_labels and goal.aim is not Aim.BUDGET:
            reason = "the fewest that any plan has are enough"
        yield f"Labels alone are the better buy: {reason}. {labels}."
    else:
        yield f"{labels}, and use the predictions of {plan.n_unlabeled:,} unlabeled ones."
        if alone is None:
            yield "Labels alone cannot meet this goal."
        elif goal.aim is Aim.BUDGET:
            yield f"That is worth {plan.effective_n / alone.effective_n:.2f} times as much as labels alone."
        else:
            yield f"That costs {1 - plan.cost / alone.cost:.0%} less than labels alone."
    if bought:
        yield f"The {bought:,} labels already bought are counted among the labeled rows, but not in the cost."
    if bought < plan.n_labeled == planner.fewest_labels:
        yield f"No plan has fewer than {plan.n_labeled:,} labels, which the interval needs to be reliable."
