"""Labels that came in several rounds, or on part of a sheet, as one inclusion probability for each row.

Round r draws the share p of the rows that are left, with chances π that depend on earlier labels only, and
the share q of its sheet is labeled. Later rounds see a row only if this one passed it over, with chance
1 − π. If they stand for M′ times the rows that they see, and with this round for M times those that it
sees, then its labels must make up the difference. So a row has the weight

    (M − M′·(1 − π)) / (q·π·M₁),

where M₁ is the M of the first round. Any M gives an unbiased estimate. With M = q·p + (1 − p)·M′, the share
of rows that get a label, uniform rounds have the equal weights of one sample of their size.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
import polars as pl

from ppi_cli.errors import NotEstimableError
from ppi_cli.inference.diagnostics import Diagnostic
from ppi_cli.reading.formats import Source, canonical, read
from ppi_cli.reading.roles import PROBABILITY, ROUND, SHEET, Layout, is_sheet
from ppi_cli.request import refuse_if

# Labels on no sheet come first, and then any sheet that has no number.
PILOT, UNNUMBERED = 0.0, 0.5
# Files of one number whose rows stand for more than this many pools are draws of their own.
ONE_POOL = 1.5
# A round that stands for more than this many times the rows of another was drawn from another pool.
SAME_POOL = 1.3
# A blank sheet whose uneven chances shift less than this share of the pool leaves no bias that matters.
HARMLESS_SHIFT = 0.002
# Skipping less than this share of the rows cannot move a share by more.
HARMLESS_SKIPS = 0.01
# Enough for any chance, and few enough that rounding errors leave equal chances equal.
DIGITS = 12


def with_round(frame: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Rows that record their chances get the name of their file, and a `ROUND` that may be missing."""
    if PROBABILITY not in frame or SHEET in frame:
        return frame
    number = pl.col(ROUND) if ROUND in frame else pl.lit(None, pl.Float64)
    return frame.with_columns(number.alias(ROUND), pl.lit(source.name).alias(SHEET))


def as_pilot(frame: pl.DataFrame) -> pl.DataFrame:
    """For rows on no sheet. Their chance is a placeholder."""
    nothing = {ROUND: pl.lit(None, pl.Float64), SHEET: pl.lit(None, pl.String), PROBABILITY: pl.lit(1.0)}
    return frame if SHEET in frame else frame.with_columns(**nothing)


def refuse_unjoined_blind_sheets(layout: Layout, sources: Sequence[Source]) -> None:
    for sheet, field in product(() if layout.id else filter(is_sheet, sources), layout.predictions):
        refuse_if(
            not sheet.find(field.column) and any(each.find(field.column) for each in sources),
            f"The sheet {sheet.name} has no column '{field.column}'. Join it to the pool with --id.",
        )


def drawn_rows(layout: Layout, sheets: Sequence[Source]) -> pl.DataFrame:
    """Each row that the sheets drew, labeled or not, once; with its strata if every sheet shows them."""
    strata = [field for field in layout.strata if all(sheet.find(field.column) for sheet in sheets)]
    ids = [field for field in layout.id if all(sheet.find(field.column) for sheet in sheets)]
    rows = pl.concat(
        with_round(frame, sheet)
        .with_columns(canonical(frame[field.alias]) for field in (*strata, *ids))
        .select(*(field.alias for field in (*strata, *ids)), PROBABILITY, ROUND, SHEET)
        for sheet in sheets
        for frame in read(sheet, [*strata, *ids, *layout.optional(sheet)], only_with=PROBABILITY)
    ).filter(pl.col(PROBABILITY).is_between(0, 1, closed="right"))
    # Of two copies of a sheet, one may have lost its number.
    rows = rows.sort(ROUND, nulls_last=True, maintain_order=True)
    return rows.unique([field.alias for field in ids], keep="first", maintain_order=True) if ids else rows


def skipped_rows(layout: Layout, sheets: Sequence[Source]) -> Iterator[Diagnostic]:
    """A sheet is in random order, so only blanks below its last label are harmless."""
    for sheet in (each for each in sheets if all(each.find(field.column) for field in layout.observed)):
        frames = read(sheet, [*layout.observed, *layout.optional(sheet)], only_with=PROBABILITY)
        places = np.flatnonzero(
            np.concatenate([[], *(frame.select(layout.is_labeled).to_series() for frame in frames)])
        )
        if len(places) and (n_skipped := places[-1] + 1 - len(places)) > HARMLESS_SKIPS * len(places):
            yield Diagnostic("skipped-rows", {"file": sheet.name, "count": n_skipped})


def across_rounds(
    labeled: pl.DataFrame, drawn: pl.DataFrame, layout: Layout, n_unlabeled: Callable[[], int]
) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """The rows, with one over that weight as their probability. Each stratum has its own shares."""
    number = pl.when(pl.col(SHEET).is_null()).then(PILOT).otherwise(pl.col(ROUND).fill_null(UNNUMBERED))
    rows, drawn = (each.with_columns(number.alias(ROUND)) for each in (labeled, drawn))
    drawn = drawn.filter(~_are_apart(drawn, len(rows), n_unlabeled))
    own_draw = pl.when(_are_apart(rows, len(rows), n_unlabeled)).then(pl.col(SHEET).rank("dense"))
    rows = rows.with_columns(pl.col(ROUND) + own_draw.fill_null(0) / (4 * len(rows)))
    if rows[ROUND].n_unique() == 1 and len(drawn) <= len(rows):
        return labeled, []
    strata = [field.alias for field in layout.strata]
    rounds = _with_reach(_shares(rows, drawn, strata), strata)
    _refuse_blank_sheets(rounds)
    chance = pl.when("pilot").then("share").otherwise(PROBABILITY)
    probability = (
        pl.col("done") * chance * pl.col("first") / (pl.col("reach") - pl.col("later") * (1 - chance))
    )
    rows = rows.join(rounds.drop(SHEET), [*strata, ROUND], maintain_order="left")
    found = rows.select(probability.round_sig_figs(DIGITS).alias(PROBABILITY))
    return labeled.with_columns(found), list(_diagnostics(rows))


def _are_apart(rows: pl.DataFrame, n_labeled: int, n_unlabeled: Callable[[], int]) -> pl.Expr:
    """Files of one number are the parts of a sheet, unless each stands for the pool."""
    files = pl.col(SHEET).n_unique().over(ROUND)
    if not rows.select((files > 1).any()).item() or not (n_left := n_unlabeled()):
        return pl.lit(False)
    return (files > 1) & ((1 / pl.col(PROBABILITY)).sum().over(ROUND) > ONE_POOL * (n_left + n_labeled))


def _shares(rows: pl.DataFrame, drawn: pl.DataFrame, strata: list[str]) -> pl.DataFrame:
    """For each stratum and round, p as `share`, q as `done`, and the `least` chance."""
    chance, keys, within = pl.col(PROBABILITY), [*strata, ROUND], strata or pl.lit(0)
    # A round's share is the harmonic mean of its chances.
    summary = {"n": pl.len(), "size": (1 / chance).sum(), "least": chance.min(), SHEET: pl.first(SHEET)}
    summary["shift"] = (1 - 1 / chance / (1 / chance).mean()).abs().sum()
    rounds = rows.group_by(keys).agg(**summary, n_labeled=pl.len())
    if set(strata) <= set(drawn.columns):
        whole = drawn.group_by(keys).agg(**summary)
        rounds = rounds.update(whole, on=keys, how="full").with_columns(pl.col("n_labeled").fill_null(0))
    rounds = rounds.sort(keys).with_columns(pilot=pl.col(ROUND) == PILOT)
    earlier = pl.col("n").cum_sum().over(within) - pl.col("n")
    n_rows = (pl.col("size") + earlier).filter(~pl.col("pilot")).max().over(within)
    # A stratum that no sheet has met has the pilot's overall share.
    met = rounds.select(n_rows.alias("size"), *strata).unique()["size"].drop_nulls().to_numpy()
    of_pilot = (pl.col("n") / n_rows).fill_null(rows[SHEET].null_count() / met.sum()).clip(0, 1)
    return rounds.with_columns(
        share=pl.when("pilot").then(of_pilot).otherwise(pl.col("n") / pl.col("size")),
        least=pl.when("pilot").then(of_pilot).otherwise("least"),
        done=(pl.col("n_labeled") / pl.col("n")).clip(0, 1),
    )


def _with_reach(rounds: pl.DataFrame, strata: list[str]) -> pl.DataFrame:
    """M as `reach`, M′ as `later` and M₁ as `first`, from the last round back."""
    reach, found = defaultdict[tuple[str, ...], float](float), []
    for *key, share, least, done in rounds.select(*strata, "share", "least", "done").reverse().iter_rows():
        later = reach[tuple(key)]
        # On a sheet that is mostly blank, p itself would give the least likely rows a negative weight.
        reach[tuple(key)] = max(done * p + (1 - p) * later for p in (share, least))
        found.append((reach[tuple(key)], later))
    rounds = rounds.hstack(pl.DataFrame(found[::-1], schema=["reach", "later"], orient="row"))
    return rounds.with_columns(first=pl.first("reach").over(strata or pl.lit(0)))


def _refuse_blank_sheets(rounds: pl.DataFrame) -> None:
    """Nothing else can stand for the rows that a blank sheet took, unless it took them evenly."""
    blank = rounds.filter(pl.col("done") == 0, pl.col("later") > 0)
    n_rows = rounds.group_by(ROUND).agg(pl.sum("size")).max()["size"].item()
    if blank["shift"].sum() > HARMLESS_SHIFT * n_rows:
        raise NotEstimableError(
            f"{blank[SHEET][0]} has no labels yet, and later rounds were drawn without its rows, which are "
            "not like the rest. Label part of it, from the top; or give the --strata that it was drawn with."
        )


def _diagnostics(rows: pl.DataFrame) -> Iterator[Diagnostic]:
    if n_pilot := rows[SHEET].null_count():
        yield Diagnostic("labels-beside-sheet", {"count": n_pilot})
    weight = 1 / pl.col(PROBABILITY) / pl.col("done")
    rounds = (
        rows.drop_nulls(SHEET)
        .group_by(ROUND)
        .agg(pl.first(SHEET), size=weight.sum(), error=weight.std().fill_null(0) * pl.len().sqrt())
    )
    (_, small, least, low_error), (_, large, most, high_error) = (
        rounds.sort("size", ROUND).row(at) for at in (0, -1)
    )
    if most > SAME_POOL * (least + len(rows)) + 3 * np.hypot(low_error, high_error):
        yield Diagnostic("rounds-differ", {"small": small, "least": least, "large": large, "most": most})
