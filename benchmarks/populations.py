"""Simulated populations with a known truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri

from ppi_cli.inference.arrays import Array, Floats, Mask


@dataclass(frozen=True)
class Draw:
    """Every array is (studies, rows)."""

    label: Array
    predictions: tuple[Array, ...] = ()
    covariates: tuple[Array, ...] = ()
    # What all rows have in place of the first covariate, if that is predicted.
    guess: Array | None = None
    # The denominator of a ratio, and its prediction if only labeled rows have it.
    per: Array | None = None
    predicted_per: Array | None = None
    # The rows of a thin stratum, if the population has its own.
    is_giant: Mask | None = None


# A source of standard normal columns. Its optional argument is their correlation within a cluster.
Noise = Callable[..., Floats]


@dataclass(frozen=True)
class Population:
    name: str
    draw: Callable[[Noise], Draw]
    truth: float
    # Which of the estimated terms the truth is for.
    term: int = 0


def happens(noise: Noise, chance: Array | float) -> Mask:
    return noise() < ndtri(chance)


def related(signal: Floats, rho: float, noise: Noise) -> Floats:
    """A standard normal column whose correlation with `signal` is `rho`."""
    return rho * signal + np.sqrt(1 - rho**2) * noise()


def judge(name: str, rate: float, misses: float, false_alarms: float) -> Population:
    def draw(noise: Noise) -> Draw:
        label = happens(noise, rate)
        return Draw(label, (np.where(label, ~happens(noise, misses), happens(noise, false_alarms)),))

    return Population(name, draw, rate)


def scorer(name: str, separation: float) -> Population:
    """A 0/1 label with an overconfident probability."""

    def draw(noise: Noise) -> Draw:
        signal = noise()
        return Draw(separation * signal + noise() > 0, (expit(3 * separation * signal + 0.5),))

    return Population(name, draw, 0.5)


def normal(
    name: str, rho: float, distort: Callable[[Floats, Noise], Floats] = lambda f, noise: f, level: float = 0.5
) -> Population:
    """The truth is the quantile at `level`, which at 0.5 is also the mean."""

    def draw(noise: Noise) -> Draw:
        signal = noise()
        return Draw(related(signal, rho, noise), (distort(signal, noise),))

    return Population(name, draw, float(ndtri(level)))


def with_outliers(predictions: Floats, noise: Noise) -> Floats:
    return predictions + 30 * happens(noise, 0.005)


def ratings(name: str, agreement: float, median: bool = False) -> Population:
    shares = np.array([0.1, 0.15, 0.3, 0.3, 0.15])

    def draw(noise: Noise) -> Draw:
        label = 1 + np.searchsorted(ndtri(shares.cumsum()[:-1]), noise())
        return Draw(label, (np.where(happens(noise, agreement), label, np.minimum(label + 1, 5)),))

    return Population(name, draw, 3.0 if median else float(shares @ np.arange(1, 6)))


def scale(name: str, shares: dict[float, float], rho: float) -> Population:
    """A few values with their shares, and a somewhat generous judge on the same scale."""
    values, chances = np.array(list(shares.items())).T
    cuts = ndtri(chances.cumsum()[:-1])

    def draw(noise: Noise) -> Draw:
        quality = noise()
        judged = related(quality, rho, noise) + 0.15
        return Draw(values[np.searchsorted(cuts, quality)], (values[np.searchsorted(cuts, judged)],))

    return Population(name, draw, float(values @ chances))


def probabilities(name: str, centre: float, spread: float) -> Population:
    """The label is itself a probability."""

    def draw(noise: Noise) -> Draw:
        signal = noise()
        return Draw(ndtr(centre + spread * related(signal, 0.85, noise)), (ndtr(centre + spread * signal),))

    return Population(name, draw, float(ndtr(centre / np.hypot(1, spread))))


def lognormal(name: str, sigma: float, rho: float = 0.8, median: bool = False) -> Population:
    def draw(noise: Noise) -> Draw:
        signal = noise()
        return Draw(np.exp(sigma * related(signal, rho, noise)), (np.exp(sigma * rho * signal),))

    return Population(name, draw, 1.0 if median else float(np.exp(sigma**2 / 2)))


def counts(noise: Noise, mean: Floats) -> Array:
    """Seeded from the noise, since a Poisson quantile function is slow."""
    return np.random.default_rng(noise()[0, :4].view(np.uint64)).poisson(mean)


def three_judges(name: str) -> Population:
    """One good, its duplicate, and one useless."""

    def draw(noise: Noise) -> Draw:
        signal = noise()
        return Draw(0.8 * signal + 0.6 * noise(), (signal, 2 * signal + 1, noise()))

    return Population(name, draw, 0.0)


def covariates(name: str, count: int, curve: float = 0.0) -> Population:
    """The label is x₁ + curve·(x₁² − 1) + noise."""

    def draw(noise: Noise) -> Draw:
        columns = tuple(noise() for _ in range(count))
        return Draw(columns[0] + curve * (columns[0] ** 2 - 1) + noise(), (), columns)

    return Population(name, draw, 0.0)


def regression(
    name: str, model: str, intercept: float = 0.0, prediction: str = "copied", curve: float = 0.0
) -> Population:
    """The first coefficient is 0.5. For least squares, `curve` adds a square that the model omits."""

    def draw(noise: Noise) -> Draw:
        first, second, hidden = noise(), happens(noise, 0.3), noise()
        predictor = intercept + 0.5 * first - 0.4 * second
        if model == "ols":
            explained = predictor + curve * (first**2 - 1) + 0.8 * hidden
            label = explained + 0.6 * noise() * (0.6 + 0.4 * np.abs(first))
        elif model == "logistic":
            threshold = ndtri(expit(predictor))
            label = 0.9 * hidden + np.sqrt(0.19) * noise() < threshold
            explained = expit(4 * (threshold - 0.9 * hidden))
        else:
            explained = np.exp(predictor + 0.5 * hidden - 0.125)
            label = counts(noise, explained)
        predictions = {
            "copied": lambda: np.where(happens(noise, 0.9), label, np.roll(label, 1, axis=0)),
            "smooth": lambda: explained,
            "useless": lambda: np.roll(label, 1, axis=0),
            "rescaled": lambda: 1 + 4 * explained,
        }
        return Draw(label, (predictions[prediction](),), (first, second))

    return Population(name, draw, 0.5, term=1)


def predicted_covariate(name: str) -> Population:
    def draw(noise: Noise) -> Draw:
        tone = happens(noise, 0.4)
        label = 0.5 * tone + noise()
        return Draw(label, (label,), (tone,), guess=tone ^ happens(noise, 0.1))

    return Population(name, draw, 0.5, term=1)
