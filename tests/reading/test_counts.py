"""A table of counts gives the result of its rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.studies import COMMANDS, YF, numbers, study

# Olofsson and others (2014), Remote Sensing of Environment 148, table 8.
CLASSES = ["deforestation", "gain", "forest", "nonforest"]
ERROR_MATRIX = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
PIXELS = np.array([200_000, 150_000, 3_200_000, 6_450_000])
MAP = "-y", "ref", "--strata", "map", "--count", "pixels", "--finite-population"


def coarse(command="mean"):
    columns = study(command)
    others = {"g": np.arange(2000) % 2, "w": 1.0 + np.arange(2000) % 3, "item": np.arange(2000) % 41}
    columns["f"][::37] = np.nan
    return (
        pl.DataFrame(columns | others).fill_nan(None).with_columns(pl.col("f").round(1), pl.col("x").round())
    )


@pytest.fixture
def tabulated(save):
    def files(rows, name="counts.csv"):
        counts = rows.group_by(pl.exclude("y"), maintain_order=True).len("n")
        return save(rows.drop_nulls("y"), "gold.parquet"), save(counts, name), "--count", "n"

    return files


@pytest.fixture
def olofsson(save):
    cells = np.arange(16)
    matrix = pl.DataFrame({"map": np.take(CLASSES, cells // 4), "ref": np.take(CLASSES, cells % 4)})
    save(matrix.with_columns(pixels=ERROR_MATRIX.ravel()), "matrix.csv")
    sample = save(matrix[cells.repeat(ERROR_MATRIX.ravel())], "sample.csv")
    return sample, save({"map": CLASSES, "pixels": PIXELS}, "pixels.csv")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "design", ["", "--by g --weight w", "--cluster item --strata g", "--weight w --survey-strata g"]
)
def test_counts_equal_rows(ppi, save, tabulated, command, design):
    rows, flags = coarse(command), (*COMMANDS[command], *design.split())
    found, expected = ppi.result(*flags, *tabulated(rows)), ppi.result(*flags, save(rows))
    keys = "estimate", "ci_low", "ci_high", "effective_n", "n_unlabeled"
    assert_allclose(numbers(found["estimates"], keys), numbers(expected["estimates"], keys), rtol=1e-6)
    assert found["n_missing_predictions"] == expected["n_missing_predictions"]


@pytest.mark.parametrize(
    "command",
    [
        "quantile --method ppi",
        "mean --method ppi++",
        "ols -x x --method ppi",
        "mean --total --weight w",
        "allocate --budget 300 --label-cost 1 --unlabeled-cost 0.01",
    ],
)
def test_published_methods_totals_and_plans_take_counts(ppi, save, tabulated, command):
    rows = coarse().drop_nulls("f")
    found, expected = (ppi.result(*command.split(), *YF, *files) for files in (tabulated(rows), [save(rows)]))
    keys = ("estimate", "ci_low", "ci_high") if "estimates" in found else ("n_labeled", "half_width")
    assert_allclose(
        *(numbers(each.get("estimates") or [each["plan"]], keys) for each in (found, expected)), rtol=1e-6
    )


def test_dropped_lines_count_as_their_rows(ppi, save, tabulated):
    rows = coarse().with_columns(g=pl.when(pl.col("item") > 0).then("g"))
    flags = "mean", *YF, "--by", "g", "--drop-missing"
    assert (
        ppi.result(*flags, *tabulated(rows))["n_dropped"] == ppi.result(*flags, save(rows))["n_dropped"] == 49
    )


def test_labeled_lines_may_have_counts_too(ppi, save, olofsson):
    rows = coarse().select(pl.col("y").round(), "f")
    grouped = save(rows.group_by("y", "f").len("n"), "grouped.csv")
    assert_allclose(
        numbers(ppi.estimates("mean", grouped, *YF, "--count", "n")),
        numbers(ppi.estimates("mean", save(rows), *YF)),
    )
    sample, pixels = olofsson
    found, expected = (
        ppi.estimates("mean", each, pixels, *MAP) for each in (sample.with_name("matrix.csv"), sample)
    )
    assert_allclose(numbers(found), numbers(expected))


def test_a_map_s_areas_and_accuracies_are_olofsson_s(ppi, olofsson):
    """The paper's equations 1 to 3, 5 to 7 and 10, with a finite correction of under 0.05%."""
    n = ERROR_MATRIX.sum(axis=1, keepdims=True)
    rate = ERROR_MATRIX / n
    variance, table = rate * (1 - rate) / (n - 1), PIXELS[:, None] * rate
    area, users = table.sum(axis=0), np.diag(rate)
    producers, parts = np.diag(table) / area, PIXELS[:, None] ** 2 * variance
    of_others = parts.sum(axis=0) - np.diag(parts)
    expected = {"accuracy": (np.trace(table) / PIXELS.sum(), np.sqrt(np.trace(parts)) / PIXELS.sum())}
    for at, name in enumerate(CLASSES):
        expected[f"ref={name}"] = area[at], np.sqrt(parts[:, at].sum())
        expected[f"precision={name}"] = users[at], np.sqrt(variance[at, at])
        squares = (1 - producers[at]) ** 2 * parts[at, at] + producers[at] ** 2 * of_others[at]
        expected[f"recall={name}"] = producers[at], np.sqrt(squares) / area[at]
    flags = *olofsson, *MAP, "--method", "plain"
    accuracy = ppi.result("accuracy", *flags, "--of", "map")
    rows = [*ppi.estimates("mean", *flags, "-p", "map", "--total"), *accuracy["estimates"]]
    found = {row["term"]: (row["estimate"], row["std_error"]) for row in rows}
    assert_allclose([found[term] for term in expected], list(expected.values()), rtol=5e-4)
    (confusion,), order = accuracy["details"]["confusion"], np.argsort(CLASSES)
    assert_allclose(confusion["matrix"], table[order][:, order] / PIXELS.sum(), atol=1e-12)


def test_a_table_of_strata_alone_gives_their_sizes(ppi, save):
    rows = coarse()
    sizes = save(rows.group_by("region").len("n"), "sizes.csv")
    flags = "-y", "y", "--strata", "region", "--finite-population", "--total", "--method", "plain"
    found = ppi.result(
        "mean", save(rows.drop_nulls("y"), "gold.csv"), sizes, "--count", "n", "-p", "f", *flags
    )
    assert_allclose(numbers(found["estimates"]), numbers(ppi.estimates("mean", save(rows), *flags)))
    assert "only the sizes" in found["warnings"][0]["message"]
    by_group = ppi.estimates("mean", sizes.with_name("gold.csv"), sizes, "--count", "n", "--by", "g", *flags)
    assert sum(row["estimate"] for row in by_group) == pytest.approx(found["estimates"][0]["estimate"])


@pytest.mark.parametrize(
    ("pixels", "words"),
    [
        ([200_000, -150_000, 3e6, 6e6], ["line 3", "'-150000'"]),
        ([200_000, 74, 3e6, 6e6], ["map=gain", "75 are labeled", "counts 74"]),
        ([0.02, 0.015, 0.32, 0.645], ["whole number"]),
        ([200_000, np.nan, 3e6, 6e6], ["line 3", "no value"]),
    ],
)
def test_impossible_counts_are_named(ppi, save, olofsson, pixels, words):
    table = save({"map": CLASSES, "pixels": np.array(pixels, dtype=float)}, "wrong.csv")
    message = ppi.refusal(2, "mean", olofsson[0], table, *MAP)
    assert [word for word in words if word not in message] == []


def test_sizes_are_kept_apart_by_any_group_that_the_table_has(ppi, save, olofsson):
    sample, pixels = map(pl.read_csv, olofsson)
    years = [
        pl.concat([frame.with_columns(year=1), later.with_columns(year=2)])
        for frame, later in ((sample, sample), (pixels, pixels.with_columns(pl.col("pixels").reverse())))
    ]
    files = save(years[0].with_columns(guess="ref"), "years.csv"), save(years[1], "sizes.csv")
    sizes, rows = (
        ppi.estimates("mean", *files, *MAP, "--by", "year", *more) for more in (("-p", "guess"), ())
    )
    assert_allclose(numbers(sizes), numbers(rows), rtol=3e-3)


def test_a_design_that_is_half_given_is_refused(ppi, save, olofsson):
    sample, pixels = olofsson
    weighted = save(pl.read_csv(sample).with_columns(w=1000), "weighted.csv")
    assert "would do so again" in ppi.refusal(2, "mean", weighted, pixels, *MAP, "--weight", "w")
    assert "give it to --count" in ppi.refusal(2, "mean", *olofsson, "-y", "ref", "--strata", "map")
    for flags in ((), ("--survey-strata", "map")):
        assert "add them to --strata" in ppi.refusal(
            2, "mean", *olofsson, "-y", "ref", "--count", "pixels", *flags
        )
    assert "sizes of the strata" in ppi.run("mean", sample, "-y", "ref", "--strata", "map").stderr


def test_counts_that_would_mislead_are_refused(ppi, save, olofsson, tabulated):
    sample, pixels = olofsson
    merged = save(pl.read_csv(sample).join(pl.read_csv(pixels), "map").with_columns(pl.col("pixels") // 1000))
    assert "table of their own" in ppi.refusal(2, "mean", merged, *MAP)
    gold, counts, *flags = tabulated(coarse())
    exact = save(pl.read_parquet(gold).with_columns(pl.col("f") + 0.01), "exact.csv")
    assert "round their values" in ppi.refusal(2, "mean", exact, counts, *flags, *YF)
    pool = save(coarse().drop("y"), "pool.csv")
    assert "count twice" in ppi.refusal(2, "mean", gold, counts, pool, *flags, *YF)


@pytest.mark.parametrize(("n_rare", "is_refused"), [(50, True), (4, False)])
def test_strata_that_leave_out_what_the_labels_were_drawn_by_are_refused(ppi, save, n_rare, is_refused):
    table = save("region,map,n\nn,rare,500\nn,rest,9500\ns,rare,200\ns,rest,4800\n", "table.csv")
    rare = np.arange(200) % 100 < n_rare
    sample = {"region": np.repeat(["n", "s"], 100), "map": np.where(rare, "rare", "rest"), "y": 1.0 * rare}
    done = ppi.run("mean", save(sample), table, "-y", "y", "--count", "n", "--strata", "region")
    assert (done.returncode, "by 'map'" in done.stderr) == (2 * is_refused, is_refused)
