"""Differences between the means of systems, and the set that could be best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from math import comb, floor, log10
from typing import Any, NamedTuple

import numpy as np

from ppi_cli.analysis.estimands.answers import Analysis, Answer, in_order
from ppi_cli.analysis.estimands.base import Estimand, Request
from ppi_cli.analysis.estimands.means import Average
from ppi_cli.analysis.estimands.ranking import rank_entries
from ppi_cli.analysis.estimates import Estimates, plain_numbers
from ppi_cli.analysis.messages import for_group
from ppi_cli.inference.arrays import Floats, Ints, Mask, safe_divide
from ppi_cli.inference.comparisons import Pairing, comparison_estimator
from ppi_cli.inference.design import Design, Units
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.predictors import Basis
from ppi_cli.inference.rivals import Rivals, RivalsResult
from ppi_cli.inference.rows import Labeled, Pool
from ppi_cli.inference.study import Estimator, Fit, Sample, fit
from ppi_cli.limits import DENSE_BYTES, ESTIMATE_BYTES, MAX_COMPARED, MAX_HELD_BYTES
from ppi_cli.reading.dataset import Dataset
from ppi_cli.reading.vocabulary import Key, by_value, spelling
from ppi_cli.report import Estimate
from ppi_cli.request import Best, Statement, refuse_if

# More would take over 15 rows.
MOST_LEVELS_IN_PAIRS = 6


class _Grid(NamedTuple):
    """Arrays are (groups, levels). Those with no labeled row take their places too."""

    groups: list[dict[str, str]]
    levels: list[str]
    exists: Mask
    rivals: Rivals
    predicted: Floats
    n_labeled: Ints
    n_unlabeled: Ints

    def means(self) -> Iterator[dict[str, Any]]:
        for group, means, has in zip(
            self.groups, plain_numbers(self.rivals.estimate), self.exists, strict=True
        ):
            yield {"group": group, "means": dict(compress(zip(self.levels, means, strict=True), has))}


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
        n_groups, n_levels = self.pairing.shape
        n_pairs = comb(n_levels, 2) if self.baseline is None else n_levels - 1
        return n_groups * (n_levels if self.shows_ranks else n_pairs)

    def held_bytes(self, data: Dataset) -> int:
        """Every unit has a place for each level, and every pair of levels is ranked."""
        assert self.pairing
        (n_groups, n_levels), cells = self.pairing.shape, data.labeled.cells
        n_units = Units.of(self.pairing.group[cells.codes], n_groups, data.labeled.rows.cluster).runs.size
        of_pairs = ESTIMATE_BYTES * n_groups * comb(n_levels, 2)
        return super().held_bytes(data) + DENSE_BYTES * n_units * n_levels + of_pairs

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
        """A row for each group and pair of levels."""
        columns, statement, grid = analysis.data.columns, analysis.request.statement, self._grid(analysis)
        rivals, (a, b) = grid.rivals, np.array(self._pairs(grid.levels)).T
        n_labeled, n_unlabeled = (count[:, a] + count[:, b] for count in (grid.n_labeled, grid.n_unlabeled))
        family = rivals.family(a, b, statement.is_two_sided) if statement.simultaneous else None
        estimates = Estimates.of(
            replace(rivals.result(a, b), predictions_only=grid.predicted[:, a] - grid.predicted[:, b]),
            statement,
            analysis.study,
            estimable=np.isfinite(rivals.estimate[:, a] - rivals.estimate[:, b]),
            family=family,
            unlabeled_share=safe_divide(n_unlabeled, n_labeled + n_unlabeled),
        )
        rows = estimates.rows(grid.groups, self._names(grid.levels), n_labeled, n_unlabeled)
        # A group without the baseline, or with one level, still gets its null rows.
        shown = grid.exists[:, a] & grid.exists[:, b]
        shown |= ~shown.any(axis=1, keepdims=True)
        of_all_pairs = family if self.baseline is None and statement.is_two_sided else None
        ranks = rivals.ranks(statement.alpha, analysis.look, of_all_pairs)
        entries = rank_entries(
            grid.groups, grid.levels, rivals.estimate, ranks, grid.exists, self.best is Best.LOWEST
        )
        answer = Answer(
            title=f"Mean of {columns.label}: differences by {self.between}",
            estimates=[rows[group][pair] for group, pair in np.argwhere(shown).tolist()],
            details={"means": list(grid.means()), "ranks": list(entries)},
            prospects=estimates.prospects(),
            quantity="difference in means",
        )
        if self.shows_ranks:
            answer.title = f"Mean of {columns.label} for each {self.term_heading(analysis.data)}, ranked"
            answer.quantity = f"mean of {columns.label}"
            answer.standings = _standings(analysis, answer.details["ranks"])
            answer.notes.append("The differences between them are in --format json and csv.")
        elif columns.side_by_side:
            answer.title = f"Differences between the means of {', '.join(grid.levels)}"
        if self.best:
            _add_best(answer, analysis, grid, self.best)
        return answer

    def _grid(self, analysis: Analysis) -> _Grid:
        cells, study, result = analysis.data.cells, analysis.study, analysis.result
        assert isinstance(result, RivalsResult)
        unlabeled = analysis.data.unlabeled_cells()
        keys, levels, pairing = self._arranged([*cells, *unlabeled])
        fitted = np.unique(pairing.group[: len(cells)]), np.unique(pairing.level[: len(cells)])
        predicted = (
            np.full((len(cells), 1), np.nan) if result.predictions_only is None else result.predictions_only
        )
        zeros = np.zeros(len(unlabeled))
        return _Grid(
            groups=[analysis.group(key) for key in keys],
            levels=levels,
            exists=pairing.by_level(np.ones(len(pairing.group))) > 0,
            rivals=result.rivals.placed(*fitted, pairing.shape),
            predicted=pairing.by_level(np.r_[predicted[:, 0], zeros]),
            n_labeled=pairing.by_level(np.r_[study.n_labeled, zeros]).astype(int),
            n_unlabeled=pairing.by_level(np.r_[study.n_unlabeled, list(unlabeled.values())]).astype(int),
        )

    def _arranged(self, cells: Sequence[Key]) -> tuple[list[Key], list[str], Pairing]:
        """The sorted groups and levels, and each cell's place among them."""
        groups = sorted({key[:-1] for key in cells}, key=in_order)
        levels = sorted({key[-1] for key in cells}, key=by_value)
        refuse_if(
            len(levels) > MAX_COMPARED,
            f"--between {self.between} has {len(levels):,} levels; the limit is {MAX_COMPARED}.",
        )
        refuse_if(
            (n_pairs := len(groups) * comb(len(levels), 2)) > (most := MAX_HELD_BYTES // ESTIMATE_BYTES),
            f"The groups have {n_pairs:,} pairs in all; the limit is {most:,}. Use fewer groups or levels.",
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


def _add_best(answer: Answer, analysis: Analysis, grid: _Grid, best: Best) -> None:
    estimate, levels, is_highest = grid.rivals.estimate, grid.levels, best is Best.HIGHEST
    possible = grid.rivals.best(analysis.request.statement.alpha, analysis.look, is_highest) & grid.exists
    ranking = np.argsort(-estimate if is_highest else estimate, axis=1, kind="stable").tolist()
    smallest_error = min((row.std_error for row in answer.estimates if row.std_error), default=0.01)
    decimals = max(1 - floor(log10(smallest_error)), 0)
    answer.details["best"] = []
    for group, order, means, candidates in zip(grid.groups, ranking, estimate, possible, strict=True):
        names = [levels[at] for at in order if candidates[at]]
        answer.details["best"].append({"group": group, "direction": str(best), "levels": names})
        if not answer.standings:
            ranked = (f"{levels[at]} {means[at]:.{decimals}f}" for at in order if np.isfinite(means[at]))
            answer.notes.append(for_group(group, f"ranking: {', '.join(ranked)}."))
        answer.notes.append(for_group(group, f"could be the {best}: {', '.join(names)}."))


def _standings(analysis: Analysis, ranks: list[dict[str, Any]]) -> list[Estimate]:
    """Each level's own mean and interval, in the order of the ranks."""
    study, asked, cells = analysis.study, analysis.request.statement, analysis.data.cells
    statement = Statement(alpha=asked.alpha, sequential=asked.sequential)
    estimable = ~analysis.refused[:, None]
    means = Estimates.of(analysis.result, statement, study, estimable)
    rows = means.rows(
        list(map(analysis.group, cells)), [""], study.n_labeled[:, None], study.n_unlabeled[:, None]
    )
    by_key = {key: row._replace(term=key[-1]) for key, (row,) in zip(cells, rows, strict=True)}
    keys = ((*each["group"].values(), each["level"]) for each in ranks)
    return [by_key.get(key) or Estimate(analysis.group(key), key[-1]) for key in keys]
