"""Repeated looks, and what an undecided gate forecasts."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

from ppi_cli.inference.sequential import Look
from tests.studies import COMMANDS, YF, numbers, study


def gate(ppi, *args):
    return json.loads(ppi.run(*args, "--json").stdout)["gate"]


def test_a_brownian_motion_crosses_the_boundary_as_often_as_allowed():
    time = np.arange(1, 501) / 500
    paths = np.random.default_rng(0).standard_normal((20_000, 500)).cumsum(axis=1) / np.sqrt(500)
    bound = -ndtri(Look(time).tail(0.05)) * np.sqrt(time)
    assert 0.042 < (paths > bound).any(axis=1).mean() < 0.052


@pytest.mark.parametrize("command", COMMANDS)
def test_the_last_look_is_a_third_wider_and_p_values_agree(ppi, save, command):
    flags = *COMMANDS[command], save(study(command)), *["--no-simultaneous"] * (command == "compare")
    usual, last, early = (
        ppi.estimates(*flags, *more) for more in ((), ("--sequential", 200), ("--sequential", 800))
    )
    widths = [np.ptp(numbers(rows), axis=1) for rows in (usual, last, early)]
    assert np.all(widths[2] >= widths[1])
    if command != "quantile":
        assert np.all((widths[1] > 1.28 * widths[0]) & (widths[1] < 1.35 * widths[0]))
        at_end = ppi.estimates(*flags, "--sequential", 800, f"--null={early[0]['ci_low']}")
        assert at_end[0]["p_value"] == pytest.approx(0.05, rel=1e-4)


def test_more_labels_than_planned_are_refused(ppi, save):
    assert "past --sequential 199" in ppi.refusal(2, "mean", save(study()), *YF, "--sequential", 199)


def test_the_forecast_is_that_of_allocate(ppi, save):
    path = save(study(n=300, n_unlabeled=9700))
    flags = path, *YF, "--alternative", "greater"
    (row,) = ppi.estimates("mean", *flags)
    margin = 0.6 * (row["estimate"] - row["ci_low"])
    found = gate(ppi, "mean", *flags, "--fail-under", row["estimate"] - margin)
    market = "--label-cost", 1, "--unlabeled-cost", 0, "--pool-size", 10_000
    planned = ppi.result("allocate", *flags, "--half-width", margin, *market)["plan"]["n_labeled"]
    assert found["verdict"] == "undecided"
    assert 0 <= found["more_labels"] - (planned - 300) <= 0.1 * (planned - 300)


@pytest.mark.parametrize(
    "command",
    [
        "mean",
        "mean --finite-population",
        "quantile",
        "compare --between side --baseline 0",
        "mean --sequential 4000",
    ],
)
def test_the_forecast_labels_bring_the_interval_to_the_bar(ppi, save, command):
    columns = study(n=6000, n_unlabeled=0) | {"side": np.arange(6000) % 2}

    def flags(n):
        return (
            *command.split(),
            save(columns | {"y": np.where(np.arange(6000) < n, columns["y"], np.nan)}),
            *YF,
        )

    ((estimate, low, _),) = numbers(ppi.estimates(*flags(800)))
    margin = 0.8 * (estimate - low)
    more = gate(ppi, *flags(800), f"--fail-under={estimate - margin}")["more_labels"]
    ((estimate, low, _),) = numbers(ppi.estimates(*flags(800 + more)))
    assert_allclose(estimate - low, margin, rtol=0.3 if command == "quantile" else 0.08)


def test_no_forecast_is_made_where_labeling_every_row_would_not_do(ppi, save):
    flags = "mean", save(study()), *YF
    (row,) = ppi.estimates(*flags)
    assert gate(ppi, *flags, "--fail-under", row["estimate"] - 0.005)["more_labels"] is None
    assert "would fail with about" in ppi.run(*flags, "--fail-under", row["ci_high"] - 0.005).stdout


def test_worth_is_counted_in_uniform_independent_labels(ppi, save):
    y = np.random.default_rng(0).standard_normal(400)
    chance = np.resize([0.9, 0.1], 400)
    path = save({"y": y, "same": y[:100].repeat(4), "item": np.arange(400) // 4, "chance": chance})
    worth = [
        ppi.estimates("mean", path, *flags.split())[0]["effective_n"]
        for flags in ("-y y", "-y same --cluster item", "-y y --label-prob chance")
    ]
    assert_allclose(worth, [400, 100, np.sum(1 / chance) ** 2 / np.sum(chance**-2.0)], rtol=0.03)


@pytest.mark.parametrize("layout", [(), ("--pivot", "region"), ("--sort", "estimate")])
def test_a_table_marks_the_rows_that_miss_the_gate(ppi, save, layout):
    command = "mean", save(study()), *YF, "--by", "region"
    rows = sorted(ppi.estimates(*command), key=lambda row: row["ci_low"])
    table = ppi.run(*command, *layout, "--fail-under", rows[1]["ci_low"]).stdout
    assert re.findall(r"! ([0-9.]+)", table) == [f"{rows[0]['estimate']:.2f}"]


def test_a_null_that_cannot_be_true_is_refused(ppi, save):
    command = "mean", save(study("logistic")), *YF, "--null"
    assert "Did you mean --null 0.9?" in ppi.refusal(2, *command, 90)
    assert ppi.estimates(*command, 1)[0]["p_value"] < 1e-6
