"""Bradley–Terry scores: the logistic model with +1 and −1 for the two sides of a battle."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppi_cli.inference.arrays import Floats, Ints, Mask, diagonal, times
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.matrix import Contest, Matrix
from ppi_cli.inference.regression.estimate import Reported, regression_estimator
from ppi_cli.inference.regression.models import Logistic, Terms
from ppi_cli.inference.result import Result
from ppi_cli.inference.rivals import Rivals, RivalsResult
from ppi_cli.inference.rows import Rows
from ppi_cli.inference.study import Estimator, Sample, Study

# On the Elo scale, 400 points multiply the odds of winning by 10.
ELO, MEAN_ELO = 400 / np.log(10), 1000.0


@dataclass(frozen=True)
class Sides(Terms):
    """A term for each player. Only differences matter, so each stratum's `reference` has a score of 0."""

    reference: Ints = field(kw_only=True)
    no_events = "unbeaten"

    def __call__(self, rows: Rows) -> Matrix:
        n_players, reference = len(self.names), rows.strata.spread(self.reference)
        codes = tuple(np.where(side == reference, n_players, side) for side in rows.categories)
        return Contest(rows.strata, np.empty((len(rows), 0)), codes, self.widths)


def ranking_estimator(sample: Sample) -> Estimator[Any]:
    labeled, cells = sample.labeled, sample.cells
    players = labeled.names.categories[0].levels
    battles = Contest(cells, np.empty((cells.n_rows, 0)), labeled.rows.categories, (len(players),) * 2)
    meetings = battles.gram(None)
    n_battles, reference = diagonal(meetings), diagonal(meetings).argmax(axis=1)
    _refuse_unconnected(sample, players, meetings, reference)
    # Wins less losses: as many as its battles if a player only won.
    is_extreme = (np.abs(battles.sums(2 * labeled.label - 1)) == n_battles) & (n_battles > 0)
    sample.diagnostics.refuse(
        "unbeaten",
        is_extreme.any(axis=1) & sample.design.is_plain,
        terms=lambda cell: listed(players, is_extreme[cell]),
    )

    def on_elo_scale(study: Study, coefficients: Floats, present: Mask) -> Reported:
        plays = n_battles > 0
        jacobian = ELO * (np.eye(len(players)) - (plays / plays.sum(axis=1, keepdims=True))[:, None])
        return Reported(players, MEAN_ELO + times(jacobian, coefficients), jacobian, plays)

    origin, widths = np.empty((labeled.rows.strata.size, 0)), battles.widths
    terms = Sides(False, origin, widths, players, reference=sample.by_cell.spread(reference))
    regression = regression_estimator(sample, Logistic(), terms, on_elo_scale)

    def conclude(study: Study, first_pass: Any) -> Result:
        result = regression.conclude(study, first_pass)
        assert isinstance(result.intervals, Studentised) and result.covariance is not None
        is_known = result.present & ~np.asarray(result.withheld) & ~study.diagnostics.refused[:, None]
        scores = replace(result.intervals, estimate=np.where(is_known, result.intervals.estimate, np.nan))
        return RivalsResult(**vars(result), rivals=Rivals.of_terms(scores, result.covariance))

    return regression._replace(conclude=conclude)


def _refuse_unconnected(sample: Sample, players: tuple[str, ...], meetings: Floats, reference: Ints) -> None:
    """Each product doubles the length of the chains of battles that have been followed."""
    linked = (meetings != 0).astype(np.float32)
    for _ in range(len(players).bit_length()):
        linked = np.minimum(linked @ linked, 1)
    is_apart = (diagonal(meetings) > 0) & (linked[np.arange(len(reference)), reference] == 0)
    sample.diagnostics.refuse(
        "unconnected",
        is_apart.any(axis=1),
        players=lambda cell: listed(players, is_apart[cell]),
        other=lambda cell: players[reference[cell]],
    )
