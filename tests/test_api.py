"""The Python functions give, and refuse, what the commands do."""

import csv
import io
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest

import ppi_cli
from tests.studies import YF, study

YF_KEYWORDS = {"label": "y", "pred": "f"}
CALLS = {
    "mean": ({"by": "region", "bounds": (0, 10)}, "--by region --bounds 0,10"),
    "quantile": (
        {"quantiles": [0.25, 0.5], "method": "ppi", "lambda_": 0.5},
        "-q 0.25,0.5 --method ppi --lambda 0.5",
    ),
    "compare": ({"between": "region", "simultaneous": False}, "--between region --no-simultaneous"),
    "ols": (
        {"covariates": ["x", "region"], "reference": {"region": "west"}},
        "-x x -x region --reference region=west",
    ),
    "allocate": (
        {"label_cost": 1, "unlabeled_cost": 0.01, "budget": 300},
        "--label-cost 1 --unlabeled-cost 0.01 --budget 300",
    ),
    "backtest": ({"n": 30, "draws": 20, "drop_missing": True}, "-n 30 --draws 20 --drop-missing"),
}


@pytest.fixture
def frame():
    return pl.DataFrame(study()).fill_nan(None)


@pytest.mark.filterwarnings("ignore::ppi_cli.PpiWarning")
@pytest.mark.parametrize("command", CALLS)
def test_a_function_gives_what_its_command_prints(ppi, save, frame, command):
    keywords, flags = CALLS[command]
    report = getattr(ppi_cli, command)(frame, **YF_KEYWORDS, **keywords)
    line = (command, save(frame), *YF, *flags.split())
    assert report.to_dict() == ppi.result(*line)
    assert f"{report}\n" == ppi.run(*line).stdout
    header, *rows = csv.reader(io.StringIO(ppi.run(*line, "--format", "csv").stdout))
    assert (report.to_polars().columns, report.to_polars().height) == (header, len(rows))


def test_paths_and_tables_of_every_kind_may_be_mixed(save, frame):
    expected = ppi_cli.mean(frame, **YF_KEYWORDS).to_dict()
    assert ppi_cli.mean(pd.DataFrame(study()), **YF_KEYWORDS).to_dict() == expected
    assert (
        ppi_cli.mean(labeled=save(frame[:200]), unlabeled=frame[200:].lazy(), **YF_KEYWORDS).to_dict()
        == expected
    )


def test_a_sample_is_a_table_and_a_file_only_if_asked(ppi, save, frame, tmp_path, capsys):
    pool = frame.drop("y")
    sheet = ppi_cli.sample(pool, n=20, seed=3, **YF_KEYWORDS).to_polars()
    assert capsys.readouterr() == ("", "")
    ppi_cli.sample(pool, n=20, seed=3, output=tmp_path / "sheet.csv", **YF_KEYWORDS)
    assert (tmp_path / "sheet.csv").read_text() == ppi.run(
        "sample", save(pool), *YF, "-n", 20, "--seed", 3
    ).stdout
    assert sheet["x"].equals(pl.read_csv(tmp_path / "sheet.csv")["x"])


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"alpha": 0.95}, "not the confidence"),
        ({"method": "ppi", "cluster": "region"}, "cannot honour --cluster"),
        ({"cluster": ["region", "x"]}, "one value"),
        ({"total": "no"}, "True or False"),
        ({"quantiles": 0.5}, "no option 'quantiles'"),
        ({"label": None}, "--label is required"),
        ({"json": True}, "to_dict"),
        ({"output": True}, "-o takes a path"),
        ({"total": np.array([1, 0])}, "True or False"),
        ({"total": pd.NA}, "--total cannot take"),
        ({"null": 10**400}, "--null cannot take this int"),
    ],
)
def test_bad_options_are_input_errors(frame, keywords, words):
    with pytest.raises(ppi_cli.InputError, match=words):
        ppi_cli.mean(frame, **YF_KEYWORDS | keywords)


def test_an_empty_list_of_numbers_is_refused(frame):
    with pytest.raises(ppi_cli.InputError, match="-q takes at least one value"):
        ppi_cli.quantile(frame, **YF_KEYWORDS, quantiles=[])


def test_arrays_and_series_stand_for_lists_and_mappings(frame):
    null = {"intercept": 5, "x": 0}
    for call, others, key, plain, given in (
        (ppi_cli.mean, {}, "bounds", (-10, 20), np.array([-10, 20])),
        (ppi_cli.ols, {"covariates": "x"}, "joint_null", null, pd.Series(null)),
    ):
        expected, found = (call(frame, **YF_KEYWORDS, **others, **{key: each}) for each in (plain, given))
        assert found.to_dict() == expected.to_dict()


def test_a_flag_may_be_repeated_with_an_equal_value(ppi, save, frame):
    assert ppi.result("mean", save(frame), *YF, "--alpha", "0.1", "--alpha", "0.10")["alpha"] == 0.1


def test_a_bar_on_a_quantile_of_zeros_and_ones_must_be_able_to_decide():
    frame = pl.DataFrame(study("logistic")).fill_nan(None)
    for bar in ({"fail_under": -2}, {"fail_under": 0}, {"fail_over": 1}, {"fail_over": 60}):
        with pytest.raises(ppi_cli.InputError, match="can never be missed"):
            ppi_cli.quantile(frame, **YF_KEYWORDS, **bar)
    assert ppi_cli.quantile(frame, **YF_KEYWORDS, quantiles=0.9, fail_under=1).gate.verdict == "pass"
    assert ppi_cli.quantile(frame, **YF_KEYWORDS, quantiles=0.1, fail_over=0).gate.verdict == "pass"


def test_warnings_are_raised_and_a_gate_is_returned(frame):
    with pytest.warns(ppi_cli.PpiWarning, match="no unlabeled rows"):
        report = ppi_cli.mean(frame[:200], **YF_KEYWORDS, fail_under=9)
    assert report.gate.verdict == "fail"


def test_a_warning_is_laid_to_the_line_that_called(frame):
    with pytest.warns(ppi_cli.PpiWarning) as caught:
        ppi_cli.mean(frame[:200], **YF_KEYWORDS)
        ppi_cli.ols(frame[:200], **YF_KEYWORDS, covariates="x")
    assert {each.filename for each in caught} == {__file__} and len({each.lineno for each in caught}) == 2


def test_a_series_is_no_table():
    with pytest.raises(ppi_cli.InputError, match="not of type Series"):
        ppi_cli.mean(pd.Series([1.0, 2.0]), **YF_KEYWORDS)


def test_plots_from_threads_leave_the_settings_of_the_process(frame, tmp_path):
    def draw(number):
        ppi_cli.mean(frame, **YF_KEYWORDS, plot=tmp_path / f"{number}.svg")
        return (tmp_path / f"{number}.svg").read_bytes()

    alone, before = draw(4), (matplotlib.rcParams["svg.hashsalt"], list(warnings.filters))
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(draw, range(4))) == {alone}
    assert (matplotlib.rcParams["svg.hashsalt"], warnings.filters) == before


def test_importing_the_package_is_light():
    code = "import sys, ppi_cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"typer", "rich", "numpy", "polars", "scipy"} & set(loaded.split())
