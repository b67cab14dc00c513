"""Leaderboards, interactions, fixed effects, exposures, marginal effects and simultaneous intervals."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtri

from benchmarks import models
from benchmarks.settings import MEAN
from benchmarks.studies import Setting, measure
from ppi_cli.inference.regression import estimate
from ppi_cli.inference.simultaneous import Family
from tests.studies import YF, numbers


def panel():
    """Unbalanced: 600 rows fall at random in 25 states and 8 years."""
    rng = np.random.default_rng(17)
    state, year, g, a = (rng.integers(size, size=600) for size in (25, 8, 3, 6))
    b, (x, z, noise, error) = (a + rng.integers(1, 6, 600)) % 6, rng.standard_normal((4, 600))
    x, years = x + state / 10, rng.uniform(0.2, 3, 600)
    y = x * (1 + g / 2) + z + rng.standard_normal(25)[state] + year / 3 + noise
    return pl.DataFrame(
        {
            **{"state": state, "year": year, "g": np.array(list("abc"))[g], "x": x, "z": z, "years": years},
            **{"y": y, "f": y + error / 2, "w": rng.uniform(1, 3, 600), "a": a, "b": b},
            "yes": 1 * (rng.random(600) < expit(x * (g - 0.5) / 2 + z / 2)),
            "visits": rng.poisson(years * np.exp(0.3 * z - g / 4)),
            "won": rng.binomial(2, expit((a - b) / 3)) / 2,
        }
    )


PANEL = panel()
PARTLY = PANEL.with_columns(
    pl.when(pl.int_range(600) % 3 == 0)
    .then(
        "y",
    )
    .alias("y")
)
# Estimates and standard errors from R 4.5.3, with fixest 0.14.2 and marginaleffects 0.32.0. Unless a comment
# says otherwise, the sandwich has the one factor units/(units − 1).
FROM_R = {
    # feols(y ~ x*g + z:g)
    "ols -y y -x x*g,z:g": {
        "x": (1.296761, 0.0877377),
        "g=c": (0.20799431, 0.219836),
        "x:g=c": (0.72251548, 0.124025),
        "z:g=a": (0.94832108, 0.116372),
    },
    # feols(y ~ x + z | state, cluster = ~state), with weights = ~w and without
    "ols -y y -x x,z --absorb state --cluster state --weight w": {
        "x": (1.5139014, 0.0627575),
        "z": (0.96886319, 0.056956),
    },
    "ols -y y -x x,z,state --categorical state --cluster state": {
        "x": (1.4908657, 0.0594912),
        "z": (0.96132813, 0.0544698),
    },
    # feols(y ~ x + z | state + year), with fixest's own factors for cluster = ~state and vcov = "hetero"
    "ols -y y -x x,z --absorb state,year --cluster state": {
        "x": (1.5018277, 0.0493643),
        "z": (0.9179814, 0.0429383),
    },
    "ols -y y -x x,z --absorb state,year": {"x": (1.5018277, 0.0491458), "z": (0.9179814, 0.0481448)},
    # fepois(visits ~ z + g, offset = ~log(years))
    "poisson -y visits -x z,g --per years": {
        "intercept": (0.034010741, 0.055734),
        "g=c": (-0.56565905, 0.0886085),
    },
    # avg_slopes(feglm(yes ~ x*g + z, family = binomial))
    "logistic -y yes -x x*g,z --margins": {
        "x": (0.024287015, 0.0151264),
        "g=c": (0.22610405, 0.0441798),
        "z": (0.13892593, 0.0176136),
    },
    # feglm(family = quasibinomial) on columns of +1 and −1, centred and put on the Elo scale
    "rank -y won --sides a,b": {
        "0": (853.13769, 18.0635),
        "2": (956.41663, 14.4358),
        "5": (1176.9301, 17.6652),
    },
}


@pytest.mark.parametrize("command", FROM_R)
def test_plain_agrees_with_r_when_every_row_is_labeled(ppi, save, command):
    rows = {row["term"]: row for row in ppi.estimates(*command.split(), save(PANEL), "--method", "plain")}
    found = numbers([rows[term] for term in FROM_R[command]], ("estimate", "std_error"))
    expected = np.array(list(FROM_R[command].values()))
    assert_allclose(found[:, 0], expected[:, 0], rtol=1e-6)
    assert_allclose(found[:, 1], expected[:, 1], rtol=2e-3 if "state,year" in command else 1e-5)


def test_a_whole_factor_is_tested_as_in_r(ppi, save):
    flags = "ols", save(PANEL), "-y", "y", "-x", "x*g,z:g", "--method", "plain", "--joint-null"
    (test,) = ppi.result(*flags, "g=0")["details"]["joint_test"]
    assert (test["null"], test["p_value"]) == ({"g=b": 0, "g=c": 0}, pytest.approx(0.4667003))
    assert "no term 'q'" in ppi.refusal(2, *flags, "q=0")


@pytest.mark.parametrize("command", [("ols", *YF), ("ssls", "-y", "y"), ("ols", *YF, "--pred-x", "z=w")])
def test_an_interaction_is_the_product_of_its_columns(ppi, save, command):
    rows = PARTLY.with_columns(z=pl.when(pl.col("y").is_not_null() | ("z=w" not in command)).then("z"))
    path = save(
        rows.with_columns(xz=pl.col("x") * pl.col("z"), xw=pl.col("x") * pl.col("w"), **{"x:z": "years"})
    )
    command = *command, path, "--assume-same-population"
    made = ppi.estimates(*command, "-x", "z,x,xz", *("--pred-x", "xz=xw") * ("z=w" in command))
    assert_allclose(numbers(ppi.estimates(*command, "-x", "z*x")), numbers(made), rtol=1e-7)
    named, plain = (ppi.estimates(*command, "-x", f"z,{name}") for name in ("x:z", "years"))
    assert_allclose(numbers(named), numbers(plain))


def test_absorbed_effects_take_whatever_is_constant_in_their_levels(ppi, save):
    flags = *YF, "--absorb", "state,year", "-x"
    moved = PARTLY.with_columns(x=pl.col("x") + 50 * pl.col("year"))
    assert_allclose(
        *(numbers(ppi.estimates("ols", save(rows), *flags, "x"))[:, 0] for rows in (PARTLY, moved)), rtol=0.02
    )
    assert "constant within" in ppi.refusal(
        4, "ols", save(PARTLY.with_columns(big=pl.col("state") > 9)), *flags, "x,big"
    )


def test_dummies_in_clusters_have_no_estimate_and_the_rest_do(ppi, save):
    found = ppi.result(
        "ols", save(PANEL), "-y", "y", "-x", "x,state", "--categorical", "state", "--cluster", "state"
    )
    assert [row["term"] for row in found["estimates"] if row["estimate"] is not None] == ["x"]
    assert [each["code"] for each in found["warnings"]] == ["lone-cluster"]


def test_terms_in_blocks_give_the_same_result(ppi, save, monkeypatch):
    command = "ols", save(PARTLY), *YF, "-x", "x*g,z", "--cluster", "state", "--simultaneous"
    whole = ppi.estimates(*command)
    monkeypatch.setattr(estimate, "BLOCK_NUMBERS", 1)
    assert_allclose(numbers(ppi.estimates(*command)), numbers(whole), rtol=1e-6)


@pytest.mark.parametrize(
    "job",
    [
        models.small_levels(0.3),
        models.small_levels(1.0),
        models.states_and_years(12, 0.3),
        models.leaderboard(4, 60),
    ],
    ids=lambda job: job.name,
)
def test_coverage(job):
    assert 0.925 <= measure(Setting(MEAN, job, 0), 400, 0)["auto"].coverage <= 0.985


def test_verdicts_may_name_the_winner_its_side_or_a_tie(ppi, save):
    rows = PANEL.select(
        "won", model_a="p" + pl.col("a").cast(pl.String), model_b="p" + pl.col("b").cast(pl.String)
    )
    flags, won = ("--sides", "model_a,model_b", "-y"), pl.col("won")
    rows = rows.with_columns(
        player=pl.when(won == 1).then("model_a").when(won == 0).then("model_b").otherwise(pl.lit("Tie")),
        side=won.replace_strict({1.0: "model_a", 0.0: "model_b", 0.5: "tie (bothbad)"}),
    )
    expected = ppi.result("rank", save(rows), *flags, "won")
    assert [row["term"] for row in expected["estimates"]] == [
        each["level"] for each in expected["details"]["ranks"]
    ]
    assert expected["details"]["ranks"][0] == {"group": {}, "level": "p5", "best": 1, "worst": 1}
    for label in ("player", "side"):
        assert_allclose(
            numbers(ppi.estimates("rank", save(rows, "a.csv"), *flags, label)), numbers(expected["estimates"])
        )
    assert "A verdict is" in ppi.refusal(
        2, "rank", save(rows.with_columns(side=pl.lit("p9"))), *flags, "side"
    )


def test_players_that_cannot_be_placed_are_named(ppi, save):
    flags = "-y", "won", "--sides", "a,b"
    apart = PANEL.filter((pl.col("a") < 2) == (pl.col("b") < 2))
    assert "connects '0', '1' with" in ppi.refusal(4, "rank", save(apart), *flags)
    unbeaten = PANEL.with_columns(won=pl.when(a=5).then(1).when(b=5).then(0).otherwise("won"))
    assert "'5' only wins" in ppi.run("rank", save(unbeaten), *flags).stderr


@pytest.mark.parametrize(("n_levels", "tukey"), [(3, 2.343701), (10, 3.163684), (50, 3.992343)])
def test_all_pairs_of_equal_levels_get_tukeys_critical_value(n_levels, tukey):
    """R's qtukey(0.95, k, Inf)/√2."""
    a, b = np.triu_indices(n_levels, 1)
    loadings = (np.eye(n_levels)[a] - np.eye(n_levels)[b])[None]
    family = Family.of(loadings.__getitem__, np.ones((1, len(a)), dtype=bool), two_sided=True)
    assert -ndtri(family.tail(0.025).item()) == pytest.approx(tukey, abs=0.012)
    assert family.p_value(family.tail(0.025)).item() == pytest.approx(0.025)


def test_many_levels_are_shown_ranked(ppi, save):
    command = "compare", save(PARTLY), *YF, "--between", "year"
    found, table = ppi.result(*command), ppi.run(*command).stdout
    assert (len(found["estimates"]), len(found["details"]["ranks"])) == (28, 8)
    assert ("rank" in table, "1 - 0" in table) == (True, False)


def test_a_file_of_labels_may_swap_the_sides(ppi, save):
    rows = PANEL.select("a", "b", "won", f=pl.col("won") + pl.col("z") / 9).with_row_index("id")
    flags = ("--sides", "a,b", "-y", "won", "-p", "f")
    labels = pl.concat(
        [rows[:99]["id", "a", "b", "won"], rows[99:200].select("id", a="b", b="a", won=1 - pl.col("won"))]
    )
    joined = "rank", save(rows.drop("won"), "pool.csv"), *flags, "--id", "id"
    expected = ppi.estimates(
        "rank", save(rows.with_columns(won=pl.when(pl.col("id") < 200).then("won"))), *flags
    )
    assert_allclose(numbers(ppi.estimates(*joined, save(labels, "labels.csv"))), numbers(expected))
    assert "other players" in ppi.refusal(2, *joined, save(labels.with_columns(a=9), "labels.csv"))


def test_a_side_is_not_mistaken_for_a_player_or_a_score(ppi, save):
    letters = {
        name: pl.col(name[-1]).replace_strict(dict(enumerate("ABCDEF"))) for name in ("model_a", "model_b")
    }
    rows = PANEL.select("won", **letters, word=pl.col("won").replace_strict({1.0: "A", 0.0: "B", 0.5: "tie"}))
    command = "rank", save(rows), "--sides", "model_a,model_b", "-y"
    assert_allclose(numbers(ppi.estimates(*command, "word")), numbers(ppi.estimates(*command, "won")))
    indexed = save(PANEL.select("yes", side_0="a", side_1="b"))
    assert "could mean" in ppi.refusal(2, "rank", indexed, "--sides", "side_0,side_1", "-y", "yes")


def test_an_event_study_leaves_out_the_main_effects_that_are_absorbed(ppi, save):
    rows = PARTLY.with_columns(treated=pl.col("state") % 2).with_columns(
        event=pl.col("treated") * pl.col("year")
    )
    command = "ols", save(rows), *YF, "--absorb", "state,year", "-x"
    found = ppi.estimates(*command, "treated*year", "--categorical", "year")
    assert found[0]["term"] == "treated:year=1"
    assert_allclose(
        numbers(found), numbers(ppi.estimates(*command, "event", "--categorical", "event")), rtol=1e-5
    )


def test_margins_refuse_a_square_that_they_cannot_see(ppi, save):
    assert "a*a" in ppi.refusal(
        2, "ols", save(PANEL), "-y", "y", "-x", "x,x2", "--with", "x2=x * x", "--margins"
    )


def test_ranks_follow_the_direction_of_best(ppi, save):
    flags = "compare", save(PANEL), "-y", "y", "--between", "g", "--best"
    highest, lowest = (ppi.result(*flags, each)["details"]["ranks"] for each in ("highest", "lowest"))
    assert [(each["level"], each["best"]) for each in lowest] == [
        (each["level"], 4 - each["worst"]) for each in highest[::-1]
    ]


def verdicts(first, second, tie):
    return pl.col("won").replace_strict({1.0: first, 0.0: second, 0.5: tie})


@pytest.mark.parametrize(
    ("sides", "words"),
    [
        ("model_a,model_b", ("[[A]]", "[[B]]", "[[C]]")),
        ("model_a,model_b", ("[[A>>B]]", "B>A", "[[A=B]]")),
        ("left,right", ("[[A]]", "[[B>A]]", "tie")),
        ("model_b,model_a", ("[[B]]", "[[A]]", "tie")),
        ("model_1,model_2", (1.0, 2.0, 1.5)),
        ("model_1,model_2", ("1", "2", "tie")),
    ],
)
def test_verdicts_are_read_as_harnesses_spell_them(ppi, save, sides, words):
    players = dict(zip(sides.split(","), ("p" + pl.col(name).cast(str) for name in "ab"), strict=True))
    path = save(PANEL.select("won", **players, word=verdicts(*words)), "battles.csv")
    found, expected = (ppi.estimates("rank", path, "--sides", sides, "-y", name) for name in ("word", "won"))
    assert_allclose(numbers(found), numbers(expected))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_zero_beside_numbered_sides_is_refused(ppi, save, monkeypatch, is_sorted):
    monkeypatch.setattr("ppi_cli.reading.formats.sniffing.LEADING_BATCH_ROWS", 200)
    rows = PANEL.select(model_1="a", model_2="b", word=verdicts(1, 2, 0))
    path = save(rows.sort(pl.col("word") == 0) if is_sorted else rows)
    assert "'word'" in ppi.refusal(2, "rank", path, "--sides", "model_1,model_2", "-y", "word")
