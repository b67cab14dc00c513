"""Filters, derived columns, several labels and raters: each equals the same rows prepared beforehand."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from ppi_cli.reading import files
from ppi_cli.reading.formats.delimited import DelimitedSource
from tests.studies import COMMANDS, YF, households, numbers, study

ROWS = pl.DataFrame(study()).fill_nan(None).with_row_index("id")


def same(ppi, one, other):
    assert_allclose(numbers(ppi.estimates(*one)), numbers(ppi.estimates(*other)), rtol=1e-9)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.jsonl"])
@pytest.mark.parametrize("command", ["mean", "quantile", "ols"])
def test_filters_and_derived_columns_equal_prepared_rows(ppi, save, command, name):
    raw = ROWS.with_columns(pl.col("y").exp(), (pl.col("f") * 100).alias("judge score")).drop("f")
    flags = (
        "--with",
        "y=ln(y)",
        "--with",
        'f="judge score" / 100',
        "--where",
        "x > -1",
        "--where",
        "region <> 'north'",
    )
    prepared = save(ROWS.filter(pl.col("x") > -1, pl.col("region") != "north"), "prepared.parquet")
    same(ppi, (*COMMANDS[command], save(raw, name), *flags), (*COMMANDS[command], prepared))


def test_an_else_leaves_unlabeled_rows_unlabeled(ppi, save):
    found = ppi.result("mean", save(ROWS), "--with", "high=CASE WHEN y > 5 THEN 1 ELSE 0 END", "-y", "high")
    assert (found["n_labeled"], found["estimates"][0]["estimate"]) == (
        200,
        pytest.approx((ROWS["y"] > 5).mean()),
    )


def test_labels_go_with_the_rows_that_a_filter_removes(ppi, save):
    files = save(ROWS.drop("y"), "pool.csv"), save(ROWS["id", "y"].drop_nulls(), "labels.csv")
    prepared = save(ROWS.filter(region="west"))
    same(ppi, ("mean", *files, *YF, "--id", "id", "--where", "region = 'west'"), ("mean", prepared, *YF))


def test_a_filtered_survey_is_a_domain(ppi, save):
    flags = (
        "mean",
        save(households()),
        "-y",
        "y",
        "--survey-strata",
        "stratum",
        "--cluster",
        "psu",
        "--weight",
        "w",
    )
    domain = ppi.estimates(*flags, "--method", "plain", "--by", "area")[1:]
    assert_allclose(
        numbers(ppi.estimates(*flags, "--method", "plain", "--where", "area = 'urban'")), numbers(domain)
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--where", "y > 5"), "reads the label"),
        (("--where", "x >"), "--where 'x >'"),
        (("--where", "x + 1"), "not true or false"),
        (("--where", "region = west"), "single quotes"),
        (("--where", "x > avg(x)"), "across rows"),
        (("--with", "x > 1"), "NAME=EXPR"),
        (("--with", "f=1 / (x - x)"), "line 2"),
    ],
)
def test_a_mistake_in_an_expression_is_named(ppi, save, flags, words):
    assert words in ppi.refusal(2, "mean", save(ROWS, "rows.csv"), *YF, *flags)


def test_a_file_that_escapes_a_filter_is_pointed_out(ppi, save):
    files = save(ROWS[:200], "labeled.csv"), save(ROWS[200:]["f", "id"], "pool.csv")
    assert "unfiltered-file" in str(ppi.result("mean", *files, *YF, "--where", "x < 9")["warnings"])


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_more_missing_values(ppi, save, name):
    gaps = ROWS.with_columns(f=pl.when(pl.col("id") % 9 > 0).then("f"))
    coded = gaps.with_columns(pl.col("y").fill_null(-99), pl.col("f").cast(pl.String).fill_null("ERROR"))
    assert "--na-values" in ppi.refusal(2, "mean", save(coded, name), *YF)
    same(
        ppi,
        ("mean", save(coded, name), *YF, "--na-values", "-99,error"),
        ("mean", save(gaps, "gaps.parquet"), *YF),
    )


@pytest.fixture
def wide():
    other = pl.DataFrame(study(seed=1, n=120, n_unlabeled=1880)).fill_nan(None).reverse()
    return ROWS.with_columns(z=other["y"], g=other["f"])


@pytest.mark.parametrize("command", [("mean",), ("quantile",), ("compare", "--between", "region")])
def test_each_of_several_labels_gets_its_own_result(ppi, save, wide, command):
    together = ppi.estimates(*command, save(wide), "-y", "y,z", "-p", "f,g")
    alone = [*ppi.estimates(*command, save(wide), "-y", y, "-p", f) for y, f in ("yf", "zg")]
    assert_allclose(numbers(together), numbers(alone))
    assert [row["term"][0] for row in (together[0], together[-1])] == ["y", "z"]


def test_systems_may_be_side_by_side_or_in_a_file_each(ppi, save, wide):
    systems = {"y": wide["id", "y", "f"], "z": wide.select("id", y="z", f="g")}
    long = save(
        pl.concat(rows.with_columns(model=pl.lit(name)) for name, rows in systems.items()), "long.csv"
    )
    paired = "compare", *YF, "--between", "model", "--cluster", "id"
    same(ppi, ("compare", save(wide), "-y", "y,z", "-p", "f,g"), (*paired, long))
    files = [save(rows, f"{name}.csv") for name, rows in systems.items()]
    same(ppi, (*paired, *files, "--file-column", "model"), (*paired, long))


@pytest.mark.parametrize("how", ["mean", "majority"])
def test_raters_are_combined_from_rows_or_lists(ppi, save, how):
    votes = 1 * (ROWS["y"].to_numpy()[:200, None] + np.random.default_rng(0).standard_normal((200, 3)) > 5)
    lists = pl.DataFrame({"id": range(200), "y": votes.tolist()})
    label = votes.mean(axis=1) if how == "mean" else np.median(votes, axis=1)
    command = "mean", save(ROWS.drop("y")), *YF, "--id", "id"
    prepared = save(lists.with_columns(y=label), "prepared.csv")
    for raters in (save(lists, "lists.jsonl"), save(lists.explode("y", empty_as_null=True), "raters.csv")):
        assert "--combine" in ppi.refusal(2, *command, raters)
        same(ppi, (*command, raters, "--combine", how), (*command, prepared))


def test_a_tied_majority_is_refused(ppi, save):
    raters = save("id,y\n1,pass\n2,pass\n2,fail\n", "raters.csv")
    assert "tied" in ppi.refusal(2, "mean", raters, "-y", "y", "--id", "id", "--combine", "majority")


def test_words_are_categories_whatever_the_label_holds(ppi, save):
    grade = (
        pl.when(pl.col("f") > 6)
        .then(pl.lit("C"))
        .when(pl.col("f") > 5)
        .then(pl.lit("P"))
        .otherwise(pl.lit("I"))
    )
    rows = ROWS.with_columns(grade=grade).with_columns(c=pl.col("grade") == "C", p=pl.col("grade") == "P")
    command = "mean", save(rows), "-y", "y", "--method", "plain", "-p"
    same(ppi, (*command, "grade"), (*command, "c,p"))


@pytest.mark.parametrize("flag", ["-p", "-x"])
def test_a_level_that_no_labeled_row_has_refuses_nothing(ppi, save, flag):
    rare = ROWS.with_columns(region=pl.when(pl.col("id") > 1990).then(pl.lit("abroad")).otherwise("region"))
    found, usual = (ppi.estimates("mean", save(rows), "-y", "y", flag, "region") for rows in (rare, ROWS))
    assert_allclose(numbers(found), numbers(usual), atol=0.005)


def test_a_share_from_labels_alone_has_about_wilsons_interval(ppi, save):
    (found,) = ppi.estimates("mean", save({"y": [1.0] * 17 + [0.0] * 3}), "-y", "y")
    assert (found["ci_low"], found["ci_high"]) == pytest.approx((0.6396, 0.9476), abs=0.01)


def test_a_label_is_not_made_up_where_part_of_it_is_missing(ppi, save):
    command = "mean", save(ROWS), "-y", "z", "--with"
    for sql in ("z=CASE WHEN y > f THEN 1 ELSE 0 END", "z=y > 5 AND x > 0"):
        assert "'y' is missing" in ppi.refusal(2, *command, sql)
    assert ppi.result(*command, "z=CASE WHEN y IS NOT NULL THEN y > 5 AND x > 0 END")["n_labeled"] == 200
    assert ppi.estimates(*command, "z=y IS NULL")[0]["estimate"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("sql", "n_rows"),
    [
        ("ok <> 'True'", 20),
        ("v IN ('1.10', '3')", 10),
        ("at < '2024-01-31 12:00:00'", 10),
        ("n < '10'", 30),
        ("at > DATE '2024-01-01'", 30),
    ],
)
def test_text_in_a_filter_may_be_spelled_as_in_the_file(ppi, save, sql, n_rows):
    lines = (
        f"{at},{at < 10},{'1.10' if at < 10 else 2},2024-01-31 {10 + at // 10 * 5}:00:00,{at % 9}"
        for at in range(30)
    )
    path = save("\n".join(["y,ok,v,at,n", *lines]), "rows.csv")
    assert ppi.result("mean", path, "-y", "y", "--where", sql)["n_labeled"] == n_rows


def test_combine_needs_something_to_combine(ppi, save):
    assert "--id" in ppi.refusal(2, "mean", save(ROWS), *YF, "--combine", "mean")


def test_each_label_may_have_a_file_of_its_own(ppi, save, wide):
    files = (
        save(wide["id", "f", "g"], "pool.csv"),
        *(save(wide["id", name].drop_nulls(), f"{name}.csv") for name in "yz"),
    )
    flags = "-y", "y,z", "-p", "f,g"
    same(ppi, ("mean", *files, *flags, "--id", "id"), ("mean", save(wide), *flags))


def test_a_sheet_of_filtered_rows_does_not_pass_for_all(ppi, save):
    pool, flags = save(ROWS.drop("y")), ("--id", "id", "-y", "y")
    sheet = pl.read_csv(ppi.run("sample", pool, "-n", 100, *flags, "--where", "x > 0").stdout.encode())
    command = "mean", save(sheet.with_columns(y="x"), "sheet.csv"), pool, *flags
    assert "sheet-of-fewer-rows" in str(ppi.result(*command)["warnings"])
    assert "sheet-of-fewer-rows" not in str(ppi.result(*command, "--where", "x > 0")["warnings"])


def test_text_with_labels_in_it_is_parsed_once_for_all_of_them(ppi, save, wide, monkeypatch):
    command, passes = ("mean", save(wide, "rows.csv"), "-y", "y,z", "-p", "f,g"), []
    expected, cells = ppi.estimates(*command), DelimitedSource.cells
    monkeypatch.setattr(files, "WORTH_KEEPING_BYTES", 0)
    monkeypatch.setattr(
        DelimitedSource, "cells", lambda *given: passes.append(len(given[1].positions)) or cells(*given)
    )
    assert ppi.estimates(*command) == expected
    # A look at the leading values reads one column.
    assert [n_columns for n_columns in passes if n_columns > 1] == [4]


def test_a_word_in_an_expression_matches_the_number_that_it_means(ppi, save):
    path = save("y\n" + "1\n0\n" * 150 + "pass\nfail\n" * 50, "rows.csv")
    for sql in ("ok=y = 'pass'", "ok=y <> 'fail'"):
        assert ppi.estimates("mean", path, "-y", "ok", "--with", sql)[0]["estimate"] == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("sql", ["(stop - start) / 365.25", "DATEDIFF('day', start, stop) / 365.25"])
def test_a_difference_of_dates_is_in_days(ppi, save, name, sql):
    start, days = np.arange("2020-02-01", "2020-04-01", dtype="M8[D]"), np.arange(60) ** 2
    path = save({"start": start, "stop": start + days.astype("m8[D]")}, name)
    (row,) = ppi.estimates("mean", path, "--with", f"years={sql}", "-y", "years")
    assert row["estimate"] == pytest.approx(days.mean() / 365.25)


@pytest.mark.parametrize(
    "sql",
    ["CAST(a::date - b::date AS DOUBLE)", "CAST(a AS DOUBLE)", "a > 2020", "a - 1", "COALESCE(a, b) - b > 3"],
)
def test_a_date_is_never_taken_for_its_microseconds(ppi, save, sql):
    path = save("a,b\n" + "2021-02-01,2020-02-01\n2022-02-01,2020-03-01\n" * 9, "rows.csv")
    assert "--with" in ppi.refusal(2, "mean", path, "--with", f"y={sql}", "-y", "y")


def test_a_late_cell_that_is_no_date_is_located(ppi, save):
    path = save("day,y\n" + "2020-02-01,1\n2021-02-01,2\n" * 1500 + "soon,3\n", "rows.csv")
    command = "mean", path, "-y", "y", "--where", "EXTRACT(YEAR FROM day) > 2020"
    assert "line 3002, column 'day': 'soon' is not a date" in ppi.refusal(2, *command)


def test_columns_that_differ_by_case_are_two_columns(ppi, save):
    columns = {"b": np.arange(40) % 3, "B": np.arange(40) % 2}
    assert len(ppi.estimates("mean", save(columns), "-y", "b", "--by", "B")) == 2
    assert "is the label" in ppi.refusal(2, "mean", save({"b": columns["b"]}), "-y", "b", "--by", "B")


def test_a_late_line_of_json_is_searched_for_keys_whatever_it_holds(ppi, save):
    path = save('{"f":1,"note":"some words to fill the line"}\n' * 2000, "rows.jsonl")
    start, command = path.read_bytes(), ("mean", path, "-y", "y")
    path.write_bytes(start + b"".join(b'{"\\u0079":%d}\n' % value for value in range(9)))
    assert ppi.estimates(*command)[0]["estimate"] == 4
    path.write_bytes(start + b'{"note":"\xe9"}\n')
    assert "line 2001: byte 0xE9" in ppi.refusal(2, *command)
