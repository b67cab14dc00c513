"""What an estimand is: its options, its terms and its estimator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ppi_cli import limits
from ppi_cli.analysis.estimands.answers import (
    Analysis,
    Answer,
    by_correlation,
    by_group_and_term,
    notes_on_little_gain,
)
from ppi_cli.analysis.estimates import Estimates
from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Floats, Ints, Mask
from ppi_cli.inference.design import Design
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.formula import numeric_terms
from ppi_cli.inference.result import Result
from ppi_cli.inference.rows import Labeled, Pool
from ppi_cli.inference.simultaneous import Family, square_root
from ppi_cli.inference.study import Estimator, Fit, Sample, fit
from ppi_cli.reading.cleaning import Allowed
from ppi_cli.reading.dataset import Dataset
from ppi_cli.request import Columns, Inputs, Method, Statement, refuse_if


@dataclass(frozen=True)
class Request:
    inputs: Inputs
    columns: Columns
    estimand: Estimand
    statement: Statement
    # If it is one of several that are reported together: how many there are, and its own place among them.
    n_parts: int = 1
    part: Mapping[str, str] = field(default_factory=dict)
    # Those of all the parts, if they differ in their label.
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for conflict in self.estimand.conflicts(self):
            raise InputError(conflict)


@dataclass(frozen=True, kw_only=True)
class Estimand(ABC):
    """A thing to estimate, and how. A field takes the value of the option of its name."""

    method: Method = Method.AUTO
    lambda_: float | None = None
    bounds: tuple[float, float] | None = None
    finite_population: bool = False
    assume_same_population: bool = False
    sampled_by_label: bool = False

    command: ClassVar[str]
    methods: ClassVar[tuple[Method, ...]] = (Method.AUTO, Method.PLAIN)
    # Whether the pool is folded more than once, so that parsed text is worth keeping.
    folds_again: ClassVar[bool] = False
    # Whether the terms are in one unit, and so can share an axis.
    has_one_unit: ClassVar[bool] = True
    # Whether simultaneous intervals hold together in each group, or else over all of them.
    has_family_in_group: ClassVar[bool] = False
    # Whether the terms measure different things, so that a plot of several groups has a panel for each.
    has_metrics: ClassVar[bool] = False
    # Whether the estimates themselves are ranked, and so are in order already.
    is_leaderboard: ClassVar[bool] = False
    # For tables: the heading of the terms, and whether standard errors are shown.
    terms_are: ClassVar[str] = "term"
    shows_errors: ClassVar[bool] = False

    @abstractmethod
    def estimator(self, sample: Sample) -> Estimator[Any]:
        """The kernel's estimator for the chosen method."""

    @abstractmethod
    def terms(self, labeled: Labeled) -> list[str]:
        """The names of the kernel's terms, in its order."""

    @abstractmethod
    def title(self, labeled: Labeled, statement: Statement) -> str: ...

    def fit(self, labeled: Labeled, pool: Pool, design: Design) -> Fit:
        """For plans and backtests: a result that has `terms`, for each study that the rows hold."""
        return fit(self, labeled, pool, design)

    def truth(self, table: Labeled) -> Floats:
        """The terms' values in a population that is this fully labeled table."""
        raise NotImplementedError

    def described(self, labeled: Labeled, term: str) -> str:
        """One term, to follow "Plan for"."""
        raise NotImplementedError

    def conflicts(self, request: Request) -> Iterator[str]:
        """Options that cannot be honoured together. Each is refused, never ignored."""
        method, columns = self.method, request.columns
        if method not in self.methods:
            yield f"{self.command} has no --method {method}. It has {', '.join(self.methods)}."
        if self.lambda_ is not None and method is not Method.PPI:
            yield "--lambda replaces the coefficient of --method ppi, so it needs that method."
        if request.statement.sequential and method is Method.FINITE_SAMPLE:
            yield "--sequential is approximate, so --method finite-sample could not keep its guarantee."
        if method.is_published and not self.has_hints(columns):
            yield f"--method {method} needs a prediction. Name its column with -p."
        if columns.survey_strata and self.finite_population:
            yield (
                "--survey-strata says that the rows are a sample, and --finite-population that they are "
                "everyone. To correct a sample for its share of each stratum, use --strata with --label-prob "
                "or --count."
            )
        if columns.label in columns.categorical and not self.allowed().classes:
            yield f"--categorical names '{columns.label}', which is not a covariate. Add it to -x."
        if request.statement.total and request.inputs.drop_missing:
            yield "--drop-missing would shrink --total by the rows it leaves out. Fill in the missing values."
        for flag, is_given in self._against_sampling_by_label(request).items():
            if is_given and self.sampled_by_label:
                yield (
                    f"--sampled-by-label cannot go with {flag}: it estimates shares among the unlabeled "
                    "rows, and takes the labeled ones to be random within each class."
                )
        for flag, is_given in self.needing_auto(columns).items():
            if is_given and method.is_published:
                yield f"--method {method} cannot honour {flag}. Use --method auto."

    def _against_sampling_by_label(self, request: Request) -> dict[str, object]:
        columns = request.columns
        return {
            "--strata": columns.strata,
            "--label-prob": columns.label_prob,
            "--finite-population": self.finite_population,
            "--total": request.statement.total,
            "--bounds": self.bounds,
            "--per": columns.per,
            "-x": columns.covariates,
        }

    def has_hints(self, columns: Columns) -> bool:
        """Whether anything was named that could add to the labels."""
        return bool(columns.predictions[columns.n_assessed :] or columns.predicted)

    def needing_auto(self, columns: Columns) -> dict[str, object]:
        return {
            "several predictions": len(columns.predictions) > 1,
            "--pred-x": columns.predicted,
            "--finite-population": self.finite_population,
            "--sampled-by-label": self.sampled_by_label,
            **dict.fromkeys(columns.design_flags, True),
        }

    def allowed(self) -> Allowed:
        return Allowed(missing_predictions=not self.method.is_published)

    def suited_to(self, data: Dataset) -> Estimand:
        """Once the labeled rows are read, and before the pool is."""
        return self

    def width(self, labeled: Labeled) -> int:
        """How many numbers each row adds to a summary."""
        names = labeled.names
        return 1 + len(names.predictions) + len(numeric_terms(names)) + len(names.level_terms)

    def dense_width(self, labeled: Labeled) -> int:
        """How many of those a labeled row holds as numbers, and not as the code of a level."""
        return self.width(labeled)

    def held_bytes(self, data: Dataset) -> int:
        """A forecast of the peak."""
        rows, width = data.labeled.rows, self.width(data.labeled)
        of_row = (
            limits.ROW_BYTES + limits.TERM_BYTES * width + limits.DENSE_BYTES * self.dense_width(data.labeled)
        )
        of_keys = limits.CLUSTERS_BYTES if rows.cluster is not None or rows.absorbed else 0
        of_strata = limits.PAIR_BYTES * width**2 * rows.strata.size
        return of_row * len(rows) + of_keys + of_strata + limits.ESTIMATE_BYTES * self.n_shown(data)

    @property
    def uses_pool(self) -> bool:
        return True

    @property
    def fixed_lambda(self) -> float | None:
        """For the published methods; None if it is tuned."""
        is_tuned = self.method in (Method.TUNED, Method.FINITE_SAMPLE)
        return None if is_tuned else 1.0 if self.lambda_ is None else self.lambda_

    def family(self, result: Result, estimable: Mask, request: Request) -> Family | None:
        """The intervals that hold together."""
        if not request.statement.simultaneous:
            return None
        family = Family.of_size(estimable.sum(axis=1))
        if result.covariance is not None:
            root = square_root(np.where(estimable[:, None] & estimable[..., None], result.covariance, 0))
            family = Family.of(root.__getitem__, estimable, request.statement.is_two_sided)
        return family if self.has_family_in_group else family.together(request.n_parts, estimable.any(axis=1))

    def printed_order(self, data: Dataset) -> list[int]:
        return list(range(len(self.terms(data.labeled))))

    def term_heading(self, data: Dataset) -> str:
        return self.terms_are

    @property
    def shows_ranks(self) -> bool:
        return self.is_leaderboard

    def n_shown(self, data: Dataset) -> int:
        """The rows of the table, as far as the labeled rows tell."""
        return len(data.cells) * len(self.printed_order(data))

    def answer(self, analysis: Analysis) -> Answer:
        answer, estimates = by_group_and_term(analysis)
        if self.sampled_by_label and analysis.study.n_unlabeled.any():
            answer.notes.append("The shares of the classes are those among the unlabeled rows.")
        answer.notes += notes_on_little_gain(analysis, estimates)
        self.extend(answer, analysis, estimates)
        return answer

    def extend(self, answer: Answer, analysis: Analysis, estimates: Estimates) -> None:  # noqa: B027
        """Add what is particular to the estimand."""

    def why_little_gain(self, analysis: Analysis, cell: int, terms: Ints) -> Iterator[str]:
        """`terms` are those of the cell that gain little."""
        return by_correlation(analysis, cell, terms)


def by_term(values: Mapping[str, float], terms: Sequence[str], flag: str) -> Floats:
    """A value for every term, in the order of the terms."""
    unknown = [name for name in values if name not in terms]
    missing = [term for term in terms if term not in values]
    refuse_if(unknown, f"{flag}: there is no term {listed(unknown)}. The terms are {listed(terms)}.")
    refuse_if(missing, f"{flag} needs a value for every term, and has none for {listed(missing)}.")
    return np.array([values[term] for term in terms])
