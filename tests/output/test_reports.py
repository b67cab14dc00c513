"""Reports to hand on: Markdown and LaTeX, order and pivots, the design, and the help."""

import re

import numpy as np
import pytest

from ppi_cli.commands import COMMANDS
from tests.studies import YF, study

ROW = np.arange(2000)
NAMES = ["a|b <i>*", r"50% \input{x} &_"]


@pytest.fixture
def mean(save):
    return "mean", save(study() | {"g": np.resize(NAMES, 2000), "item": ROW // 4}), *YF


def test_every_table_has_the_same_numbers_and_text_stays_text(ppi, mean):
    table, markdown, latex = (
        ppi.run(*mean, "--by", "g", "--format", name).stdout for name in ("table", "markdown", "latex")
    )
    assert len({tuple(re.findall(r"\d\.\d+", each)) for each in (table, markdown, latex)}) == 1
    assert r"| a\|b \<i\>\* |" in markdown
    assert r"50\% \textbackslash{}input\{x\} \&\_ &" in latex


@pytest.mark.parametrize(("name", "start"), [("a.md", "**Mean"), ("a.tex", r"\begin{table}")])
def test_the_name_of_the_output_chooses_its_format_and_warnings_go_with_it(ppi, save, tmp_path, name, start):
    ppi.run("mean", save(study(n=12)), *YF, "-o", tmp_path / name)
    assert (tmp_path / name).read_text().startswith(start)
    assert "Warning: " in (tmp_path / name).read_text()


def test_rows_are_sorted_and_pivoted(ppi, mean):
    flags = *mean, "--by", "region,g"
    rows = ppi.estimates(*flags, "--sort", "estimate")
    assert rows == sorted(ppi.estimates(*flags), key=lambda row: -row["estimate"])
    lines = ppi.run(*flags, "--pivot", "g", "--sort", "estimate").stdout.splitlines()[5:10]
    assert re.split("  +", lines[0]) == ["region", *sorted(NAMES)]
    assert (lines[2].split()[0], [line.count("[") for line in lines[2:]]) == ("west", [2, 2, 2])
    assert "region, g, term" in ppi.refusal(2, *flags, "--pivot", "x")
    assert "for tables" in ppi.refusal(2, *flags, "--pivot", "g", "--json")


def test_the_design_is_stated(ppi, mean):
    flags = "ols", *mean[1:], "-x", "region", "--cluster", "item", "--strata", "g", "--where", "x < 9"
    line = (
        "Design: labels drawn within g; rows where x < 9; 50 labeled clusters of item; reference region=east"
    )
    assert line in ppi.run(*flags).stdout.splitlines()
    design = ppi.result(*flags)["design"]
    assert (design["n_clusters"], design["strata"], design["reference"]) == (50, ["g"], {"region": "east"})


def test_of_several_predictions_the_table_names_the_one_that_it_trusts(ppi, mean):
    assert "  f only  " in ppi.run(*mean[:-1], "f,x").stdout


def test_too_large_a_plot_is_refused_before_the_pool_is_read(ppi, save, tmp_path):
    labeled = save(study(n=200, n_unlabeled=0) | {"g": ROW[:200] % 61})
    broken = save("f,g\n" + "1,1\n" * 9000 + "x,1\n", "pool.csv")
    assert "at most 60" in ppi.refusal(
        2, "mean", labeled, broken, *YF, "--by", "g", "--plot", tmp_path / "a.png"
    )


def test_a_plot_has_panels_an_axis_label_and_the_bar(ppi, mean, tmp_path):
    ppi.run(*mean, "--by", "g,region", "--fail-under", 3, "--plot", tmp_path / "a.svg")
    drawn = (tmp_path / "a.svg").read_text()
    assert (drawn.count("<!-- region = "), drawn.count("<!-- Mean of y -->"), "fails under 3" in drawn) == (
        3,
        4,
        True,
    )


@pytest.mark.parametrize("command", [each.__name__ for each in COMMANDS["Estimate"]])
def test_help_lists_only_what_a_command_takes(ppi, command):
    text = ppi.run(command, "--help").stdout
    assert not re.search(r"<\w+|\[FILE", text)
    assert ("--lambda" in text) == (command in ("mean", "quantile", "ols", "logistic", "poisson"))


def test_differences_in_several_labels_pivot_to_a_grid(ppi, save):
    path = save(study() | {"z": study(seed=1)["y"]})
    lines = ppi.run(
        "compare", path, "-y", "y,z", "--between", "region", "--baseline", "east", "--pivot", "term"
    ).stdout.splitlines()
    assert (lines[5].split(), lines[7].startswith("north - east"), lines[7].count("[")) == (
        ["region", "y", "z"],
        True,
        2,
    )
