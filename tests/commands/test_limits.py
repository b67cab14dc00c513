"""Runs that would take too much memory."""

import json

import numpy as np
import pytest

from ppi_cli.analysis import run
from ppi_cli.inference import moments
from tests.studies import YF, study

ROW = np.arange(2000)


def test_a_run_is_refused_by_its_forecast_before_the_pool_is_read(ppi, save, monkeypatch):
    columns = study() | {"g": ROW % 50}
    command = "ols", save(columns), *YF, "-x", "x,region"
    monkeypatch.setattr(run, "MAX_HELD_BYTES", 200_000)
    assert ppi.run(*command).returncode == 0
    columns["f"][-1] = np.inf
    assert "GB of memory" in ppi.refusal(2, "mean", save(columns), *YF, "-x", "x,region", "--by", "g")


def test_too_many_differences_are_refused(ppi, save):
    row = np.arange(50_000)
    path = save({"y": row % 7, "level": row % 200, "g": row // 200})
    assert "pairs in all" in ppi.refusal(2, "compare", path, "-y", "y", "--between", "level", "--by", "g")


@pytest.mark.parametrize("command", ["mean --cluster id", "ols -x x --absorb id"])
def test_too_many_clusters_or_levels_in_the_pool_are_refused(ppi, save, monkeypatch, command):
    monkeypatch.setattr(moments, "MAX_CLUSTER_NUMBERS", 3_000)
    assert "too many clusters" in ppi.refusal(2, *command.split(), save(study() | {"id": ROW // 2}), *YF)


def test_running_out_of_memory_has_a_remedy(ppi, save, monkeypatch):
    monkeypatch.setattr(run, "fit", lambda *_: np.empty(2**60, dtype=np.uint8))
    assert "Out of memory. Use fewer" in ppi.refusal(2, "mean", save(study()), *YF)


def test_a_document_of_too_many_values_is_refused(ppi, save, monkeypatch):
    command = "mean", save(json.dumps([{"y": value} for value in range(40)]), "rows.json"), "-y", "y"
    assert ppi.run(*command).returncode == 0
    monkeypatch.setattr("ppi_cli.reading.formats.converted.MAX_DOCUMENT_MARKS", 100)
    assert "Save it as JSON Lines" in ppi.refusal(2, *command)
