"""Reports to render."""

from ppi_cli.report import Estimate, EstimateReport, Interval

NOTHING = Interval(None, None, None)


def row(center=0.712, margin=0.032, **changes):
    return Estimate(
        group={},
        term="human",
        estimate=center,
        std_error=margin / 2,
        ci_low=center - margin,
        ci_high=center + margin,
        p_value=None,
        lambda_=0.81,
        effective_n=790.4,
        n_labeled=300,
        n_unlabeled=9700,
        labels_only=Interval(center - margin / 2, center - 2 * margin, center + 1.5 * margin),
        predictions_only=center + 2.5 * margin,
    )._replace(**changes)


def null_row(**changes):
    empty = dict.fromkeys(["estimate", "std_error", "ci_low", "ci_high", "lambda_", "effective_n"])
    return row(**empty, n_labeled=0, labels_only=NOTHING, predictions_only=None, **changes)


def report(*rows, **changes):
    fields = {
        "command": "mean",
        "method": "auto",
        "alpha": 0.05,
        "alternative": "two-sided",
        "n_labeled": 300,
        "n_unlabeled": 9700,
        "n_dropped": 0,
        "title": "Mean of human",
        "estimates": rows or (row(),),
    }
    return EstimateReport(**fields | changes)


def regression(**changes):
    rows = (
        row(0.42, 0.11, term="intercept", p_value=1e-9),
        row(1.9, 0.6, term="hedge", p_value=0.004),
        row(1.05, 0.3, term="platform=forum", p_value=0.71),
    )
    return report(*rows, title="Odds ratios of polite", shared_axis=False, null=1.0, ratios=True, **changes)
