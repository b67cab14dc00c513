"""`ppi allocate` as a user runs it."""

import csv
import io
import json
import subprocess
import sys
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

from ppi_cli.planning.forecast import forecast_from_guess
from ppi_cli.planning.search import Planner
from ppi_cli.plans import Aim, Goal, Guess, Market
from ppi_cli.request import Method, Statement
from tests.studies import YF, study

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PRICES = ("--label-cost", 2, "--unlabeled-cost", 0.05)
GUESS = ("allocate", "--correlation", 0.9, "--label-sd", 1)
COLUMNS = ("-y", "y", "-p", "f")


@pytest.fixture
def rows():
    x, signal, noise = np.random.default_rng(0).normal(size=(3, 2000))
    return {
        "y": x + signal + 0.5 * noise,
        "f": 0.7 * (x + signal),
        "x": x,
        "g": np.where(noise > 2, "b", "a"),
    }


@pytest.fixture
def pilot(rows, save):
    return ("allocate", save(rows), *COLUMNS)


def test_the_published_ratio_of_rows(ppi, rows, pilot):
    plan = ppi.result(*pilot, *PRICES, "--budget", 50_000, "--method", "ppi")["plan"]
    rectifier, prediction = (rows["y"] - rows["f"]).var(), rows["f"].var()
    n, n_unlabeled = plan["n_labeled"], plan["n_unlabeled"]
    assert n / n_unlabeled == pytest.approx(np.sqrt(rectifier * 0.05 / (prediction * 2)), rel=0.002)
    assert plan["std_error"] ** 2 == pytest.approx(rectifier / n + prediction / n_unlabeled)
    assert plan["labels_only"]["std_error"] ** 2 == pytest.approx(rows["y"].var() / 25_000)


def test_labels_alone_need_the_textbook_number_for_power(ppi):
    goal = ("--power", 0.8, "--effect", 0.1, "--method", "ppi++")
    sizes = [
        ppi.result(*GUESS, *PRICES, *goal, "--alternative", side)["plan"]["labels_only"]["n_labeled"]
        for side in ("two-sided", "greater")
    ]
    assert sizes == [785, 619]


@pytest.mark.parametrize("method", [Method.AUTO, Method.PPI, Method.TUNED])
@pytest.mark.parametrize("goal", [Goal(Aim.BUDGET, 333), Goal(Aim.HALF_WIDTH, 0.1)])
def test_the_search_finds_what_trying_every_size_finds(method, goal):
    planner = Planner(forecast_from_guess(Guess(0.9, 1.0), method), Market(1.0, 0.13, 900), Statement())
    n, n_unlabeled = np.mgrid[20:900, 20:900].reshape(2, -1)
    n, n_unlabeled = n[n + n_unlabeled <= 900], n_unlabeled[n + n_unlabeled <= 900]
    limited, loss = planner.half_width, planner.cost
    if goal.aim is Aim.BUDGET:
        limited, loss = loss, limited
    found = np.array(planner.best(goal, with_predictions=True))[:, None]
    assert limited(*found) <= goal.value + 1e-9
    assert loss(*found) == pytest.approx(
        loss(n, n_unlabeled)[limited(n, n_unlabeled) <= goal.value + 1e-9].min()
    )


@pytest.mark.parametrize("budget", [6.3, 33.33, 1e4, 1e300])
def test_a_plan_is_never_over_budget(ppi, budget):
    plan = ppi.result(*GUESS, "--label-cost", 0.3, "--unlabeled-cost", 0.007, "--budget", budget)["plan"]
    assert plan["cost"] == pytest.approx(0.3 * plan["n_labeled"] + 0.007 * plan["n_unlabeled"])
    assert plan["cost"] <= budget and plan["n_labeled"] >= 20


def test_free_predictions_use_the_whole_pool(ppi, pilot):
    plan = ppi.result(*pilot, "--label-cost", 2, "--unlabeled-cost", 0, "--pool-size", 5000, "--budget", 401)[
        "plan"
    ]
    assert (plan["n_labeled"], plan["n_unlabeled"], plan["cost"]) == (200, 4800, 400)


def test_labels_already_bought_are_free_and_kept(ppi, pilot):
    fresh, topped_up, enough = (
        ppi.result(*pilot, *PRICES, "--effective-n", 1000, "--already-labeled", bought)["plan"]
        for bought in (0, 100, 600)
    )
    assert fresh["effective_n"] >= 1000
    assert topped_up["cost"] == pytest.approx(fresh["cost"] - 200)
    assert enough["n_labeled"] == 600 and enough["cost"] == pytest.approx(0.05 * enough["n_unlabeled"])


@pytest.mark.parametrize("method", ["auto", "ppi", "ppi++"])
@pytest.mark.parametrize("prediction", [np.zeros(2000), np.arange(2000) % 7])
def test_useless_predictions_are_not_bought(ppi, rows, save, method, prediction):
    flags = (
        "allocate",
        save(rows | {"f": prediction}),
        *COLUMNS,
        *PRICES,
        "--budget",
        500,
        "--method",
        method,
    )
    plan = ppi.result(*flags)["plan"]
    assert (plan["n_labeled"], plan["n_unlabeled"]) == (250, 0)
    assert "Labels alone are the better buy" in ppi.run(*flags).stdout


def test_a_flawless_pilot_does_not_promise_a_flawless_judge(ppi, save):
    label = np.arange(40) % 2
    result = ppi.result("allocate", save({"y": label, "f": label}), *COLUMNS, *PRICES, "--half-width", 0.01)
    # As if one of the 40 had been wrong.
    assert result["plan"]["n_labeled"] > (1.96 / 0.01) ** 2 / 40
    assert [warning["code"] for warning in result["warnings"]] == ["small-pilot"]


def test_a_share_stands_in_for_a_pilot_of_zeros_and_ones(ppi, save):
    counts = [2500, 500, 500, 6500]
    label, prediction = np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    guess = ("--correlation", np.corrcoef(label, prediction)[0, 1], "--share", 0.7)
    piloted, guessed = (
        ppi.result("allocate", *source, *PRICES, "--half-width", 0.03)["plan"]["cost"]
        for source in ((save({"y": label, "f": prediction}), *COLUMNS), guess)
    )
    assert guessed == pytest.approx(piloted, rel=0.005)


def test_a_recorded_design_weights_the_pilot(ppi, save):
    rng = np.random.default_rng(1)
    f = rng.normal(size=40_000)
    y, chance = f + np.abs(f) * rng.normal(size=len(f)), np.where(np.abs(f) > 1, 0.8, 0.1)
    kept = rng.random(len(f)) < chance
    sheet = {"y": y[kept], "f": f[kept]}

    def cost(columns, *flags):
        return ppi.result("allocate", save(columns), *COLUMNS, *PRICES, "--half-width", 0.05, *flags)["plan"][
            "cost"
        ]

    uniform, recorded = cost({"y": y, "f": f}), cost(sheet | {"ppi_label_prob": chance[kept]})
    assert recorded == pytest.approx(uniform, rel=0.05) and cost(sheet) > 1.5 * uniform
    assert cost(sheet | {"chance": chance[kept]}, "--label-prob", "chance") == recorded


def test_recorded_clusters_are_planned_for(ppi, rows, save):
    sheet = save(rows | {"ppi_cluster_column": ["c"] * 2000, "c": np.arange(2000) // 4})
    flags = "allocate", sheet, *COLUMNS, *PRICES, "--budget", 500
    assert ppi.result(*flags)["plan"] == ppi.result(*flags, "--cluster", "c")["plan"]
    assert "records clusters" in ppi.refusal(2, *flags, "--method", "ppi")


@pytest.mark.parametrize(
    ("target", "fewest"),
    [((), 20), (("-q", 0.98), 183), (("--model", "ols", "-x", "x,g", "--term", "x"), 150)],
)
def test_an_easy_goal_still_gets_enough_labels(ppi, pilot, target, fewest):
    assert (
        fewest <= ppi.result(*pilot, *target, *PRICES, "--half-width", 100)["plan"]["n_labeled"] < 2 * fewest
    )


def test_a_tied_quantile_has_no_width_to_plan(ppi, rows, save):
    flags = ("allocate", save(rows | {"y": rows["y"].round()}), *COLUMNS, "-q", 0.5, *PRICES)
    assert ppi.result(*flags, "--budget", 500)["plan"]["half_width"] is None
    assert "--effective-n" in ppi.refusal(2, *flags, "--half-width", 0.1)


@pytest.mark.parametrize(
    ("code", "flags", "remedy"),
    [
        (4, ("--budget", 39), "Raise --budget to 40"),
        (4, ("--half-width", 0.01, "--pool-size", 500), "labeling all 500 rows gives"),
        (4, ("--budget", 500, "--pool-size", 10), "--pool-size is 10"),
        (2, (), "exactly one goal"),
        (2, ("--budget", 500, "--effective-n", 9), "exactly one goal"),
        (2, ("--budget", 500, "--effect", 1), "go together"),
        (2, ("--power", 80, "--effect", 1), "--power 0.8"),
        (2, ("--budget", "nan"), "finite"),
        (2, ("--budget", 500, "--correlation", 0.5), "stand in for a pilot"),
        (2, ("--budget", 500, "-x", "x"), "--model"),
        (2, ("--budget", 500, "--model", "ols", "-x", "x,g"), "--term"),
        (2, ("--budget", 500, "-q", "0.1,0.9"), "one level"),
        (2, ("--budget", 500, "-q", 0.5, "--method", "ppi++"), "no --method ppi++"),
        (2, ("--budget", 500, "--method", "finite-sample"), "no --method"),
    ],
)
def test_refusals_name_the_remedy(ppi, pilot, code, flags, remedy):
    assert remedy in ppi.refusal(code, *pilot, *PRICES, *flags)


def test_a_guess_refuses_what_it_cannot_honour(ppi):
    guess = ("allocate", "--correlation", 0.8, *PRICES)
    assert "--label-sd" in ppi.refusal(2, *guess, "--half-width", 0.1)
    for flags in (("-q", 0.5), ("--drop-missing",), ("--id", "item")):
        assert "without a pilot" in ppi.refusal(2, *guess, "--budget", 500, *flags)


@pytest.mark.parametrize("guess", [GUESS, GUESS[:3]])
def test_every_format_gives_the_same_plan(ppi, tmp_path, guess):
    flags = (*guess, *PRICES, "--budget", 500)
    result = ppi.result(*flags, "--plot", tmp_path / "plan.svg")
    jsonschema.validate(
        result, json.loads(files("ppi_cli.output").joinpath("result.schema.json").read_text())
    )
    n = result["plan"]["n_labeled"]
    assert next(csv.DictReader(io.StringIO(ppi.run(*flags, "--format", "csv").stdout)))["n_labeled"] == str(n)
    assert f"Label {n} random rows" in ppi.run(*flags).stdout
    assert f"plan: {n} labeled" in (tmp_path / "plan.svg").read_text()
    assert np.all(np.diff([row["effective_n"] for row in result["trade_off"]]) > 0)


@pytest.mark.parametrize("flags", ["allocate --label-cost 1 --unlabeled-cost 0", "backtest a -y y -p f -n 1"])
def test_usage_errors_load_no_heavy_library(executable, flags):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", executable, *flags.split()], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert not any(name in done.stderr for name in ("numpy", "scipy", "polars"))


def test_a_rate_model_is_planned_with_its_exposure(ppi, save):
    flags = save(study("poisson") | {"years": 1 + np.arange(2000) % 3}), *YF, "-x", "x", "--per", "years"
    market = "--label-cost", 1, "--unlabeled-cost", 0, "--pool-size", 2000, "--budget", 200
    planned = ppi.result("allocate", *flags, "--model", "poisson", *market)["plan"]["std_error"]
    assert planned == pytest.approx(ppi.estimates("poisson", *flags)[1]["std_error"])
