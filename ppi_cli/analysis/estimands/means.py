"""Means and totals, shares of classes, and ratios."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from ppi_cli.analysis.estimands.answers import MOST_NOTES, Analysis, Answer
from ppi_cli.analysis.estimands.base import Estimand, Request, by_term
from ppi_cli.analysis.estimates import Estimates
from ppi_cli.analysis.messages import for_group
from ppi_cli.inference.arrays import Floats
from ppi_cli.inference.by_label import by_label_estimator
from ppi_cli.inference.classes import class_estimator
from ppi_cli.inference.formula import numeric_terms
from ppi_cli.inference.means import mean_estimator, ratio_estimator
from ppi_cli.inference.predictors import Basis
from ppi_cli.inference.published.means import published_mean_estimator, ssls_estimator
from ppi_cli.inference.rivals import RivalsResult
from ppi_cli.inference.rows import UNIT_INTERVAL, Kind, Labeled
from ppi_cli.inference.study import Estimator, Sample
from ppi_cli.reading.cleaning import Allowed, Range
from ppi_cli.reading.dataset import Dataset
from ppi_cli.request import Columns, Method, Statement, refuse_if

NO_BOUNDS = (
    "--method finite-sample needs --bounds LOW,HIGH unless labels are 0 or 1 and predictions lie between."
)


@dataclass(frozen=True, kw_only=True)
class Average(Estimand):
    """What every estimand that is made of means has."""

    # The degree, and whether it is a spline.
    basis: tuple[int, bool] = (1, False)

    def terms(self, labeled: Labeled) -> list[str]:
        return [labeled.outcomes[0].name]

    def title(self, labeled: Labeled, statement: Statement) -> str:
        return f"{'Total' if statement.total else 'Mean'} of {labeled.outcomes[0].name}"

    def truth(self, table: Labeled) -> Floats:
        return table.label.mean(keepdims=True)

    def described(self, labeled: Labeled, term: str) -> str:
        return f"the mean of {term}"

    def has_hints(self, columns: Columns) -> bool:
        return super().has_hints(columns) or bool(columns.covariates)

    def allowed(self) -> Allowed:
        allowed = replace(super().allowed(), missing_covariates=self.method is Method.AUTO and self.uses_pool)
        if self.bounds is None:
            return allowed
        rule = "--bounds allows only {:g} to {:g}. Correct the value, or the bounds.".format(*self.bounds)
        return replace(allowed, label=Range(*self.bounds, rule))

    def width(self, labeled: Labeled) -> int:
        return super().width(labeled) + Basis(*self.basis).n_extra * len(
            labeled.names.predictions or labeled.names.numeric
        )


@dataclass(frozen=True, kw_only=True)
class Mean(Average):
    command = "mean"
    methods = (Method.AUTO, Method.PLAIN, Method.PPI, Method.TUNED, Method.FINITE_SAMPLE)

    def estimator(self, sample: Sample) -> Estimator[Any]:
        if self.sampled_by_label:
            return by_label_estimator(sample)
        if not self.method.is_published:
            return mean_estimator(sample, Basis(*self.basis))
        bounds = (self.bounds or UNIT_INTERVAL) if self.method is Method.FINITE_SAMPLE else None
        return published_mean_estimator(sample, self.fixed_lambda, bounds)

    def conflicts(self, request: Request) -> Iterator[str]:
        columns = request.columns
        if columns.label in columns.categorical and (columns.positive is not None or self.bounds):
            yield (
                f"--categorical {columns.label} asks for class shares, which take no --positive or --bounds."
            )
        if self.sampled_by_label and (not columns.predictions or Basis(*self.basis).n_extra):
            yield "--sampled-by-label corrects a prediction as it is. Name one with -p, and give no --basis."
        if columns.predicted:
            yield "In a mean, --pred-x is for the column of --per. Give any other prediction to -p or -x."
        yield from super().conflicts(request)

    def needing_auto(self, columns: Columns) -> dict[str, object]:
        return super().needing_auto(columns) | {
            "-x": columns.covariates,
            "--basis": Basis(*self.basis).n_extra,
            "--bounds": self.bounds and self.method is not Method.FINITE_SAMPLE,
        }

    def allowed(self) -> Allowed:
        allowed = super().allowed()
        if self.method is Method.FINITE_SAMPLE:
            bounds = allowed.label or Range(0, 1, NO_BOUNDS)
            return replace(allowed, label=bounds, predictions=bounds)
        return replace(allowed, classes=self.bounds is None, rare_levels=True)

    def extend(self, answer: Answer, analysis: Analysis, estimates: Estimates) -> None:
        """Labels that were picked out of these very rows leave the rest with another share."""
        study = analysis.study
        if self.sampled_by_label:
            of_labels = study.cells.sum(study.labeled.label * study.labeled.weight) / study.total_weight
            rest = 1 - study.cells.sum(study.labeled.weight) / study.total_weight
            of_all = (of_labels + rest * estimates.interval[:, :, 0].clip(0, 1)).T
            sentence = "with the labeled rows counted in, the share is {:.3f} [{:.3f}, {:.3f}]."
            for cell, group in islice(analysis.estimated(), MOST_NOTES):
                answer.notes.append(for_group(group, sentence.format(*of_all[cell])))

    def suited_to(self, data: Dataset) -> Estimand:
        label = data.labeled.outcomes[0]
        if label.kind is Kind.CLASSES:
            refuse_if(
                self.method.is_published or data.columns.covariates or Basis(*self.basis).n_extra,
                f"'{label.name}' holds classes, whose shares take no -x, --basis or --method. Leave those "
                f"out.",
            )
            return ClassShares(**vars(self))
        refuse_if(
            self.sampled_by_label and not np.isin(label.observed, (0, 1)).all(),
            f"--sampled-by-label needs a label of 0 and 1, or of classes. If the numbers in '{label.name}' "
            f"are classes, pass --categorical {label.name}.",
        )
        refuse_if(
            self.method is Method.FINITE_SAMPLE and not self.bounds and np.any(label.observed % 1), NO_BOUNDS
        )
        return self


@dataclass(frozen=True, kw_only=True)
class ClassShares(Average):
    command = Mean.command

    def estimator(self, sample: Sample) -> Estimator[Any]:
        return (by_label_estimator if self.sampled_by_label else class_estimator)(sample)

    def terms(self, labeled: Labeled) -> list[str]:
        return [f"{labeled.outcomes[0].name}={level}" for level in labeled.outcomes[0].classes]

    def title(self, labeled: Labeled, statement: Statement) -> str:
        totals = "Counts" if labeled.rows.weight is None else "Weighted totals"
        return f"{totals if statement.total else 'Shares'} of {labeled.outcomes[0].name}"

    def dense_width(self, labeled: Labeled) -> int:
        return self.width(labeled) + len(labeled.outcomes[0].classes)

    def extend(self, answer: Answer, analysis: Analysis, estimates: Estimates) -> None:
        assert isinstance(analysis.result, RivalsResult)
        classes = np.array(analysis.data.labeled.outcomes[0].classes, dtype=object)
        possible = analysis.result.rivals.best(analysis.request.statement.alpha, analysis.look)
        answer.details["most_common"] = []
        for cell, group in analysis.estimated():
            names = classes[possible[cell]].tolist()
            answer.details["most_common"].append({"group": group, "classes": names})
            answer.notes.append(for_group(group, f"could be the most common: {', '.join(names)}."))


@dataclass(frozen=True, kw_only=True)
class Ratio(Average):
    command = Mean.command

    def estimator(self, sample: Sample) -> Estimator[Any]:
        return ratio_estimator(sample, Basis(*self.basis))

    def allowed(self) -> Allowed:
        return replace(super().allowed(), rare_levels=True)

    def terms(self, labeled: Labeled) -> list[str]:
        return [" / ".join(outcome.name for outcome in labeled.outcomes)]

    def title(self, labeled: Labeled, statement: Statement) -> str:
        return f"Ratio of totals, {self.terms(labeled)[0]}"

    def truth(self, table: Labeled) -> Floats:
        return np.divide(*(outcome.observed.sum(keepdims=True) for outcome in table.outcomes))

    def described(self, labeled: Labeled, term: str) -> str:
        return f"the ratio of totals {term}"

    def conflicts(self, request: Request) -> Iterator[str]:
        if self.method.is_published:
            yield f"--method {self.method} cannot honour --per. Use --method auto."
        if request.statement.total:
            yield "--per gives a ratio, which has no --total. Leave out one of them."
        if request.columns.predicted.keys() - {request.columns.per}:
            yield "In a mean, --pred-x is for the column of --per. Give any other prediction to -p or -x."
        yield from super().conflicts(request)


@dataclass(frozen=True, kw_only=True)
class Ssls(Average):
    known_means: Mapping[str, float] | None = None

    command = "ssls"
    methods: ClassVar[tuple[Method, ...]] = (Method.AUTO, Method.PLAIN, Method.SSLS)

    def estimator(self, sample: Sample) -> Estimator[Any]:
        names = sample.labeled.names
        terms = [*(each.name for each in numeric_terms(names)), *names.level_terms]
        known = by_term(self.known_means, terms, "--known-means") if self.known_means else None
        estimator = ssls_estimator if self.method.is_published else mean_estimator
        return estimator(sample, Basis(*self.basis), known)

    @property
    def uses_pool(self) -> bool:
        return not self.known_means

    def needing_auto(self, columns: Columns) -> dict[str, object]:
        return super().needing_auto(columns) | {"--bounds": self.bounds}

    def conflicts(self, request: Request) -> Iterator[str]:
        if not request.columns.covariates:
            yield "ssls needs covariates. Name them with -x."
        yield from super().conflicts(request)
        for flag, is_given in (
            ("--basis", Basis(*self.basis).n_extra),
            ("--unlabeled", request.inputs.unlabeled),
            ("--strata", request.columns.strata),
            ("--survey-strata", request.columns.survey_strata),
            ("--count", request.columns.count),
            ("--finite-population", self.finite_population),
            ("--total", request.statement.total),
        ):
            if is_given and self.known_means:
                yield f"--known-means replaces the unlabeled rows, so it cannot go with {flag}."
