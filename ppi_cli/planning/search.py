"""The best whole numbers of labeled and unlabeled rows for a goal."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from scipy.special import ndtr, ndtri

from ppi_cli.analysis.notices import FEW_LABELS
from ppi_cli.inference.arrays import Floats, Ints, Mask, first_true, safe_divide
from ppi_cli.planning.resizing import Forecast
from ppi_cli.plans import Aim, Goal, Market
from ppi_cli.request import MOST_ROWS, Alternative, Statement

GRID_POINTS = 256
# Prices are decimals, so a quotient that should be whole can fall just short of it.
ROUNDING = 1e-14

Sizes = tuple[int, int]


@dataclass(frozen=True)
class Planner:
    """Its methods take arrays of n labeled and `n_unlabeled` rows, one entry for each candidate."""

    forecast: Forecast
    market: Market
    statement: Statement

    @property
    def fewest_labels(self) -> int:
        return max(self.forecast.fewest_labels, self.market.already_labeled)

    @property
    def most_rows(self) -> int:
        return self.market.pool_size or MOST_ROWS

    def cost(self, n: Ints, n_unlabeled: Ints) -> Floats:
        market = self.market
        return market.label_cost * (n - market.already_labeled) + market.unlabeled_cost * n_unlabeled

    def variance(self, n: Ints, n_unlabeled: Ints) -> Floats:
        return self.forecast.precision(1.0 * n, 1.0 * n_unlabeled, self.statement.tail).variance

    def half_width(self, n: Ints, n_unlabeled: Ints) -> Floats:
        return np.mean(self._arms(n, n_unlabeled), axis=0)

    def effective_n(self, n: Ints, n_unlabeled: Ints) -> Floats:
        gain = safe_divide(self.variance(n, 0 * n), self.variance(n, n_unlabeled), 1.0)
        return n * self.forecast.design_gain * gain

    def power(self, n: Ints, n_unlabeled: Ints, effect: float) -> Floats:
        """Against a null on the harder side. A long arm varies more, so it also sets the spread."""
        arm, score = np.max(self._arms(n, n_unlabeled), axis=0), -ndtri(self.statement.tail)
        spread = np.maximum(safe_divide(arm, score), np.sqrt(self.variance(n, n_unlabeled)))
        return ndtr(safe_divide(effect - arm, spread, np.inf))

    def best(self, goal: Goal, with_predictions: bool) -> Sizes | None:
        """None if the goal is out of reach."""
        # The unlabeled rows' variance is estimated too, so a handful of them will not do.
        fewest_unlabeled = FEW_LABELS * with_predictions
        most_labels = self.most_rows - fewest_unlabeled
        if goal.aim is Aim.BUDGET:
            spare = goal.value - fewest_unlabeled * self.market.unlabeled_cost
            affordable = np.floor(spare / self.market.label_cost * (1 + ROUNDING))
            most_labels = int(min(most_labels, self.market.already_labeled + affordable)) if spare >= 0 else 0

        def completed(n: Ints) -> tuple[Floats, Ints]:
            """The loss, and the unlabeled rows that go best with each n."""
            most = (self.most_rows - n) * with_predictions
            if goal.aim is Aim.BUDGET:
                n_unlabeled = self._affordable(goal.value, n, most)
                return self.half_width(n, n_unlabeled), n_unlabeled
            fewest = np.full_like(n, fewest_unlabeled) if self.market.unlabeled_cost else most
            n_unlabeled = first_true(lambda count: self._meets(goal, n, count), fewest, most)
            return np.where(self._meets(goal, n, n_unlabeled), self.cost(n, n_unlabeled), np.inf), n_unlabeled

        def rows(n_units: Ints) -> Ints:
            return np.rint(n_units * self.forecast.rows_per_unit).astype(int)

        low, high = (
            count / self.forecast.rows_per_unit for count in (self.fewest_labels - 0.49, most_labels)
        )
        found = _least(lambda n_units: completed(rows(n_units)), ceil(low), floor(high))
        return found and (int(rows(np.array(found[0]))), found[1])

    def _affordable(self, budget: float, n: Ints, most: Ints) -> Ints:
        spare = budget * (1 + ROUNDING) - self.cost(n, 0 * n)
        return np.clip(safe_divide(spare, self.market.unlabeled_cost, np.inf), 0, most).astype(int)

    def _meets(self, goal: Goal, n: Ints, n_unlabeled: Ints) -> Mask:
        if goal.effect is not None:
            return self.power(n, n_unlabeled, goal.effect) >= goal.value
        if goal.aim is Aim.HALF_WIDTH:
            return self.half_width(n, n_unlabeled) <= goal.value
        return self.effective_n(n, n_unlabeled) >= goal.value

    def _arms(self, n: Ints, n_unlabeled: Ints) -> list[Floats]:
        _, lower, upper = self.forecast.precision(1.0 * n, 1.0 * n_unlabeled, self.statement.tail)
        one_sided = {Alternative.GREATER: [lower], Alternative.LESS: [upper]}
        return one_sided.get(self.statement.alternative, [lower, upper])


def _least(completed: Callable[[Ints], tuple[Floats, Ints]], low: int, high: int) -> Sizes | None:
    """Narrow a grid about its best point until it holds every whole number."""
    while low <= high:
        is_whole = high - low < GRID_POINTS
        grid = np.arange(low, high + 1) if is_whole else np.geomspace(low, high, GRID_POINTS)
        n = np.unique(np.rint(grid).astype(int))
        loss, n_unlabeled = completed(n)
        best = int(np.argmin(loss))
        if not np.isfinite(loss[best]):
            break
        if is_whole:
            return int(n[best]), int(n_unlabeled[best])
        # Whole rows make the loss jagged, so several neighbours stay in.
        low, high = int(n[max(best - 8, 0)]), int(n[min(best + 8, len(n) - 1)])
    return None
