"""`ppi sample`, from flags to the sheet."""

import csv
import io
import json
import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest

from ppi_cli.reading import formats
from ppi_cli.sampling import frame

ROWS = 600


@pytest.fixture
def pool():
    rng, index = np.random.default_rng(0), np.arange(ROWS)
    return pl.DataFrame(
        {
            "item": [f"{row:05}" for row in index],
            "f": rng.uniform(size=ROWS).round(3),
            "site": np.where(index // 3 % 10 == 0, "rare", "common"),
            "author": [f"a{row // 3}" for row in index],
        }
    )


@pytest.fixture
def sheet(ppi):
    def draw(*args):
        done = ppi.run("sample", *args)
        assert done.returncode == 0, done.stderr
        return pl.read_csv(done.stdout.encode(), schema_overrides={"item": pl.String})

    return draw


def test_the_sheet_has_the_rows_an_empty_label_and_their_chances(sheet, save, pool):
    drawn = sheet(save(pool), "-n", 50, "-p", "f", "-y", "human", "--id", "item")
    assert drawn.columns == [*pool.columns, "human", "ppi_label_prob", "ppi_round"]
    assert len(drawn.join(pool, on=pool.columns).unique()) == 50 == drawn["human"].null_count()
    assert not drawn["item"].is_sorted()
    chance = drawn["ppi_label_prob"].to_numpy()
    errors = np.sqrt(drawn["f"] * (1 - drawn["f"]) + 0.04).to_numpy()
    assert chance.min() == pytest.approx(0.85 * 50 / ROWS, rel=0.005)
    assert np.ptp((chance / errors)[chance > chance.min()]) < 1e-12


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("-p", "f"),
        ("--strata", "site"),
        ("--cluster", "author", "-p", "f"),
        ("--cluster", "author", "--strata", "site"),
    ],
)
def test_only_the_seed_changes_the_sample(sheet, save, pool, flags, monkeypatch):
    first = sheet(save(pool), "-n", 20, *flags)
    assert not first.equals(sheet(save(pool), "-n", 20, "--seed", 1, *flags))
    save(pool[:100], "shards/0.csv"), save(pool[100:350], "shards/1.jsonl")
    shards = save(pool[350:], "shards/2.parquet").parent
    monkeypatch.setattr(frame, "read", partial(formats.read, batch_rows=37))
    assert first.equals(sheet(*sorted(shards.iterdir()), "-n", 20, *flags))


@pytest.mark.parametrize("prediction", [[0, 1], ["pass", "fail"], ["cat", "dog"], [0.5, 7]])
def test_a_prediction_that_is_no_probability_gives_a_uniform_sample(ppi, sheet, save, prediction):
    path = save({"f": prediction * 50})
    assert set(sheet(path, "-n", 10, "-p", "f")["ppi_label_prob"]) == {0.1}
    assert "'f'" in ppi.refusal(2, "sample", path, "-n", 10, "-p", "f", "--scheme", "targeted")


def test_a_pilot_moves_labels_to_the_noisy_stratum(sheet, save, pool):
    noise = np.random.default_rng(1).normal(size=ROWS) * np.where(pool["site"] == "rare", 9, 1)
    flags = save(pool), "-n", 60, "--strata", "site", "-y", "y"
    assert (sheet(*flags)["site"] == "rare").sum() == 6
    labeled = pool.with_columns(y=noise)
    drawn = sheet(*flags, "--pilot", save(labeled, "pilot.csv"))
    assert 25 <= (drawn["site"] == "rare").sum() <= 35
    assert (1 / drawn["ppi_label_prob"]).sum() == pytest.approx(ROWS)
    full, bare = (
        sheet(*flags, "--pilot", save(labeled[::2, names], "pilot.csv"), "--id", "item")
        for names in (["item", "y", "site"], ["item", "y"])
    )
    assert full.equals(bare)
    assert not set(full["item"]) & set(labeled[::2, "item"])


def test_clusters_are_drawn_whole_and_recorded(sheet, save, pool):
    drawn = sheet(save(pool.sample(fraction=1, shuffle=True, seed=0)), "-n", 10, "--cluster", "author")
    assert drawn["author"].rle().struct["len"].to_list() == [3] * 10
    assert drawn["ppi_label_prob", "ppi_cluster_column"].unique().rows() == [(10 / 200, "author")]


def test_labeled_and_incomplete_rows_are_not_drawn(ppi, sheet, save):
    path = save("k,site,y\n1,a,1\n2,,\n3,a,NA\n4,a,\n", "pool.csv")
    flags = path, "-n", 2, "--strata", "site", "-y", "y"
    assert "line 3" in ppi.refusal(2, "sample", *flags)
    assert set(sheet(*flags, "--drop-missing")["k"]) == {3, 4}


@pytest.mark.parametrize("dropping", [(), ("--drop-missing",)])
@pytest.mark.parametrize(
    ("flags", "failed", "judged"),
    [
        # Rows without a prediction get what the floor of 0.85 leaves over.
        ("", 0.115, 0.085),
        ("--cluster author", 0.345, 0.255),
        ("--scheme uniform", 0.1, 0.1),
        ("--strata site", 0.1, 0.1),
        ("--strata f", 0.1, 0.1),
    ],
)
def test_rows_without_a_prediction_can_be_drawn(sheet, save, pool, flags, dropping, failed, judged):
    path = save(pool.with_columns(f=pl.when(pl.int_range(ROWS) >= ROWS // 2).then(0.1)))
    drawn = sheet(path, "-n", 60, "-p", "f", *flags.split(), *dropping)
    assert 0 < drawn["f"].null_count() < len(drawn)
    assert drawn["ppi_label_prob"].to_numpy() == pytest.approx(np.where(drawn["f"].is_null(), failed, judged))


def test_no_cell_starts_a_formula(ppi, save):
    texts = ["=1+1", "-a", " +b", "@c", "\t=d", "-1.5", "two\nlines", "-1+1"]
    done = ppi.run("sample", save({"=text": texts, "x": [-2.5] * 8}), "-n", 8)
    header, *rows = csv.reader(io.StringIO(done.stdout))
    assert header[0] == "'=text"
    assert {row[0] for row in rows} == {"'=1+1", "'-a", "' +b", "'@c", "'\t=d", "-1.5", "two\nlines", "'-1+1"}
    assert {row[1] for row in rows} == {"-2.5"}


def test_text_gets_types_only_where_nothing_is_lost(ppi, save, tmp_path):
    path = save("zeros;long;n;x;ok;text\n007;12345678901234567891;3;-0,5;true;=a\n", "pool.csv")
    row = {"zeros": "007", "long": "12345678901234567891", "n": 3, "x": -0.5, "ok": True, "text": "=a"}
    row |= {"ppi_label_prob": 1, "ppi_round": 1}
    assert json.loads(ppi.run("sample", path, "-n", 1, "--format", "jsonl").stdout) == row
    ppi.run("sample", path, "-n", 1, "-o", tmp_path / "sheet.parquet")
    assert pl.read_parquet(tmp_path / "sheet.parquet").to_dicts() == [row]


def test_nested_cells_are_kept(ppi, sheet, save):
    record = {"turns": [{"role": "user"}], "meta": {"n": 1}, "code": "12"}
    for name in ("pool.parquet", "pool.jsonl"):
        path = save(pl.DataFrame([record]), name)
        assert json.loads(sheet(path, "-n", 1)["turns"][0]) == record["turns"]
        done = ppi.run("sample", path, "-n", 1, "--format", "jsonl")
        assert json.loads(done.stdout) == {**record, "ppi_label_prob": 1, "ppi_round": 1}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-n 601", "600 rows"),
        ("-n 0", "-n"),
        ("-n 3 --strata site", "that is 4"),
        ("-n 9 --id author", "Duplicate id"),
        ("-n 9 --scheme stratified", "--strata"),
        ("-n 9 --scheme uniform --strata site", "--strata"),
        ("-n 9 --scheme targeted", "-p"),
        ("-n 9 -p f --pilot other.csv", "-y"),
        ("-n 9 -p f -y f", "-y f"),
        ("-n 9 -p f,site", "one prediction"),
        ("-n 9 --positive yes", "--pilot"),
        ("-n 9 --drop-missing", "--drop-missing"),
        ("-n 9 --cluster site --strata author", "several strata"),
        ("-n 9 -o sheet.xlsx", "--format"),
        ("-n 9 -o sheet.csv --format parquet", "contradicts"),
        ("-n 9 -o rows.parquet", "overwrite"),
    ],
)
def test_refusals_name_their_cause(ppi, save, pool, flags, words, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert words in ppi.refusal(2, "sample", save(pool), *flags.split())
    assert [path.name for path in tmp_path.iterdir()] == ["rows.parquet"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("k,ppi_label_prob\n1,0.5\n", "already a sample"), ("k,f\n1,2\n,3\n", "line 3"), ("k,f\n", "0 rows")],
)
def test_unfit_pools_are_refused(ppi, save, text, words):
    assert words in ppi.refusal(2, "sample", save(text, "pool.csv"), "-n", 1, "--id", "k")


@pytest.mark.parametrize("flags", ["--help", "pool.csv -n 5 --scheme stratified"])
def test_help_and_usage_errors_import_nothing_heavy(executable, flags):
    command = [sys.executable, "-X", "importtime", executable, "sample", *flags.split()]
    imported = {
        line.split()[-1]
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "scipy"}


def test_a_partly_labeled_pool_can_be_its_own_pilot(sheet, save, pool):
    path = save(pool.with_columns(y=pl.when(pl.int_range(ROWS) < 100).then(pl.col("f") ** 4)))
    drawn = sheet(path, "-n", 50, "-p", "f", "-y", "y", "--pilot", path)
    assert drawn["item"].min() >= "00100"
    assert drawn["ppi_label_prob"].n_unique() > 10


def test_odd_names_and_types_are_written_in_every_format(ppi, save, tmp_path):
    columns = {"*": [1], "^a$": ["x"], "__row__": [0.5], "image": [{"bytes": b"\xff"}], "none": [None]}
    path = save(columns)
    for name, read in (("a.csv", pl.read_csv), ("a.jsonl", pl.read_ndjson), ("a.parquet", pl.read_parquet)):
        assert ppi.run("sample", path, "-n", 1, "-o", tmp_path / name).returncode == 0
        written = read(tmp_path / name)
        assert (written.columns[:-2], written.row(0)[:3]) == (list(columns), (1, "x", 0.5))
