"""Promises other than the coverage of one interval, each measured by simulation."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np

from benchmarks import models
from benchmarks import populations as kinds
from benchmarks.designs import PLAIN, hide_labels, simulate
from benchmarks.populations import Population
from ppi_cli.analysis.estimands.base import Estimand
from ppi_cli.analysis.estimands.comparison import Comparison
from ppi_cli.analysis.estimands.means import Mean, Ssls
from ppi_cli.analysis.estimands.quantiles import Quantiles
from ppi_cli.inference.comparisons import Pairing
from ppi_cli.inference.design import Design
from ppi_cli.inference.rows import Labeled, Names, Outcome, Rows
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.study import fit
from ppi_cli.planning.trials import Trials, fit_studies
from ppi_cli.request import Method, Statement

Rng = np.random.Generator
ALPHA = 0.05


def _trials(
    population: Population, question: Estimand, n: int, n_unlabeled: int, n_studies: int, rng: Rng
) -> tuple[Trials, Trials]:
    rows = simulate(population, PLAIN, n, n_unlabeled, n_studies, rng)[:2]
    return Trials.of(fit_studies(question, *rows), Statement(alpha=ALPHA))


def ssls_risk(n: int, n_unlabeled: int, n_studies: int, rng: Rng) -> tuple[float, float]:
    """n·MSE as measured, and by the formula τ² + n/(n + m)·βᵀΣβ, in which τ² = 1.5 and βᵀΣβ = 1."""
    population, question = kinds.covariates("", 2, 0.5), Ssls(method=Method.SSLS)
    estimates = _trials(population, question, n, n_unlabeled, n_studies, rng)[0].estimate
    return float(n * np.nanmean(estimates**2)), 1.5 + n / (n + n_unlabeled)


def basis_width(question: Estimand, curve: float, n_studies: int, rng: Rng) -> float:
    """The median width with the question's basis over that without, at 200 labels."""
    population = kinds.covariates("", 1, curve)
    curved, straight = (
        _trials(population, asked, 200, 2_000, n_studies, rng)[0] for asked in (question, Ssls())
    )
    return float(curved.median_width() / straight.median_width())


def finite_sample(
    population: Population, question: Estimand, n: int, n_studies: int, rng: Rng
) -> tuple[float, float]:
    """Coverage, and the median width over that of the same bound on labels alone."""
    method, alone = _trials(
        population, replace(question, method=Method.FINITE_SAMPLE), n, 20 * n, n_studies, rng
    )
    return float(method.coverage(population.truth)[0]), float(method.median_width() / alone.median_width())


def comparison(gaps: list[float], n_items: int, n_studies: int, rng: Rng) -> tuple[float, float]:
    """How often all pairwise intervals hold together, and the best set holds the best (the last)."""
    shape = n_studies, len(gaps), 10 * n_items
    signal = (
        rng.standard_normal((n_studies, 1, shape[2])) + rng.standard_normal(shape) + np.array(gaps)[:, None]
    )
    # The judge favours the earlier systems.
    prediction = signal + 0.5 * rng.standard_normal(shape) - 0.3 * np.arange(len(gaps))[:, None]
    item = np.broadcast_to(np.arange(shape[2], dtype=np.uint64), shape).ravel()
    n_cells = n_studies * len(gaps)
    rows = Rows(Segments.of_counts(np.full(n_cells, shape[2])), (prediction.ravel(),), cluster=item)
    everyone = Labeled(
        rows,
        (Outcome("y", signal.ravel(), (0,)),),
        Names(("f",)),
        Segments.of_counts(np.ones(n_cells, dtype=int)),
    )
    with np.errstate(all="ignore"):
        estimand = Comparison(between="", pairing=Pairing(*np.divmod(np.arange(n_cells), len(gaps))))
        rivals = (
            fit(estimand, *hide_labels(everyone, item < n_items), Design(separate_studies=True))
            .found[1]
            .rivals
        )
        first, second = np.triu_indices(len(gaps), 1)
        low, high = rivals.differences(first, second).ends(ALPHA / 2 / len(first))
        truth = np.take(gaps, first) - np.take(gaps, second)
        return float(np.all((low <= truth) & (truth <= high), axis=1).mean()), float(
            rivals.best(ALPHA)[:, -1].mean()
        )


def promises(n_studies: int, rng: Rng) -> Iterator[tuple[str, str]]:
    """What was measured, and the result."""
    for n_unlabeled in (100, 1_000):
        measured, formula = ssls_risk(400, n_unlabeled, 2 * n_studies, rng)
        yield (
            f"ssls: n·MSE, 400 labels and {n_unlabeled:,} unlabeled rows",
            f"{measured:.2f}; the formula gives {formula:.2f}",
        )
    for name, basis in (("poly:2", (2, False)), ("spline", (1, True))):
        curved, straight = (
            basis_width(Ssls(basis=basis), curve, ceil(n_studies / 4), rng) for curve in (1, 0)
        )
        yield (
            f"ssls: width with `--basis {name}` over width without",
            f"{curved:.2f} if curved, {straight:.2f} if straight",
        )
    for population, question in (
        (kinds.judge("share, 97% agreement", 0.6, 0.03, 0.03), Mean()),
        (kinds.normal("median, correlation 0.98", 0.98), Quantiles(quantiles=(0.5,))),
    ):
        for n in (30, 1_000):
            coverage, width = finite_sample(population, question, n, ceil(n_studies / 10), rng)
            yield (
                f"finite-sample: {population.name}, {n:,} labels",
                f"covers {coverage:.1%}, width {width:.2f} of labels alone",
            )
    for name, gaps in (("tied", [0.0] * 5), ("spread", [0, 0.1, 0.2, 0.3, 0.35])):
        together, best = comparison(gaps, 30, n_studies, rng)
        yield (
            f"compare: five {name} systems, 30 labeled items",
            f"all pairs hold {together:.1%}, best set {best:.1%}",
        )
    for n in (60, 200):
        yield (
            f"`--joint-null` of two terms at the truth, {n} labels",
            f"inside {models.joint_set(n, n_studies, rng):.1%}",
        )
    yield (
        "The ranks of 8 equal players, 200 labels",
        f"all hold {models.tied_ranks(8, 200, n_studies, rng):.1%}",
    )
