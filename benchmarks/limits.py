"""Peak memory at each limit of size, on simulated files: `python -m benchmarks.limits [WORD...]`."""

import json
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.speed import PPI, Cost, Failure, timed
from benchmarks.tables import print_table
from ppi_cli.limits import (
    MAX_CLUSTER_NUMBERS,
    MAX_COMPARED,
    MAX_DOCUMENT_BYTES,
    MAX_DOCUMENT_MARKS,
    MAX_GROUPS,
    MAX_HELD_BYTES,
    MAX_LABELED_ROWS,
    MAX_LEVELS,
    MAX_TERMS,
)

CAP_MEBIBYTES = 4096


class Case(NamedTuple):
    command: str
    # At most: it is lowered until the run is accepted.
    n_labeled: int = MAX_LABELED_ROWS
    n_covariates: int = 0
    # Of the columns a and b, whose pairs take turns.
    levels: tuple[int, int] = 1, 1
    # As many as the labeled rows, if not given.
    n_unlabeled: int = 0


DECILES = ",".join(str(at / 10) for at in range(1, 10))
CASES = {
    "mean, with weights and strata": Case("mean -y y -p f --weight w --strata a", levels=(20, 1)),
    "mean, joined by --id": Case("mean -y y -p f --id id"),
    "mean, a cluster for each row": Case("mean -y y -p f --cluster id", n_unlabeled=MAX_CLUSTER_NUMBERS // 6),
    "mean, 200 classes": Case("mean -y a -p guess --categorical a", 10**6, levels=(MAX_COMPARED, 1)),
    "quantile": Case("quantile -y y -p f"),
    "quantile, 200,000 groups": Case("quantile -y y -p f --by a -q 0.1,0.5,0.9", levels=(MAX_GROUPS, 1)),
    "9 weighted quantiles": Case(f"quantile -y y -p f --weight w -q {DECILES}"),
    "compare, 5 levels, paired": Case("compare -y y -p f --between a --cluster b", levels=(5, 10**7)),
    "compare, 200 levels": Case("compare -y y -p f --between a", 10**6, levels=(MAX_COMPARED, 1)),
    "compare, 20 levels in 10,000 groups": Case("compare -y y -p f --between a --by b", levels=(20, 10_000)),
    "accuracy": Case("accuracy -y yes --of call"),
    "accuracy, 200 classes": Case(
        "accuracy -y a --of guess --categorical a", 10**5, levels=(MAX_COMPARED, 1)
    ),
    "rank, 500 players": Case("rank -y yes -p call --sides a,b", 10**6, levels=(MAX_LEVELS, MAX_LEVELS)),
    "logistic, 10 terms": Case("logistic -y yes -p call", n_covariates=9),
    "ols, 10 terms, ppi++": Case("ols -y y -p f --method ppi++", n_covariates=9),
    "ols, 10 terms, a cluster for each row": Case(
        "ols -y y -p f --cluster id", 3 * 10**6, 9, n_unlabeled=MAX_CLUSTER_NUMBERS // 14
    ),
    "ols, 4 terms, absorbing": Case("ols -y y -p f --absorb a,b", n_covariates=3, levels=(100_000, 30)),
    "ols, 500 levels": Case("ols -y y -p f -x a --categorical a", 10**6, levels=(MAX_LEVELS, 1)),
    "ols, 1,000 terms": Case("ols -y y -p f", 10**5, MAX_TERMS - 1),
    "ols, 5 terms in 200,000 groups": Case("ols -y y -p f --by a", n_covariates=4, levels=(MAX_GROUPS, 1)),
    "ols, 50 terms in 5,000 groups": Case("ols -y y -p f --by a", 10**6, 49, (5_000, 1)),
}


def rows(case: Case, n_rows: int) -> pl.DataFrame:
    rng, place = np.random.default_rng(0), np.arange(n_rows)
    f, a = rng.standard_normal(n_rows), place % case.levels[0]
    y = f + rng.standard_normal(n_rows)
    columns = {
        "id": place,
        "y": y,
        "f": f,
        "yes": y > 0,
        "call": f > 0,
        "w": rng.uniform(1, 2, n_rows),
    }
    columns |= {"a": a, "b": place // case.levels[0] % case.levels[1], "guess": np.where(f > 1, a[::-1], a)}
    return pl.DataFrame(columns | {f"x{at}": rng.standard_normal(n_rows) for at in range(case.n_covariates)})


def at_limit(case: Case, folder: Path) -> tuple[int, Cost]:
    """A refusal says how far over the limit its forecast is."""
    labeled, pool, n_labeled = folder / "labeled.parquet", folder / "pool.parquet", case.n_labeled
    command = [PPI, *case.command.split(), *(f"-xx{at}" for at in range(case.n_covariates)), "--json"]
    while True:
        rows(case, n_labeled).write_parquet(labeled, compression="lz4")
        rows(case, case.n_unlabeled or n_labeled).write_parquet(pool, compression="lz4")
        try:
            (cost,) = timed([*command, f"--labeled={labeled}", f"--unlabeled={pool}"], runs=1)
        except Failure as failure:
            if not (forecast := re.search("about ([0-9.]+) GB", str(failure))):
                raise
            n_labeled = int(0.98 * n_labeled * MAX_HELD_BYTES / 1e9 / float(forecast[1]))
        else:
            return n_labeled, cost


def largest_document(folder: Path) -> tuple[int, Cost]:
    line = json.dumps({"y": 0.123456, "f": 0.654321, "text": "a word " * 9, "scores": {"judge": "C"}})
    n_marks, path = sum(map(line.count, ",{}")) + 1, folder / "rows.json"
    n_rows = min(MAX_DOCUMENT_BYTES // (len(line) + 1), MAX_DOCUMENT_MARKS // n_marks) - 1
    path.write_text(f"[{f'{line},' * (n_rows - 1)}{line.replace('0.1', '0.2')}]")
    return n_rows, timed([PPI, "mean", str(path), "-y", "y"], runs=1)[0]


def measured(words: list[str]) -> Iterator[list[object]]:
    jobs = {name: partial(at_limit, case) for name, case in CASES.items()}
    for name, job in (jobs | {"mean, a JSON document": largest_document}).items():
        if not words or any(word in name for word in words):
            with TemporaryDirectory() as folder:
                n_labeled, cost = job(Path(folder))
            yield [name, f"{n_labeled:,}", cost if cost.mebibytes < CAP_MEBIBYTES else f"{cost}: too much"]


if __name__ == "__main__":
    print_table("At the limits", ["Job", "Labeled rows", "ppi"], measured(sys.argv[1:]))
