"""Terms that the labeled rows cannot tell apart."""

import numpy as np

from ppi_cli.inference.arrays import Floats, Mask, diagonal, standardised
from ppi_cli.inference.findings import listed
from ppi_cli.inference.study import Study

# Shares rounded to six digits that add to 1 fall below this; a year beside its square stays above.
COLLINEAR = 1e-11
# A term with a smaller part in the dependence is not named.
INVOLVED = 1e-3


def is_collinear(gram: Floats, expected: Mask) -> Mask:
    """By cell. Only the terms that are not `expected` may be empty."""
    empty = expected & (diagonal(gram) <= 0)
    return (np.linalg.eigvalsh(standardised(gram)[0])[:, 0] < COLLINEAR) | empty.any(axis=1)


def refuse_collinear(study: Study, gram: Floats, terms: list[str], expected: Mask) -> None:
    def wording(cell: int) -> str:
        empty = expected[cell] & (diagonal(gram[cell]) <= 0)
        if empty.any():
            return (
                f"{listed(terms, empty)} is constant among the labeled rows, so collinear with the intercept"
            )
        spread, directions = np.linalg.eigh(standardised(gram[cell])[0])
        involved = np.linalg.norm(directions[:, spread < 2 * COLLINEAR], axis=1) > INVOLVED
        return f"collinear terms: among the labeled rows, {listed(terms, involved)} determine one another"

    study.findings.refuse("collinear", is_collinear(gram, expected), wording)
