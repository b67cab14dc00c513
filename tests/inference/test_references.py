"""Results against statsmodels, R's survey package, and the formulas written out row by row."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.stats.proportion import proportion_confint

from tests.studies import COMMANDS, MODELS, YF, numbers, rows_of, study, surveyed

Z = stats.norm.ppf(0.975)
FAMILIES = {
    "ols": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}


def split(columns, n=200):
    return rows_of(columns, slice(n)), rows_of(columns, slice(n, None))


def design(rows):
    return np.column_stack(
        [np.ones(len(rows["x"])), rows["x"], rows["region"] == "north", rows["region"] == "west"]
    )


def fitted(model, rows, outcome):
    return sm.GLM(outcome, design(rows), FAMILIES[model]).fit(cov_type="HC0", tol=1e-13)


def regress(ppi, path, model, *flags):
    return ppi.estimates(model, path, *YF, "-x", "x,region", *flags)


@pytest.mark.parametrize("model", MODELS)
def test_lambda_zero_is_the_robust_fit_to_the_labels_and_predictions_only_the_fit_to_all_rows(
    ppi, save, model
):
    columns = study(model)
    rows, labeled = regress(ppi, save(columns), model, "--method", "ppi", "--lambda", 0), split(columns)[0]
    reference = fitted(model, labeled, labeled["y"])
    assert [row["term"] for row in rows] == ["intercept", "x", "region=north", "region=west"]
    assert_allclose(
        numbers(rows, ("estimate", "std_error", "p_value")).T,
        [reference.params, reference.bse, reference.pvalues],
        rtol=1e-5,
    )
    for found in (rows, regress(ppi, save(columns), model)):
        assert_allclose(
            [row["predictions_only"]["estimate"] for row in found],
            fitted(model, columns, columns["f"]).params,
            rtol=1e-7,
        )


def test_published_least_squares_adds_two_fits(ppi, save):
    labeled, pool = split(columns := study())
    imputed = fitted("ols", pool, 0.7 * pool["f"])
    rectifier = fitted("ols", labeled, labeled["y"] - 0.7 * labeled["f"])
    rows = regress(ppi, save(columns), "ols", "--method", "ppi", "--lambda", 0.7)
    assert_allclose(
        numbers(rows, ("estimate", "std_error")).T,
        [imputed.params + rectifier.params, np.hypot(imputed.bse, rectifier.bse)],
    )


@pytest.mark.parametrize(("model", "mean"), [("logistic", special.expit), ("poisson", np.exp)])
def test_tuned_fit_solves_the_corrected_score_at_its_own_lambda(ppi, save, model, mean):
    labeled, pool = split(columns := study(model))
    rows = regress(ppi, save(columns), model, "--method", "ppi++")
    weight = rows[0]["lambda"]

    def score(rows, outcome, beta):
        return design(rows).T @ (rows[outcome] - mean(design(rows) @ beta)) / len(rows["x"])

    root = optimize.root(
        lambda b: score(labeled, "y", b) + weight * (score(pool, "f", b) - score(labeled, "f", b)),
        np.zeros(4),
        tol=1e-12,
    )
    assert 0.3 < weight <= 1
    assert_allclose(numbers(rows)[:, 0], root.x, atol=1e-8)


def test_default_least_squares_on_labels_alone_has_the_jackknife_standard_errors(ppi, save):
    labeled = split(study())[0]
    reference = sm.OLS(labeled["y"], design(labeled)).fit(cov_type="HC3")
    assert_allclose(
        numbers(regress(ppi, save(labeled), "ols"), ("estimate", "std_error")).T,
        [reference.params, reference.bse],
    )


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_a_plain_fit_to_labels_alone_has_the_survey_sandwich(ppi, save, model, clustered):
    labeled = split(study(model))[0] | {"unit": np.arange(200) // (5 if clustered else 1)}
    reference = sm.GLM(labeled["y"], design(labeled), FAMILIES[model]).fit(
        tol=1e-12, cov_type="cluster", cov_kwds={"groups": labeled["unit"], "use_correction": False}
    )
    n_units = labeled["unit"].max() + 1
    error = reference.bse * np.sqrt(n_units / (n_units - 1))
    rows = regress(ppi, save(labeled), model, "--method", "plain", *(["--cluster", "unit"] * clustered))
    assert_allclose(numbers(rows).T, reference.params + np.outer([0, -Z, Z], error), rtol=1e-6)


def test_plain_shares_of_a_stratified_sample_have_the_textbook_interval(ppi, save):
    sizes, n, ones = np.array([300, 1700]), np.array([40, 60]), np.array([31, 4])
    stratum, place = np.repeat([0, 1], sizes), np.r_[: sizes[0], : sizes[1]]
    y = np.where(place < n[stratum], place < ones[stratum], np.nan)
    flags = "--strata", "f", "--finite-population", "--method", "plain"
    rows = ppi.estimates("mean", save({"y": y, "f": stratum}), *YF, *flags)
    weight, share = sizes / 2000, ones / n
    error = np.sqrt(np.sum(weight**2 * (1 - n / sizes) * share * (1 - share) / (n - 1)))
    assert_allclose(numbers(rows)[0], weight @ share + np.array([0, -Z, Z]) * error, rtol=1e-3)


@pytest.mark.parametrize("command", COMMANDS)
def test_plain_lies_close_to_the_default_with_many_labels(ppi, save, command):
    path = save(study(command, n=2000, n_unlabeled=6000))
    default, plain = (
        numbers(ppi.estimates(*COMMANDS[command], path, "--method", each)) for each in ("auto", "plain")
    )
    assert np.all(np.abs(plain - default) <= 0.06 * (default[:, 2:] - default[:, 1:2]))


def test_plain_refuses_an_interval_of_no_width(ppi, save):
    path = save({"y": np.r_[np.zeros(50), np.full(200, np.nan)], "f": np.arange(250) % 2})
    assert "no width" in ppi.refusal(4, "mean", path, *YF, "--method", "plain")


def test_firth_fit_of_a_two_by_two_table_adds_a_half_to_each_cell(ppi, save):
    x, y = np.repeat([0.0, 0, 1], [30, 12, 25]), np.repeat([0.0, 1, 0], [30, 12, 25])
    found = ppi.result("logistic", save({"x": x, "y": y, "f": y}), *YF, "-x", "x")
    assert_allclose(found["estimates"][1]["estimate"], np.log((0.5 / 25.5) / (12.5 / 30.5)))
    assert "'x'" in next(each["message"] for each in found["warnings"] if each["code"] == "no-events")


def by_the_manual(y, f, is_share):
    """The estimate, both ends and b, from docs/methods.md, row by row and with a search for the ends."""
    n, total = len(y), len(f)
    own, on_labeled = (np.r_[v - v.mean(), np.zeros(total - n)] / np.sqrt(n * (n - 1)) for v in (y, f[:n]))
    on_all = (f - f.mean()) / total
    gap = on_labeled - on_all
    spread = max(gap @ gap, 0.75 * on_all @ on_all * (total / n - 1))
    slope = own @ gap / spread
    estimate = y.mean() - slope * (f[:n].mean() - f.mean())
    u = own - slope * gap
    leverage = gap[:n] ** 2 / spread
    noise = min(np.sum((own - slope * on_labeled) ** 2) / (u[:n] @ u[:n]), 1)
    u[:n] *= np.sqrt(1 + noise * leverage / (1 - leverage))
    trust = 1 / (1 + (3 / (n - 2)) ** 2)
    squares, cubes, fourths = np.sum(u[:n] ** 2), trust * np.sum(u[:n] ** 3), np.sum(u[:n] ** 4)
    unexplained = squares / (own @ own)
    variance = u @ u + is_share * 1.5 * (1 - unexplained) / n**2
    skew = (cubes + trust * u[n:] @ u[n:] * np.sum(own**3) / (own @ own) * n / total) / variance
    freedom = min(n - 2, 2 * variance**2 / (fourths - squares**2 / n - cubes**2 / squares))
    t = Z if is_share else stats.t.ppf(0.975, freedom)

    def arm(side):
        def excess(distance):
            growth = max(side * skew, side * skew * (1 + 3 * is_share * unexplained**2) / 4) * distance
            return distance**2 - t**2 * (variance + growth - is_share * (2 - unexplained) / n * distance**2)

        return optimize.brentq(excess, 0, 1, xtol=1e-14)

    return estimate, estimate - arm(-1), estimate + arm(1), slope


@pytest.mark.parametrize("model", ["ols", "logistic"], ids=["measurement", "share"])
def test_default_mean_follows_its_recipe(ppi, save, model):
    columns = study(model)
    *expected, slope = by_the_manual(columns["y"][:200], columns["f"], model == "logistic")
    (row,) = ppi.estimates("mean", save(columns), *YF)
    assert_allclose([*numbers([row])[0], row["lambda"]], [*expected, slope * 0.9], rtol=1e-10)


@pytest.mark.parametrize("ones", [0, 100])
def test_a_share_of_labels_alone_has_wilsons_ends_at_the_middle_and_the_edge(ppi, save, ones):
    (row,) = ppi.estimates("mean", save({"y": np.arange(200) < ones, "f": np.ones(200)}), *YF)
    assert_allclose(
        numbers([row])[0, 1:], proportion_confint(ones, 200, method="wilson"), atol=2e-4 if ones else 1e-12
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_default_quantile_inverts_the_share_at_each_label(ppi, save, sign):
    columns = study(n=60)
    y, f = columns["y"][:60], columns["f"]
    ordered, cuts = np.sort(y), np.convolve(np.sort(f[:60]), [0.5, 0.5], "valid")
    shares = [
        by_the_manual(1.0 * (y <= c), 1.0 * (f <= cut), True) for c, cut in zip(ordered, cuts, strict=False)
    ]
    _, lower, upper, _ = np.transpose(shares)
    (row,) = ppi.estimates("quantile", save(columns | {"f": sign * f}), *YF, "-q", 0.4)
    assert [row["ci_low"], row["ci_high"]] == [
        ordered[np.argmax(upper >= 0.4)],
        ordered[np.flatnonzero(lower <= 0.4)[-1] + 1],
    ]
    assert row["predictions_only"]["estimate"] == np.quantile(sign * f, 0.4, method="inverted_cdf")


@pytest.mark.parametrize("distort", [lambda f: f, lambda f: np.round(f), lambda f: f / 100 + 5])
def test_published_quantile_inverts_the_test_at_every_jump(ppi, save, distort):
    columns = study(n=80, n_unlabeled=700)
    columns["f"] = distort(columns["f"])
    labeled, pool = split(columns, 80)
    jumps = np.unique(np.r_[labeled["y"], columns["f"]])[:, None]
    rectifier, predicted = 1.0 * (labeled["y"] <= jumps) - (labeled["f"] <= jumps), pool["f"] <= jumps
    cdf = rectifier.mean(axis=1) + predicted.mean(axis=1)
    half = Z * np.sqrt(rectifier.var(axis=1) / 80 + predicted.var(axis=1) / 700)
    for row in ppi.estimates("quantile", save(columns), *YF, "-q", "0.31,0.52,0.77", "--method", "ppi"):
        level = float(row["term"])
        places = [
            np.argmax(cdf >= level),
            np.argmax(cdf + half >= level),
            np.flatnonzero(cdf - half <= level)[-1] + 1,
        ]
        assert list(numbers([row])[0]) == list(jumps[places, 0])


def test_published_mean_and_its_tuning(ppi, save):
    labeled, pool = split(columns := study())
    y, f = labeled["y"], labeled["f"]
    weight = np.cov(y, f, ddof=0)[0, 1] / ((1 + 200 / 1800) * columns["f"].var(ddof=1))
    (row,) = ppi.estimates("mean", save(columns), *YF, "--method", "ppi++")
    error = np.sqrt((y - weight * f).var() / 200 + weight**2 * pool["f"].var() / 1800)
    assert_allclose(
        [row["lambda"], row["estimate"], row["std_error"]],
        [weight, y.mean() + weight * (pool["f"].mean() - f.mean()), error],
    )


def test_published_ssls_with_estimated_and_known_means(ppi, save):
    labeled = split(columns := study())[0]
    line, means = sm.OLS(labeled["y"], design(labeled)).fit(), design(columns).mean(axis=0)
    model = "-y", "y", "-x", "x,region", "--method", "ssls"
    variance = (1800 * line.mse_resid + 200 * labeled["y"].var(ddof=1)) / 2000 / 200
    assert_allclose(
        numbers(ppi.estimates("ssls", save(columns), *model), ("estimate", "std_error"))[0],
        [line.params @ means, variance**0.5],
    )
    known = "--known-means", "x=0,region=north=0.3,region=west=0.4"
    found = numbers(ppi.estimates("ssls", save(labeled), *model, *known), ("estimate", "std_error"))[0]
    assert_allclose(found, [line.params @ [1, 0, 0.3, 0.4], np.sqrt(line.mse_resid / 200)])
    assert_allclose(
        numbers(ppi.estimates("ssls", save(labeled), *model[:4], *known), ("estimate", "std_error"))[0],
        found,
        rtol=0.04,
    )


# From R 4.5.3 and survey 4.5, with `surveyed()` as p, h = factor(stratum), size = rows in h, k = 200:
#   s <- svydesign(~1, strata=~h, fpc=~size, data=subset(p, !is.na(stratified)))
#   svymean(~stratified, s); svymean(~stratified, calibrate(s, ~h+f, colSums(model.matrix(~h+f, p))))
#   c <- svydesign(~cluster, fpc=~k, data=subset(p, !is.na(clustered)))
#   svymean(~clustered, c); svymean(~clustered, calibrate(c, ~f, colSums(model.matrix(~f, p))))
@pytest.mark.parametrize(
    ("flags", "alone", "calibrated"),
    [
        (
            ("-y", "stratified", "--strata", "stratum"),
            (10.97432008992, 0.08668752531),
            (10.9854393532, 0.04805140081),
        ),
        (
            ("-y", "clustered", "--cluster", "cluster"),
            (10.8985182917, 0.1710636695),
            (10.9629583541, 0.0848731368),
        ),
    ],
)
@pytest.mark.parametrize("method", ["auto", "plain"])
def test_designs_agree_with_the_survey_package(ppi, save, method, flags, alone, calibrated):
    (row,) = ppi.estimates(
        "mean", save(surveyed()), "-p", "f", *flags, "--finite-population", "--method", method
    )
    (of_labels,) = ppi.estimates("mean", save(surveyed()), *flags, "--finite-population", "--method", method)
    assert_allclose(row["labels_only"]["estimate"], alone[0], rtol=1e-10)
    assert_allclose(of_labels["std_error"], alone[1], rtol=0.002)
    # R fits its slope to rows, and ppi to the units' influences, so these agree only asymptotically.
    assert abs(row["estimate"] - calibrated[0]) < 0.1 * calibrated[1]
    assert_allclose(row["std_error"], calibrated[1], rtol=0.05)
