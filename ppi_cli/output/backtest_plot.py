"""Coverage and width against the number of labels."""

import math
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from ppi_cli.output import labels
from ppi_cli.output.forest import LABELS_ONLY, NULL, PREDICTIONS_ONLY, RESULT
from ppi_cli.output.text import plain
from ppi_cli.report import LABELS_ALONE, PREDICTIONS_ALONE, BacktestReport

SIZE_INCHES = (9.0, 4.8)
STYLES: dict[str, dict[str, Any]] = {
    "auto": {**RESULT, "zorder": 3},
    "ppi": {"color": "#009E73", "marker": "s", "markersize": 5, "linewidth": 1.2},
    "ppi++": {"color": "#CC79A7", "marker": "^", "linewidth": 1.2},
    LABELS_ALONE: LABELS_ONLY,
    PREDICTIONS_ALONE: {**PREDICTIONS_ONLY, "linewidth": 1.2, "linestyle": "--"},
}
# Points at one size stand this far apart, as a share of the axis, so that their error bars show.
DODGE = 0.012
# Room below the lowest coverage of the methods that use labels.
MARGIN = 0.05


def draw_backtest(report: BacktestReport, figure: Figure) -> None:
    figure.set_size_inches(*SIZE_INCHES)
    coverage, width = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    sizes, level = sorted({row.n_labeled for row in report.results}), 1 - report.alpha
    span = max(sizes[-1] / sizes[0], 2)
    # Predictions alone often never cover, and an axis down to 0 would hide every other difference.
    floor = min(level, *(row.coverage for row in report.results if row.method != PREDICTIONS_ALONE)) - MARGIN
    for place, (method, style) in enumerate(STYLES.items(), -2):
        if not (rows := [row for row in report.results if row.method == method]):
            continue
        shown = [row for row in rows if row.coverage >= floor]
        coverage.errorbar(
            [row.n_labeled * span ** (DODGE * place) for row in shown],
            [row.coverage for row in shown],
            [row.coverage_error for row in shown],
            elinewidth=0.8,
            **style,
        )
        for row in (row for row in rows if row.coverage < floor):
            coverage.text(
                row.n_labeled, floor, f"↓ {row.coverage:.0%}", color=style["color"], ha="center", va="bottom"
            )
        widths = [math.nan if row.median_width is None else row.median_width for row in rows]
        width.plot(sizes, widths, label=labels.method_name(method), **style)
    coverage.axhline(level, **NULL)
    coverage.set(ylim=(floor, 1.003), ylabel="coverage, ± one Monte Carlo error")
    coverage.yaxis.set_major_formatter(PercentFormatter(1))
    width.set(ylim=(0, None), ylabel="median width of the interval")
    width.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    for axes in (coverage, width):
        axes.set(xscale="log", xlabel="labeled rows", xlim=(sizes[0] / span**0.1, sizes[-1] * span**0.1))
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
    draws = report.details["draws"]
    figure.suptitle(
        f"{plain(report.title)}\n{labels.confidence(report)} intervals; {draws:,} studies of each size"
    )
    figure.legend(loc="outside lower center", ncols=len(STYLES), frameon=False)
