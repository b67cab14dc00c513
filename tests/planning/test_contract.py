"""For every estimand that can be planned, the forecast at the pilot's own size is the pilot's interval."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppi_cli.parsing import parsed
from ppi_cli.plan_options import AllocateOptions
from ppi_cli.planning.forecast import forecast_from_pilot
from ppi_cli.planning.pilot import pilot_request, read_pilot
from ppi_cli.reading.files import open_files
from tests.studies import MODELS, YF, study

# The data, the options of the plan, the command that estimates, and its methods.
TARGETS = {
    "mean": ("mean", {}, "mean", "auto ppi ppi++"),
    "share": ("logistic", {}, "mean", "auto ppi ppi++"),
    "counts": ("poisson", {}, "mean", "auto"),
    "ratio": ("poisson", {"per": "size"}, "mean --per size", "auto"),
    "quantile": ("mean", {"quantiles": 0.7}, "quantile -q 0.7", "auto ppi"),
    **{
        model: (model, {"model": model, "covariates": "x"}, f"{model} -x x", "auto ppi ppi++")
        for model in MODELS
    },
}


@pytest.mark.parametrize("n_unlabeled", [0, 150, 1800])
@pytest.mark.parametrize(
    ("target", "method"), [(name, each) for name in TARGETS for each in TARGETS[name][3].split()]
)
def test_the_forecast_at_the_pilots_size_is_its_interval(ppi, save, target, method, n_unlabeled):
    data, options, command, _ = TARGETS[target]
    columns = study(data, n=90, n_unlabeled=n_unlabeled)
    path = save(columns | {"size": np.exp(0.3 * columns["x"])})
    row = ppi.estimates(*command.split(), path, *YF, "--method", method)[-1]
    given = {"label": "y", "pred": "f", "method": method, "label_cost": 1, "unlabeled_cost": 0.1, **options}
    request, planned = pilot_request(parsed(AllocateOptions, given) | {"files": (path,)})
    with open_files(request.inputs, ()) as files:
        forecast = forecast_from_pilot(read_pilot(files, request, planned, None))
    _, lower, upper = forecast.precision(np.array([90.0]), np.array([1.0 * n_unlabeled]), 0.025)
    assert_allclose(
        [*lower, *upper], [row["estimate"] - row["ci_low"], row["ci_high"] - row["estimate"]], rtol=1e-5
    )


def test_mostly_exact_predictions_get_the_planned_width(ppi, save):
    rng = np.random.default_rng(0)
    amount = rng.normal(100, 30, 10_000).round(2)
    path = save({"y": amount, "f": amount + (rng.random(10_000) < 0.01) * rng.normal(0, 5, 10_000)})
    plan = ppi.result(
        "allocate", path, *YF, "--half-width", 0.7, "--label-cost", 1, "--unlabeled-cost", 0.005
    )["plan"]
    found = ppi.result(
        "backtest", path, *YF, "-n", plan["n_labeled"], "--n-unlabeled", plan["n_unlabeled"], "--draws", 40
    )
    assert found["results"][0]["median_width"] / 2 == pytest.approx(0.7, rel=0.12)
