"""Labeling in rounds: what a new sheet leaves out and learns, and how the estimate weights the rounds."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from benchmarks import sheets
from benchmarks.rounds import Labeler
from ppi_cli.reading.roles import PROBABILITY, ROUND, SHEET
from ppi_cli.reading.rounds import across_rounds
from tests.studies import YF, numbers

pytestmark = pytest.mark.filterwarnings("ignore::ppi_cli.PpiWarning")
ID = "--id", "id"


@pytest.fixture
def labeler():
    table = sheets.doubtful_answers(np.random.default_rng(0))
    return Labeler.of(
        table.with_columns(part=pl.int_range(len(table)) % 10 // 7, item=pl.int_range(len(table)) // 4)
    )


@pytest.fixture
def draw(ppi, save, labeler):
    """A round, labeled and saved."""

    def sheet(name, *flags):
        done = ppi.run("sample", save(labeler.pool, "pool.parquet"), *flags, *YF, *ID)
        assert done.returncode == 0, done.stderr
        return save(labeler.filled(pl.read_csv(done.stdout.encode())), name)

    return sheet


def estimate(ppi, *files, flags=ID):
    return numbers(ppi.estimates("mean", *files, files[0].with_name("pool.parquet"), *YF, *flags))


def test_a_round_leaves_out_earlier_rows_whether_or_not_they_are_labeled(draw, save):
    first = draw("one.csv", "-n", 1500)
    blank = save(pl.read_csv(draw("two.csv", first, "-n", 1500)).with_columns(y=None), "two.csv")
    third = pl.read_csv(draw("three.csv", first, blank, "-n", 1000))
    assert len({*pl.read_csv(first)["id"], *pl.read_csv(blank)["id"], *third["id"]}) == 4000
    assert third["ppi_round", "ppi_label_prob"].unique().rows() == [(3, 1)]


@pytest.mark.parametrize(
    "flags", [("--scheme", "uniform"), ("--strata", "part"), ("--cluster", "item", "--scheme", "uniform")]
)
def test_uniform_rounds_are_one_sample_of_their_size(ppi, draw, save, flags):
    first = draw("one.csv", "-n", 200, *flags)
    second, design = draw("two.csv", first, "-n", 12, *flags), (*ID, *flags[:2] * (flags[0] != "--scheme"))
    together = save(pl.concat(map(pl.read_csv, (first, second)))["id", "y"], "plain.csv")
    finite = (*design, "--finite-population")
    assert_allclose(
        estimate(ppi, first, second, flags=finite), estimate(ppi, together, flags=finite), rtol=1e-9
    )


def test_rounds_are_told_apart_however_their_files_are_arranged(ppi, draw, save):
    first = draw("one.csv", "-n", 300)
    second = draw("two.csv", first, "-n", 30)
    one, two, expected = pl.read_csv(first), pl.read_csv(second), estimate(ppi, first, second)
    assert np.ptp(expected) < np.ptp(estimate(ppi, first)) * 1.02
    halves = [save(rows, f"half{at}.csv") for at, rows in enumerate(one.partition_by("part"))]
    unnumbered = [save(rows.drop("ppi_round"), f"old{at}.csv") for at, rows in enumerate((one, two))]
    for files in (
        [save(pl.concat([two, one]), "all.csv")],
        [*halves, second],
        unnumbered,
        [unnumbered[0], second],
    ):
        assert_allclose(estimate(ppi, *files), expected, rtol=1e-9)


def test_the_parts_of_an_unnumbered_sheet_stay_one_round(ppi, draw, save):
    whole = draw("one.csv", "--strata", "part", "--per-stratum", 60)
    parts = pl.read_csv(whole).drop("ppi_round").partition_by("part")
    assert [len(rows) for rows in parts] == [60, 60]
    files = [save(rows, f"part{at}.csv") for at, rows in enumerate(parts)]
    assert_allclose(estimate(ppi, *files), estimate(ppi, whole), rtol=1e-9)


def test_the_weights_average_the_rounds_unbiased_estimates(labeler):
    class Unstratified:
        strata = ()

    chance, number = np.array([0.1, 0.1, 0.05, 0.2, 0.5]), np.array([1.0, 1, 2, 2, 2])
    rows = pl.DataFrame({PROBABILITY: chance, ROUND: number, SHEET: "sheet"})
    first, second = 0.1, 3 / (20 + 5 + 2)
    say = np.array([first * (1 - second), second]) / (1 - (1 - first) * (1 - second))
    expected = np.where(number == 1, say[0] / chance + say[1], say[1] / chance)
    assert_allclose(1 / across_rounds(rows, rows, Unstratified, int)[0][PROBABILITY], expected)


@pytest.fixture
def easy_and_hard(save):
    """The label follows the stratum, so an unbiased estimate is the share of easy rows, or nearly."""
    table = pl.select(id=pl.int_range(10_000)).with_columns(part=pl.col("id") // 9000)
    table = table.with_columns(y=1.0 - pl.col("part"))

    def sheet(ppi, name, n_labeled, *flags):
        done = ppi.run("sample", save(table.drop("y"), "pool.parquet"), *flags, "-y", "y", *ID)
        rows = pl.read_csv(done.stdout.encode()).with_columns(y=1.0 - pl.col("part"))
        return save(rows.with_columns(y=pl.when(pl.int_range(pl.len()) < n_labeled).then("y")), name)

    return sheet


def share(ppi, *arguments):
    return ppi.estimates("mean", *arguments, arguments[0].with_name("pool.parquet"), "-y", "y", *ID)[0][
        "estimate"
    ]


def test_the_blank_rows_of_a_sheet_are_made_up_for(ppi, easy_and_hard):
    whole_stratum = easy_and_hard(ppi, "whole.csv", 1000, "--strata", "part", "--per-stratum", 1000)
    assert share(ppi, whole_stratum) == pytest.approx(0.9, abs=0.012)
    first = easy_and_hard(ppi, "one.csv", 300, "--strata", "part", "--per-stratum", 700)
    assert share(ppi, first, easy_and_hard(ppi, "two.csv", 2000, first, "-n", 2000)) == pytest.approx(
        0.9, abs=0.015
    )


def test_a_blank_sheet_of_unequal_chances_before_a_labeled_one_is_refused(ppi, easy_and_hard):
    blank = easy_and_hard(ppi, "one.csv", 0, "--strata", "part", "--per-stratum", 700)
    second = easy_and_hard(ppi, "two.csv", 1000, blank, "-n", 1000)
    files = blank, second, blank.with_name("pool.parquet")
    assert "one.csv has no labels yet" in ppi.refusal(4, "mean", *files, "-y", "y", *ID)
    assert share(ppi, blank, second, "--strata", "part") == pytest.approx(0.9)
    # A later sheet that is still out changes nothing.
    first = easy_and_hard(ppi, "one.csv", 500, "-n", 500)
    later = easy_and_hard(ppi, "two.csv", 0, first, "--strata", "part", "--per-stratum", 700)
    assert share(ppi, first, later) == pytest.approx(share(ppi, first))


def test_published_methods_take_uniform_rounds(ppi, draw, save):
    first = draw("one.csv", "-n", 70, "--scheme", "uniform")
    second, flags = draw("two.csv", first, "-n", 33, "--scheme", "uniform"), (*ID, "--method", "ppi++")
    together = save(pl.concat(map(pl.read_csv, (first, second)))["id", "y"], "plain.csv")
    assert_allclose(estimate(ppi, first, second, flags=flags), estimate(ppi, together, flags=flags))


def test_a_round_from_another_pool_is_pointed_out(ppi, draw, save, labeler):
    first = draw("one.csv", "-n", 100, "--scheme", "uniform")
    some = save(labeler.pool.filter(part=1), "some.csv")
    other = pl.read_csv(ppi.run("sample", some, "-n", 50, *YF, *ID).stdout.encode()).with_columns(ppi_round=2)
    other = save(labeler.filled(other.join(pl.read_csv(first), "id", "anti")), "two.csv")
    assert (
        "different pools" in ppi.run("mean", first, other, first.with_name("pool.parquet"), *YF, *ID).stderr
    )
    assert "not in the pool" in ppi.refusal(2, "sample", some, first, "-n", 5, *ID)
    assert "--id" in ppi.refusal(2, "sample", some, first, "-n", 5)


def test_a_later_round_learns_where_errors_are_large():
    labeler = Labeler.of(sheets.claims(np.random.default_rng(1)))
    first, second = list(labeler.rounds([200, 200], seed=0))[-1]
    assert first["ppi_label_prob"].n_unique() == 1
    assert second.select(pl.corr("f", "ppi_label_prob", method="spearman")).item() > 0.9


def test_a_blind_sheet_lacks_the_predictions(ppi, save):
    records = [{"id": row, "scores": {"judge": row / 10, "other": 1}, "text": "a"} for row in range(9)]
    path = save("".join(f"{json.dumps(record)}\n" for record in records), "pool.jsonl")
    flags = "sample", path, "-n", 3, "-p", "scores.judge,scores.other", "--blind"
    for name in ("csv", "jsonl"):
        sheet = ppi.run(*flags, *ID, "--format", name).stdout
        assert ("text" in sheet, "judge" in sheet, "other" in sheet) == (True, False, False)
    assert "--id" in ppi.refusal(2, *flags)


def test_strata_follow_the_spread_of_amounts(ppi, save):
    table = sheets.invoices(np.random.default_rng(0)).drop("y")
    drawn = pl.read_csv(
        ppi.run("sample", save(table), "-n", 120, "-p", "f", "--strata", "part").stdout.encode()
    )
    assert (drawn["part"] == 2).sum() > 20
    assert drawn["ppi_label_prob"].min() > 0.45 * 120 / len(table)


def test_rows_that_were_skipped_are_pointed_out(ppi, easy_and_hard, save):
    from_the_top = easy_and_hard(ppi, "one.csv", 200, "-n", 300)
    skipping = save(pl.read_csv(from_the_top).with_columns(y=pl.when(part=0).then("y")), "skipped.csv")
    pool = from_the_top.with_name("pool.parquet")
    assert [
        "are blank" in ppi.run("mean", each, pool, "-y", "y", *ID).stderr for each in (from_the_top, skipping)
    ] == [False, True]


def test_a_sheet_that_has_lost_its_chances_is_pointed_out(ppi, draw, save):
    sheet = draw("one.csv", "-n", 100)
    bare = save(pl.read_csv(sheet).drop("ppi_label_prob"), "bare.csv")
    command = "mean", bare, sheet.with_name("pool.parquet"), "-y", "y", "-p", "f", *ID
    assert [each["code"] for each in ppi.result(*command)["warnings"]] == ["assumed-uniform"]
    assert ppi.result(*command, sheet)["warnings"] == []


def test_a_blind_sheet_beside_its_pool_asks_for_the_id(ppi, draw, save):
    sheet = draw("one.csv", "-n", 100)
    files = save(pl.read_csv(sheet).drop("f"), "blind.csv"), sheet.with_name("pool.parquet")
    assert "with --id" in ppi.refusal(2, "mean", *files, "-y", "y", "-p", "f")
