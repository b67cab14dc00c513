"""The settings of the coverage study, by kind."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks import hard_populations as hard
from benchmarks import jobs, models, sheets
from benchmarks import populations as kinds
from benchmarks.designs import PLAIN, Design
from benchmarks.populations import Population
from benchmarks.sheets import Survey
from benchmarks.studies import DIFFERENCE, Setting
from ppi_cli.analysis.estimands import estimand_of
from ppi_cli.analysis.estimands.base import Estimand
from ppi_cli.analysis.estimands.means import Ratio

MEAN, MEDIAN, SSLS, OLS, LOGISTIC, POISSON = (
    estimand_of(name)() for name in ("mean", "quantile", "ssls", "ols", "logistic", "poisson")
)
GOOD, JUDGE = kinds.normal("good prediction", 0.9), kinds.judge("ordinary judge", 0.7, 0.1, 0.2)
STARS = kinds.scale("five stars", {1: 0.07, 2: 0.08, 3: 0.17, 4: 0.33, 5: 0.35}, 0.85)
WINS = kinds.scale("win/tie/loss", {0: 0.3, 0.5: 0.25, 1: 0.45}, 0.8)
COSTS = hard.weibull_costs("Weibull costs", 0.65)
TIMEOUTS = hard.rare_value("1.5% timeouts", usual=(1.4, 0.5), rare=45, rate=0.015, shown=0.85)
ZEROS = hard.rare_value("scores with 3% zeros", usual=(78, 6), rare=0, rate=0.03, shown=0.8)
CLUSTERS = Design(clusters="whole")


def settings() -> Iterator[Setting]:
    yield from _well_behaved()
    yield from _designed()
    yield from (replace(setting, is_hard=True) for setting in _hard())
    yield from _differences()
    yield from _sheets()
    yield from _jobs()


def _each(
    kind: str,
    question: Estimand,
    populations: Sequence[Population],
    sizes: Sequence[int] = (30, 100, 500),
    design: Design = PLAIN,
    n_unlabeled: int = 1_000,
) -> Iterator[Setting]:
    for population, n in product(populations, sizes):
        yield Setting(question, population, n, n_unlabeled, design, kind=kind)


def _well_behaved() -> Iterator[Setting]:
    useless = kinds.normal("useless prediction", 0)
    several = kinds.three_judges("good, duplicate and useless predictions")
    others = [
        useless,
        several,
        kinds.normal("near-perfect prediction", 0.995),
        kinds.normal("inverted, rescaled prediction", -0.8, lambda f, noise: 50 + f / 10),
        kinds.normal("constant prediction", 0, lambda f, noise: 0 * f),
        kinds.lognormal("lognormal σ=0.5", 0.5),
    ]
    yield from _each("means", MEAN, [GOOD], (20, 50, 100, 500))
    yield from _each("means", MEAN, others, (30, 100))
    shares = [
        kinds.judge("near-perfect judge", 0.5, 0.02, 0.01),
        kinds.judge("98% pass rate", 0.98, 0.03, 0.3),
        kinds.judge("5% rate", 0.05, 0.2, 0.05),
        kinds.judge("useless judge", 0.4, 0.5, 0.5),
        kinds.scorer("overconfident score", 1.5),
    ]
    yield from _each("shares", MEAN, [JUDGE], (20, 50, 100, 500))
    yield from _each("shares", MEAN, shares, (30, 200))
    for n_unlabeled in (30, 5_000):
        yield from _each("small and large pools", MEAN, [GOOD, JUDGE], [100], n_unlabeled=n_unlabeled)
    ties = kinds.scale("win/tie/loss, mostly ties", {-1: 0.1, 0: 0.72, 1: 0.18}, 0.85)
    yield from _each("win/tie/loss", MEAN, [WINS, ties], (50, 100))
    yield from _each("ratings", MEAN, [STARS, kinds.ratings("ratings, 95% agree", 0.95)], (30, 100))
    chances = [
        kinds.probabilities("middling chances", 0.3, 0.8),
        kinds.probabilities("high chances", 1.8, 1.2),
    ]
    yield from _each("probabilities as labels", MEAN, chances, (50, 100))

    tied = kinds.ratings("ratings", 0.7, median=True)
    skewed = kinds.lognormal("lognormal σ=1.5", 1.5, median=True)
    yield from _each("quantiles", MEDIAN, [GOOD])
    yield from _each("quantiles", MEDIAN, [useless, several, tied, skewed], [50])
    upper = kinds.normal("0.9 quantile", 0.9, level=0.9)
    yield from _each("quantiles", replace(MEDIAN, quantiles=(0.9,)), [upper], (30, 200))
    for question in (OLS, LOGISTIC, POISSON):
        copied, smooth, unrelated = (_regression(question, each) for each in ("copied", "smooth", "useless"))
        yield from _each(question.command, question, [copied, smooth], (30, 200))
        yield from _each(question.command, question, [unrelated], [50])
    curved = kinds.regression("misspecified", "ols", prediction="smooth", curve=0.3)
    yield from _each("ols", OLS, [curved, kinds.predicted_covariate("predicted covariate")], (30, 200))
    yield from _each("logistic", LOGISTIC, [kinds.regression("rare outcome", "logistic", -2.0)], (100, 500))
    covariates = [kinds.covariates("5 covariates", 5), kinds.covariates("curved", 2, 0.5)]
    yield from _each("ssls", SSLS, covariates, (30, 200))
    yield from _each("ssls", replace(SSLS, basis=(1, True)), [kinds.covariates("spline", 1, 0.5)], [50])


def _regression(question: Estimand, prediction: str) -> Population:
    intercept = 1 if question is POISSON else 0
    return kinds.regression(f"{prediction} prediction", question.command, intercept, prediction)


def _designed() -> Iterator[Setting]:
    everything = Design(unequal=True, strata=True, weights=True, clusters="partly")
    for design in (Design(unequal=True), Design(strata=True), Design(weights=True), everything):
        yield from _each("designs", MEAN, [GOOD, JUDGE], [150], design)
    for design in (CLUSTERS, replace(CLUSTERS, uneven=True), replace(CLUSTERS, strata=True)):
        yield from _each("designs", MEAN, [GOOD, JUDGE], [400], design)
    for design in (Design(finite=True), Design(unequal=True, strata=True, finite=True)):
        yield from _each("designs", MEAN, [GOOD, JUDGE], [150], design, n_unlabeled=350)
    others = [(MEDIAN, GOOD), (SSLS, kinds.covariates("1 covariate", 1))]
    others += [(question, _regression(question, "smooth")) for question in (OLS, LOGISTIC, POISSON)]
    for question, population in others:
        yield from _each("designs", question, [population], [150], everything)
        yield from _each("designs", question, [population], [300], CLUSTERS)


def _hard() -> Iterator[Setting]:
    costs = [COSTS, hard.pareto_costs("Pareto costs", 2.6), kinds.lognormal("lognormal σ=1.5", 1.5)]
    yield from _each("skewed costs and counts", MEAN, [*costs, hard.retries("retries")])
    refunds = [hard.refunds("5% refunds", 0.05), hard.refunds("20% refunds", 0.2)]
    yield from _each("zero-inflated amounts", MEAN, refunds)
    yield from _each("rare timeouts", MEAN, [TIMEOUTS], (40, 100, 200, 500), n_unlabeled=3_000)
    unseen = hard.rare_value("3% zeros that the judge mostly misses", (78, 6), rare=0, rate=0.03, shown=0.3)
    yield from _each("scores with rare zeros", MEAN, [ZEROS, unseen], (40, 100, 300))
    outages = [hard.outages("6% outages", 0.06), hard.outages("15% outages", 0.15)]
    yield from _each("failures in whole clusters", MEAN, outages, (200, 500), CLUSTERS, 2_000)
    long_tailed = replace(CLUSTERS, long_tailed=True)
    yield from _each("clusters of very unequal size", MEAN, [GOOD, JUDGE], (200, 500), long_tailed, 2_000)
    giants = [hard.giants("1.2% giants", 0.012, 60)]
    yield from _each("a thin stratum of giants", MEAN, giants, (60, 150, 400), Design(strata=True), 2_000)
    curves = [
        hard.power_law("concave in a skewed size", 0.4, 0.9),
        hard.power_law("convex in a skewed size", 1.6, 0.6),
    ]
    yield from _each("ols on a skewed covariate", OLS, curves, (50, 150, 500))
    lenient = [kinds.judge("lenient judge", 0.62, 0, 0.22), kinds.judge("lenient, 88% pass", 0.88, 0, 0.45)]
    yield from _each("lenient judges", MEAN, lenient, (40, 100, 300))
    ratios = [
        hard.cost_per_task("cost per task"),
        hard.claims_paid("due per billed, exact but for 2.5%", 0.025),
        hard.hit_rate("precision", 0.35, 0.88),
        hard.hit_rate("recall", 0.3, 0.75, per_is_judged=True),
    ]
    yield from _each("ratios", Ratio(), ratios, (60, 300))
    missing = [
        hard.spoiled(JUDGE, "missing mostly on failures", np.nan, (0.3, 0.04)),
        hard.spoiled(GOOD, "2% missing", np.nan, (0.035, 0.005)),
    ]
    yield from _each("missing predictions", MEAN, missing, (40, 200))
    wild = [
        kinds.normal("outlying predictions", 0.8, kinds.with_outliers),
        hard.spoiled(STARS, "1% read as 100", 100, (0.01, 0.01)),
        hard.spoiled(COSTS, "0.4% quoted as 99,999", 99_999, (0.004, 0.004)),
    ]
    yield from _each("wild predictions", MEAN, wild, (40, 200))


def _differences() -> Iterator[Setting]:
    better, cheaper = kinds.judge("better system", 0.8, 0.06, 0.3), hard.weibull_costs("steadier costs", 1.1)
    paired = Design(paired=True)
    for population, baseline, n, design, is_hard in (
        (better, JUDGE, 50, paired, False),
        (better, JUDGE, 100, PLAIN, False),
        (STARS, kinds.ratings("ratings", 0.7), 40, paired, False),
        (GOOD, kinds.normal("fair prediction", 0.6), 30, PLAIN, False),
        (COSTS, cheaper, 40, paired, True),
        (COSTS, cheaper, 100, PLAIN, True),
        (TIMEOUTS, kinds.lognormal("no timeouts", 0.4), 100, paired, True),
        (ZEROS, hard.rare_value("0.5% zeros", (76, 6), rare=0, rate=0.005, shown=0.8), 50, PLAIN, True),
    ):
        yield Setting(DIFFERENCE, population, n, 1_000, design, baseline, kind="differences", is_hard=is_hard)


def _jobs() -> Iterator[Setting]:
    metrics = "accuracy", "kappa", "precision", "recall", "f1"
    by_kind = {
        "tables of counts": [
            jobs.land_cover(*each) for each in product(("y=0", "y=1", "precision=0", "recall=0"), (50, 200))
        ],
        "surveys": [
            *(
                jobs.survey(kind, *shape)
                for kind in ("scores", "incomes", "shares")
                for shape in ((15, 2), (4, 8), (15, 2, 0.3))
            ),
            *(
                jobs.survey(kind, 15, 2, validated, total=True)
                for kind in ("incomes", "shares")
                for validated in (1, 0.3)
            ),
            *map(jobs.weighted_total, (40, 200)),
        ],
        "labels sampled by class": [
            *(
                jobs.balanced(*each)
                for each in (
                    (0.75, 50, 0.9, 0.8),
                    (0.5, 15, 0.9, 0.9),
                    (0.1, 50, 0.85, 0.97),
                    (0.4, 60, 0.7, 0.75),
                )
            ),
            *(jobs.balanced(0.75, 50, 0.9, 0.8, term) for term in ("precision", "recall", "f1")),
        ],
        "stopping at the first miss": map(
            jobs.watched, ("a pass rate", "skewed costs", "a median", "a slope")
        ),
        "leaderboards": [models.leaderboard(*each) for each in ((4, 60), (8, 200))],
        "interactions": map(models.interaction, (60, 200)),
        "fixed effects": [
            *(models.states_and_years(*each) for each in ((12, 0.3), (30, 0.1), (30, 1.0), (20, 0.6, True))),
            *(models.small_levels(*each) for each in ((0.1,), (0.4,), (0.4, False), (1.0,))),
        ],
        "exposures": map(models.exposure, (40, 200)),
        "marginal effects": [models.marginal_effect(*each) for each in product((60, 200), "xg")],
        "accuracy": [
            *(
                jobs.classifier(term, 0.06, 250, 0.75, 0.975, judged)
                for term in metrics
                for judged in (False, True)
            ),
            *(jobs.classifier(term, 0.4, 40, 0.85, 0.8, False) for term in metrics),
            *(jobs.scorer(term, 40) for term in ("bias", "mae", "rmse")),
        ],
    }
    for kind, chosen in by_kind.items():
        yield from (Setting(MEAN, job, 0, kind=kind) for job in chosen)


def _sheets() -> Iterator[Setting]:
    for survey, n, is_hard in (
        (Survey("answers stratified by topic", sheets.graded_answers, "strata"), 100, False),
        (Survey("invoices stratified by size", sheets.invoices, "strata"), 120, True),
        (Survey("whole conversations", sheets.conversations, "cluster"), 25, False),
        (Survey("whole customers of unequal size", sheets.customers, "cluster"), 30, True),
    ):
        yield Setting(MEAN, survey, n, kind="sheets, end to end", is_hard=is_hard)
    for survey in (
        Survey("a judge that is too sure, 4 rounds", sheets.doubtful_answers, "", 4),
        Survey("skewed claims, 4 rounds", sheets.claims, "", 4),
        Survey("answers stratified by topic, 4 rounds", sheets.graded_answers, "strata", 4),
    ):
        yield Setting(MEAN, survey, 160, kind="adaptive rounds")
    stopping = Survey(
        "a judge that is too sure, 6 rounds and looks", sheets.doubtful_answers, "", 6, is_sequential=True
    )
    yield Setting(MEAN, stopping, 240, kind="stopping at the first miss")
