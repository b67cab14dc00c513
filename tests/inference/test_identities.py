"""Results that must agree with one another."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ppi_cli.inference.regression import predicted
from ppi_cli.inference.segments import Segments
from ppi_cli.reading import cleaning, formats, pool
from tests.studies import COMMANDS, MODELS, YF, numbers, rows_of, study

TRIVIAL_DESIGNS = {
    "--weight": np.full(2000, 3.5),
    "--strata": np.zeros(2000, dtype=int),
    "--cluster": np.arange(2000),
    "--label-prob": np.full(2000, 0.1),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_design_that_says_nothing_gives_the_plain_result(ppi, save, command):
    path = save(study(command) | {flag[2:]: values for flag, values in TRIVIAL_DESIGNS.items()})
    found = [numbers(ppi.estimates(*COMMANDS[command], path, flag, flag[2:])) for flag in TRIVIAL_DESIGNS]
    plain = numbers(ppi.estimates(*COMMANDS[command], path))
    for result in found:
        assert_allclose(result, plain, rtol=1e-8)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("design", [(), ("--cluster", "pair", "--weight", "w", "--strata", "side")])
def test_batch_size_shards_and_format_change_nothing(ppi, save, monkeypatch, tmp_path, command, design):
    columns = study(command) | {
        "pair": np.arange(2000) % 700,
        "w": 1 + np.arange(2000) % 3,
        "side": np.arange(2000) % 2,
    }
    monkeypatch.setattr(predicted, "LEADING_ROWS", 500)
    whole = numbers(ppi.estimates(*COMMANDS[command], *design, save(columns)))
    for index, suffix in enumerate(("csv", "jsonl", "parquet", "csv")):
        save(rows_of(columns, slice(500 * index, 500 * index + 500)), f"shards/{index}.{suffix}")
    monkeypatch.setattr(cleaning, "read", lambda *args: formats.read(*args, batch_rows=173))
    monkeypatch.setattr(pool, "FEWEST_ROWS", 200)
    shards = sorted((tmp_path / "shards").iterdir())
    assert_allclose(numbers(ppi.estimates(*COMMANDS[command], *design, *shards)), whole, rtol=1e-9)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("method", ["auto", "ppi++"])
def test_a_sorted_stream_converges_to_the_fit_in_memory(ppi, save, monkeypatch, model, method):
    columns, flags = study(model, n_unlabeled=6000), (*COMMANDS[model], "--method", method)
    held = numbers(ppi.estimates(*flags, save(columns)))
    monkeypatch.setattr(predicted, "LEADING_ROWS", 1000)
    streamed = numbers(ppi.estimates(*flags, save(rows_of(columns, np.argsort(columns["f"])), "sorted.csv")))
    assert_allclose(streamed, held, atol=0.002 * np.min(held[:, 2] - held[:, 1]))


@pytest.mark.parametrize("model", ["logistic", "poisson"])
def test_tuning_on_a_large_pool_takes_a_pass_for_each_fit(ppi, save, monkeypatch, model):
    command = *COMMANDS[model], save(study(model, n_unlabeled=30_000)), "--method", "ppi++"
    held, fold, passes = numbers(ppi.estimates(*command)), pool.FilePool.fold, []
    monkeypatch.setattr(predicted, "LEADING_ROWS", 20_000)
    monkeypatch.setattr(pool.FilePool, "fold", lambda *given: passes.append(1) or fold(*given))
    assert_allclose(numbers(ppi.estimates(*command)), held, atol=0.002 * np.min(held[:, 2] - held[:, 1]))
    assert len(passes) <= 4


@pytest.mark.parametrize(
    ("command", "method"),
    [
        *((command, "auto") for command in COMMANDS),
        ("mean", "ppi++"),
        ("quantile", "ppi"),
        ("ols", "ppi++"),
        ("poisson", "ppi"),
        ("ssls", "ssls"),
    ],
)
def test_groups_are_independent_analyses(ppi, save, command, method):
    columns = study(command, n=300) | {"g": np.array([10, 2, 1])[np.arange(2100) % 3]}
    flags = (*COMMANDS[command], "--method", method)
    together = ppi.estimates(*flags, save(columns), "--by", "g")
    assert list(dict.fromkeys(row["group"]["g"] for row in together)) == ["1", "2", "10"]
    apart = [
        row for g in (1, 2, 10) for row in ppi.estimates(*flags, save(rows_of(columns, columns["g"] == g)))
    ]
    assert_allclose(numbers(together), numbers(apart), rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        ("mean", COMMANDS["mean"]),
        ("logistic", COMMANDS["mean"]),
        ("logistic", (*COMMANDS["mean"], "--method", "finite-sample")),
        ("logistic", (*COMMANDS["logistic"], "--exponentiate", "--simultaneous")),
        ("mean", (*COMMANDS["ssls"], "--total", "--finite-population")),
        ("mean", (*COMMANDS["compare"], "--alternative", "greater")),
    ],
)
def test_the_p_value_at_an_end_of_the_interval_is_alpha(ppi, save, data, flags):
    path = save(study(data))
    low = ppi.estimates(*flags, path, "--alpha", 0.1)[0]["ci_low"]
    assert_allclose(ppi.estimates(*flags, path, f"--null={low}")[0]["p_value"], 0.1, rtol=1e-4)


@pytest.mark.parametrize(
    "flags", [(), ("--method", "ppi"), ("--method", "finite-sample"), ("--cluster", "x")]
)
def test_a_quantile_is_rejected_just_outside_its_interval(ppi, save, flags):
    command = "quantile", save(study()), *YF, *flags
    _, low, high = numbers(ppi.estimates(*command))[0]
    p_values = [
        ppi.estimates(*command, f"--null={null}")[0]["p_value"]
        for null in (low - 1e-9, low, high, high + 1e-9)
    ]
    assert [p < 0.05 for p in p_values] == [True, False, False, True]


@pytest.mark.parametrize("data", ["mean", "logistic"])
def test_a_duplicate_or_constant_judge_changes_nothing(ppi, save, data):
    columns = study(data)
    path = save(columns | {"copy": 3 - 2 * columns["f"], "flat": np.full(2000, 0.1)})
    both = ppi.result("mean", path, "-y", "y", "-p", "flat,f,copy")
    assert_allclose(numbers(both["estimates"]), numbers(ppi.estimates("mean", path, *YF)), rtol=1e-8)
    assert "'flat', 'copy'" in both["warnings"][0]["message"]


@pytest.mark.parametrize("model", MODELS)
def test_a_prediction_that_the_terms_reproduce_leaves_the_labels_alone(ppi, save, model):
    columns = study(model)
    mean = {"ols": lambda z: z, "logistic": lambda z: 1 / (1 + np.exp(-z)), "poisson": np.exp}[model]
    rows = ppi.estimates(*COMMANDS[model], save(columns | {"f": mean(0.2 + 0.4 * columns["x"])}))
    assert_allclose(numbers(rows), numbers([row["labels_only"] for row in rows]))


@pytest.mark.parametrize("model", MODELS)
def test_the_origin_of_a_covariate_changes_no_slope(ppi, save, model):
    columns = study(model)
    plain, moved = (
        numbers(ppi.estimates(*COMMANDS[model], save(columns | {"x": columns["x"] + shift})))
        for shift in (0, 1e9)
    )
    assert_allclose(moved[1:], plain[1:], atol=1e-5)


def test_a_total_is_the_mean_times_the_rows_and_a_census_has_no_width(ppi, save):
    path = save(study())
    mean, total = (
        numbers(ppi.estimates("mean", path, *YF, "--finite-population", *flag)) for flag in ((), ["--total"])
    )
    assert_allclose(total, 2000 * mean)
    census = study(n_unlabeled=0)
    assert_allclose(
        numbers(ppi.estimates("mean", save(census), *YF, "--finite-population", "--total")), census["y"].sum()
    )


def test_whole_number_weights_move_the_estimate_as_repeated_rows_do(ppi, save):
    columns = study() | {"w": 1 + np.arange(2000) % 4, "unit": np.arange(2000)}
    weighted = ppi.estimates(*COMMANDS["ols"], save(columns), "--weight", "w")
    repeated = ppi.estimates(
        *COMMANDS["ols"],
        save(rows_of(columns, np.repeat(columns["unit"], columns["w"]))),
        "--cluster",
        "unit",
    )
    for key in ("labels_only", "predictions_only"):
        assert_allclose(*([row[key]["estimate"] for row in rows] for rows in (weighted, repeated)))
    assert_allclose(numbers(weighted), numbers(repeated), atol=0.01)


def test_identical_systems_do_not_differ(ppi, save):
    columns = study() | {"item": np.arange(2000)}
    twice = {name: np.r_[values, values[::-1]] for name, values in columns.items()} | {
        "system": np.repeat(["a", "b"], 2000)
    }
    found = ppi.result(
        "compare", save(twice), *YF, "--between", "system", "--cluster", "item", "--best", "lowest"
    )
    assert [found["estimates"][0][key] for key in ("term", "estimate", "p_value")] == ["b - a", 0, 1]
    assert sorted(found["details"]["best"][0]["levels"]) == ["a", "b"]


def paired(noise):
    """Two systems that differ little on each item, and a judge with this much noise of its own."""
    rng, item = np.random.default_rng(2), np.arange(2000) % 1000
    y = 3 * rng.standard_normal(1000)[item] + 0.3 * rng.standard_normal(2000)
    columns = {"y": np.where(item < 100, y, np.nan), "f": y + noise * rng.standard_normal(2000), "item": item}
    return columns | {"system": np.repeat(["a", "b"], 1000), "row": np.arange(2000)}


@pytest.mark.parametrize(("noise", "least_worth"), [(2.0, 0.95), (0.1, 3)])
def test_a_judge_never_undoes_what_pairing_gains(ppi, save, noise, least_worth):
    (row,) = ppi.estimates("compare", save(paired(noise)), *YF, "--between", "system", "--cluster", "item")
    assert row["effective_n"] > least_worth * row["n_labeled"]


def test_unpaired_differences_are_those_of_the_means(ppi, save):
    path = save(paired(1.0))
    a, b = numbers(ppi.estimates("mean", path, *YF, "--by", "system"), ("estimate", "std_error"))
    found = numbers(ppi.estimates("compare", path, *YF, "--between", "system"), ("estimate", "std_error"))
    assert_allclose(found[0], [b[0] - a[0], np.hypot(a[1], b[1])])


def test_preselected_giants_move_a_total_and_not_its_width(ppi, save):
    columns = study("poisson") | {"p": np.where(np.arange(2000) < 10, 1, 190 / 1990)}
    flags = "mean", *YF, "--label-prob", "p", "--finite-population", "--total"
    plain = numbers(ppi.estimates(*flags, save(columns)))
    columns["y"][:10] += 5000
    found = numbers(ppi.estimates(*flags, save(columns)))
    assert_allclose(found, plain + 50_000, atol=0.02 * np.ptp(plain))


def test_the_unit_of_a_rate_changes_no_slope(ppi, save):
    columns = study("poisson")
    small, smaller = (
        numbers(ppi.estimates(*COMMANDS["poisson"], save(columns | {"y": unit * columns["y"]})))
        for unit in (1e-2, 1e-6)
    )
    assert_allclose(small[1:], smaller[1:], rtol=1e-6)


def test_the_joint_test_keeps_its_power_beside_a_calendar_year(ppi, save):
    columns = study()
    path = save(columns | {"x": columns["x"] + 2020})
    found = ppi.result("ols", path, *YF, "-x", "x", "--joint-null", "intercept=5.1,x=0")
    assert found["details"]["joint_test"][0]["p_value"] < 1e-6


def test_each_class_gets_the_interval_of_its_own_share_and_the_shares_add_up(ppi, save):
    columns, names = study(), np.array(["crop", "forest", "water"])
    cover, mapped = (names[np.searchsorted([4.2, 6.2], columns[name])] for name in "yf")
    path = save({"cover": np.where(np.isnan(columns["y"]), "NA", cover), "map": mapped}, "map.csv")
    found = ppi.result("mean", path, "-y", "cover", "-p", "map")
    assert [row["term"] for row in found["estimates"]] == ["cover=crop", "cover=forest", "cover=water"]
    assert_allclose(numbers(found["estimates"])[:, 0].sum(), 1)
    assert found["details"]["most_common"][0]["classes"] == ["forest"]
    alone = save({"y": np.where(np.isnan(columns["y"]), np.nan, cover == "water"), "f": mapped == "water"})
    assert_allclose(numbers(found["estimates"])[2, 1:], numbers(ppi.estimates("mean", alone, *YF))[0, 1:])


@given(st.lists(st.integers(0, 900), min_size=1, max_size=8).filter(any), st.integers(1, 5))
@settings(derandomize=True, deadline=None, max_examples=40)
def test_arithmetic_within_segments_equals_a_loop(counts, width):
    segments, rng = Segments.of_counts(np.array(counts)), np.random.default_rng(counts)
    values, matrices = rng.standard_normal((sum(counts), width)), rng.standard_normal((len(counts), width, 2))
    parts = np.split(values, np.cumsum(counts)[:-1])
    assert_allclose(segments.gram(values, values), [part.T @ part for part in parts], atol=1e-9)
    assert_allclose(
        segments.apply(values, matrices),
        np.vstack(list(map(np.matmul, parts, matrices, strict=True))),
        atol=1e-9,
    )
    assert_allclose(segments.sorted(values[:, 0]), np.concatenate([np.sort(part[:, 0]) for part in parts]))


@pytest.mark.parametrize("n_levels", [3, 70])
def test_weighted_quantiles_of_the_predictions_are_exact_however_many(ppi, save, n_levels):
    columns, levels = study() | {"w": 1.0 + np.arange(2000) % 5}, (np.arange(n_levels) + 0.5) / n_levels
    rows = ppi.estimates("quantile", save(columns), *YF, "--weight", "w", "-q", ",".join(map(str, levels)))
    expected = np.quantile(columns["f"], levels, weights=columns["w"], method="inverted_cdf")
    assert_allclose([row["predictions_only"]["estimate"] for row in rows], expected)


def test_a_guided_search_finds_the_quantiles_that_bisection_does(ppi, save, monkeypatch):
    path = save(study(n=5000) | {"w": 1 + np.arange(6800) % 3})
    command = *COMMANDS["quantile"], path, "--weight", "w"
    guided = numbers(ppi.estimates(*command))
    monkeypatch.setattr("ppi_cli.inference.steps.GUIDED_FITS", 0)
    assert_allclose(guided, numbers(ppi.estimates(*command)), atol=0.02 * np.ptp(guided[0]))
