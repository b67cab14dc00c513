"""A sheet's way back: labels joined to the pool by --id."""

import numpy as np
import polars as pl
import pytest

ROWS = 2000
CHANCE = "ppi_label_prob"


class Trip:
    """A pool, a targeted sheet drawn from it, and that sheet with its labels filled in."""

    def __init__(self, ppi, save, spell="{:06}".format):
        rng, self.ppi, self.save = np.random.default_rng(0), ppi, save
        f = rng.beta(0.5, 1, ROWS)
        ids, groups = list(map(spell, range(ROWS))), ["=a", "-b"] * (ROWS // 2)
        self.truth = pl.DataFrame({"item": ids, "f": f, "group": groups, "y": rng.binomial(1, f)})
        self.pool = save(self.truth.drop("y"))
        self.sent = self.pool.with_name("sent.csv")
        ppi.run("sample", self.pool, "-n", 100, "-p", "f", "-y", "y", "--id", "item", "-o", self.sent)
        sheet = pl.read_csv(self.sent, schema_overrides={"item": pl.String})
        self.back = sheet.with_columns(y=sheet["f"].replace_strict(self.truth["f"], self.truth["y"]))

    def command(self, back, *others, pool=None):
        return (
            "mean",
            self.save(back, "back.csv"),
            pool or self.pool,
            *others,
            "-y",
            "y",
            "-p",
            "f",
            "--id",
            "item",
        )

    def result(self, *args, **settings):
        result = self.ppi.result(*self.command(*args, **settings))
        return result["estimates"], {warning["code"] for warning in result["warnings"]}

    def refusal(self, *args):
        return self.ppi.refusal(2, *self.command(*args))


@pytest.fixture
def trip(ppi, save):
    return Trip(ppi, save)


def same(left, right):
    return all(
        one[key] == pytest.approx(other[key], rel=1e-9)
        for one, other in zip(left, right, strict=True)
        for key in ("estimate", "ci_low", "ci_high", "n_labeled", "n_unlabeled")
    )


@pytest.mark.parametrize(
    "spelling", ["{:06}", "9007199254740993{:05}", "={}", "-x{}", "-1{}", "@{}é", "'={}"]
)
def test_an_untouched_sheet_equals_one_file_with_the_design_declared(ppi, save, spelling):
    trip = Trip(ppi, save, spelling.format)
    one_file = trip.truth.drop("y").join(trip.back.select("f", "y", chance=CHANCE), on="f", how="left")
    flags = "-y", "y", "-p", "f", "--by", "group", "--label-prob", "chance"
    estimates, codes = trip.result(trip.back, "--by", "group")
    assert same(estimates, ppi.estimates("mean", save(one_file, "one.parquet"), *flags))
    assert not codes


def test_defused_groups_are_the_same_groups_without_an_id(trip):
    estimates = trip.ppi.estimates(*trip.command(trip.back)[:-2], "--by", "group")
    assert [row["group"]["group"] for row in estimates] == ["-b", "=a"]
    assert sum(row["n_labeled"] for row in estimates) == 100


def test_the_sheet_as_sent_restores_lost_or_rounded_chances(trip):
    expected, _ = trip.result(trip.back)
    for back, code in (
        (trip.back["item", "y"], "assumed-uniform"),
        (trip.back.with_columns(pl.col(CHANCE).round(2)), "rounded-chances"),
    ):
        assert code in trip.result(back, "--assume-same-population")[1]
        estimates, codes = trip.result(back, trip.sent)
        assert same(estimates, expected)
        assert code not in codes


def test_labels_merged_into_the_pool_take_their_chances_from_the_sheet(trip):
    merged = trip.save(trip.truth.drop("y").join(trip.back["item", "y"], on="item", how="left"), "merged.csv")
    assert same(
        trip.result(pl.read_csv(trip.sent, infer_schema=False), pool=merged)[0], trip.result(trip.back)[0]
    )


def test_a_chance_that_was_erased_or_rounded_to_zero_is_refused(trip):
    for value in (None, 0.0):
        damaged = trip.back.with_columns(trip.back[CHANCE].clone().scatter(3, value))
        assert CHANCE in trip.refusal(damaged)


def test_ids_that_a_spreadsheet_changed_are_named(ppi, save, trip):
    assert "leading zeros" in trip.refusal(trip.back.cast({"item": pl.Int64}))
    trip = Trip(ppi, save, "9007199254740993{:05}".format)
    assert "long ids" in trip.refusal(trip.back.with_columns(item=pl.lit("9.0072E+20")))


def test_duplicate_and_unknown_ids_are_named(trip):
    assert f"Duplicate id: item '{trip.back['item'][0]}'" in trip.refusal(
        pl.concat([trip.back, trip.back[:1]])
    )
    stranger = trip.back[:1].with_columns(item=pl.lit("nobody"))
    assert "line 102: item 'nobody' is not in the pool" in trip.refusal(pl.concat([trip.back, stranger]))


def test_a_half_labeled_sheet_leaves_its_other_rows_unlabeled(trip):
    half = trip.back.with_columns(trip.back["y"].clone().scatter(range(50, 100), None))
    estimates, _ = trip.result(half)
    assert (estimates[0]["n_labeled"], estimates[0]["n_unlabeled"]) == (50, ROWS - 50)
    assert same(estimates, trip.result(trip.back[:50])[0])


def test_earlier_labels_are_a_uniform_round_wherever_they_are_kept(trip):
    is_earlier = pl.col("item").str.ends_with("07") & ~pl.col("item").is_in(trip.back["item"].implode())
    earlier = trip.truth.filter(is_earlier)
    n_rows = len(earlier) + (1 / trip.back[CHANCE]).sum()
    as_sheet = earlier.with_columns(
        pl.lit(len(earlier) / n_rows).alias(CHANCE), ppi_round=pl.lit(1, pl.Int64)
    )
    expected, _ = trip.result(pl.concat([trip.back.with_columns(ppi_round=pl.lit(2, pl.Int64)), as_sheet]))
    in_pool = trip.save(trip.truth.with_columns(y=pl.when(is_earlier).then("y")), "partly.csv")
    rest = trip.save(trip.truth.filter(~is_earlier).drop("y"), "rest.csv")
    apart = trip.save(earlier, "earlier.csv")
    for estimates, codes in (
        trip.result(trip.back, pool=in_pool),
        trip.result(trip.back, apart),
        trip.result(trip.back, apart, pool=rest),
    ):
        assert same(estimates, expected)
        assert "labels-beside-sheet" in codes


def test_a_row_labeled_twice_counts_once_unless_the_labels_differ(trip):
    again = trip.back["item", "y"][:5]
    assert same(trip.result(trip.back, trip.save(again, "again.csv"))[0], trip.result(trip.back)[0])
    assert "Duplicate id" in trip.refusal(
        trip.back, trip.save(again.with_columns(y=1 - again["y"]), "again.csv")
    )


def test_round_chances_are_doubted_unless_they_account_for_every_row(trip):
    for rare, doubted in ((0.02, True), (0.025, False)):
        chances = np.repeat([rare, 0.15], [40, 60])
        codes = trip.result(trip.back.with_columns(pl.Series(CHANCE, chances)), "--assume-same-population")[1]
        assert ("rounded-chances" in codes) == doubted


def test_defused_column_names_are_found_again(ppi, save, trip):
    pool = save(trip.truth.drop("y").rename({"item": "@item", "group": "-group"}), "odd.parquet")
    ppi.run("sample", pool, "-n", 2, "--cluster=-group", "-o", trip.sent)
    back = pl.read_csv(trip.sent, infer_schema=False).with_columns(y=trip.truth["y"])
    assert "'@item" in back.columns
    flags = "-y", "y", "-p", "f", "--id", "@item"
    assert "there are 2" in ppi.refusal(4, "mean", save(back, "back.csv"), pool, *flags)


def test_the_sheet_as_sent_restores_a_chance_that_was_rounded_to_zero(trip):
    damaged = trip.back.with_columns(trip.back[CHANCE].clone().scatter(3, 0.0))
    assert same(trip.result(damaged, trip.sent)[0], trip.result(trip.back)[0])


@pytest.mark.parametrize(
    ("column", "cell", "flags"),
    [
        ("y", "2", ("--positive", 1)),
        ("y", "7", ("--bounds", "0,1")),
        ("y", "unsure", ()),
        (CHANCE, None, ()),
        (CHANCE, "30", ()),
    ],
)
def test_a_bad_cell_is_located_in_the_file_that_holds_it(trip, column, cell, flags):
    damaged = trip.back.with_columns(trip.back[column].cast(pl.String).scatter(53, cell))
    message = trip.refusal(damaged[:50], trip.save(damaged[50:], "second.csv"), *flags)
    assert "second.csv, line 5" in message
    assert f"'{column}'" in message


def test_a_bad_cell_of_the_pool_is_located_there(trip):
    row = int(trip.back["item"][0])
    weights = trip.truth.with_columns(w=pl.Series(np.ones(ROWS)).scatter(row, -1))
    pool = trip.save(weights.drop("y"), "weights.parquet")
    message = trip.ppi.refusal(2, *trip.command(trip.back, "--weight", "w", pool=pool))
    assert f"weights.parquet, row {row + 1}: column 'w'" in message


def labeled_below(trip, n_rows):
    return trip.truth.with_columns(y=pl.when(pl.int_range(ROWS) < n_rows).then("y"))


@pytest.mark.parametrize("n_own", [0, 40])
def test_labels_are_joined_to_a_pool_that_has_the_label_column(trip, n_own):
    estimates, codes = trip.result(trip.truth[:100], pool=trip.save(labeled_below(trip, n_own), "own.csv"))
    assert (estimates[0]["n_labeled"], estimates[0]["n_unlabeled"], codes) == (100, ROWS - 100, set())
    assert same(estimates, trip.result(trip.truth[:100])[0])


def test_a_label_may_not_contradict_the_pool(trip):
    flipped = trip.truth[39:100].select("item", y=1 - pl.col("y"))
    message = trip.ppi.refusal(2, *trip.command(flipped, pool=trip.save(labeled_below(trip, 40), "own.csv")))
    assert "back.csv, line 2 and at" in message
    assert "own.csv, line 41" in message


@pytest.mark.parametrize(
    "files",
    [
        "gold plain",
        "--labeled gold --unlabeled plain",
        "gold partly",
        "half partly",
        "gold full",
        "gold partly bare",
        "--labeled gold --labeled full",
    ],
)
def test_ids_that_match_nothing_are_shown(trip, files):
    renamed = pl.col("item").str.replace("^0", "q")
    frames = {
        "gold": trip.truth[:100].with_columns(renamed),
        "half": labeled_below(trip, 100)[:200].with_columns(renamed),
        "plain": trip.truth.drop("y"),
        "partly": labeled_below(trip, 40),
        "full": trip.truth,
        "bare": trip.truth[500:600]["item", "y"],
    }
    paths = [trip.save(frames[word], f"{word}.csv") if word in frames else word for word in files.split()]
    warnings = trip.ppi.result("mean", *paths, "-y", "y", "-p", "f", "--id", "item")["warnings"]
    [message] = [warning["message"] for warning in warnings if warning["code"] == "unmatched-ids"]
    assert "item 'q00000'" in message
    assert "item '000000'" in message


def test_one_file_has_nothing_to_match(trip):
    flags = "-y", "y", "-p", "f", "--id", "item"
    assert not trip.ppi.result("mean", trip.save(labeled_below(trip, 100), "own.csv"), *flags)["warnings"]


def test_every_file_needs_the_id_column(trip):
    assert "back.csv: there is no column 'item'" in trip.refusal(trip.truth[:100].drop("item"))
    pool = trip.save(trip.truth["f", "group"], "nameless.csv")
    message = trip.ppi.refusal(2, *trip.command(trip.truth[:100], pool=pool))
    assert "nameless.csv: there is no column 'item'" in message


@pytest.mark.parametrize(
    ("flags", "is_warned"), [((), True), (("--cluster", "item"), False), (("--by", "n"), False)]
)
def test_labels_that_share_part_of_their_id_are_pointed_out(ppi, save, flags, is_warned):
    rows = pl.DataFrame({"item": np.arange(400) // 4, "n": np.arange(400) % 4, "f": np.arange(400) % 7})
    labels = save(rows[:120].select("item", "n", y=pl.col("item") % 5), "labels.csv")
    found = ppi.result("mean", save(rows), labels, "-y", "y", "-p", "f", "--id", "item,n", *flags)
    assert ("shared-ids" in str(found["warnings"])) == is_warned


def test_labels_without_a_prediction_or_a_design_are_said_to_be_taken_for_uniform(ppi, save):
    files = save({"id": np.arange(400)}), save({"id": np.arange(50), "y": np.arange(50) % 5}, "labels.csv")
    assert "assumed-uniform" in str(
        ppi.result("mean", *files, "-y", "y", "--id", "id", "--total")["warnings"]
    )
