"""Differences between the means of systems, and the set that could be best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import floor, log10
from typing import Any

import numpy as np

from ppi_cli.analysis.estimands.base import Analysis, Answer, Estimand, Request, in_order
from ppi_cli.analysis.estimands.means import Average
from ppi_cli.analysis.estimands.ranking import rank_entries
from ppi_cli.analysis.estimates import Estimates, plain_numbers
from ppi_cli.analysis.messages import for_group
from ppi_cli.inference.arrays import Array, Floats, Mask, safe_divide
from ppi_cli.inference.comparisons import Pairing, Rivals, RivalsResult, comparison_estimator
from ppi_cli.inference.design import Design
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.predictors import Basis
from ppi_cli.inference.rows import Labeled, Pool
from ppi_cli.inference.study import Estimator, Fit, Sample, fit
from ppi_cli.limits import MAX_COMPARED, MAX_SUMMARY_NUMBERS
from ppi_cli.reading.dataset import Dataset
from ppi_cli.reading.vocabulary import Key, by_value, spelling
from ppi_cli.report import Estimate
from ppi_cli.request import Best, Statement, refuse_if

# More would take over 15 rows.
MOST_LEVELS_IN_PAIRS = 6


@dataclass(frozen=True, kw_only=True)
class Comparison(Average):
    between: str
    baseline: str | None = None
    best: Best | None = None
    # Known once the labeled rows are.
    pairing: Pairing | None = None
    levels: tuple[str, ...] = ()

    command = "compare"

    def estimator(self, sample: Sample) -> Estimator[Any]:
        assert self.pairing
        return comparison_estimator(sample, Basis(*self.basis), self.pairing)

    def conflicts(self, request: Request) -> Iterator[str]:
        yield from super().conflicts(request)
        if request.statement.has_gate and self.baseline is None:
            yield (
                "A gate on compare needs --baseline: otherwise the alphabet decides the sign of each "
                "difference."
            )

    def suited_to(self, data: Dataset) -> Estimand:
        _, levels, pairing = self._arranged(data.cells)
        return replace(self, pairing=pairing, levels=tuple(levels))

    def terms(self, labeled: Labeled) -> list[str]:
        return self._names(self.levels)

    def term_heading(self, data: Dataset) -> str:
        return "label" if data.columns.side_by_side else self.between

    @property
    def shows_ranks(self) -> bool:
        return len(self.levels) > MOST_LEVELS_IN_PAIRS and self.baseline is None

    def n_shown(self, data: Dataset) -> int:
        assert self.pairing
        return self.pairing.shape[0] * len(self.levels if self.shows_ranks else self._pairs(self.levels))

    def described(self, labeled: Labeled, term: str) -> str:
        return f"the difference {term} in {labeled.outcomes[0].name}"

    def truth(self, table: Labeled) -> Floats:
        means = table.cells.mean(table.label)
        return np.array([means[a] - means[b] for a, b in self._pairs(self.levels)])

    def fit(self, labeled: Labeled, pool: Pool, design: Design) -> Fit:
        """Each study has a cell for every level."""
        pairing = Pairing(*np.divmod(np.arange(labeled.cells.size), len(self.levels)))
        refused, diagnostics, found = fit(replace(self, pairing=pairing), labeled, pool, design)
        if found:
            assert isinstance(found[1], RivalsResult)
            with np.errstate(all="ignore"):
                found = found[0], found[1].rivals.result(*np.array(self._pairs(self.levels)).T)
        return Fit(refused.reshape(pairing.shape).any(axis=1), diagnostics, found)

    def answer(self, analysis: Analysis) -> Answer:
        """A row for each group and pair of levels. Those with no labeled row take their places too."""
        data, study, result = analysis.data, analysis.study, analysis.result
        unlabeled = analysis.data.unlabeled_cells()
        assert isinstance(result, RivalsResult)
        keys, levels, pairing = self._arranged([*data.cells, *unlabeled])
        fitted = Pairing(pairing.group[: len(data.cells)], pairing.level[: len(data.cells)])
        rivals = result.rivals.placed(np.unique(fitted.group), np.unique(fitted.level), pairing.shape)
        a, b = np.array(self._pairs(levels)).T

        def table(by_cell: Array, of_unlabeled: Sequence[int] | None = None) -> Any:
            return pairing.by_level(np.r_[by_cell, of_unlabeled or [0] * len(unlabeled)])

        trusting = (
            np.full((len(data.cells), 1), np.nan)
            if result.predictions_only is None
            else result.predictions_only
        )
        estimable = np.isfinite(rivals.estimate[:, a] - rivals.estimate[:, b])
        predicted = table(trusting[:, 0])
        counts = (
            table(study.n_labeled).astype(int),
            table(study.n_unlabeled, list(unlabeled.values())).astype(int),
        )
        n_labeled, n_unlabeled = (count[:, a] + count[:, b] for count in counts)
        statement = analysis.request.statement
        family = rivals.family(a, b, statement.is_two_sided) if statement.simultaneous else None
        estimates = Estimates.of(
            replace(rivals.result(a, b), predictions_only=predicted[:, a] - predicted[:, b]),
            statement,
            study,
            estimable,
            family=family,
            unlabeled_share=safe_divide(n_unlabeled, n_labeled + n_unlabeled),
        )
        groups = [analysis.group(key) for key in keys]
        exists = pairing.by_level(np.ones(len(pairing.group))) > 0
        rows = estimates.rows(groups, self._names(levels), n_labeled, n_unlabeled)
        # A group without the baseline, or with one level, still gets its null rows.
        shown = exists[:, a] & exists[:, b]
        shown |= ~shown.any(axis=1, keepdims=True)
        answer = Answer(
            f"Differences between the means of {', '.join(levels)}"
            if data.columns.side_by_side
            else f"Mean of {data.columns.label}: differences by {self.between}",
            [rows[group][pair] for group, pair in np.argwhere(shown).tolist()],
            prospects=estimates.prospects(),
            quantity="difference in means",
        )
        answer.details["means"] = [
            {
                "group": group,
                "means": {level: mean for level, mean, on in zip(levels, means, own, strict=True) if on},
            }
            for group, means, own in zip(groups, plain_numbers(rivals.estimate), exists.tolist(), strict=True)
        ]
        of_all_pairs = family if self.baseline is None and statement.is_two_sided else None
        ranks = rivals.ranks(statement.alpha, analysis.look, of_all_pairs)
        answer.details["ranks"] = list(
            rank_entries(groups, levels, rivals.estimate, ranks, exists, self.best is Best.LOWEST)
        )
        if self.shows_ranks:
            answer.title = f"Mean of {data.columns.label} for each {self.term_heading(data)}, ranked"
            answer.quantity = f"mean of {data.columns.label}"
            answer.standings = _standings(analysis, answer.details["ranks"])
            answer.notes.append("The differences between them are in --format json and csv.")
        if self.best:
            self._add_best(answer, rivals, analysis, exists, groups, levels)
        return answer

    def _arranged(self, cells: Sequence[Key]) -> tuple[list[Key], list[str], Pairing]:
        """The sorted groups and levels, and each cell's place among them."""
        groups = sorted({key[:-1] for key in cells}, key=in_order)
        levels = sorted({key[-1] for key in cells}, key=by_value)
        refuse_if(
            len(levels) > MAX_COMPARED or len(groups) * len(levels) ** 2 > MAX_SUMMARY_NUMBERS,
            f"--between {self.between} has {len(levels):,} levels in {len(groups):,} groups; "
            f"the limits are {MAX_COMPARED} levels, and {MAX_SUMMARY_NUMBERS:,} for groups × levels².",
        )
        group_of, level_of = ({name: index for index, name in enumerate(names)} for names in (groups, levels))
        return (
            groups,
            levels,
            Pairing(*np.array([(group_of[key[:-1]], level_of[key[-1]]) for key in cells]).T),
        )

    def _names(self, levels: Sequence[str]) -> list[str]:
        return [f"{levels[one]} - {levels[other]}" for one, other in self._pairs(levels)]

    def _pairs(self, levels: Sequence[str]) -> list[tuple[int, int]]:
        refuse_if(
            len(levels) < 2,
            f"--between {self.between} has the single level {listed(levels)}, so there is nothing to "
            f"compare.",
        )
        if self.baseline is None:
            return [(later, earlier) for earlier, later in combinations(range(len(levels)), 2)]
        refuse_if(
            (baseline := spelling(self.baseline)) not in levels,
            f"--baseline: '{self.between}' has no level '{self.baseline}'. Its levels are {listed(levels)}.",
        )
        return [(index, levels.index(baseline)) for index, level in enumerate(levels) if level != baseline]

    def _add_best(
        self,
        answer: Answer,
        rivals: Rivals,
        analysis: Analysis,
        exists: Mask,
        groups: list[dict[str, str]],
        levels: list[str],
    ) -> None:
        is_highest = self.best is Best.HIGHEST
        answer.details["best"] = []
        possible = rivals.best(analysis.request.statement.alpha, analysis.look, is_highest) & exists
        ranking = np.argsort(-rivals.estimate if is_highest else rivals.estimate, axis=1, kind="stable")
        smallest_error = min((row.std_error for row in answer.estimates if row.std_error), default=0.01)
        decimals = max(1 - floor(log10(smallest_error)), 0)
        for group, order, means, candidates in zip(
            groups, ranking.tolist(), rivals.estimate, possible, strict=True
        ):
            names = [levels[level] for level in order if candidates[level]]
            ranked = ", ".join(
                f"{levels[at]} {means[at]:.{decimals}f}" for at in order if np.isfinite(means[at])
            )
            answer.details["best"].append({"group": group, "direction": str(self.best), "levels": names})
            answer.notes += [for_group(group, f"ranking: {ranked}.")] * (not answer.standings)
            answer.notes.append(for_group(group, f"could be the {self.best}: {', '.join(names)}."))


def _standings(analysis: Analysis, ranks: list[dict[str, Any]]) -> list[Estimate]:
    """Each level's own mean and interval, in the order of the ranks."""
    study, asked, cells = analysis.study, analysis.request.statement, analysis.data.cells
    statement = Statement(alpha=asked.alpha, sequential=asked.sequential)
    estimable = ~analysis.refused[:, None]
    means = Estimates.of(analysis.result, statement, study, estimable, None, study.unlabeled_share[:, None])
    rows = means.rows(
        list(map(analysis.group, cells)), [""], study.n_labeled[:, None], study.n_unlabeled[:, None]
    )
    by_key = {key: row._replace(term=key[-1]) for key, (row,) in zip(cells, rows, strict=True)}
    keys = ((*each["group"].values(), each["level"]) for each in ranks)
    return [by_key.get(key) or Estimate(analysis.group(key), key[-1]) for key in keys]
