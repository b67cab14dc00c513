"""`ppi accuracy`, and labels that were sampled by their class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from tests.studies import YF, numbers, study

PLAIN, OF = ("--method", "plain"), ("-y", "y", "--of", "c")


def confused(rejections, misses, alarms, hits):
    y, c = np.repeat([[0.0, 1, 0, 1], [0, 0, 1, 1]], [rejections, misses, alarms, hits], axis=1)
    return {"y": y, "c": c}


def classified(n=600, size=6000):
    rng = np.random.default_rng(5)
    y = rng.random(size) < 0.3
    c, f = (1.0 * (rng.random(size) < np.where(y, *rates)) for rates in ((0.8, 0.1), (0.95, 0.03)))
    return {"y": np.where(np.arange(size) < n, y, np.nan), "c": c, "f": f, "g": np.arange(size) % 2}


def balanced(pool_rate=0.77):
    """Of 50 passes the judge passes 46, and of 50 fails, 8."""
    y, f = confused(42, 4, 8, 46).values()
    return {"y": np.r_[y, np.full(2000, np.nan)], "f": np.r_[f, np.arange(2000) < 2000 * pool_rate]}


def by_term(rows):
    return {row["term"]: row for row in rows}


def test_metrics_are_the_usual_ones_and_kappa_has_its_known_error(ppi, save):
    result = ppi.result("accuracy", save(confused(110, 12, 25, 53)), *OF, *PLAIN)
    found, kappa = by_term(result["estimates"]), cohens_kappa(np.array([[110, 12], [25, 53]]))
    expected = [163 / 200, kappa.kappa, 53 / 78, 53 / 65, 110 / 135, 106 / 143]
    assert list(found) == ["accuracy", "kappa", "precision", "recall", "specificity", "f1"]
    assert_allclose([row["estimate"] for row in found.values()], expected)
    assert found["kappa"]["std_error"] == pytest.approx(kappa.std_kappa * np.sqrt(200 / 199))
    assert_allclose(result["details"]["confusion"][0]["matrix"], np.array([[110, 12], [25, 53]]) / 200)


def test_classes_agree_with_their_0_1_columns(ppi, save):
    rng = np.random.default_rng(1)
    y = rng.integers(0, 3, 300)
    c = np.where(rng.random(300) < 0.7, y, rng.integers(0, 3, 300))
    found = by_term(ppi.estimates("accuracy", save({"y": y, "c": c}), *OF, "--categorical", "y", *PLAIN))
    kappa = cohens_kappa(np.bincount(3 * c + y).reshape(3, 3))
    assert_allclose(
        numbers([found["kappa"]], ("estimate", "std_error")), [[kappa.kappa, kappa.std_kappa]], 2e-3
    )
    binary = by_term(ppi.estimates("accuracy", save({"y": y == 2, "c": c == 2}), *OF, *PLAIN))
    for metric in ("precision", "recall", "f1"):
        assert_allclose(numbers([found[f"{metric}=2"]]), numbers([binary[metric]]))


@pytest.mark.parametrize("hits", [15, 12, 0])
def test_recall_of_fifteen_positives_has_about_wilson_s_long_arm(ppi, save, hits):
    path = save(confused(280, 15 - hits, 5, hits))
    ((_, *ends),) = numbers(ppi.estimates("accuracy", path, *OF, "--metric", "recall"))
    wilson, side = proportion_confint(hits, 15, method="wilson"), int(hits == 0)
    assert ends[side] == pytest.approx(wilson[side], abs=0.015)
    assert 0 <= ends[0] < ends[1] <= 1


def test_a_judge_narrows_every_metric_and_each_column_gets_what_it_would_alone(ppi, save):
    path = save(classified())
    alone = ppi.estimates("accuracy", path, *OF, "-p", "f", "--by", "g")
    assert all(np.ptp(numbers([row])) < 0.85 * np.ptp(numbers([row["labels_only"]])) for row in alone)
    both = ppi.result("accuracy", path, "-y", "y", "--of", "c,f", "-p", "f", "--by", "g")
    assert [row | {"group": {"of": "c", **row["group"]}} for row in alone] == both["estimates"][:12]
    columns = classified(600, 6000)
    saved = np.corrcoef(columns["y"][:600:2], columns["f"][:600:2])[0, 1] ** 2
    assert both["details"]["labels_saved"][2]["share"] == pytest.approx(1 - (1 - saved) * 299 / 298)


def test_numbers_have_a_bias_and_errors(ppi, save):
    columns = study(n=2000, n_unlabeled=0)
    error = columns["f"] - columns["y"]
    found = ppi.estimates("accuracy", save(columns), "-y", "y", "--of", "f", *PLAIN)
    assert [row["term"] for row in found] == ["bias", "mae", "rmse"]
    assert_allclose(numbers(found)[:, 0], [error.mean(), np.abs(error).mean(), np.sqrt(np.mean(error**2))])
    half = 1.959964 * np.std(error**2, ddof=1) / np.sqrt(2000)
    assert_allclose(numbers(found)[2, 1:] ** 2, np.mean(error**2) + np.array([-half, half]))


def test_a_gate_applies_to_the_chosen_metrics(ppi, save):
    flags = "accuracy", save(classified()), *OF, "--fail-under", 0.7
    assert ppi.run(*flags, "--metric", "recall,specificity").returncode == 0
    assert "kappa" in ppi.run(*flags).stderr
    assert "'precision'" in ppi.refusal(2, *flags, "--metric", "rmse")


def test_what_cannot_be_measured_is_not_made_up(ppi, save):
    found = ppi.result("accuracy", save(confused(90, 0, 10, 0)), *OF)
    assert [row["term"] for row in found["estimates"] if row["estimate"] is None] == ["recall"]
    assert "undefined-metric" in [each["code"] for each in found["warnings"]]
    for value, code, words in ((np.nan, 2, "--drop-missing"), (0.5, 4, "other values")):
        columns = classified()
        columns["c"][-1] = value
        assert words in ppi.refusal(code, "accuracy", save(columns), *OF)


def test_a_point_is_no_interval_and_an_abstention_no_class(ppi, save):
    found = ppi.estimates("accuracy", save(confused(80, 5, 0, 15)), *OF, *PLAIN)
    assert [row["term"] for row in found if row["estimate"] is None] == ["precision", "specificity"]
    path = save({"y": ["ham", "spam"] * 30, "c": ["ham", "spam"] * 28 + ["unsure"] * 4})
    assert list(by_term(ppi.estimates("accuracy", path, *OF, "--metric", "recall"))) == [
        "recall=ham",
        "recall=spam",
    ]


def test_sampling_by_label_is_rogan_and_gladen_s_correction(ppi, save):
    flags = "mean", save(balanced()), *YF, "--sampled-by-label"
    (plain,), (default,) = ppi.estimates(*flags, *PLAIN), ppi.estimates(*flags)
    share = (0.77 - 0.16) / (0.92 - 0.16)
    variance = 0.77 * 0.23 / 2000 + (share**2 * 0.92 * 0.08 + (1 - share) ** 2 * 0.16 * 0.84) / 49
    assert_allclose([plain["estimate"], plain["std_error"]], [share, np.sqrt(variance) / 0.76])
    assert default["estimate"] == pytest.approx(share)
    assert default["ci_high"] > plain["ci_high"]
    assert f"counted in, the share is {(50 + 2000 * share) / 2100:.3f}" in ppi.run(*flags).stdout
    assert default["labels_only"]["estimate"] is None


def test_sampling_by_class_solves_the_confusion_matrix(ppi, save):
    table, pool = np.array([[34, 4, 2], [5, 31, 4], [1, 3, 36]]), np.array([900, 500, 200])
    y, f = np.divmod(np.arange(9).repeat(table.ravel()), 3)
    path = save({"y": np.r_[y, np.full(1600, np.nan)], "f": np.r_[f, np.arange(3).repeat(pool)]})
    found = ppi.estimates("mean", path, *YF, "--categorical", "y", "--sampled-by-label")
    assert_allclose(numbers(found)[:, 0], np.linalg.solve(table.T / 40, pool / 1600))


def test_accuracy_from_labels_sampled_by_class(ppi, save):
    flags, share = ("-y", "y", "--of", "f", "--sampled-by-label"), (0.77 - 0.16) / (0.92 - 0.16)
    found = by_term(ppi.estimates("accuracy", save(balanced()), *flags))
    assert_allclose(
        [found[term]["estimate"] for term in ("recall", "precision")], [0.92, share * 0.92 / 0.77]
    )
    alone = ppi.estimates(
        "accuracy", save({name: values[:100] for name, values in balanced().items()}), *flags
    )
    rates = {row["term"]: row["estimate"] for row in alone if row["estimate"] is not None}
    assert rates == pytest.approx({"recall": 0.92, "specificity": 0.84})


def test_sampling_by_label_refuses_what_it_cannot_correct(ppi, save):
    flags, columns = ("mean", *YF, "--sampled-by-label"), balanced()
    assert "from chance" in ppi.refusal(4, *flags, save(columns | {"f": np.arange(2100) % 2}))
    beyond = columns | {"f": np.r_[columns["f"][:100], np.full(2000, 3.0)]}
    assert "no mixture" in ppi.refusal(4, *flags, save(beyond)).lower()
    assert "--categorical y" in ppi.refusal(2, *flags, save(study()))
    assert "--total" in ppi.refusal(2, *flags, save(columns), "--total")


def test_a_hint_may_spell_the_classes_in_another_case(ppi, save):
    rng, classes = np.random.default_rng(0), np.array(["billing", "login", "other"])
    truth = rng.integers(3, size=900)
    call, hint = (classes[np.where(rng.random(900) < rate, truth, 2)] for rate in (0.7, 0.9))
    columns = {"y": np.where(np.arange(900) < 150, classes[truth], ""), "call": call, "hint": hint}
    path = save(columns | {"title": np.strings.title(hint), "code": np.strings.add("c", hint)})
    for command in (("accuracy", "--of", "call"), ("mean",)):
        found, expected = (ppi.estimates(*command, path, "-y", "y", "-p", name) for name in ("title", "hint"))
        assert found == expected
    assert "spell the classes alike" in ppi.refusal(
        2, "accuracy", path, "-y", "y", "--of", "call", "-p", "code"
    )
