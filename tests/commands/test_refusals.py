"""What cannot be estimated, and flags that cannot be honoured."""

import numpy as np
import pytest

from tests.studies import COMMANDS, YF, numbers, rows_of, study

ROW = np.arange(2000)
LOGISTIC, SSLS = COMMANDS["logistic"], COMMANDS["ssls"]


def changed(data="mean", **columns):
    base = study(data)
    return base | {name: make(base) for name, make in columns.items()}


def labels(values):
    return np.where(ROW < 200, values, np.nan)


ISLAND = {"region": lambda c: np.where(ROW > 1990, "island", c["region"])}
NOT_ESTIMABLE = {
    "collinear": (
        changed(twice=lambda c: 2 * c["x"] + 1),
        ("ols", *YF, "-x", "x,twice,region"),
        "'x', 'twice' determine",
    ),
    "constant covariate": (changed(k=lambda c: 0 * ROW + 0.1), ("ols", *YF, "-x", "x,k"), "'k' is constant"),
    "level": (changed(**ISLAND), COMMANDS["ols"], "region=island"),
    "level in ssls": (changed(**ISLAND), SSLS, "region=island"),
    "stratum": (changed(**ISLAND), ("mean", *YF, "--strata", "region"), "region=island"),
    "separation": (changed("logistic", y=lambda c: labels(c["x"] > 0.3)), LOGISTIC, "Complete separation"),
    "no events": (changed("poisson", y=lambda c: labels(0)), COMMANDS["poisson"], "every label is 0"),
    "overflow": (changed(y=lambda c: 1e200 * c["y"]), COMMANDS["mean"], "too large"),
    "one treated cluster": (
        changed(k=lambda c: ROW % 25, t=lambda c: ROW % 25 == 0),
        ("ols", *YF, "-x", "t", "--cluster", "k"),
        "'t' lie almost all in one",
    ),
    "nothing to compare with": (
        changed(b=lambda c: ROW // 1000),
        ("compare", *YF, "--between", "b"),
        "'b=1': there are no labeled rows",
    ),
    "two labels": (study(n=2), COMMANDS["mean"], "at least 3 labeled rows"),
    "no labels": (study(n=0), COMMANDS["quantile"], "Too few labels"),
    "too many terms": (study(n=14), (*SSLS, "--basis", "poly:6"), "8 terms"),
    "two clusters": (changed(k=lambda c: ROW % 2), ("mean", *YF, "--cluster", "k"), "labeled clusters"),
    "nothing varies": (changed(y=lambda c: labels(4), f=lambda c: 0 * ROW), COMMANDS["mean"], "--bounds"),
    "highest labeled": (
        changed(f=lambda c: np.sort(c["f"])),
        COMMANDS["quantile"],
        "--assume-same-population",
    ),
    "only flagged labeled": (
        changed(f=lambda c: 1.0 * ((ROW < 200) | (c["x"] > 0))),
        COMMANDS["mean"],
        "differ in 'f'",
    ),
    "only doubtful labeled": (
        changed(f=lambda c: c["x"][np.argsort(np.abs(c["x"]))]),
        COMMANDS["mean"],
        "differ in 'f'",
    ),
    "total of a sample": (
        study(n_unlabeled=0) | {"p": np.full(200, 0.1)},
        ("mean", *YF, "--label-prob", "p", "--total"),
        "all rows",
    ),
}
BAD_VALUES = {
    "coded 1 and 2": (changed("logistic", y=lambda c: c["y"] + 1), LOGISTIC, "--positive"),
    "negative count": (changed("poisson", y=lambda c: c["y"] - 1), COMMANDS["poisson"], "cannot be negative"),
    "negative weight": (
        changed(w=lambda c: np.where(ROW == 998, -1, 1)),
        ("mean", *YF, "--weight", "w"),
        "line 1000",
    ),
    "chance above 1": (changed(p=lambda c: labels(10)), ("mean", *YF, "--label-prob", "p"), "holds '10'"),
    "chance of 0": (changed(p=lambda c: 0.1 * (ROW < 1500)), ("mean", *YF, "--label-prob", "p"), "line 1502"),
    "no bounds": (study(), ("mean", *YF, "--method", "finite-sample"), "--bounds"),
    "out of bounds": (
        study(),
        ("mean", *YF, "--method", "finite-sample", "--bounds", "4,20"),
        "only 4 to 20",
    ),
    "id as covariate": (
        changed(k=lambda c: np.char.add("r", ROW.astype(str))),
        ("ols", *YF, "-x", "k"),
        "If it is an id",
    ),
    "missing": (
        changed(x=lambda c: np.where(ROW % 400 == 7, np.nan, c["x"])),
        COMMANDS["ols"],
        "5 rows have a missing",
    ),
    "third value": (
        changed(y=lambda c: labels(ROW % 2 + 1 + 5 * (ROW == 8))),
        (*LOGISTIC, "--positive", "2"),
        "line 10",
    ),
    "unknown positive": (study("logistic"), (*LOGISTIC, "--positive", "spam"), "never has"),
    "unknown reference": (
        study(),
        (*COMMANDS["ols"], "--reference", "region=south"),
        "'east', 'north', 'west'",
    ),
    "unknown baseline": (study(), (*COMMANDS["compare"], "--baseline", "south"), "'east', 'north', 'west'"),
    "partial joint null": (
        study(),
        (*COMMANDS["ols"], "--joint-null", "x=0", "--method", "ppi"),
        "none for 'intercept'",
    ),
}


@pytest.mark.parametrize("case", NOT_ESTIMABLE)
def test_data_that_cannot_support_the_estimate_is_exit_4(ppi, save, case):
    columns, flags, words = NOT_ESTIMABLE[case]
    assert words in ppi.refusal(4, *flags, save(columns))


@pytest.mark.parametrize("case", BAD_VALUES)
def test_bad_values_are_exit_2(ppi, save, case):
    columns, flags, words = BAD_VALUES[case]
    assert words in ppi.refusal(2, *flags, save(columns, "rows.csv"))


@pytest.mark.parametrize(
    ("command", "flags", "words"),
    [
        ("mean", "--alpha 0.95", "--alpha 0.05?"),
        ("mean", "--alpha nan", "--alpha"),
        ("quantile", "-q 50", "-q 0.5?"),
        ("quantile", "--method ppi++", "has no --method"),
        ("quantile", "--total", "--total"),
        ("mean", "--lambda 0.5", "--method ppi"),
        ("mean", "--method ppi --cluster x", "cannot honour --cluster"),
        ("mean", "--method ppi++ -x x", "cannot honour -x"),
        ("mean", "--total --drop-missing", "shrink"),
        ("mean", "--json --format csv", "contradicts"),
        ("mean", "--fail-under 1 --alternative less", "leaves open"),
        ("mean", "-p y", "is the label"),
        ("ols", "--exponentiate", "--exponentiate"),
        ("ols", "--pred-x z=f", "not a covariate"),
        ("ols", "--pred-x x=x", "itself to be predicted"),
        ("logistic", "--exponentiate --null 0", "no effect is 1"),
        ("ssls", "--basis cubic", "poly:K"),
        ("ssls", "--known-means x=0 --total", "--known-means"),
    ],
)
def test_flags_are_refused_on_one_line_before_any_file_is_opened(ppi, command, flags, words):
    message = ppi.refusal(2, *COMMANDS[command], "absent.csv", *flags.split())
    assert words in message
    assert message.count("\n") == 1


def test_groups_without_an_estimate_get_null_rows_and_fail_a_gate(ppi, save):
    group = np.where(ROW > 1900, "none", np.where(ROW % 100 == 0, "few", "fine"))
    command = "mean", save(study() | {"g": group}), *YF, "--by", "g"
    found = ppi.result(*command)
    rows = [
        (row["group"]["g"], row["n_labeled"], row["n_unlabeled"], row["estimate"] is None)
        for row in found["estimates"]
    ]
    assert rows == [("few", 2, 18, True), ("fine", 198, 1683, False), ("none", 0, 99, True)]
    assert [each["code"] for each in found["warnings"]] == ["too-few-labels", "unlabeled-group"]
    assert found["n_unlabeled"] == 1800
    assert ppi.run(*command, "--fail-under", 0).returncode == 3


def test_a_level_is_left_out_of_a_group_that_lacks_it_and_refused_where_only_unlabeled_rows_have_it(
    ppi, save
):
    columns = study(n=600, n_unlabeled=1400) | {"g": ROW % 3}
    lacks = (columns["g"] == 1) | ((columns["g"] == 2) & (ROW < 600))
    columns["region"] = np.where(lacks & (columns["region"] == "west"), "east", columns["region"])
    found = ppi.result(*COMMANDS["ols"], save(columns), "--by", "g")
    alone = ppi.estimates(*COMMANDS["ols"], save(rows_of(columns, columns["g"] == 1)))
    np.testing.assert_allclose(numbers(found["estimates"][4:7]), numbers(alone))
    assert "g=2: no labeled row has 'region=west'" in found["warnings"][0]["message"]


@pytest.mark.parametrize(
    "distort", [lambda c: 1 + 4 * c["f"], lambda c: 1.0 * (c["x"] > 0), lambda c: np.r_[c["f"][:-1], 500]]
)
def test_predictions_that_the_model_cannot_fit_still_give_an_interval(ppi, save, distort):
    row = ppi.estimates(*LOGISTIC, save(changed("logistic", f=distort)))[1]
    alone = row["labels_only"]
    assert alone["ci_low"] < row["estimate"] < alone["ci_high"]
    assert row["ci_high"] - row["ci_low"] < 1.05 * (alone["ci_high"] - alone["ci_low"])


def test_a_total_does_not_count_a_sheet_twice(ppi, save):
    columns = study() | {"id": ROW}
    sheet = save(rows_of(columns | {"ppi_label_prob": np.full(2000, 0.1)}, ROW < 200), "sheet.csv")
    command = "mean", sheet, "--unlabeled", save(columns), *YF, "--total"
    assert "--id" in ppi.refusal(2, *command)
    plain = ppi.estimates("mean", save(columns), *YF, "--total")
    np.testing.assert_allclose(numbers(ppi.estimates(*command, "--id", "id")), numbers(plain))


def test_a_missing_word_as_a_level_is_pointed_out(ppi, save):
    found = ppi.result(*COMMANDS["ols"], save(changed(region=lambda c: np.where(ROW % 9, c["region"], "NA"))))
    assert [each["code"] for each in found["warnings"]] == ["missing-word-level"]


def test_an_open_quantile_says_how_many_labels_would_bound_it(ppi, save):
    found = ppi.result("quantile", save(study(n=40)), *YF, "-q", 0.99)
    assert found["estimates"][0]["ci_high"] is None
    assert "368" in found["warnings"][0]["message"]


def test_too_many_clusters_in_the_pool_are_refused(ppi, save, monkeypatch):
    monkeypatch.setattr("ppi_cli.inference.moments.MAX_CLUSTER_NUMBERS", 5000)
    assert "× clusters" in ppi.refusal(2, "mean", save(study() | {"k": ROW}), *YF, "--cluster", "k")


@pytest.mark.parametrize("flags", ["--cluster x,region", "--absorb x:region"])
def test_two_columns_in_place_of_one_are_not_taken_for_a_slip(ppi, save, flags):
    assert "only one column" in ppi.refusal(2, "ols", save(study()), *YF, "-x", "f", *flags.split())
