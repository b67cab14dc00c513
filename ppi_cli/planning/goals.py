"""What a plan must achieve and what rows cost, in plain types that are free to import."""

from dataclasses import dataclass
from enum import StrEnum

# More rows than anyone has, and still exact as a float.
MOST_ROWS = 10**12


class Aim(StrEnum):
    BUDGET = "budget"
    HALF_WIDTH = "half-width"
    EFFECTIVE_N = "effective-n"
    POWER = "power"


@dataclass(frozen=True)
class Goal:
    aim: Aim
    value: float
    # For power: how far the truth lies from the null.
    effect: float | None = None

    @property
    def needs_units(self) -> bool:
        return self.aim in (Aim.HALF_WIDTH, Aim.POWER)


@dataclass(frozen=True)
class Market:
    label_cost: float
    unlabeled_cost: float
    # All the rows there are, labeled or not.
    pool_size: int | None = None
    already_labeled: int = 0


@dataclass(frozen=True)
class Guess:
    """What stands in for a pilot."""

    correlation: float
    label_sd: float | None = None
    # Of ones, if the label and its prediction are 0 or 1.
    share: float | None = None
