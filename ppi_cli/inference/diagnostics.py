"""Why a cell cannot be estimated, or deserves caution: codes and facts, to be put into words elsewhere."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppi_cli.inference.arrays import Mask

# More names than this make a message harder to read, not more useful.
NAMES_SHOWN = 6


@dataclass(frozen=True)
class Diagnostic:
    # A key of the catalogue of messages.
    code: str
    # What its message quotes: each a value, an array by cell, or a function of the cell.
    facts: Mapping[str, Any] = field(default_factory=dict)
    # None if it is about the whole run.
    cells: Mask | None = None
    refuses: bool = False

    def facts_of(self, cell: int) -> dict[str, Any]:
        return {
            name: fact(cell) if callable(fact) else fact[cell] if isinstance(fact, np.ndarray) else fact
            for name, fact in self.facts.items()
        }


class NothingEstimable(Exception):
    """Every cell has been refused, so there is no point in going on."""


class Diagnostics:
    """Collects them during one fit. A refused cell's arithmetic goes on, and its result is thrown away."""

    def __init__(self, n_cells: int) -> None:
        self.refused: Mask = np.zeros(n_cells, dtype=bool)
        self._found: list[Diagnostic] = []

    def refuse(self, code: str, cells: Mask, **facts: Any) -> None:
        """Only the first reason for refusing a cell is kept: later ones are its consequences."""
        if (cells := cells & ~self.refused).any():
            self._found.append(Diagnostic(code, facts, cells, refuses=True))
            self.refused = self.refused | cells
            if self.refused.all():
                raise NothingEstimable

    def warn(self, code: str, cells: Mask, **facts: Any) -> None:
        self._found.append(Diagnostic(code, facts, cells))

    def frozen(self) -> tuple[Diagnostic, ...]:
        """Hand over the refusals, then the warnings about cells that still have an estimate."""
        # Their facts may refer to the study, which holds this collector: a cycle would keep its arrays alive.
        found = self._found
        self._found = []
        warnings = [
            replace(each, cells=cells)
            for each in found
            if each.cells is not None and (cells := each.cells & ~self.refused).any()
        ]
        return (*(each for each in found if each.refuses), *warnings)


def listed(names: Iterable[str], chosen: Iterable[bool] | None = None) -> str:
    names = list(names) if chosen is None else [name for name, on in zip(names, chosen, strict=True) if on]
    shown = ", ".join(f"'{name}'" for name in names[:NAMES_SHOWN])
    return shown if len(names) <= NAMES_SHOWN else f"{shown} and {len(names) - NAMES_SHOWN:,} more"
