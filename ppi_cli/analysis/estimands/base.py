"""What an estimand is, and what it is given in order to answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ppi_cli.analysis.estimates import Estimates, look_at
from ppi_cli.analysis.gates import Prospect
from ppi_cli.analysis.messages import for_group
from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Floats, Ints, Mask, safe_divide
from ppi_cli.inference.design import Design
from ppi_cli.inference.diagnostics import Diagnostic, listed
from ppi_cli.inference.formula import numeric_terms
from ppi_cli.inference.intervals import Result
from ppi_cli.inference.rows import Labeled, Pool
from ppi_cli.inference.sequential import Look
from ppi_cli.inference.simultaneous import Family, square_root
from ppi_cli.inference.study import Estimator, Fit, Sample, Study, fit, has_no_width
from ppi_cli.reading.cleaning import Allowed
from ppi_cli.reading.dataset import Dataset
from ppi_cli.reading.vocabulary import Key, by_value
from ppi_cli.report import Estimate
from ppi_cli.request import Columns, Inputs, Method, Statement, refuse_if

# Predictions that make labels worth less than this many each get an explanation.
LITTLE_GAIN = 1.15
# A lower one explains by itself why they gain little.
HIGH_CORRELATION = 0.6
# More notes than this would bury the table.
MOST_NOTES = 12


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
class Analysis:
    """A request, its rows, and their fit, in which some cell has an estimate."""

    request: Request
    # As it suits the rows.
    estimand: Estimand
    data: Dataset
    study: Study
    result: Result
    refused: Mask
    diagnostics: tuple[Diagnostic, ...]

    @property
    def look(self) -> Look:
        return look_at(self.study, self.request.statement)

    def group(self, key: Key) -> dict[str, str]:
        return {**self.request.part, **dict(zip(self.data.columns.by, key, strict=False))}


@dataclass
class Answer:
    """What an estimand contributes to the report."""

    title: str
    estimates: list[Estimate]
    details: dict[str, list[Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    prospects: list[Prospect] = field(default_factory=list)
    # What people are shown in place of the estimates, if those are too many.
    standings: list[Estimate] = field(default_factory=list)
    # For the axis of a plot, if the title will not do.
    quantity: str = ""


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
        return False

    def n_shown(self, data: Dataset) -> int:
        """The rows of the table, as far as the labeled rows tell."""
        return len(data.cells) * len(self.printed_order(data))

    def answer(self, analysis: Analysis) -> Answer:
        """A row for each group and term."""
        data, study, result = analysis.data, analysis.study, analysis.result
        statement = analysis.request.statement
        terms, order = self.terms(data.labeled), self.printed_order(data)
        present = np.broadcast_to(result.present, (len(data.cells), len(terms)))
        estimable = present & ~analysis.refused[:, None] & np.isin(np.arange(len(terms)), order)
        estimable &= ~np.asarray(result.withheld)
        is_point = estimable & has_no_width(study, result)
        estimable &= ~is_point
        scale, family = study.population_size[:, None], self.family(result, estimable, analysis.request)
        estimates = Estimates.of(
            result,
            statement,
            study,
            estimable,
            family,
            study.unlabeled_share[:, None],
            scale if statement.total else 1.0,
        )
        groups = [analysis.group(key) for key in data.cells]
        # A level that a group does not have gets no row there.
        rows = {
            key: [own[index] for index in order if shown[index]]
            for key, own, shown in zip(
                data.cells,
                estimates.rows(groups, terms, study.n_labeled[:, None], study.n_unlabeled[:, None]),
                (present | analysis.refused[:, None]).tolist(),
                strict=True,
            )
        }
        for key, size in (unlabeled := data.unlabeled_cells()).items():
            rows[key] = [Estimate(analysis.group(key), terms[index], n_unlabeled=size) for index in order]
        keys = sorted(rows, key=in_order) if unlabeled else data.cells
        answer = Answer(self.title(data.labeled, statement), [row for key in keys for row in rows[key]])
        answer.prospects = estimates.prospects()
        points = {"terms": lambda cell: listed(terms, is_point[cell])}
        answer.diagnostics.append(Diagnostic("no-variance:terms", points, is_point.any(axis=1)))
        if self.sampled_by_label and study.n_unlabeled.any():
            answer.notes.append("The shares of the classes are those among the unlabeled rows.")
        answer.notes += self._explanations(analysis, estimates)
        self.extend(answer, analysis, estimates)
        return answer

    def extend(self, answer: Answer, analysis: Analysis, estimates: Estimates) -> None:  # noqa: B027
        """Add what is particular to the estimand."""

    def why_little_gain(self, analysis: Analysis, cell: int, terms: Ints) -> Iterator[str]:
        """`terms` are those of the cell that gain little."""
        labeled, n_terms = analysis.data.labeled, analysis.result.intervals.estimate.shape[1]
        names = labeled.names
        if (
            len(terms) == n_terms
            and len(names.predictions) == 1
            and not (names.predicted or names.indicators)
        ):
            rows = slice(labeled.cells.starts[cell], labeled.cells.stops[cell])
            y, f = (
                each[rows] - each[rows].mean()
                for each in (labeled.label, analysis.study.labeled.rows.predictions[0])
            )
            correlation = safe_divide(y @ f, np.sqrt(y @ y * (f @ f)))
            if abs(correlation) < HIGH_CORRELATION:
                yield f"their correlation with the label is {correlation:.2f}"
            elif n_terms > 1:
                yield "the covariates already explain much of what they do"
            else:
                yield "the labels are too few to show how rarely they err"

    def _explanations(self, analysis: Analysis, estimates: Estimates) -> Iterator[str]:
        """Why the predictions gain little, where they do. Strata may already hold all that they know."""
        share = analysis.study.unlabeled_share
        little = (estimates.gain < LITTLE_GAIN) & (share > 0)[:, None] & (not analysis.data.columns.strata)
        little &= ~analysis.result.allows_for_pool_tail
        if not self.has_hints(analysis.data.columns):
            return
        cells = np.flatnonzero(np.any(little, axis=1))
        for cell in cells[:MOST_NOTES].tolist():
            few = (
                [f"only {share[cell]:.0%} of the rows are unlabeled"]
                if share[cell] < 1 - 1 / LITTLE_GAIN
                else []
            )
            for reason in few or self.why_little_gain(analysis, cell, np.flatnonzero(little[cell])):
                yield for_group(
                    analysis.group(analysis.data.cells[cell]), f"the predictions add little: {reason}."
                )
        if len(cells) > MOST_NOTES:
            yield f"The predictions add little in {len(cells) - MOST_NOTES:,} more groups."


def in_order(key: Sequence[str]) -> list[Any]:
    return [by_value(value) for value in key]


def by_term(values: Mapping[str, float], terms: Sequence[str], flag: str) -> Floats:
    """A value for every term, in the order of the terms."""
    unknown = [name for name in values if name not in terms]
    missing = [term for term in terms if term not in values]
    refuse_if(unknown, f"{flag}: there is no term {listed(unknown)}. The terms are {listed(terms)}.")
    refuse_if(missing, f"{flag} needs a value for every term, and has none for {listed(missing)}.")
    return np.array([values[term] for term in terms])
