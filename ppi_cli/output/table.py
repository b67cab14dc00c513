"""The report as text for people."""

from functools import singledispatch

from ppi_cli.output.backtest_table import backtest_table
from ppi_cli.output.estimate_table import estimate_table
from ppi_cli.output.plan_table import plan_table
from ppi_cli.output.screen import Screen
from ppi_cli.output.text import plain
from ppi_cli.report import Report


def render_table(report: Report, screen: Screen) -> str:
    lines = screen.wrap(plain(report.title), "bold") if report.title else []
    lines += body(report, screen)
    if report.notes:
        lines.append("")
    for note in report.notes:
        lines += screen.wrap(plain(note))
    return "\n".join(lines) + "\n"


@singledispatch
def body(report: Report, screen: Screen) -> list[str]:
    """The lines between the title and the notes."""
    raise NotImplementedError(type(report))


body.register(estimate_table)
body.register(plan_table)
body.register(backtest_table)
