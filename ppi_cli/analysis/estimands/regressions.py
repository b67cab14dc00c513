"""The coefficients of linear, logistic and Poisson regressions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, ClassVar

import numpy as np

from ppi_cli.analysis.estimands.answers import Analysis, Answer
from ppi_cli.analysis.estimands.base import Estimand, Request, by_term
from ppi_cli.analysis.estimates import Estimates, plain_numbers
from ppi_cli.analysis.messages import for_group
from ppi_cli.errors import NotEstimableError
from ppi_cli.inference.arrays import Floats, Ints
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.formula import numeric_terms
from ppi_cli.inference.intervals import Studentised
from ppi_cli.inference.published.regression import PublishedRegressionResult, published_regression_estimator
from ppi_cli.inference.regression.absorbing import absorbing_estimator
from ppi_cli.inference.regression.estimate import regression_estimator
from ppi_cli.inference.regression.margins import changes_of, margins
from ppi_cli.inference.regression.models import OLS, Logistic, Model, Poisson, Terms
from ppi_cli.inference.regression.newton import Adjustment, Problem, fit_rows
from ppi_cli.inference.rows import Labeled
from ppi_cli.inference.simultaneous import wald_p_value
from ppi_cli.inference.study import Estimator, Sample
from ppi_cli.reading.cleaning import Allowed, Range
from ppi_cli.reading.dataset import Dataset
from ppi_cli.request import Columns, Method, Statement, refuse_if


@dataclass(frozen=True, kw_only=True)
class Regression(Estimand):
    exponentiate: bool = False
    joint_null: Mapping[str, float] | None = None
    margins: bool = False
    absorb: tuple[str, ...] = ()

    methods = (Method.AUTO, Method.PLAIN, Method.PPI, Method.TUNED)
    folds_again = True
    has_one_unit = False
    has_family_in_group = True
    shows_errors = True
    model: ClassVar[Model]
    heading: ClassVar[str]
    # What an exponentiated coefficient is called, and the values that a label may have.
    ratio: ClassVar[str] = ""
    labels: ClassVar[Range | None] = None

    def estimator(self, sample: Sample) -> Estimator[Any]:
        terms, null = Terms.of(sample.labeled), self._null(sample.labeled)
        if self.absorb:
            return absorbing_estimator(sample)
        if not self.method.is_published:
            report = partial(margins, self.model, terms) if self.margins else None
            return regression_estimator(sample, self.model, terms, report)
        flag = f"With --method {self.method}, --joint-null"
        vector = self._fitted(by_term(null, terms.names, flag)) if null else None
        return published_regression_estimator(sample, self.model, terms, self.fixed_lambda, vector)

    def terms(self, labeled: Labeled) -> list[str]:
        return list(self._entries(labeled))

    def _entries(self, labeled: Labeled) -> dict[str, tuple[str, ...]]:
        """For each of the kernel's terms, the covariates of its entry in -x."""
        names = labeled.names
        if self.margins:
            return {change.name: (change.covariate,) for change in changes_of(labeled)}
        return {
            **({"intercept": ()} if names.has_intercept and not self.absorb else {}),
            **{term.name: term.factors for term in numeric_terms(names)},
            **{term: (category.name,) for category in names.categories for term in category.terms},
        }

    def _null(self, labeled: Labeled) -> dict[str, float]:
        """By term. A factor or an interaction stands for all its terms."""
        entries, null = self._entries(labeled), dict[str, float]()
        for name, value in (self.joint_null or {}).items():
            of_entry = [term for term in entries if sorted(entries[term]) == sorted(name.split(":"))]
            terms = [name] if name in entries else of_entry
            refuse_if(not terms, f"--joint-null: there is no term '{name}'. The terms are {listed(entries)}.")
            null |= dict.fromkeys(terms, value)
        return null

    def _fitted(self, printed: Floats) -> Floats:
        return np.log(printed) if self.exponentiate else printed

    def title(self, labeled: Labeled, statement: Statement) -> str:
        form = f", as {self._quantity}s" if self.margins or self.exponentiate else ""
        return f"{self.heading} of {labeled.outcomes[0].name}{form}"

    @property
    def _quantity(self) -> str:
        if self.margins:
            return "average marginal effect"
        return self.ratio if self.exponentiate else "coefficient"

    def truth(self, table: Labeled) -> Floats:
        problem = Problem.of(table, (terms := Terms.of(table))(table.rows))
        coefficients, converged, _ = fit_rows(self.model, problem, np.ones(1, dtype=bool), Adjustment.NONE)
        if not converged.all():
            raise NotEstimableError(
                "The model has no finite fit to the whole file, so there is no truth to cover. Use fewer "
                "terms."
            )
        return terms.uncentring(table)[0] @ coefficients[0]

    def described(self, labeled: Labeled, term: str) -> str:
        return f"the coefficient of {term} in the {self.command} regression of {labeled.outcomes[0].name}"

    def conflicts(self, request: Request) -> Iterator[str]:
        yield from super().conflicts(request)
        covariates = request.columns.covariates
        nulls = [request.statement.null, *(self.joint_null or {}).values()]
        columns = request.columns
        if columns.no_intercept and not covariates:
            yield "The model has no terms. Give covariates with -x, or leave out --no-intercept."
        if not columns.no_intercept and "intercept" in covariates:
            yield (
                "A covariate named 'intercept' clashes with the model's own. Rename it, or pass "
                "--no-intercept."
            )
        if self.exponentiate and any(null is not None and null <= 0 for null in nulls):
            yield "With --exponentiate, --null and --joint-null are ratios above 0; no effect is 1."
        for flag, other, is_given in (
            ("--margins", "--exponentiate", self.margins and self.exponentiate),
            ("--margins", "--absorb", self.margins and self.absorb),
            ("--absorb", "--no-intercept", self.absorb and columns.no_intercept),
            ("--absorb", "--pred-x", self.absorb and columns.predicted),
        ):
            if is_given:
                yield f"{flag} cannot go with {other}. Leave out one of them."
        if (self.margins or self.absorb) and not covariates:
            yield "There is no term to report. Give covariates with -x."
        if len(self.absorb) > 2:
            yield "--absorb takes one or two sets of effects. Give the one with the fewest levels to -x."

    def needing_auto(self, columns: Columns) -> dict[str, object]:
        own = {"--margins": self.margins, "--absorb": self.absorb, "--per": columns.exposure}
        return super().needing_auto(columns) | own

    def allowed(self) -> Allowed:
        return replace(super().allowed(), label=self.labels)

    def width(self, labeled: Labeled) -> int:
        return len(Terms.names_of(labeled.names)) * max(len(labeled.names.predictions), 1)

    def dense_width(self, labeled: Labeled) -> int:
        if self.method.is_published or self.absorb:
            return 2 * self.width(labeled)
        return 2 * len(labeled.names.predictions) + 2 + len(numeric_terms(labeled.names))

    def printed_order(self, data: Dataset) -> list[int]:
        """Covariates as they were given; the kernel keeps numeric ones first."""
        given = [(name,) for name in data.columns.covariates] if self.margins else data.columns.formula
        places = [((), *given).index(entry) for entry in self._entries(data.labeled).values()]
        return np.argsort(places, kind="stable").tolist()

    def extend(self, answer: Answer, analysis: Analysis, estimates: Estimates) -> None:
        result, data = analysis.result, analysis.data
        assert result.covariance is not None
        terms, order = self.terms(data.labeled), np.array(self.printed_order(data))
        answer.quantity = self._quantity
        answer.details["covariance"] = []
        is_shown = ~np.isnan(estimates.std_error)
        for cell, group in analysis.estimated():
            kept = order[is_shown[cell, order]]
            matrix = plain_numbers(result.covariance[cell, kept[:, None], kept])
            answer.details["covariance"].append(
                {"group": group, "terms": [terms[at] for at in kept], "matrix": matrix}
            )
            if self.joint_null:
                self._add_joint_test(answer, analysis, cell, kept)

    def _add_joint_test(self, answer: Answer, analysis: Analysis, cell: int, kept: Ints) -> None:
        result, data, look = analysis.result, analysis.data, analysis.look
        group, null = analysis.group(data.cells[cell]), self._null(data.labeled)
        values = self._fitted(np.array([null.get(term, np.nan) for term in self.terms(data.labeled)]))
        tested = kept[~np.isnan(values[kept])]
        p_value: Floats | float
        if isinstance(result, PublishedRegressionResult) and result.least_p_value is not None:
            p_value = 2 * len(tested) * look.p_value(np.nan_to_num(result.least_p_value[cell]))
        elif look.progress is None and len(tested) > 1:
            assert isinstance(result.intervals, Studentised) and result.covariance is not None
            p_value = wald_p_value(result.intervals, result.covariance, cell, tested, values[tested])
        else:
            # Both sides of every term share the error rate.
            least = np.minimum(*result.intervals.p_values(values))[cell, tested].min(initial=1)
            p_value = 2 * len(tested) * look.p_value(least) if len(tested) else np.nan
        if np.isnan(p_value):
            sentence = "the joint null is not tested: its terms have no estimates, or too few clusters."
            answer.notes.append(for_group(group, sentence))
            return
        inside = bool(p_value >= analysis.request.statement.alpha)
        test = {"group": group, "null": null, "inside": inside, "p_value": min(float(p_value), 1.0)}
        answer.details.setdefault("joint_test", []).append(test)
        values_named = ", ".join(f"{name} = {value:g}" for name, value in (self.joint_null or {}).items())
        verdict = f"is {'not ' * inside}rejected (p = {test['p_value']:.2g})"
        answer.notes.append(for_group(group, f"the joint null {values_named} {verdict}."))


@dataclass(frozen=True, kw_only=True)
class LinearRegression(Regression):
    command, model, heading = "ols", OLS, "Linear regression"


@dataclass(frozen=True, kw_only=True)
class LogisticRegression(Regression):
    command, model, heading, ratio = "logistic", Logistic(), "Logistic regression", "odds ratio"
    labels = Range(
        0, 1, "a logistic label lies between 0 and 1. Name the value that counts as 1 with --positive."
    )

    def suited_to(self, data: Dataset) -> Estimand:
        """A wild prediction cannot mean a wild label."""
        return self if self.method.is_published else replace(self, bounds=self.model.support)


@dataclass(frozen=True, kw_only=True)
class PoissonRegression(Regression):
    command, model, heading, ratio = "poisson", Poisson(), "Poisson regression", "rate ratio"
    labels = Range(
        0, inf, "a count cannot be negative. If it is a code for a missing value, leave the cell empty."
    )
