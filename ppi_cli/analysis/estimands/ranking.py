"""A leaderboard from battles, and the ranks that estimates allow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from ppi_cli.analysis.estimands.answers import Analysis, Answer
from ppi_cli.analysis.estimands.base import Estimand
from ppi_cli.analysis.estimates import Estimates
from ppi_cli.inference.arrays import Floats, Ints, Mask
from ppi_cli.inference.regression.ranking import ranking_estimator
from ppi_cli.inference.rivals import RivalsResult
from ppi_cli.inference.rows import UNIT_INTERVAL, Labeled
from ppi_cli.inference.study import Estimator, Sample
from ppi_cli.reading.cleaning import Allowed, Range
from ppi_cli.request import Statement

VERDICTS = Range(0, 1, "a verdict is 1 if the first side won, 0 if the second did, and 0.5 for a tie.")


@dataclass(frozen=True, kw_only=True)
class Ranking(Estimand):
    bounds: tuple[float, float] | None = UNIT_INTERVAL

    command = "rank"
    folds_again = True
    has_family_in_group = True
    is_leaderboard = True
    terms_are = "player"

    def estimator(self, sample: Sample) -> Estimator[Any]:
        return ranking_estimator(sample)

    def terms(self, labeled: Labeled) -> list[str]:
        return list(labeled.names.categories[0].levels)

    def title(self, labeled: Labeled, statement: Statement) -> str:
        return f"Bradley-Terry scores by {labeled.outcomes[0].name}, on the Elo scale"

    def allowed(self) -> Allowed:
        return replace(super().allowed(), label=VERDICTS)

    def width(self, labeled: Labeled) -> int:
        return len(self.terms(labeled)) * max(len(labeled.names.predictions), 1)

    def dense_width(self, labeled: Labeled) -> int:
        return 2 * len(labeled.names.predictions) + 4

    def extend(self, answer: Answer, analysis: Analysis, estimates: Estimates) -> None:
        assert isinstance(analysis.result, RivalsResult)
        rivals, groups = analysis.result.rivals, [analysis.group(key) for key in analysis.data.cells]
        exists = analysis.result.present & ~analysis.refused[:, None]
        ranks = rivals.ranks(analysis.request.statement.alpha, analysis.look)
        answer.quantity = "Elo score"
        players = self.terms(analysis.data.labeled)
        answer.details["ranks"] = list(rank_entries(groups, players, rivals.estimate, ranks, exists))
        by_group = groupby(answer.estimates, key=attrgetter("group"))
        answer.estimates = [*sorted(rows, key=attrgetter("from_highest")) for _, rows in by_group]


def rank_entries(
    groups: Sequence[Mapping[str, str]],
    levels: Sequence[str],
    estimate: Floats,
    ranks: tuple[Ints, Ints],
    exists: Mask,
    from_lowest: bool = False,
) -> Iterator[dict[str, Any]]:
    """The first rank first. A level that its group lacks takes no place."""
    if from_lowest:
        estimate, ranks = -estimate, (1 + len(levels) - ranks[1], 1 + len(levels) - ranks[0])
    best, worst = ranks[0].tolist(), (ranks[1] - (~exists).sum(axis=1, keepdims=True)).tolist()
    orders = np.argsort(-estimate, axis=1, kind="stable").tolist()
    for group, order, has, firsts, lasts in zip(groups, orders, exists.tolist(), best, worst, strict=True):
        for at in filter(has.__getitem__, order):
            yield {"group": group, "level": levels[at], "best": firsts[at], "worst": lasts[at]}
