"""The plan beside labels alone, then what other budgets would buy."""

from collections.abc import Sequence

from ppi_cli.output import digits, labels
from ppi_cli.output.grid import Column, grid
from ppi_cli.output.screen import Screen
from ppi_cli.report import Plan, PlanReport


def plan_table(report: PlanReport, screen: Screen) -> list[str]:
    lines = screen.wrap(f"Goal: {report.goal}")
    lines += screen.wrap(labels.level_and_method(report))
    if report.n_labeled:
        lines += screen.wrap(f"Pilot: {labels.row_counts(report)}")
    plans = [report.plan, *([report.labels_only] if report.labels_only else [])]
    names = Column("", ["plan", labels.LABELS_ONLY][: len(plans)], left=True)
    lines += ["", *grid([names, *_columns(plans, report.plan)], screen, ["bold cyan"])]
    if len(report.trade_off) < 2:
        return lines
    plans = [row.plan for row in report.trade_off]
    alone = _widths([row.labels_only for row in report.trade_off], report.plan)
    columns = [*_columns(plans, report.plan), Column(f"{labels.LABELS_ONLY}\nhalf-width", alone)]
    styles = ["bold cyan" if plan == report.plan else "" for plan in plans]
    return [*lines, "", *screen.wrap("What other budgets buy", "bold"), *grid(columns, screen, styles)]


def _columns(plans: Sequence[Plan], chosen: Plan) -> list[Column]:
    cost = "{:,.0f}" if all(plan.cost.is_integer() or plan.cost >= 1000 for plan in plans) else "{:,.2f}"
    return [
        Column("cost", [(cost if plan.cost >= 1 else "{:.3g}").format(plan.cost) for plan in plans]),
        Column("labeled", [digits.count(plan.n_labeled) for plan in plans]),
        Column("unlabeled", [digits.count(plan.n_unlabeled) for plan in plans]),
        Column("worth\nlabels", [digits.count(plan.effective_n) for plan in plans]),
        Column("power", ["" if plan.power is None else f"{plan.power:.0%}" for plan in plans]),
        Column("half-width", _widths(plans, chosen)),
    ]


def _widths(plans: Sequence[Plan | None], chosen: Plan) -> list[str]:
    size = chosen.half_width or 0.0
    number = digits.number_format(size, size / 10)
    return ["" if plan is None or plan.half_width is None else number(plan.half_width) for plan in plans]
