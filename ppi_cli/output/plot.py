"""The report as a picture, the same to the byte on every run."""

import warnings
from functools import singledispatch
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from ppi_cli.output.backtest_plot import draw_backtest
from ppi_cli.output.forest import draw_forest
from ppi_cli.output.plan_plot import draw_plan
from ppi_cli.report import Report

STYLE: dict[str, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "savefig.dpi": 150,
    "svg.hashsalt": "ppi",  # Element ids are otherwise random.
    "text.parse_math": False,  # A $ in a user's name is a dollar.
}
WITHOUT_DATE: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def save_plot(report: Report, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # A character that the font lacks shows as a box, which says enough.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(layout="constrained")
        draw(report, figure)
        figure.savefig(path, format=kind, metadata=WITHOUT_DATE[kind], bbox_inches="tight", pad_inches=0.15)


@singledispatch
def draw(report: Report, figure: Figure) -> None:
    """Size the empty figure and draw on it."""
    raise NotImplementedError(type(report))


draw.register(draw_forest)
draw.register(draw_plan)
draw.register(draw_backtest)
