"""The one number that a plan or a backtest is about, estimated once from the user's rows."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ppi_cli.analysis.estimators import LABEL_RANGES, estimate, term_names
from ppi_cli.analysis.notices import notices, refusal, refuse_from_tally
from ppi_cli.analysis.run import open_study
from ppi_cli.errors import InputError
from ppi_cli.inference.findings import NothingEstimable, listed
from ppi_cli.inference.study import Study
from ppi_cli.reading.checks import Allowed
from ppi_cli.reading.dataset import Dataset, Files, load
from ppi_cli.report import Notice
from ppi_cli.request import REGRESSIONS, Columns, Method, Question


@dataclass(frozen=True)
class Subject:
    data: Dataset
    study: Study
    question: Question
    term: str
    # The term's position among the kernel's.
    index: int
    warnings: tuple[Notice, ...]

    @property
    def description(self) -> str:
        command, label = self.question.command, self.data.columns.label
        if command in REGRESSIONS:
            return f"the coefficient of {self.term} in the {command} regression of {label}"
        return f"the {self.term} quantile of {label}" if command == "quantile" else f"the mean of {label}"


def read_subject(files: Files, columns: Columns, question: Question, term: str | None) -> Subject:
    """Rows that the estimating command would refuse are refused here, in the same words."""
    allowed = Allowed(LABEL_RANGES.get(question.command))
    data = load(files, columns, allowed, folds_again=question.command != "mean")
    if data.columns.cluster:
        raise InputError(
            f"The sample sheet records clusters ('{data.columns.cluster}'), and this command takes rows "
            "to be independent. Give it one row for each cluster, such as the cluster's means."
        )
    default = replace(question, method=Method.AUTO)
    study, terms = open_study(data, default), term_names(data.labeled, question, columns.label)
    index = _chosen(terms, term, question)
    with np.errstate(all="ignore"), suppress(NothingEstimable):
        estimate(study, default)
    refuse_from_tally(data, study.findings)
    if study.findings.refused.all():
        raise refusal(data, study.findings)
    return Subject(data, study, question, terms[index], index, tuple(notices(data, columns, study.findings)))


def _chosen(terms: list[str], term: str | None, question: Question) -> int:
    if term is None:
        slopes = terms[question.intercept :] if question.command in REGRESSIONS else terms
        if len(slopes) > 1:
            raise InputError(f"Choose one coefficient with --term. The terms are {listed(terms)}.")
        return len(terms) - 1
    if term not in terms:
        raise InputError(f"--term: there is no term '{term}'. The terms are {listed(terms)}.")
    return terms.index(term)
