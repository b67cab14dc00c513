"""Ordinary mistakes and ordinary data that must not end in a confident wrong number."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.studies import COMMANDS, YF, numbers, rows_of, study

ROW = np.arange(2000)


def exactly(rate, n):
    return 1.0 * (np.arange(n) < round(rate * n))


def stacked(labels, predictions, pool, **more):
    return {"y": np.r_[labels, np.full(len(pool), np.nan)], "f": np.r_[predictions, pool], **more}


def flipped(values, rate=0.1):
    return np.abs(values - (np.random.default_rng(0).random(len(values)) < rate))


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


# Labeled rows that are not a random sample.


@pytest.mark.parametrize("command", ["mean", "quantile", "ols"])
@pytest.mark.parametrize("rate", [0.5, 0.88])
def test_a_pass_fail_judge_shows_that_samples_differ(ppi, save, command, rate):
    judge = exactly(rate, 400)
    message = ppi.refusal(4, command, save(stacked(flipped(judge), judge, exactly(0.68, 5000))), *YF)
    assert all(
        word in message
        for word in ("stale", "--sampled-by-label", "another scale", "overwritten", "--label-prob")
    )
    assert "--weight" not in message


def test_one_rating_that_is_too_common_among_the_labels_shows(ppi, save):
    sample = np.repeat([1, 2, 3, 4, 5], [70, 70, 120, 70, 70])
    pool = np.repeat([1, 2, 3, 4, 5], [850, 850, 600, 850, 850])
    assert "differ in 'f'" in ppi.refusal(4, "mean", save(stacked(sample, sample + 0, pool)), *YF)


def test_a_rare_class_or_a_covariate_that_differs_is_refused_and_strata_mend_it(ppi, save):
    topic = np.r_[
        np.where(exactly(0.15, 400), "rare", "usual"), np.where(exactly(0.02, 5000), "rare", "usual")
    ]
    judge = flipped(np.ones(5400), 0.3)
    path = save(stacked(flipped(judge[::-1][:400]), judge[:400], judge[400:], topic=topic))
    assert "differ in 'topic'" in ppi.refusal(4, "mean", path, *YF, "-x", "topic")
    assert ppi.estimates("mean", path, *YF, "-x", "topic", "--strata", "topic")[0]["estimate"]
    classes = save({"y": [*topic[:400], *[None] * 5000], "f": topic})
    assert "differ in 'f'" in ppi.refusal(4, "mean", classes, *YF)


def test_a_small_difference_that_all_groups_share_is_refused(ppi, save):
    group = stacked(flipped(exactly(0.8, 50)), exactly(0.8, 50), exactly(0.68, 500))
    assert codes(ppi.result("mean", save(group), *YF)) == []
    groups = {name: np.tile(values, 20) for name, values in group.items()} | {"g": np.arange(20).repeat(550)}
    assert "differ in 'f'" in ppi.refusal(4, "mean", save(groups), *YF, "--by", "g")


def test_a_doubtful_difference_and_copied_labels_are_pointed_out(ppi, save):
    judge = exactly(0.75, 400)
    assert codes(ppi.result("mean", save(stacked(flipped(judge), judge, exactly(0.68, 9000))), *YF)) == [
        "samples-may-differ"
    ]
    assert codes(ppi.result("mean", save(stacked(judge, judge, exactly(0.75, 9000))), *YF)) == [
        "copied-labels"
    ]


def test_labels_only_where_the_judge_answered_are_refused(ppi, save):
    columns = study()
    columns["f"][200::4] = np.nan
    assert "differ in 'f'" in ppi.refusal(4, "mean", save(columns), *YF)


# Failed judge calls.


def failed_calls(command, size=8000):
    """The prediction is missing for half of the lowest labels. All labels, and the same with 800 of them."""
    full = study(command, n=size, n_unlabeled=0)
    fails = (full["y"] <= np.quantile(full["y"], 0.3)) & (np.random.default_rng(1).random(size) < 0.5)
    return full, full | {
        "y": np.where(np.arange(size) < 800, full["y"], np.nan),
        "f": np.where(fails, np.nan, full["f"]),
    }


@pytest.mark.parametrize("flags", [(), ("--drop-missing",)])
@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "ssls"])
def test_rows_without_a_prediction_are_kept_and_counted(ppi, save, command, flags):
    full, columns = failed_calls(command)
    found = ppi.result(*COMMANDS[command], save(columns, "rows.csv"), *flags, "--alpha", 0.002)
    truth, rows = numbers(ppi.estimates(*COMMANDS[command], save(full)))[:, 0], found["estimates"]
    assert (found["n_labeled"], found["n_unlabeled"], found["n_dropped"]) == (800, 7200, 0)
    assert found["n_missing_predictions"] == np.isnan(columns["f"]).sum()
    assert np.all((numbers(rows)[:, 1] < truth) & (truth < numbers(rows)[:, 2]))
    assert all(row["effective_n"] > 1.2 * row["n_labeled"] for row in rows)


def test_no_prediction_is_one_more_predictor_and_no_part_of_predictions_only(ppi, save):
    columns = failed_calls("mean")[1]
    is_missing = np.isnan(columns["f"])
    by_hand = save(columns | {"f": np.nan_to_num(columns["f"]), "none": 1.0 * is_missing}, "by_hand.csv")
    (row,) = ppi.estimates("mean", save(columns), *YF)
    assert_allclose(
        numbers([row]), numbers(ppi.estimates("mean", by_hand, "-y", "y", "-p", "f,none")), atol=1e-3
    )
    assert_allclose(row["predictions_only"]["estimate"], np.nanmean(columns["f"]))
    (median,) = ppi.estimates("quantile", save(columns), *YF)
    assert median["predictions_only"]["estimate"] == np.quantile(
        columns["f"][~is_missing], 0.5, method="inverted_cdf"
    )
    assert "only --method auto" in ppi.refusal(
        2, "mean", save(columns), *YF, "--method", "ppi", "--drop-missing"
    )


@pytest.mark.parametrize("flags", [("--positive", "good"), ("--positive", "good", "--strata", "f"), ()])
def test_words_may_be_missing_too(ppi, save, flags):
    full, columns = failed_calls("logistic")
    words = {
        name: np.where(np.isnan(columns[name]), "", np.where(columns[name] > 0.5, "good", "bad"))
        for name in "yf"
    }
    found = ppi.result(
        "mean", save(words | {"id": np.arange(8000)}, "rows.csv"), *YF, *flags, "--alpha", 0.002
    )
    row = found["estimates"][-1]
    assert found["n_missing_predictions"] == np.isnan(columns["f"]).sum()
    assert row["ci_low"] < full["y"].mean() < row["ci_high"] < row["predictions_only"]["estimate"]


@pytest.mark.parametrize("name", ["two.csv", "two.parquet", "two.jsonl"])
def test_a_row_with_neither_label_nor_prediction_counts_in_a_total(ppi, save, name):
    columns = study()
    columns["f"][150::300] = np.nan
    (total,) = ppi.estimates("mean", save({key: columns[key] for key in "yf"}, name), *YF, "--total")
    assert_allclose(numbers([total]), 2000 * numbers(ppi.estimates("mean", save(columns), *YF)))


# What kind of label it is.


def refunds():
    return np.where(ROW % 50 == 0, 30 + ROW % 120, 0.0)


def test_amounts_whose_labels_are_all_zero_are_no_share(ppi, save):
    path = save(stacked(np.zeros(100), np.zeros(100), refunds()))
    found = ppi.result("mean", path, *YF)
    assert found["estimates"][0]["ci_high"] > refunds().mean() and "amounts-not-shares" in codes(found)
    assert ppi.estimates("mean", path, *YF, "--bounds", "0,1")[0]["ci_high"] < 0.05


@pytest.mark.parametrize("labels", [np.zeros(100), np.ones(100), exactly(0.1, 100)])
def test_a_judge_that_scores_one_to_five_leaves_a_share_a_share(ppi, save, labels):
    judge = np.where(labels, 5, 1) + (ROW[:100] % 10 == 5) * np.where(labels, -1, 2)
    found = ppi.result("mean", save(stacked(labels, judge, np.tile(judge, 20))), *YF)
    assert 0 <= found["estimates"][0]["ci_low"] < found["estimates"][0]["ci_high"] <= 1
    assert codes(found) == ([] if labels.any() else ["assumed-share"])


def test_a_label_of_words_is_a_share_whatever_its_prediction(ppi, save):
    columns = stacked(np.zeros(100), np.zeros(100), refunds()) | {"y": ["no"] * 100 + [None] * 2000}
    assert ppi.estimates("mean", save(columns, "rows.csv"), *YF)[0]["ci_high"] < 0.05


# Rows that count twice.


@pytest.mark.parametrize("flag", ["--total", "--finite-population"])
@pytest.mark.parametrize("keeps_column", [True, False])
def test_labels_beside_a_pool_need_an_id_or_a_role(ppi, save, flag, keeps_column):
    rows = pl.DataFrame(study() | {"id": ROW}).fill_nan(None)
    pool = rows.with_columns(y=pl.lit(None, pl.Float64)) if keeps_column else rows.drop("y")
    gold, whole, rest = save(rows[:200], "gold.csv"), save(pool, "pool.csv"), save(pool[200:], "rest.csv")
    expected = numbers(ppi.estimates("mean", save(rows), *YF, flag))
    assert "--id" in ppi.refusal(2, "mean", gold, whole, *YF, flag)
    assert "matched no row" in ppi.refusal(2, "mean", gold, rest, *YF, flag, "--id", "id")
    shards = [save(rows[start::2], f"shard{start}.csv") for start in (0, 1)]
    for files in ((gold, whole, "--id", "id"), (gold, "--unlabeled", rest), shards):
        assert_allclose(numbers(ppi.estimates("mean", *files, *YF, flag)), expected)


def test_a_half_labeled_batch_is_no_shard(ppi, save):
    rows = pl.DataFrame(study() | {"id": ROW}).fill_nan(None)
    pool = save(rows.with_columns(y=pl.when(pl.col("id") < 110).then("y")), "pool.csv")
    half, flags = save(rows[110:310], "half.csv"), (*YF, "--total")
    expected = numbers(ppi.estimates("mean", save(rows), *flags))
    assert "share rows?" in ppi.refusal(2, "mean", half, pool, *flags)
    assert_allclose(numbers(ppi.estimates("mean", half, pool, *flags, "--id", "id")), expected)
    odd, even = save(rows[1::2], "table/odd.csv"), save(rows[::2], "table/even.csv")
    for files in ([odd.parent], [odd, even, "--id", "id"]):
        assert_allclose(numbers(ppi.estimates("mean", *files, *flags)), expected)


def test_one_file_of_misspelt_ids_is_enough_to_refuse_a_total(ppi, save):
    rows = pl.DataFrame(study() | {"id": ROW}).fill_nan(None)
    misspelt = save(rows[100:200].with_columns(id=pl.format("q{}", "id")), "second.csv")
    files = save(rows[:100], "first.csv"), misspelt, save(rows.drop("y"), "pool.csv")
    message = ppi.refusal(2, "mean", *files, *YF, "--total", "--id", "id")
    assert "second.csv, which has id 'q100'" in message and "--unlabeled" in message


# Covariates with gaps.


@pytest.mark.parametrize("flags", ["ssls", "ssls --categorical x", "ssls --basis spline", "mean -p f"])
def test_rows_that_lack_a_hint_are_kept(ppi, save, flags):
    rng = np.random.default_rng(1)
    truth = 1.0 * (rng.random(2000) < 0.6)
    hint = np.where(rng.random(2000) < 0.6 * (1 - truth), np.nan, flipped(truth))
    path = save({"y": np.where(ROW < 400, truth, np.nan), "x": hint, "f": rng.random(2000)})
    line = *flags.split(), path, "-y", "y", "-x", "x"
    kept, dropped = ppi.result(*line), ppi.result(*line, "--drop-missing")
    assert kept["n_missing_predictions"] == dropped["n_dropped"] == np.isnan(hint).sum()
    assert kept["estimates"][0]["estimate"] == pytest.approx(truth.mean(), abs=0.025)
    assert dropped["estimates"][0]["estimate"] == pytest.approx(truth[~np.isnan(hint)].mean(), abs=0.03)


def test_a_covariate_that_is_more_than_a_hint_may_have_no_gaps(ppi, save):
    columns = study()
    columns["x"][5] = np.nan
    for flags in ("ols -p f", "ssls --method ssls", "ssls --known-means x=0"):
        assert "'x' has no value" in ppi.refusal(2, *flags.split(), save(columns), "-y", "y", "-x", "x")


def test_advice_fits_a_predicted_denominator(ppi, save):
    columns = study()
    path = save(columns | {"d": columns["y"], "kind": np.array(list("abc"))[ROW % 3]})
    message = ppi.refusal(2, "mean", path, "-y", "y", "--per", "d", "--pred-x", "d=f")
    assert "with -p" in message and "--drop-missing" not in message
    assert "--per takes no classes" in ppi.refusal(2, "mean", path, "-y", "kind", "-p", "f", "--per", "x")


# Flags and gates.


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--cluster a --cluster b", "--cluster is given more than once"),
        ("-y z", "-y names 2 labels and -p 1"),
        ("--fail-under 9 --fail-under 1", "--fail-under is given more than once"),
        ("--unlabeled a.csv b.csv", "Quote a pattern"),
        ("-o out.xlsx", "does not write .xlsx"),
        ("--alpha 1e-300", "--alpha lies"),
        ("--fail-under 0.6 --fail-over 0.4", "Swap"),
    ],
)
def test_flags_that_would_be_misread_are_refused(ppi, flags, words):
    assert words in ppi.refusal(2, "mean", "absent.csv", *YF, *flags.split())


def test_a_gate_needs_a_baseline_and_a_bar_that_can_decide(ppi, save):
    path = save(study("logistic"))
    compare = *COMMANDS["compare"], path
    assert "--baseline" in ppi.refusal(2, *compare, "--fail-under", -0.02)
    assert "never be missed" in ppi.refusal(2, *compare, "--baseline", "east", "--fail-under", -2)
    assert "--fail-under 0.8?" in ppi.refusal(2, "mean", path, *YF, "--fail-under", 80)
    assert "never be missed" in ppi.refusal(2, "mean", path, *YF, "--total", "--fail-over", 2000)
    assert "never be missed" in ppi.refusal(
        2, *COMMANDS["logistic"], path, "--exponentiate", "--fail-under", 0
    )


@pytest.mark.parametrize(("bar", "verdict", "code"), [(4, "pass", 0), (5.1, "undecided", 3), (6, "fail", 3)])
def test_a_gate_gives_its_verdict(ppi, save, bar, verdict, code):
    done = ppi.run("mean", save(study()), *YF, "--fail-under", bar, "--json")
    assert done.returncode == code
    assert (
        json.loads(done.stdout)["gate"].items()
        > {"verdict": verdict, "fail_under": bar, "fail_over": None}.items()
    )


def test_a_weighted_sample_is_no_finite_population(ppi, save):
    sample = rows_of(study() | {"w": 10 + ROW % 30}, ROW < 200)
    assert "a sample" in ppi.refusal(4, "mean", save(sample), *YF, "--weight", "w", "--finite-population")


def test_a_comparison_of_shares_stays_in_range(ppi, save):
    truth = np.r_[flipped(np.zeros(1000), 0.02), flipped(np.ones(1000), 0.01)]
    columns = {
        "y": np.where(ROW % 1000 < 25, truth, np.nan),
        "f": flipped(truth[::-1], 0.03)[::-1],
        "m": ROW // 1000,
    }
    found = ppi.result("compare", save(columns), *YF, "--between", "m")
    assert 0.98 < found["estimates"][0]["ci_high"] <= 1
    assert all(0 <= mean <= 1 for mean in found["details"]["means"][0]["means"].values())


@pytest.mark.parametrize("method", ["auto", "ssls"])
def test_known_means_do_not_hide_that_samples_differ(ppi, save, method):
    columns = study()
    path = save(columns | {"x": columns["x"] + 3 * (ROW < 200)})
    assert "differ in 'x'" in ppi.refusal(
        4, "ssls", path, "-y", "y", "-x", "x", "--known-means", "x=0", "--method", method
    )


@pytest.mark.parametrize("command", [("mean",), ("ols", "-x", "x")])
def test_a_stray_prediction_is_pointed_out_and_its_cost_shown(ppi, save, command):
    columns = study()
    found = ppi.result(*command, save(columns | {"f": np.r_[columns["f"][:-1], 9999]}), *YF)
    assert codes(found) == ["outlying-predictions"]
    assert found["estimates"][0]["effective_n"] < 50


def test_an_overwritten_prediction_of_a_covariate_is_pointed_out(ppi, save):
    columns = study()
    assert "copied-labels" in codes(
        ppi.result(
            "ols",
            save(columns | {"f": np.where(ROW < 200, columns["y"], columns["f"])}),
            "-y",
            "x",
            "-x",
            "y",
            "--pred-x",
            "y=f",
        )
    )


def test_bounds_take_the_sting_out_of_a_stray_prediction(ppi, save):
    columns = study()
    path = save(columns | {"f": np.r_[columns["f"][:-1], 9999]})
    found, clean = (
        ppi.estimates("mean", rows, *YF, "--bounds", "-5,15")[0]
        for rows in (path, save(columns, "clean.csv"))
    )
    assert found["ci_high"] == pytest.approx(clean["ci_high"], abs=0.02)
