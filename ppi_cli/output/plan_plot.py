"""Cost against precision, for the best mix of rows and for labels alone."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from ppi_cli.output import labels
from ppi_cli.output.forest import LABELS_ONLY, RESULT, WIDTH_INCHES
from ppi_cli.output.text import plain
from ppi_cli.report import Plan, PlanReport

HEIGHT_INCHES = 4.8


def draw_plan(report: PlanReport, figure: Figure) -> None:
    figure.set_size_inches(WIDTH_INCHES, HEIGHT_INCHES)
    axes, plan = figure.add_subplot(), report.plan
    alone = [row.labels_only for row in report.trade_off if row.labels_only]
    axes.plot(*_points([row.plan for row in report.trade_off]), label="best mix of rows", **RESULT)
    axes.plot(*_points(alone), label=labels.LABELS_ONLY, **LABELS_ONLY)
    name = f"plan: {plan.n_labeled:,} labeled, {plan.n_unlabeled:,} unlabeled"
    axes.plot(*_points([plan]), "o", color="black", fillstyle="none", markersize=14, label=name)
    axes.set_xlim(left=0)
    axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    axes.set_xlabel("cost")
    axes.set_ylabel("worth in labels" if plan.half_width is None else "half-width of the interval")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.grid(color="#E8E8E8")
    figure.suptitle(f"{plain(report.title)}\n{labels.level_and_method(report)}")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)


def _points(plans: Sequence[Plan]) -> tuple[list[float], list[float]]:
    precision = [plan.effective_n if plan.half_width is None else plan.half_width for plan in plans]
    return [plan.cost for plan in plans], precision
