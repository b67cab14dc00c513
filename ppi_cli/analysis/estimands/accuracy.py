"""How good a classifier, a map or a judge is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppi_cli.analysis.estimands.answers import Analysis, Answer
from ppi_cli.analysis.estimands.base import Estimand, Request
from ppi_cli.analysis.estimates import Estimates, plain_numbers
from ppi_cli.analysis.messages import for_group
from ppi_cli.inference.accuracy import AccuracyResult, error_estimator, verdict_estimator
from ppi_cli.inference.diagnostics import listed
from ppi_cli.inference.metrics import OF_A_NUMBER, metric_names
from ppi_cli.inference.rows import Kind, Labeled
from ppi_cli.inference.study import Estimator, Sample
from ppi_cli.reading.cleaning import Allowed
from ppi_cli.reading.dataset import Dataset
from ppi_cli.request import Statement, refuse_if


@dataclass(frozen=True, kw_only=True)
class Accuracy(Estimand):
    """Of the first prediction."""

    of: tuple[str, ...] = ()
    metric: tuple[str, ...] = ()

    command = "accuracy"
    has_metrics = True
    terms_are = "metric"

    def estimator(self, sample: Sample) -> Estimator[Any]:
        return (verdict_estimator if _has_verdicts(sample.labeled) else error_estimator)(sample)

    def terms(self, labeled: Labeled) -> list[str]:
        return metric_names(labeled.outcomes[0].classes) if _has_verdicts(labeled) else list(OF_A_NUMBER)

    def title(self, labeled: Labeled, statement: Statement) -> str:
        return f"Accuracy of {', '.join(self.of)} against {labeled.outcomes[0].name}"

    def conflicts(self, request: Request) -> Iterator[str]:
        yield from super().conflicts(request)
        if request.columns.label in request.columns.categorical and request.columns.positive is not None:
            yield f"--categorical {request.columns.label} asks for every class, and --positive for one."

    def allowed(self) -> Allowed:
        return replace(super().allowed(), classes=True)

    def suited_to(self, data: Dataset) -> Estimand:
        labeled, terms = data.labeled, self.terms(data.labeled)
        why = ""
        if not _has_verdicts(labeled):
            why = (
                f" '{_assessed(labeled)}' and '{data.columns.label}' are compared as numbers: they are not "
                f"both 0 or 1. If the numbers are classes, pass --categorical {data.columns.label}."
            )
        refuse_if(self.sampled_by_label and why, f"--sampled-by-label needs verdicts or classes.{why}")
        for name in self.metric:
            refuse_if(
                not any(_is_named(term, name) for term in terms),
                f"--metric: there is no '{name}'. There are {listed(dict.fromkeys(map(_metric, terms)))}"
                f"{f', as in {terms[-1]}' * ('=' in terms[-1])}.{why}",
            )
        return self

    def width(self, labeled: Labeled) -> int:
        return 3 * super().width(labeled)

    def dense_width(self, labeled: Labeled) -> int:
        """The metrics have columns too."""
        return 5 * self.width(labeled) // 2

    def printed_order(self, data: Dataset) -> list[int]:
        terms = self.terms(data.labeled)
        named = (
            at for name in self.metric or terms for at, term in enumerate(terms) if _is_named(term, name)
        )
        return list(dict.fromkeys(named))

    def why_little_gain(self, analysis: Analysis, cell: int, terms: Any) -> Iterator[str]:
        return iter(())

    def extend(self, answer: Answer, analysis: Analysis, estimates: Estimates) -> None:
        result, classes = analysis.result, analysis.data.labeled.outcomes[0].classes
        assert isinstance(result, AccuracyResult)
        answer.details = {"labels_saved": []} | ({} if result.confusion is None else {"confusion": []})
        for cell, group in analysis.estimated():
            saving = plain_numbers(result.saving[cell])
            answer.details["labels_saved"].append({"group": group, "share": saving})
            if analysis.request.part and saving is not None:
                sentence = f"as a prediction it would save up to {100 * saving:.0f} of every 100 labels."
                answer.notes.append(for_group(group, sentence))
            if result.confusion is not None:
                matrix = plain_numbers(result.confusion[cell])
                answer.details["confusion"].append(
                    {"group": group, "classes": [*(classes or "01")], "matrix": matrix}
                )
        has_both = any(row.term.startswith(("precision", "recall")) for row in answer.estimates)
        if classes and has_both and _assessed(analysis.data.labeled) == self.of[-1]:
            answer.notes.append("For a map, precision is user's accuracy, and recall is producer's accuracy.")


def _has_verdicts(labeled: Labeled) -> bool:
    if labeled.outcomes[0].kind is Kind.CLASSES:
        return True
    return bool(np.isin([labeled.label, labeled.rows.predictions[0]], (0, 1)).all())


def _assessed(labeled: Labeled) -> str:
    names = labeled.names
    return names.predicted_classes[0].name if labeled.outcomes[0].classes else names.predictions[0]


def _metric(term: str) -> str:
    return term.partition("=")[0]


def _is_named(term: str, name: str) -> bool:
    return name == term or name.lower() == _metric(term)
