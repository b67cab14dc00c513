"""Whole processes timed side by side on simulated files: `make bench`.

Each figure is the median of a few runs, taken in turn with its rivals'. Memory is the peak resident size.
"""

import argparse
import compileall
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.files import COVARIATES, FOLDER, LABELS, N_LABELED, battles, copies, keyed, table, wide
from benchmarks.tables import print_table

PPI = str(Path(sys.executable).with_name("ppi"))
RIVALS = [sys.executable, "-m", "benchmarks.rivals"]
PEERS = ["build/peers/bin/python", *RIVALS[1:]]
# A run that takes this long varies too little to be worth repeating.
RUNS, LONG_SECONDS = 3, 8
PEERS_FOR_A_MEAN = "truescore", "fewhumans", "glide", "ppi_py"
OUTCOMES = {"logistic": "y_binary", "poisson": "y_count"}
# A child's peak memory starts from its parent's, so a small process does the measuring.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Failure(SystemExit):
    """A run that did not end well."""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def timed(*commands: list[str], runs: int = RUNS) -> list[Cost]:
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(runs):
        for command, own in zip(commands, costs, strict=True):
            if not own or own[0].seconds < LONG_SECONDS:
                done = subprocess.run(
                    [sys.executable, "-c", STOPWATCH, *command], capture_output=True, text=True
                )
                if done.returncode:
                    raise Failure(f"{' '.join(command)}\n{done.stderr}")
                seconds, peak = map(float, done.stdout.split())
                own.append(Cost(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)))
    return [Cost(median(run.seconds for run in own), max(run.mebibytes for run in own)) for own in costs]


def columns(command: str) -> tuple[str, str, list[str]]:
    label = OUTCOMES.get(command, "y")
    return label, LABELS[label], COVARIATES if command in ("ols", *OUTCOMES) else []


def ppi(command: str, *arguments: str, covariates: list[str] | None = None) -> list[str]:
    label, prediction, usual = columns(command)
    model = ["-x", ",".join(covariates or usual)] if usual else []
    return [PPI, command, *arguments, "-y", label, "-p", prediction, *model]


def levels(parts: int) -> str:
    return ",".join(str(at / parts) for at in range(1, parts))


def pool(power: int, suffix: str) -> str:
    return table(f"pool-1e{power}.{suffix}", 10**power)


def gold() -> str:
    return table("labeled.csv", N_LABELED, labeled=1)


def against_rivals(with_peers: bool, words: list[str]) -> Iterator[list[object]]:
    means = [("mean", 4, "csv"), ("mean", 7, "parquet"), ("mean", 7, "csv"), ("mean", 6, "jsonl")]
    for command, power, suffix in means + [(each, 7, "parquet") for each in ("quantile", "ols", *OUTCOMES)]:
        label, prediction, covariates = columns(command)
        files = gold(), pool(power, suffix)
        # ppi_py's quantile takes 8 GB at 10⁵ rows, and grows with them.
        peers = {"mean": PEERS_FOR_A_MEAN, "quantile": ()}.get(command, ("ppi_py",)) * with_peers
        peers *= not words or command in words
        rivals = {name: [*PEERS, name, command, *files, label, prediction, *covariates] for name in peers}
        # One run of each shows which is the fastest.
        name = (
            min(rivals, key=lambda name: timed(rivals[name], runs=1)) if peers[1:] else next(iter(peers), "")
        )
        ours, floor, *peer = timed(
            ppi(command, *files),
            [*RIVALS, "floor", files[1], prediction, *covariates],
            *[rivals[name]] if name else [],
        )
        against_peer = [f"{name}: {peer[0]}", f"{peer[0].seconds / ours.seconds:.1f}x"] if peer else ["", ""]
        yield [
            f"{command}, 1e{power} {suffix} rows",
            ours,
            *against_peer,
            f"{ours.seconds / floor.seconds:.1f}x",
        ]
    sparse = table("sparse.csv", 10**7, labeled=N_LABELED / 10**7)
    ours, floor = timed(ppi("mean", sparse), [*RIVALS, "floor", sparse, "y", "f"])
    yield ["mean, 1e7 csv rows with their labels", ours, "", "", f"{ours.seconds / floor.seconds:.1f}x"]


def scale() -> Iterator[list[object]]:
    """Ten shards, which are copies of one file."""
    for suffix in ("parquet", "csv"):
        for command in ("mean", "quantile", "logistic"):
            smaller, larger = timed(
                ppi(command, gold(), pool(7, suffix)),
                ppi(command, gold(), copies(pool(7, suffix), 10)),
                runs=1,
            )
            yield [f"{command}, {suffix}", smaller, larger, f"{larger.seconds / smaller.seconds:.1f}x"]


def breadth(words: list[str]) -> Iterator[list[object]]:
    big, rows = 10**7, table("keyed.parquet", 10**7, keyed)
    few, some, many = (
        table(
            f"keyed-{size}.parquet", size, lambda rng, start, size: keyed(rng, big + start, size), labeled=1
        )
        for size in (N_LABELED, 5_000, 100_000)
    )
    parquet, text = pool(7, "parquet"), pool(7, "csv")
    sparse = table("sparse.parquet", big, labeled=N_LABELED / big)
    sheet = table("sheet.csv", N_LABELED, keyed, labeled=1, keep=["id", "y"])
    wide_files = (
        table("wide-labeled.parquet", N_LABELED, wide(197), labeled=1),
        table("wide.parquet", 10**6, wide(197)),
    )
    plain = {command: ppi(command, few, rows) for command in ("mean", "quantile", "ols")}
    plain_csv, million_csv = ppi("mean", gold(), text), ppi("mean", gold(), pool(6, "csv"))
    designed = "--weight", "weight", "--strata", "stratum"
    jobs = {
        "mean, sparse labels in one Parquet file": (ppi("mean", sparse), plain["mean"]),
        "ols, sparse labels in one Parquet file": (ppi("ols", sparse), plain["ols"]),
        "mean, --where and --with": (
            ppi("mean", few, rows, "--where", "f < 9", "--with", "f=2 * f"),
            plain["mean"],
        ),
        "mean, three labels in one CSV": (
            [
                PPI,
                "mean",
                table("sparse.csv", big, labeled=N_LABELED / big),
                "-y",
                ",".join(LABELS),
                "-p",
                ",".join(LABELS.values()),
            ],
            ppi("mean", table("sparse.csv", big, labeled=N_LABELED / big)),
        ),
        "mean, a survey of 20 strata": (
            ppi("mean", few, rows, "--survey-strata", "stratum", "--weight", "weight", "--cluster", "system"),
            plain["mean"],
        ),
        "mean, a sequential gate": (
            ppi("mean", few, rows, "--sequential", "5000", "--fail-under", "-1"),
            plain["mean"],
        ),
        "accuracy": (
            [PPI, "accuracy", few, rows, "-y", "y_binary", "--with", "call=f > 0", "--of", "call"],
            plain["mean"],
        ),
        "99 quantiles with weights": (
            ppi(
                "quantile",
                few,
                rows,
                "--weight",
                "weight",
                "-q",
                levels(100),
            ),
            plain["quantile"],
        ),
        "rank, 200 players, 1e6 battles, 20,000 labeled": (
            ppi("rank", table("battles.parquet", 10**6, battles, labeled=0.02), "--sides", "a,b"),
            plain["mean"],
        ),
        "ols, an interaction with 5 levels": (
            ppi("ols", few, rows, covariates=[*COVARIATES, "x0*system"]),
            plain["ols"],
        ),
        "ols, absorbing 10,000 and 20 levels": (
            ppi("ols", few, rows, "--absorb", "group,stratum"),
            plain["ols"],
        ),
        "ols, 500 levels, 100,000 labeled rows": (
            ppi(
                "ols",
                many,
                rows,
                "--with",
                "code=id % 500",
                "--categorical",
                "code",
                covariates=["x0", "code"],
            ),
            plain["ols"],
        ),
        "logistic, margins": (ppi("logistic", few, rows, "--margins"), ppi("logistic", few, rows)),
        "logistic, ppi++": (ppi("logistic", few, rows, "--method", "ppi++"), ppi("logistic", few, rows)),
        "poisson, an exposure": (ppi("poisson", few, rows, "--per", "weight"), ppi("poisson", few, rows)),
        "backtest, logistic": (
            [
                PPI,
                "backtest",
                gold(),
                "-y",
                "y_binary",
                "-p",
                "f_binary",
                "--model",
                "logistic",
                "-x",
                "x0,x1",
                "--term",
                "x0",
            ],
            ppi("backtest", gold()),
        ),
        "999 quantiles with weights": (
            ppi("quantile", few, rows, "--weight", "weight", "-q", levels(1000)),
            plain["quantile"],
        ),
        "mean, 10,000 groups": (ppi("mean", many, rows, "--by", "group"), plain["mean"]),
        "quantile, 10,000 groups": (ppi("quantile", many, rows, "--by", "group"), plain["quantile"]),
        "ols, 5 groups": (ppi("ols", few, rows, "--by", "system"), plain["ols"]),
        "mean, a million clusters": (ppi("mean", few, rows, "--cluster", "cluster"), plain["mean"]),
        "ols, a million clusters": (ppi("ols", few, rows, "--cluster", "cluster"), plain["ols"]),
        **{
            f"{command}, weights and strata": (ppi(command, few, rows, *designed), plain[command])
            for command in plain
        },
        "ols, 100 terms, 1e6 rows": (
            ppi("ols", *wide_files, covariates=[f"x{index}" for index in range(99)]),
            ppi("ols", *wide_files),
        ),
        "ols, a covariate with 200 levels, 5,000 labeled rows": (
            ppi("ols", some, rows, covariates=[*COVARIATES, "level"]),
            plain["ols"],
        ),
        **{
            f"{command}, 100,000 labeled rows": (ppi(command, many, rows), plain[command])
            for command in plain
        },
        "mean, 1,000 shards": (ppi("mean", gold(), table("shards", big)), ppi("mean", gold(), parquet)),
        "mean, 200 columns, 1e6 Parquet rows": (
            ppi("mean", *wide_files),
            ppi("mean", gold(), pool(6, "parquet")),
        ),
        "mean, 1e6 gzip rows": (ppi("mean", gold(), pool(6, "csv.gz")), million_csv),
        "mean, standard input": (
            ["sh", "-c", f'cat {text} | "$@"', "sh", *ppi("mean", gold(), "-")],
            plain_csv,
        ),
        "mean, joined by --id": (ppi("mean", sheet, rows, "--id", "id"), plain["mean"]),
        "compare, 5 systems": (ppi("compare", few, rows, "--between", "system"), plain["mean"]),
        "sample, targeted": (
            [PPI, "sample", parquet, "-p", "f_binary", "-n", "500", "-o", str(FOLDER / "drawn.csv")],
            plain["mean"],
        ),
        "backtest, 1,000 draws": (ppi("backtest", gold(), "-n", "100"), plain["mean"]),
    }
    cost = cache(lambda command: timed(list(command))[0])
    for name, commands in jobs.items():
        if not words or any(word in name for word in words):
            ours, counterpart = (cost(tuple(command)) for command in commands)
            yield [name, ours, f"{ours.seconds / counterpart.seconds:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part",
        nargs="?",
        default="rivals",
        choices=["rivals", "floor", "breadth", "scale"],
        help="floor is rivals without the peers",
    )
    parser.add_argument(
        "words", nargs="*", help="breadth: only jobs with any of these; rivals: peers only for these commands"
    )
    arguments = parser.parse_args()
    # An installed package has its bytecode compiled; a checkout may not.
    compileall.compile_dir("ppi_cli", quiet=1)
    if arguments.part in ("rivals", "floor"):
        header = ["Job", "ppi", "Fastest peer", "Faster than it", "Of the bare read"]
        print_table(
            "Against the fastest peer and the bare read",
            header,
            against_rivals(arguments.part != "floor", arguments.words),
        )
    if arguments.part == "breadth":
        print_table("Everything else", ["Job", "ppi", "Of the plain job"], breadth(arguments.words))
    if arguments.part == "scale":
        print_table("Scale", ["Job", "1e7 rows", "1e8 rows", "Growth"], scale())


if __name__ == "__main__":
    main()
