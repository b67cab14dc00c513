"""Why a cell cannot be estimated, or deserves caution."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ppi_cli.inference.arrays import Mask

Wording = str | Callable[[int], str]
# More names than this make a message harder to read, not more useful.
NAMES_SHOWN = 6


class Finding(NamedTuple):
    code: str
    cells: Mask
    wording: Wording

    def message(self, cell: int) -> str:
        return self.wording if isinstance(self.wording, str) else self.wording(cell)


class NothingEstimable(Exception):
    """Every cell has been refused, so there is no point in going on."""


class Findings:
    def __init__(self, n_cells: int) -> None:
        self.refused: Mask = np.zeros(n_cells, dtype=bool)
        self.refusals: list[Finding] = []
        self.cautions: list[Finding] = []

    def refuse(self, code: str, cells: Mask, wording: Wording) -> None:
        """Only the first reason for refusing a cell is kept: later ones are its consequences."""
        cells = cells & ~self.refused
        if cells.any():
            self.refusals.append(Finding(code, cells, wording))
            self.refused = self.refused | cells
            if self.refused.all():
                raise NothingEstimable

    def warn(self, code: str, cells: Mask, wording: Wording) -> None:
        if cells.any():
            self.cautions.append(Finding(code, cells, wording))


def listed(names: Iterable[str], chosen: Iterable[bool] | None = None) -> str:
    names = list(names) if chosen is None else [name for name, on in zip(names, chosen, strict=True) if on]
    shown = ", ".join(f"'{name}'" for name in names[:NAMES_SHOWN])
    return shown if len(names) <= NAMES_SHOWN else f"{shown} and {len(names) - NAMES_SHOWN:,} more"
