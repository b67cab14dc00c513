"""Ways of labeling a simulated population, and its rows as the kernel takes them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from benchmarks.populations import Draw, Population
from ppi_cli.inference.arrays import Array, Floats, Ints, Mask
from ppi_cli.inference.rows import HeldPool, Labeled, Names, Outcome, Rows
from ppi_cli.inference.segments import Segments

Rng = np.random.Generator
# Rows to a cluster, and the correlation of rows within one.
CLUSTER_SIZE, CLUSTER_SHARE = 10, 0.4
# The correlation between two systems' results on one item.
ITEM_SHARE = 0.7
# Rows simulated at a time.
BATCH_ROWS = 500_000


@dataclass(frozen=True)
class Design:
    """Which rows get a label, and what the analysis is told."""

    unequal: bool = False
    strata: bool = False
    weights: bool = False
    # "whole" clusters are labeled, or "partly".
    clusters: str = ""
    # One cluster in five is six times as large as the others.
    uneven: bool = False
    # Cluster sizes are lognormal, from one row to hundreds.
    long_tailed: bool = False
    finite: bool = False
    # Two systems are labeled on the same items.
    paired: bool = False

    @property
    def name(self) -> str:
        words = {
            "probabilities": self.unequal,
            "strata": self.strata,
            "weights": self.weights,
            f"clusters ({self.clusters})": self.clusters,
            "uneven sizes": self.uneven,
            "long-tailed sizes": self.long_tailed,
            "finite": self.finite,
            "paired": self.paired,
        }
        return " + ".join(word for word, on in words.items() if on)


PLAIN = Design()


def batches(n_studies: int, n_rows: int) -> list[int]:
    """How many studies of `n_rows` rows to simulate each time."""
    most = max(BATCH_ROWS // n_rows, 1)
    return [min(most, n_studies - start) for start in range(0, n_studies, most)]


def simulate(
    population: Population, design: Design, n: int, n_unlabeled: int, n_studies: int, rng: Rng
) -> tuple[Labeled, HeldPool, Floats]:
    """The labeled rows and the pool, with a cell for each study, and each study's truth."""
    shape = n_studies, n + n_unlabeled
    cluster = _clusters(design, shape, rng)

    def noise(share: float = CLUSTER_SHARE) -> Floats:
        own = rng.standard_normal(shape)
        if not design.clusters:
            return own
        shared = np.take_along_axis(rng.standard_normal((n_studies, cluster.max() + 1)), cluster, axis=1)
        return np.sqrt(share) * shared + np.sqrt(1 - share) * own

    draw = population.draw(noise)
    truth = draw.label.mean(axis=1) if design.finite else np.full(n_studies, population.truth)
    return *_rows(draw, design, cluster, n, rng), truth


def simulate_pair(
    populations: tuple[Population, Population], design: Design, n: int, n_unlabeled: int, rng: Rng
) -> tuple[Labeled, HeldPool]:
    """One study, with a cell of `n` labels for each system."""
    size, seed, share = n + n_unlabeled, rng.integers(2**63), ITEM_SHARE if design.paired else 0

    def noise(items: Rng) -> Floats:
        shared, own = items.standard_normal((1, size)), rng.standard_normal((1, size))
        return np.sqrt(share) * shared + np.sqrt(1 - share) * own

    draws = [each.draw(partial(noise, np.random.default_rng(seed))) for each in populations]
    both = Draw(
        np.vstack([each.label for each in draws]), (np.vstack([each.predictions[0] for each in draws]),)
    )
    return _rows(both, Design(clusters="whole" if design.paired else ""), np.arange(size), n, rng)


def _clusters(design: Design, shape: tuple[int, int], rng: Rng) -> Ints:
    """Each row's cluster, by study or for all studies."""
    if design.long_tailed:
        sizes = np.ceil(4 * rng.lognormal(sigma=1.3, size=shape)).astype(int)
        return np.array(
            [np.searchsorted(ends, np.arange(shape[1]), "right") for ends in sizes.cumsum(axis=1)]
        )
    cluster = np.arange(shape[1])[None, :] // CLUSTER_SIZE
    return np.maximum(cluster, cluster // 10 * 10 + 5) if design.uneven else cluster


def _rows(draw: Draw, design: Design, cluster: Ints, n: int, rng: Rng) -> tuple[Labeled, HeldPool]:
    shape, n_cells, n_strata = draw.label.shape, len(draw.label), 2 if design.strata else 1
    is_labeled, stratum, chance = _labeling(draw, design, cluster, n, rng)
    codes = (stratum + n_strata * np.arange(n_cells)[:, None]).ravel()
    order = np.argsort(codes, kind="stable") if design.strata else slice(None)

    def flat(values: Array) -> Array:
        return np.broadcast_to(values, shape).ravel()[order]

    def numbers(*columns: Array) -> tuple[Floats, ...]:
        return tuple(flat(values).astype(float) for values in columns)

    predictions = draw.predictions
    outcomes = (Outcome("y", *numbers(draw.label), tuple(range(len(predictions)))),)
    if draw.per is not None:
        is_complete = draw.predicted_per is None
        outcomes += (Outcome("per", *numbers(draw.per), (len(predictions),), is_complete=is_complete),)
        predictions += (draw.per if is_complete else draw.predicted_per,)
    names = Names(
        tuple(f"f{index}" for index in range(len(predictions))),
        tuple(f"x{index}" for index in range(len(draw.covariates))),
        predicted=frozenset() if draw.guess is None else frozenset({"x0"}),
    )
    rows = Rows(
        Segments.of_codes(codes, n_cells * n_strata),
        numbers(*predictions),
        numbers(*draw.covariates) if draw.guess is None else numbers(draw.guess, *draw.covariates[1:]),
        weight=flat(np.exp(0.5 * rng.standard_normal(shape))) if design.weights else None,
        cluster=flat(cluster.astype(np.uint64)) if design.clusters else None,
    )
    everyone = Labeled(
        rows,
        outcomes,
        names,
        Segments.of_counts(np.full(n_cells, n_strata)),
        flat(chance) if design.unequal else None,
        None if draw.guess is None else replace(rows, numeric=numbers(*draw.covariates)),
    )
    return hide_labels(everyone, flat(is_labeled))


def _labeling(draw: Draw, design: Design, cluster: Ints, n: int, rng: Rng) -> tuple[Mask, Array, Floats]:
    """Strata and chances follow the prediction, so ignoring them would bias the estimate."""
    shape = draw.label.shape
    stratum, chance = np.zeros(shape, dtype=int), np.full(shape, n / shape[1])
    if design.long_tailed:
        return cluster < n // CLUSTER_SIZE, stratum, chance
    if (is_giant := draw.is_giant) is not None:
        # In proportion, but at least two, as `ppi sample` allocates them.
        n_giants = np.maximum(np.round(n * is_giant.mean(axis=1, keepdims=True)), 2)
        among_giants, among_others = is_giant.cumsum(axis=1), (~is_giant).cumsum(axis=1)
        is_labeled = np.where(is_giant, among_giants <= n_giants, among_others <= n - n_giants)
        return is_labeled, is_giant.astype(int), chance
    if not (design.strata or design.unequal or design.clusters == "partly"):
        return np.broadcast_to(np.arange(shape[1]) < n, shape), stratum, chance
    size = CLUSTER_SIZE if design.clusters == "whole" else 1
    guide = (draw.predictions or draw.covariates)[0].reshape(shape[0], -1, size).mean(axis=2)
    guide = guide + 0.3 * guide.std() * rng.standard_normal(guide.shape)
    unit_stratum = (guide > np.quantile(guide, 0.75)) & design.strata
    chance = np.where(unit_stratum, 3.0, 1.0) * (
        0.3 + expit((guide - guide.mean()) / guide.std()) if design.unequal else 1
    )
    chance = np.minimum(chance / chance.mean() * n / shape[1], 1)
    by_unit = rng.random(guide.shape) < chance, unit_stratum.astype(int), chance
    is_labeled, stratum, chance = (np.repeat(values, size, axis=1) for values in by_unit)
    return is_labeled, stratum, chance


def hide_labels(everyone: Labeled, is_labeled: Mask) -> tuple[Labeled, HeldPool]:
    """Split fully labeled rows; every stratum must keep a label."""
    strata = everyone.rows.strata
    n_labeled = strata.sum(is_labeled)
    labeled = everyone.take(is_labeled, Segments.of_counts(n_labeled), everyone.strata_of_cells)
    return labeled, HeldPool(everyone.rows.take(~is_labeled, Segments.of_counts(strata.sizes - n_labeled)))
