"""Estimates as a forest plot, in the order of the table."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from ppi_cli.output import text
from ppi_cli.output.text import plain
from ppi_cli.report import Estimate, EstimateReport, Interval

LONGEST_NAME = 48
WIDTH_INCHES, PANEL_INCHES, PANELS_ACROSS = 8.0, 3.0, 3
ROW_INCHES, THIN_ROW_INCHES = 0.45, 0.2
# With more rows than this, each shows only its own interval and what predictions alone would claim.
MOST_FULL_ROWS = 24
AXIS_INCHES = 0.6
TITLE_AND_LEGEND_INCHES = 1.0

# Distinct in shape too, for print and for colour-blind readers.
RESULT: dict[str, Any] = {"color": "#0072B2", "marker": "o", "linewidth": 2.4}
LABELS_ONLY: dict[str, Any] = {
    "color": "#707070",
    "marker": "o",
    "markerfacecolor": "white",
    "linewidth": 1.2,
}
PREDICTIONS_ONLY: dict[str, Any] = {"color": "#D55E00", "marker": "x", "markeredgewidth": 1.6, "linewidth": 0}
NULL: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}
GATE: dict[str, Any] = {"color": "#B00020", "linestyle": "--", "linewidth": 1.2}
# How far, in rows, the result lies above its row's centre and predictions only below it.
OFFSET = 0.24


class _Line(NamedTuple):
    name: str
    row: Estimate
    rank: str


def draw_forest(report: EstimateReport, figure: Figure) -> None:
    """Each interval above the labels-only one, with what predictions alone would claim."""
    panels = _panels(report)
    # Panels of one unit stand side by side, if they have the same rows.
    names = {tuple(line.name for line in lines) for lines in panels.values()}
    n_across = min(len(panels), PANELS_ACROSS) if len(names) == 1 and _shares_axis(report) else 1
    n_across = 2 if (n_across, len(panels)) == (3, 4) else n_across
    sizes = [len(lines) for lines in panels.values()][::n_across]
    is_thin = sum(sizes) > MOST_FULL_ROWS
    height = (THIN_ROW_INCHES if is_thin else ROW_INCHES) * sum(sizes) + AXIS_INCHES * len(sizes)
    figure.set_size_inches(max(WIDTH_INCHES, 1 + PANEL_INCHES * n_across), height + TITLE_AND_LEGEND_INCHES)
    grid = figure.add_gridspec(len(sizes), n_across, height_ratios=sizes)
    drawn = list[tuple[Axes, list[_Open]]]()
    for index, (title, lines) in enumerate(panels.items()):
        axes = figure.add_subplot(grid[index], sharex=drawn[0][0] if drawn and _shares_axis(report) else None)
        drawn.append((axes, _draw_panel(axes, lines, report, is_thin)))
        axes.set_title(_shortened(title), loc="left", fontsize="medium")
        axes.tick_params(axis="y", labelleft=index % n_across == 0)
        if index >= len(panels) - n_across:
            axes.set_xlabel(textwrap.fill(_shortened(plain(report.quantity)), 2 * LONGEST_NAME // n_across))
    for axes, unbounded in drawn:
        _finish_panel(axes, unbounded, report)
    figure.suptitle(f"{plain(report.title)}\n{text.interval_kind(report)}; {text.row_counts(report)}")
    _draw_legend(figure, report, is_thin)


def _panels(report: EstimateReport) -> dict[str, list[_Line]]:
    """One for each unit if those differ, and otherwise for each value of a second grouping."""
    rows, groups = report.shown, text.group_columns(report)
    keys = [[*(plain(row.group.get(name, "")) for name in groups), plain(row.term)] for row in rows]
    varying = [at for at, values in enumerate(zip(*keys, strict=True)) if len(set(values)) > 1]
    if not _shares_axis(report):
        return _by_unit(report, [[key[at] for at in varying if at < len(groups)] for key in keys])
    across = None
    if report.has_metrics and varying[1:]:
        across = len(groups) if len(groups) in varying else None
    elif varying[1:]:
        across = max(at for at in varying if at < len(groups))
    if report.pivot:
        across = groups.index(report.pivot) if report.pivot in groups else len(groups)
    panels: dict[str, list[_Line]] = {}
    for key, row, rank in zip(keys, rows, text.ranks(report), strict=True):
        parts = [key[at] for at in varying if at != across]
        if across is None:
            title, parts = "", parts or key[-1:]
        elif parts:
            title = key[across] if across == len(groups) else f"{plain(groups[across])} = {key[across]}"
        else:
            # A panel of one row is named by that row, and needs only a title of its own.
            title, parts = " " * len(panels), [key[across]]
        panels.setdefault(title, []).append(_Line(": ".join(map(_shortened, parts)), row, rank))
    return panels


def _shares_axis(report: EstimateReport) -> bool:
    """Beside ratios, an intercept is odds or a rate."""
    return report.shared_axis and not (report.ratios and any(row.term == "intercept" for row in report.shown))


def _by_unit(report: EstimateReport, groups: list[list[str]]) -> dict[str, list[_Line]]:
    """The levels of a covariate are in one unit, and so are all ratios, and all terms of one label."""
    lines: dict[str, list[tuple[list[str], Estimate, str]]] = {}
    for row, group, rank in zip(report.shown, groups, text.ranks(report), strict=True):
        unit = "ratios" if report.ratios and row.term != "intercept" else re.sub("=[^:]*|: .*", "", row.term)
        lines.setdefault(plain(unit), []).append((group, row, rank))
    panels: dict[str, list[_Line]] = {}
    for unit, own in lines.items():
        names_terms = len({row.term for _, row, _ in own}) > 1 or not groups[0]
        panels[" " * len(panels) if names_terms else unit] = [
            _Line(": ".join(map(_shortened, [*group, plain(row.term)] if names_terms else group)), row, rank)
            for group, row, rank in own
        ]
    return panels


class _Open(NamedTuple):
    """An unbounded end."""

    side: int
    estimate: float
    y: float
    style: dict[str, Any]


def _draw_panel(axes: Axes, lines: Sequence[_Line], report: EstimateReport, is_thin: bool) -> list[_Open]:
    if report.ratios:
        axes.set_xscale("log")
    for value, style in _marks(report).values():
        axes.plot([value] * 2, [-0.5, len(lines) - 0.5], **style)
    has_rivals = not is_thin and any(row.labels_only[1:] != (row.ci_low, row.ci_high) for _, row, _ in lines)
    unbounded, offset = [], OFFSET if has_rivals else 0
    for index, (_, row, _) in enumerate(lines):
        if index % 2:
            axes.axhspan(index - 0.5, index + 0.5, color="#F4F4F4", linewidth=0, zorder=0)
        if row.estimate is None:
            axes.text(0.01, index, text.NO_ESTIMATE, transform=axes.get_yaxis_transform(), va="center")
        drawn = [(Interval(row.estimate, row.ci_low, row.ci_high), index - offset, RESULT)]
        if has_rivals:
            drawn.append((row.labels_only, index, LABELS_ONLY))
        for interval, y, style in drawn:
            if interval.estimate is None:
                continue
            points = [interval.estimate]
            for side, end in enumerate((interval.ci_low, interval.ci_high)):
                if end is None or (report.ratios and end <= 0):
                    unbounded.append(_Open(side, interval.estimate, y, style))
                else:
                    points.append(end)
            axes.plot(points, [y] * len(points), markevery=[0], **style)
        if row.predictions_only is not None:
            axes.plot(row.predictions_only, index + offset, **PREDICTIONS_ONLY)
    axes.set_yticks(range(len(lines)), [line.name for line in lines])
    axes.set_ylim(len(lines) - 0.5, -0.5)
    if any(line.rank for line in lines):
        ranks = axes.secondary_yaxis("right")
        ranks.set_ticks(range(len(lines)), [line.rank for line in lines])
        ranks.set_ylabel("rank")
        ranks.tick_params(length=0)
        ranks.spines["right"].set_visible(False)
    return unbounded


def _finish_panel(axes: Axes, unbounded: Sequence[_Open], report: EstimateReport) -> None:
    """An unbounded end runs to the edge, which is known only once the rest is drawn."""
    edges = axes.set_xlim(axes.get_xlim())
    for side, estimate, y, style in unbounded:
        arrow: dict[str, Any] = style | {"marker": "<>"[side], "clip_on": False, "zorder": 1.9}
        axes.plot([edges[side], estimate], [y, y], markevery=[0], **arrow)
    if report.ratios:
        _tick_ratios(axes, *edges)
    elif text.SMALLEST_SEPARATED <= max(map(abs, edges)) < text.LARGEST_FIXED:
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.15g}"))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#E4E4E4")
    axes.set_axisbelow(True)


def _marks(report: EstimateReport) -> dict[str, tuple[float, dict[str, Any]]]:
    """The upright lines, by their names in the legend."""
    under, over = (report.gate.fail_under, report.gate.fail_over) if report.gate else (None, None)
    marks = (
        ("null", None if report.standings else report.null, NULL),
        ("fails under", under, GATE),
        ("fails over", over, GATE),
    )
    return {f"{name} {value:g}": (value, style) for name, value, style in marks if value is not None}


def _tick_ratios(axes: Axes, low: float, high: float) -> None:
    """Plain numbers: the default labels of a logarithmic axis are mathematical markup, which is off."""
    decades = math.log10(high) - math.log10(low)
    if decades < 1:
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
    else:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:.10g}"))
    axes.xaxis.set_minor_locator(NullLocator())


def _shortened(name: str) -> str:
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _draw_legend(figure: Figure, report: EstimateReport, is_thin: bool) -> None:
    styles, rows = {f"estimate ({report.method})": RESULT}, report.shown
    if not is_thin and any(
        row.labels_only[1:] not in ((None, None), (row.ci_low, row.ci_high)) for row in rows
    ):
        styles[text.LABELS_ONLY] = LABELS_ONLY
    if any(row.predictions_only is not None for row in rows):
        styles[text.predictions_only(report)] = PREDICTIONS_ONLY
    styles |= {name: style for name, (_, style) in _marks(report).items()}
    handles = [Line2D([], [], label=label, **style) for label, style in styles.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
