"""The terms of a regression, centred on the labeled rows so that a calendar year loses no precision."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal
from ppi_cli.inference.matrix import Matrix, numeric_block
from ppi_cli.inference.rank import refuse_collinear
from ppi_cli.inference.rows import Labeled, Rows
from ppi_cli.inference.study import Study

# With fewer units than terms plus this, a variance has under two degrees of freedom.
SPARE_UNITS = 3


@dataclass(frozen=True)
class Terms:
    """The intercept, numeric covariates, then category indicators."""

    intercept: bool
    # (strata, numeric covariates)
    origin: Floats
    widths: tuple[int, ...]
    names: tuple[str, ...]

    @classmethod
    def of(cls, labeled: Labeled, intercept: bool) -> Self:
        cells, names = labeled.cells, labeled.names
        origin = np.zeros((cells.size, len(names.numeric)))
        for index, values in enumerate(labeled.observed.numeric if intercept else ()):
            origin[:, index] = (values - cells.centred(values))[cells.starts]
        return cls(
            intercept,
            labeled.strata_of_cells.spread(origin),
            tuple(category.width for category in names.categories),
            ("intercept",) * intercept + (*names.numeric, *names.level_terms),
        )

    def __call__(self, rows: Rows) -> Matrix:
        block = numeric_block(rows, len(rows.numeric), self.intercept)
        origin = rows.strata.spread(self.origin)
        for index, values in enumerate(rows.numeric):
            np.subtract(values, origin[:, index], out=block[:, self.intercept + index])
        return Matrix(rows.strata, block, rows.categories, self.widths)

    @property
    def is_level(self) -> Mask:
        return np.arange(len(self.names)) >= len(self.names) - sum(self.widths)

    def uncentring(self, study: Study) -> Floats:
        """By cell, the matrix that turns centred coefficients into the reported ones."""
        matrices = np.tile(np.eye(len(self.names)), (study.cells.size, 1, 1))
        if self.intercept:
            matrices[:, 0, 1 : 1 + self.origin.shape[1]] = -self.origin[study.by_cell.starts]
        return matrices

    def identified(self, study: Study, design: Floats) -> Mask:
        """Refuse the cells whose labeled rows cannot identify the terms, and say which terms each has."""
        gram = study.cells.gram(design, design)
        present = (diagonal(gram) > 0) | ~self.is_level
        study.require_units(present.sum(axis=1) + SPARE_UNITS, f"a model with {len(self.names)} terms")
        refuse_collinear(study, gram, list(self.names), present)
        return present
