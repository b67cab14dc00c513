"""Fixed populations, from which `ppi sample` draws a sheet and `ppi mean` estimates, as a user would."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit

import ppi_cli
from benchmarks.rounds import Labeler
from ppi_cli.report import Estimate

Rng = np.random.Generator
N_ROWS = 4_000


@dataclass(frozen=True)
class Survey:
    name: str
    # Has the label y, the prediction f and the column `part`.
    table: Callable[[Rng], pl.DataFrame]
    # What `part` is: "strata", "cluster", or nothing.
    flag: str
    # The labels come in so many equal rounds.
    n_rounds: int = 1
    # The study stops at the first look whose interval misses, as a gate at the truth would.
    is_sequential: bool = False


def graded_answers(rng: Rng) -> pl.DataFrame:
    topic = rng.choice(4, N_ROWS, p=[0.45, 0.3, 0.15, 0.1])
    passes = rng.random(N_ROWS) < np.array([0.85, 0.7, 0.6, 0.35])[topic]
    judged = rng.random(N_ROWS) < np.where(passes, 0.93, 0.2)
    return pl.DataFrame({"y": 1.0 * passes, "f": 1.0 * judged, "part": topic})


def invoices(rng: Rng) -> pl.DataFrame:
    """The top band has 1.5% of the rows, so it gets two labels. A fifth of the invoices are overstated."""
    booked = 120 * (1 + rng.pareto(1.8, N_ROWS))
    audited = booked * np.where(rng.random(N_ROWS) < 0.2, rng.uniform(0.3, 1, N_ROWS), 1)
    band = np.searchsorted(np.quantile(booked, [0.7, 0.985]), booked)
    return pl.DataFrame({"y": audited, "f": booked, "part": band})


def conversations(rng: Rng) -> pl.DataFrame:
    conversation = np.arange(N_ROWS) // 8
    mood, bias = rng.standard_normal((2, N_ROWS))[:, conversation]
    score = 6 + 0.8 * mood + rng.standard_normal(N_ROWS)
    judged = score + 0.3 * bias + 0.6 * rng.standard_normal(N_ROWS)
    return pl.DataFrame({"y": score, "f": judged, "part": conversation})


def customers(rng: Rng) -> pl.DataFrame:
    """From one ticket each to over a hundred. The large customers' tickets are solved less often."""
    sizes = np.ceil(5 * rng.lognormal(sigma=1.1, size=N_ROWS // 10)).astype(int)
    customer = np.repeat(np.arange(len(sizes)), sizes)
    chance = expit(2.8 - 0.5 * np.log(sizes) + 1.2 * rng.standard_normal(len(sizes)))
    solved = rng.random(len(customer)) < chance[customer]
    judged = rng.random(len(customer)) < np.where(solved, 0.95, 0.3)
    return pl.DataFrame({"y": 1.0 * solved, "f": 1.0 * judged, "part": customer})


def doubtful_answers(rng: Rng) -> pl.DataFrame:
    """The judge gives probabilities, and is too sure of them."""
    chance = rng.beta(0.8, 0.4, N_ROWS)
    return pl.DataFrame({"y": 1.0 * (rng.random(N_ROWS) < chance), "f": expit(2.5 * logit(chance))})


def claims(rng: Rng) -> pl.DataFrame:
    expected = rng.lognormal(6, 0.8, N_ROWS)
    return pl.DataFrame({"y": expected * rng.gamma(4, 1 / 4, N_ROWS), "f": expected})


def estimate_from_sheets(
    survey: Survey, table: pl.DataFrame, n: int, seed: int, alphas: Sequence[float]
) -> list[Estimate]:
    """For each alpha, of the mean of these very rows."""
    labeler = Labeler.of(table)
    design = {survey.flag: "part"} if survey.flag else {}
    truth = table["y"].mean()
    options = design | {"finite_population": True, "sequential": n if survey.is_sequential else None}
    found = {}
    with warnings.catch_warnings(action="ignore", category=ppi_cli.PpiWarning):
        for sheets in labeler.rounds([n // survey.n_rounds] * survey.n_rounds, seed, **design):
            for alpha in alphas if survey.is_sequential or len(sheets) == survey.n_rounds else ():
                last = found.get(alpha)
                if last is None or last.estimate is None or last.ci_low <= truth <= last.ci_high:
                    found[alpha] = labeler.estimate(sheets, alpha=alpha, **options)
    return list(found.values())
