"""Coverage and width of the default intervals on simulated data: `make coverage`.

Prints a summary as Markdown, and writes the figures of every setting and method to a CSV file.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, fields
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import claims, screening
from benchmarks.settings import settings
from benchmarks.studies import OF_SHEETS, Outcome, Setting, generator, measure
from benchmarks.tables import print_table

LEAST_COVERAGE, MOST_COVERAGE, MOST_FALSE_PASSES, LEAST_AT_99 = 0.93, 0.99, 0.065, 0.975
# The ways in which a setting can miss a target.
MISSES = {
    f"Covers under {LEAST_COVERAGE:.0%}": lambda found: found.coverage < LEAST_COVERAGE,
    f"False passes over {MOST_FALSE_PASSES:.1%} on a side": lambda found: (
        max(found.false_passes_under, found.false_passes_over) > MOST_FALSE_PASSES
    ),
    f"Covers over {MOST_COVERAGE:.0%}": lambda found: found.coverage > MOST_COVERAGE,
    f"At 99%, covers under {LEAST_AT_99:.1%}": lambda found: found.coverage_at_99 < LEAST_AT_99,
}
METHODS = {"auto": "Default", "published": "Published", "labels": "Labels alone"}
# By title: the header of a table, and what measures its rows.
CLAIMS = {
    "Samples that differ: false alarms": (
        ["Honest sample", "Runs", "Refused", "Warned"],
        screening.false_alarms,
    ),
    f"Samples that differ: power, when {screening.POOL_PASS_RATE:.0%} of the pool passes": (
        ["Labels", "Labeled rows that pass", "Refused", "Refused or warned"],
        screening.power,
    ),
    "Other promises": (["Measured", "Result"], claims.promises),
}
# A setting holds functions, which cannot be sent to another process, so it is sent by name.
SETTINGS = {setting.name: setting for setting in settings()}

Results = list[tuple[Setting, dict[str, Outcome]]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        help="only the settings with all of these in their name, kind or tag (hard, well-behaved); "
        "`claims` selects the other tables, as do words of their titles",
    )
    parser.add_argument("--studies", type=int, default=2_000, help=f"sheets get {OF_SHEETS} times as many")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("build/coverage.csv"))
    arguments = parser.parse_args()

    def is_chosen(text: str) -> bool:
        return all(word.lower() in text.lower() for word in arguments.words)

    names = [name for name, each in SETTINGS.items() if is_chosen(f"{name} {each.kind} {each.tag}")]
    titles = [title for title in CLAIMS if is_chosen(f"claims {title}")]
    if not names and not titles:
        parser.error("nothing has all of those words")
    with ProcessPoolExecutor(arguments.processes) as workers:
        tables = workers.map(partial(_measure_claim, arguments.studies, arguments.seed), titles)
        measured = workers.map(partial(_measure_setting, arguments.studies, arguments.seed), names)
        if results := [(SETTINGS[name], found) for name, found in zip(names, measured, strict=True)]:
            _write_details(results, arguments.output)
            _print_headline(results)
            _print_kinds(results)
            _print_misses(results)
        for title, rows in zip(titles, tables, strict=True):
            print_table(title, CLAIMS[title][0], rows)


def _measure_setting(n_studies: int, seed: int, name: str) -> dict[str, Outcome]:
    return measure(SETTINGS[name], n_studies, seed)


def _measure_claim(n_studies: int, seed: int, title: str) -> list[Sequence[str]]:
    return list(CLAIMS[title][1](n_studies, generator(title, seed)))


def _write_details(results: Results, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["setting", "kind", "tag", "method", *(field.name for field in fields(Outcome))])
        for setting, methods in results:
            for method, found in methods.items():
                writer.writerow([setting.name, setting.kind, setting.tag, method, *astuple(found)])


def _print_headline(results: Results) -> None:
    rows = []
    for method, name in METHODS.items():
        if found := [methods[method] for _, methods in results if method in methods]:
            rows.append([name, len(found), *(sum(map(misses, found)) for misses in MISSES.values())])
    print_table(
        "All settings: 95% intervals, and one-sided gates at alpha 0.05",
        ["Method", "Settings", *MISSES],
        rows,
    )


def _print_kinds(results: Results) -> None:
    kinds = defaultdict(list)
    for setting, methods in sorted(results, key=lambda result: result[0].is_hard):
        kinds[setting.kind, setting.tag].append(methods)

    def spread(cells: list[dict[str, Outcome]], method: str) -> str:
        rates = [cell[method].coverage for cell in cells if method in cell]
        return f"{median(rates):.1%} ({min(rates):.1%})" if rates else ""

    def width(cells: list[dict[str, Outcome]], other: str) -> str:
        ratios = [
            cell["auto"].median_width / cell[other].median_width
            for cell in cells
            if other in cell
            and cell[other].coverage >= LEAST_COVERAGE
            and 0 < cell[other].median_width < np.inf
        ]
        return f"{median(ratios):.2f}" if ratios else ""

    rows = []
    for (kind, tag), cells in kinds.items():
        passes = max(max(cell["auto"].false_passes_under, cell["auto"].false_passes_over) for cell in cells)
        coverages = [spread(cells, each) for each in METHODS]
        widths = [width(cells, "published"), width(cells, "labels")]
        rows.append([kind, tag, len(cells), *coverages, f"{passes:.1%}", *widths])
    print_table(
        "By kind: median (lowest) coverage, and the median ratio of widths where the other method covers",
        [
            "Kind",
            "Data",
            "Settings",
            *METHODS.values(),
            "Most false passes",
            "Width / published",
            "Width / labels alone",
        ],
        rows,
    )


def _print_misses(results: Results) -> None:
    rows = []
    for setting, methods in sorted(results, key=lambda result: result[1]["auto"].coverage):
        found = methods["auto"]
        if any(misses(found) for misses in MISSES.values()):
            rates = (
                found.coverage,
                found.false_passes_under,
                found.false_passes_over,
                found.coverage_at_99,
                found.refused,
            )
            rows.append(
                [
                    setting.name,
                    f"{found.studies:,}",
                    *("" if np.isnan(rate) else f"{rate:.1%}" for rate in rates),
                ]
            )
    gates = "False passes, `--fail-under`", "False passes, `--fail-over`"
    print_table(
        "Every setting in which the default misses a target",
        ["Setting", "Studies", "Covers", *gates, "Covers at 99%", "Refused"],
        rows,
    )


if __name__ == "__main__":
    main()
