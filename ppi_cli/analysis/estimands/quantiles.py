"""Quantiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, log
from typing import Any

import numpy as np

from ppi_cli.analysis.estimands.answers import Analysis, Answer
from ppi_cli.analysis.estimands.base import Estimand, Request
from ppi_cli.analysis.estimates import Estimates
from ppi_cli.analysis.gates import refuse_idle_bars
from ppi_cli.inference.arrays import Floats, Ints
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.inference.published.quantiles import published_quantile_estimator
from ppi_cli.inference.quantiles import QuantileResult, quantile_estimator
from ppi_cli.inference.rows import Labeled
from ppi_cli.inference.small_sample import is_share
from ppi_cli.inference.study import Estimator, Sample
from ppi_cli.request import Alternative, Method, Statement


@dataclass(frozen=True, kw_only=True)
class Quantiles(Estimand):
    quantiles: tuple[float, ...] = (0.5,)
    # The published methods must know beforehand what will be tested.
    null: float | None = None

    command = "quantile"
    terms_are = "quantile"
    methods = (Method.AUTO, Method.PLAIN, Method.PPI, Method.FINITE_SAMPLE)
    folds_again = True

    def estimator(self, sample: Sample) -> Estimator[Any]:
        levels = np.array(self.quantiles)
        if not self.method.is_published:
            return quantile_estimator(sample, levels)
        return published_quantile_estimator(sample, levels, self.fixed_lambda, self.null)

    def dense_width(self, labeled: Labeled) -> int:
        """Under a design, each level has columns of its own."""
        rows = labeled.rows
        is_simple = all(each is None for each in (rows.weight, rows.cluster, labeled.probability))
        is_simple &= len(rows.predictions) == 1 and rows.strata.size == labeled.cells.size
        return 6 + 3 * len(self.quantiles) * (not is_simple)

    def terms(self, labeled: Labeled) -> list[str]:
        return [repr(level) for level in self.quantiles]

    def title(self, labeled: Labeled, statement: Statement) -> str:
        return f"Quantiles of {labeled.outcomes[0].name}"

    def truth(self, table: Labeled) -> Floats:
        return np.quantile(table.label, self.quantiles, method="inverted_cdf")

    def described(self, labeled: Labeled, term: str) -> str:
        return f"the {term} quantile of {labeled.outcomes[0].name}"

    def conflicts(self, request: Request) -> Iterator[str]:
        yield from super().conflicts(request)
        if (self.lambda_ or 0) < 0:
            yield "For a quantile, --lambda cannot be negative."

    def why_little_gain(self, analysis: Analysis, cell: int, terms: Ints) -> Iterator[str]:
        assert isinstance(analysis.result, QuantileResult)
        wrong = analysis.result.wrong_side
        for term in terms:
            if wrong is not None and np.isfinite(wrong[cell, term]):
                yield (
                    f"{wrong[cell, term]:.0%} of them fall on the wrong side of the {self.quantiles[term]} "
                    f"quantile"
                )

    def extend(self, answer: Answer, analysis: Analysis, estimates: Estimates) -> None:
        statement = analysis.request.statement
        if statement.has_gate and is_share(analysis.study, analysis.study.labeled.outcomes[0]).all():
            refuse_idle_bars(statement, 0, 1, reaches_ends=True)
        tail = statement.tail / (np.isfinite(estimates.interval[0]).sum() if statement.simultaneous else 1)
        tail = float(analysis.look.tail(tail))
        _, low, high = estimates.interval
        for term, level in enumerate(self.quantiles):
            for side, end, share, left_open in (
                ("lower", low, 1 - level, Alternative.LESS),
                ("upper", high, level, Alternative.GREATER),
            ):
                if statement.alternative is not left_open:
                    facts = {"level": level, "side": side, "needed": labels_to_bound(share, tail)}
                    answer.diagnostics.append(Diagnostic("unbounded-interval", facts, np.isinf(end[:, term])))


def labels_to_bound(level: float, tail: float) -> int:
    """From above: so many that all are unlikely to lie below the quantile."""
    return ceil(log(tail) / log(min(level, 1 - 1e-16)))
