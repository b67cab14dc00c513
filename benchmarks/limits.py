"""Peak memory at each limit of size, on simulated files: `python -m benchmarks.limits [WORD...]`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.speed import PPI, timed
from benchmarks.tables import print_table
from ppi_cli import limits

# A run that asks for more ends with an error.
CAP_BYTES = 4 * 2**30


class Case(NamedTuple):
    command: str
    n_labeled: int
    # As many as the labeled rows, if not given.
    n_unlabeled: int = 0
    n_covariates: int = 0
    # Of the columns a and b, whose pairs take turns.
    levels: tuple[int, int] = 1, 1


def rows_for(n_terms: int) -> int:
    return min(limits.MAX_DENSE_NUMBERS // (n_terms + limits.ROW_NUMBERS), limits.MAX_LABELED_ROWS)


def clusters_for(n_terms: int) -> int:
    return limits.MAX_CLUSTER_NUMBERS // (n_terms + limits.ROW_NUMBERS)


def cases() -> dict[str, Case]:
    most, groups, compared = limits.MAX_LABELED_ROWS, limits.MAX_GROUPS, limits.MAX_COMPARED
    levels, terms, summary = limits.MAX_LEVELS, limits.MAX_TERMS, limits.MAX_SUMMARY_NUMBERS
    quantiles = ",".join(str(at / 100) for at in range(1, 100))
    return {
        "rows: mean, with weights and strata": Case(
            "mean -y y -p f --weight w --strata a", most, levels=(20, 1)
        ),
        "rows: compare, paired": Case(
            "compare -y y -p f --between a --cluster b", most, levels=(5, most // 5)
        ),
        "rows: mean, joined by --id": Case("mean -y y -p f --id id", most),
        "rows × terms: quantile": Case("quantile -y y -p f", rows_for(6)),
        "rows × terms: 99 weighted quantiles": Case(
            f"quantile -y y -p f --weight w -q {quantiles}", rows_for(303)
        ),
        "rows × terms: accuracy": Case("accuracy -y yes --of call", rows_for(6)),
        "rows × terms: logistic": Case("logistic -y yes -p call", rows_for(13), n_covariates=9),
        "rows × terms: ols, ppi++": Case("ols -y y -p f --method ppi++", rows_for(20), n_covariates=9),
        "rows × terms: ols, absorbing": Case("ols -y y -p f --absorb a,b", rows_for(8), 0, 3, (100_000, 10)),
        "levels": Case(
            "ols -y y -p f -x a --categorical a", limits.MAX_LABELED_NUMBERS // levels, levels=(levels, 1)
        ),
        "players": Case(
            "rank -y yes -p call --sides a,b", limits.MAX_LABELED_NUMBERS // levels, levels=(levels, levels)
        ),
        "terms": Case("ols -y y -p f", rows_for(terms + 3), n_covariates=terms - 1),
        "classes": Case("mean -y a -p guess --categorical a", rows_for(compared + 1), levels=(compared, 1)),
        "classes: accuracy": Case(
            "accuracy -y a --of guess --categorical a", rows_for(3 * compared + 3), levels=(compared, 1)
        ),
        "clusters: mean": Case("mean -y y -p f --cluster id", 2_000, clusters_for(2)),
        "clusters: mean, all labeled": Case("mean -y y -p f --cluster id", clusters_for(2), clusters_for(2)),
        "clusters: ols": Case("ols -y y -p f --cluster id", 2_000, clusters_for(10), n_covariates=9),
        "groups: quantile": Case(
            "quantile -y y -p f --by a -q 0.1,0.3,0.5,0.7,0.9", rows_for(6), levels=(groups, 1)
        ),
        "groups: ols": Case("ols -y y -p f --by a", rows_for(8), n_covariates=4, levels=(groups, 1)),
        "groups × terms²": Case(
            "ols -y y -p f --by a", rows_for(53), n_covariates=49, levels=(summary // 50**2, 1)
        ),
        "groups × compared levels²": Case(
            "compare -y y -p f --between a --by b", 10**6, levels=(compared, min(summary // compared**2, 50))
        ),
    }


def rows(case: Case, n_rows: int, first: int) -> pl.DataFrame:
    rng, place = np.random.default_rng(first), np.arange(n_rows)
    f, a = rng.standard_normal(n_rows), place % case.levels[0]
    y = f + rng.standard_normal(n_rows)
    columns = {
        "id": first + place,
        "y": y,
        "f": f,
        "yes": y > 0,
        "call": f > 0,
        "w": rng.uniform(1, 2, n_rows),
    }
    columns |= {"a": a, "b": place // case.levels[0] % case.levels[1], "guess": np.where(f > 1, a[::-1], a)}
    return pl.DataFrame(columns | {f"x{at}": rng.standard_normal(n_rows) for at in range(case.n_covariates)})


def measured(words: list[str]) -> Iterator[list[object]]:
    with TemporaryDirectory() as folder:
        labeled, pool, document = (str(Path(folder, name)) for name in ("a.parquet", "b.parquet", "c.json"))
        for name, case in cases().items():
            if not words or any(word in name for word in words):
                rows(case, case.n_labeled, 0).write_parquet(labeled, compression="lz4")
                rows(case, case.n_unlabeled or case.n_labeled, 0).write_parquet(pool, compression="lz4")
                model = [f"-xx{at}" for at in range(case.n_covariates)]
                command = [
                    PPI,
                    *case.command.split(),
                    *model,
                    "--labeled",
                    labeled,
                    "--unlabeled",
                    pool,
                    "--json",
                ]
                yield [name, f"{case.n_labeled:,}", *timed(command, runs=1, cap=CAP_BYTES)]
        if not words or "document" in words:
            line = json.dumps({"y": 0.123456, "f": 0.654321, "model": "a name", "scores": {"judge": "C"}})
            n_rows = limits.MAX_DOCUMENT_BYTES // (len(line) + 1) - 1
            Path(document).write_text(f"[{f'{line},' * (n_rows - 1)}{line.replace('0.1', '0.2')}]")
            yield [
                "a JSON document",
                f"{n_rows:,}",
                *timed([PPI, "mean", document, "-y", "y"], runs=1, cap=CAP_BYTES),
            ]


if __name__ == "__main__":
    print_table("At the limits", ["Limit and job", "Labeled rows", "ppi"], measured(sys.argv[1:]))
