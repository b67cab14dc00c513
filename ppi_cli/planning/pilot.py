"""The one number that a plan or a backtest is about, estimated once from the user's rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppi_cli.analysis.estimands import request_for
from ppi_cli.analysis.estimands.answers import Analysis
from ppi_cli.analysis.estimands.base import Estimand, Request
from ppi_cli.analysis.estimands.comparison import Comparison
from ppi_cli.analysis.estimands.means import Mean
from ppi_cli.analysis.estimands.quantiles import Quantiles
from ppi_cli.analysis.notices import refusal
from ppi_cli.analysis.run import analyse
from ppi_cli.inference.design import Units
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.rows import Kind
from ppi_cli.reading.files import Files
from ppi_cli.request import Method, Model, refuse_if

REGRESSION_FLAGS = {
    "covariates": "-x",
    "categorical": "--categorical",
    "reference": "--reference",
    "no_intercept": "--no-intercept",
}


@dataclass(frozen=True)
class Pilot:
    # By the default method.
    analysis: Analysis
    # With the method of the planned study.
    estimand: Estimand
    term: str
    # The term's position among the kernel's.
    index: int

    @property
    def description(self) -> str:
        return self.estimand.described(self.analysis.data.labeled, self.term)

    @property
    def is_weighted(self) -> bool:
        study = self.analysis.study
        chances = study.inclusion.probability
        is_unequal = np.any(study.cells.max(chances) > study.cells.min(chances))
        return bool(is_unequal or study.by_cell.n_rows > study.by_cell.size)

    @cached_property
    def units(self) -> Units:
        """Those that a study labels whole, whatever levels their rows are of."""
        rows = self.analysis.data.labeled.rows
        return Units.of(np.zeros(len(rows), dtype=int), 1, rows.cluster)

    @property
    def rows_per_unit(self) -> float:
        return self.units.runs.n_rows / self.units.runs.size


def pilot_request(options: Mapping[str, Any]) -> tuple[Request, Estimand]:
    """The request to fit the pilot, and the estimand of the planned study, which draws uniformly."""
    refuse_if(
        "label" not in options or len(options.get("pred", ())) != 1,
        "Name the label with -y, and one prediction of it with -p.",
    )
    has_ratio = "per" in options and options.get("model") != Model.POISSON
    refuse_if(
        len(options.keys() & {"quantiles", "model", "between"}) + has_ratio > 1,
        "-q asks for a quantile, --model for a coefficient, --per for a ratio and --between for a difference."
        " Give one of them.",
    )
    refuse_if("baseline" in options and "between" not in options, "--baseline is a level of --between.")
    refuse_if(
        "term" in options and not options.keys() & {"model", "between"},
        "--term chooses a coefficient or a difference. Add --model or --between.",
    )
    refuse_if(
        len(options.get("quantiles", ())) > 1, "-q takes one level here. Run the command once for each."
    )
    for key, flag in REGRESSION_FLAGS.items():
        refuse_if(
            options.get(key) and "model" not in options,
            f"{flag} describes a regression. Add --model ols, logistic or poisson.",
        )
    kind = Comparison if "between" in options else Quantiles if "quantiles" in options else Mean
    command = options.get("model", kind.command)
    planned = request_for(command, {**options, "label_prob": None, "strata": ()}).estimand
    return request_for(command, {**options, "method": Method.AUTO}), planned


def read_pilot(files: Files, request: Request, planned: Estimand, term: str | None) -> Pilot:
    """Rows that the estimating command would refuse are refused here, in the same words."""
    analysis = analyse(files, request)
    data, terms = analysis.data, analysis.estimand.terms(analysis.data.labeled)
    refuse_if(
        data.columns.cluster and planned.method.is_published,
        f"The sample sheet records clusters ('{data.columns.cluster}'), which only --method auto can honour.",
    )
    if analysis.refused.any() or data.unlabeled_cells():
        raise refusal(request, data, analysis.diagnostics)
    refuse_if(
        data.labeled.outcomes[0].kind is Kind.CLASSES,
        f"'{data.columns.label}' holds words. If there are two, name the one that counts as 1 with "
        f"--positive.",
    )
    refuse_if(
        data.tally.n_missing_predictions and planned.method is not Method.AUTO,
        "Some predictions are missing, and only --method auto can keep those rows.",
    )
    refuse_if(
        data.labeled.names.indicators and planned.method.is_published,
        f"'{data.columns.predictions[0]}' holds words, which only --method auto can use.",
    )
    if term is None:
        refuse_if(
            len(set(terms) - {"intercept"}) > 1, f"Choose one with --term. The terms are {listed(terms)}."
        )
        term = terms[-1]
    refuse_if(term not in terms, f"--term: there is no term '{term}'. The terms are {listed(terms)}.")
    return Pilot(analysis, analysis.estimand if data.columns.between else planned, term, terms.index(term))
