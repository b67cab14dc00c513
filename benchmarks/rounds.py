"""The loop of labeling in rounds, through the public functions, on a table whose labels are all known.

`python -m benchmarks.rounds TABLE LABEL PREDICTION` measures what the default sheet gains over a uniform one,
and how many labels a gate takes to pass.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import polars as pl

import ppi_cli
from benchmarks.tables import print_table
from ppi_cli.report import Estimate

Rng = np.random.Generator
COLUMNS = {"label": "y", "pred": "f", "id": "id"}
POOL_ROWS, PILOT_ROWS, LOOKS = 10_000, 200, 10
# A sequential study needs about this many times a fixed one's labels for the same power.
PLANNED = 1.7


@dataclass(frozen=True)
class Labeler:
    """Stands in for whoever fills in the sheets."""

    table: pl.DataFrame
    pool: pl.DataFrame

    @classmethod
    def of(cls, table: pl.DataFrame) -> Labeler:
        return cls(table, table.drop("y").with_row_index("id"))

    def filled(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(y=self.table["y"].gather(rows["id"].cast(int)))

    def rounds(self, sizes: Sequence[int], seed: int, **options: Any) -> Iterator[list[pl.DataFrame]]:
        """All the sheets so far, after each round."""
        sheets: list[pl.DataFrame] = []
        for n in sizes:
            sheet = ppi_cli.sample(self.pool, *sheets, n=n, seed=seed, **COLUMNS, **options)
            sheets.append(self.filled(sheet.to_polars()))
            yield sheets

    def estimate(self, sheets: list[pl.DataFrame], **options: Any) -> Estimate:
        try:
            return ppi_cli.mean(*sheets, self.pool, **COLUMNS, **options).estimates[0]
        except ppi_cli.NotEstimableError:
            return Estimate({}, "y")


def _resampled(table: pl.DataFrame, rng: Rng) -> Labeler:
    return Labeler.of(table[rng.integers(len(table), size=POOL_ROWS)])


def widths(table: pl.DataFrame, n: int, has_pilot: bool, n_studies: int, rng: Rng) -> list[str]:
    """The pilot is other rows, and is not part of the estimate."""
    found, truth = [], table["y"].mean()
    for seed in range(n_studies):
        labeler, pilot = _resampled(table, rng), table[rng.integers(len(table), size=PILOT_ROWS)]
        schemes = {"pilot": pilot if has_pilot else None}, {"scheme": "uniform"}
        rows = (labeler.estimate(next(labeler.rounds([n], seed, **each))) for each in schemes)
        found.append([(row.ci_low, row.ci_high) for row in rows])
    low, high = np.array(found, dtype=float).T
    default, uniform = np.nanmean(high - low, axis=1)
    covers = np.mean((low <= truth) & (truth <= high), axis=1)
    return [
        str(n),
        "yes" if has_pilot else "no",
        f"{default / uniform:.3f}",
        *(f"{each:.1%}" for each in covers),
    ]


def labels_to_pass(table: pl.DataFrame, narrow: float, n_studies: int, rng: Rng) -> Iterator[list[str]]:
    gate = {"label": "y", "pred": "f", "alternative": "greater"}
    market = {"label_cost": 1, "unlabeled_cost": 0, "pool_size": POOL_ROWS}
    fixed = ppi_cli.allocate(table, method="ppi++", power=0.8, effect=narrow, **gate, **market).plan.n_labeled
    batch = ceil(PLANNED * fixed / LOOKS)
    for margin in (2 * narrow, narrow):
        bar, used = table["y"].mean() - margin, []
        for seed in range(n_studies):
            labeler = _resampled(table, rng)
            looks = (
                labeler.estimate(sheets, alternative="greater", sequential=LOOKS * batch)
                for sheets in labeler.rounds([batch] * LOOKS, seed)
            )
            used.append(next((row.n_labeled for row in looks if (row.ci_low or -np.inf) >= bar), np.inf))
        mean, passed = np.minimum(used, LOOKS * batch).mean(), np.isfinite(used).mean()
        yield [
            f"{margin:g}",
            str(fixed),
            f"{LOOKS} × {batch}",
            f"{mean:.0f}",
            f"{mean / fixed:.2f}",
            f"{passed:.0%}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("table", "label", "prediction"):
        parser.add_argument(name)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument(
        "--margin", type=float, help="the narrow one of a gate; without it, widths are measured"
    )
    given, rng = parser.parse_args(), np.random.default_rng(0)
    table = pl.read_parquet(given.table).select(y=given.label, f=given.prediction).cast(pl.Float64)
    warnings.simplefilter("ignore", ppi_cli.PpiWarning)
    if given.margin:
        header = ["Margin", "Fixed study", "Rounds", "Mean labels used", "Of the fixed study", "Passed"]
        print_table(
            "Labels until a gate passes",
            header,
            list(labels_to_pass(table, given.margin, given.studies, rng)),
        )
    else:
        rows = [
            widths(table, n, has_pilot, given.studies, rng) for has_pilot in (False, True) for n in (100, 300)
        ]
        print_table(
            "The default sheet", ["Labels", "Pilot", "Width / uniform", "Covers", "Uniform covers"], rows
        )


if __name__ == "__main__":
    main()
