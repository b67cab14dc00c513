"""The processes that `ppi` is timed against.

python -m benchmarks.rivals floor FILE COLUMN...
python -m benchmarks.rivals ppi_py COMMAND LABELED UNLABELED LABEL PREDICTION [COVARIATE...]
"""

import sys
from importlib import import_module

import numpy as np
import polars as pl


def _scan(path: str) -> pl.LazyFrame:
    return pl.scan_csv(path) if path.endswith(".csv") else pl.scan_parquet(path)


def floor(path: str, *columns: str) -> None:
    """Import what `ppi` imports, and have Polars sum the columns."""
    for library in ("scipy.special", "rich.console"):
        import_module(library)
    # Typer imports part of itself only once it parses an argument.
    typer = import_module("typer")
    (app := typer.Typer()).command()(lambda path: None)
    app([path], standalone_mode=False)
    print(_scan(path).select(pl.col(*columns).sum()).collect(engine="streaming"))


def ppi_py(
    command: str, labeled_path: str, unlabeled_path: str, label: str, prediction: str, *covariates: str
) -> None:
    library = import_module("ppi_py")
    labeled = _scan(labeled_path).select(label, prediction, *covariates).collect()
    unlabeled = _scan(unlabeled_path).select(prediction, *covariates).collect()
    y, f, f_unlabeled = (
        labeled[label].to_numpy(),
        labeled[prediction].to_numpy(),
        unlabeled[prediction].to_numpy(),
    )
    interval = getattr(library, f"ppi_{command}_ci")
    if not covariates:
        print(interval(y, f, f_unlabeled, *([0.5] if command == "quantile" else []), alpha=0.05))
        return
    x, x_unlabeled = (
        np.column_stack([np.ones(len(rows)), rows.select(covariates).to_numpy()])
        for rows in (labeled, unlabeled)
    )
    print(interval(x, y, f, x_unlabeled, f_unlabeled, alpha=0.05))


if __name__ == "__main__":
    {"floor": floor, "ppi_py": ppi_py}[sys.argv[1]](*sys.argv[2:])
