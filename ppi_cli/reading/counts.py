"""With --count: tables in which a line stands for many rows, the labeled ones among them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ppi_cli.errors import InputError, NotEstimableError
from ppi_cli.inference.diagnostics import listed
from ppi_cli.reading.cleaning import Cleaner, Tally
from ppi_cli.reading.formats import ROW, Field, Kind, Source, canonical, read
from ppi_cli.reading.labels import check_label_count
from ppi_cli.reading.roles import COUNT, PROBABILITY, Layout, Part, Role
from ppi_cli.request import refuse_if

LABELED = "__labeled__"
# A table of strata is smaller than this.
TABLE_BYTES = 2**15
# A deviance passes twice its degrees of freedom and this by chance less than once in 10,000 times.
LEAST_DEVIANCE = 20


def count_tables(layout: Layout, parts: Sequence[Part]) -> list[Part]:
    """The files that tabulate all rows: those in which only lines without a label have a count."""
    if layout.count is None:
        return []
    counted = [part for part in parts if layout.counted(part.source)]
    if not counted:
        parts[-1].source.require(layout.count.column)
    tables = [part for part in counted if part.role is not Role.LABELED and not _counts_labels(layout, part)]
    for part in parts:
        name = part.source.name
        refuse_if(
            layout.id and part in tables and part.source.find(layout.id[0].column),
            f"--id names single rows, but the lines of {name} have counts. Leave out one of the two flags.",
        )
        refuse_if(
            layout.id and part in counted and part not in tables,
            f"--id names single rows, but the labeled lines of {name} have counts. Leave out one of them.",
        )
        refuse_if(
            tables and part.role is Role.UNLABELED and part not in tables and not layout.id,
            f"The table of counts has all rows, so those of {name} would count twice. Leave one out, "
            f"or give {name} a column '{layout.count.column}' too.",
        )
    if tables and not (layout.probability or layout.weight or layout.predictions or layout.hints):
        _refuse_unused_breakdown(layout, tables[0].source, parts)
    return tables


def _refuse_unused_breakdown(layout: Layout, table: Source, parts: Sequence[Part]) -> None:
    """With no prediction to screen, nothing else would show that the labels were drawn within its lines."""
    used = [*layout.keys, *(each.shown for each in layout.covariates), *layout.counted(table)]
    samples = [part.source for part in parts if part.has_labels and part.source is not table]
    unused = [name for name in table.header if all(table.find(each.column) != name for each in used)]
    names = [name for name in unused if any(each.find(name) for each in samples)]
    if layout.strata:
        names = [name for name in names if _is_disproportionate(layout, name, table, samples)]
    refuse_if(
        names,
        f"{table.name} counts the rows by {listed(names)}. If the labels were drawn within those values, add "
        "them to --strata. That is valid too if they were drawn from all rows alike.",
    )


def _is_disproportionate(layout: Layout, name: str, table: Source, samples: Sequence[Source]) -> bool:
    """Whether, within the strata, the labeled rows divide among a column's values as no random ones would."""
    fields = [*layout.strata, Field("value", name, Kind.KEY)]
    keys = [field.alias for field in fields]

    def totals(sources: Sequence[Source], label: Sequence[Field] = ()) -> pl.DataFrame:
        lines = [pl.DataFrame(schema={**dict.fromkeys(keys, pl.String), COUNT: pl.Float64})]
        for source in sources:
            wanted = [*fields, *label, *layout.counted(source)]
            for frame in read(source, wanted, only_with=label[0].alias if label else None):
                count = frame[COUNT] if COUNT in frame else pl.lit(1.0).alias(COUNT)
                lines.append(_comparable(frame, fields).select(*keys, count))
        return pl.concat(lines).group_by(keys).agg(pl.sum(COUNT))

    # Rows of one cluster go together, and so would seem disproportionate by chance.
    if layout.cluster or not all(each.find(field.column) for each in (table, *samples) for field in fields):
        return False
    lines = totals([table]).join(totals(samples, layout.observed).rename({COUNT: LABELED}), keys, "left")
    expected = pl.col(COUNT) * (pl.sum(LABELED) / pl.sum(COUNT)).over(keys[:-1])
    deviance = lines.select(2 * (pl.col(LABELED) * (pl.col(LABELED) / expected).log()).sum()).item()
    return deviance > 2 * (len(lines) - lines.n_unique(keys[:-1])) + LEAST_DEVIANCE


def refuse_uncounted_table(layout: Layout, pool: Sequence[Part], labeled: pl.DataFrame) -> None:
    """A small file with one line for each stratum or class, and a column that adds up to many rows."""
    keys = [field for field in (*layout.strata, *layout.predictions) if field.kind is not Kind.NUMBER]
    pool = [part for part in pool if part.role is Role.UNLABELED]
    if layout.count or not keys or len(pool) != 1 or pool[0].source.file.path.stat().st_size > TABLE_BYTES:
        return
    source, n_kinds = pool[0].source, labeled.n_unique([field.alias for field in keys])
    others = [name for name in source.header if all(source.find(field.column) != name for field in keys)]
    for name in others if 2 * n_kinds < len(labeled) else ():
        cells = [canonical(frame[COUNT]) for frame in read(source, [Field(COUNT, name, Kind.VERBATIM)])]
        values = pl.concat([pl.Series(dtype=pl.String), *cells]).cast(pl.Float64, strict=False).fill_null(0)
        refuse_if(
            len(values) == n_kinds and (values > 1).all() and values.sum() > 10 * len(labeled),
            f"{source.name} has one line for each stratum or class, so '{name}' looks like their sizes. If "
            f"it is, give it to --count, and not to --weight; if not, remove it.",
        )


def _counts_labels(layout: Layout, part: Part) -> bool:
    fields = [*layout.observed, *layout.counted(part.source)]
    frames = read(part.source, fields, only_with=COUNT) if part.has_labels else ()
    return any(frame.select(layout.is_labeled.any()).item() for frame in frames)


def expanded(lines: pl.DataFrame, layout: Layout, source: Source) -> pl.DataFrame:
    """Labeled lines as rows, such as those of a confusion matrix."""
    if COUNT not in lines or layout.count is None:
        return lines
    keys = [pl.col(field.alias) for field in layout.strata] or [pl.lit(0)]
    strata = lines.group_by(keys).agg(pl.len(), pl.col(COUNT).n_unique().alias("distinct"), pl.max(COUNT))
    refuse_if(
        (strata["distinct"] == 1).all()
        and (strata[COUNT] > strata["len"]).all()
        and len(lines) > (len(strata) if layout.strata else 4),
        f"In {source.name}, '{layout.count.column}' is the same on all labeled lines of a stratum, as its "
        "size would be. Each line would then be repeated that often. Give the sizes as a table of their own, "
        "and remove the column here.",
    )
    check_label_count(int(lines[COUNT].sum()))
    return lines[np.arange(len(lines)).repeat(lines[COUNT].to_numpy().astype(int))].drop(COUNT)


def has_every_column(layout: Layout, tables: Sequence[Part]) -> bool:
    """Otherwise the tables give only the sizes of the strata, if there are any."""
    return not layout.strata or all(
        part.source.find(each.column) for part in tables for each in layout.shared
    )


def sized_strata(layout: Layout, tables: Sequence[Part]) -> tuple[Field, ...]:
    """The strata, within any groups by which the tables count them too."""
    source = tables[0].source
    refuse_if(
        layout.weight and not source.find(layout.weight.column),
        f"The sizes in {source.name} already weight the strata, and --weight would do so again. Omit one.",
    )
    groups = layout.keys[: layout.n_cell_keys]
    return (
        *(each for each in groups if all(part.source.find(each.column) for part in tables)),
        *layout.strata,
    )


def without_labeled(cleaner: Cleaner, tables: Sequence[Part], labeled: pl.DataFrame) -> list[Part]:
    """Each labeled row is taken from the first line that has all of its values and a row to spare."""
    fields = cleaner.layout.shared
    keys = [*(field.alias for field in fields), "any"]
    wanted = left = _comparable(labeled, fields).group_by(keys, maintain_order=True).len(LABELED)
    remaining = []
    for part in tables:
        joined = []
        for lines in _lines(cleaner, part):
            # Earlier lines with the same values have taken as many as they count.
            still_wanted = pl.col(LABELED) - (pl.col(COUNT).cum_sum().over(keys) - pl.col(COUNT))
            lines = lines.join(left, keys, nulls_equal=True, maintain_order="left")
            lines = lines.with_columns(taken=still_wanted.clip(0, pl.col(COUNT)).cast(pl.Int64))
            joined += lines[ROW].to_numpy().repeat(lines["taken"].to_numpy()).tolist()
            taken = lines.group_by(keys).agg(pl.sum("taken"))
            left = left.join(taken, keys, "left", nulls_equal=True, maintain_order="left")
            left = left.select(*keys, pl.col(LABELED) - pl.col("taken").fill_null(0)).filter(
                pl.col(LABELED) > 0
            )
        remaining.append(replace(part, joined=tuple(joined)))
    if len(left):
        n_labeled = wanted.join(left[:1], keys, "semi", nulls_equal=True)[LABELED][0]
        raise InputError(
            f"More labels than rows{' with ' * bool(fields)}{_described(left, fields)}: {n_labeled:,} are "
            f"labeled, and {listed(part.source.name for part in tables)} counts "
            f"{n_labeled - left[LABELED][0]:,}. The table must count all rows, the labeled ones too, and "
            "spell and round their values as the labeled rows do."
        )
    return remaining


def with_inclusion_probabilities(
    cleaner: Cleaner, tables: Sequence[Part], labeled: pl.DataFrame
) -> pl.DataFrame:
    """From the strata's sizes alone: labeled rows over all rows, or any declared chances scaled to match."""
    strata, keys = cleaner.layout.strata, [field.alias for field in cleaner.layout.strata]
    cleaner = replace(cleaner, layout=cleaner.layout.of_strata_alone())
    without_labeled(cleaner, tables, labeled)
    lines = pl.concat(
        each.group_by(keys).agg(pl.sum(COUNT)) for part in tables for each in _lines(cleaner, part)
    )
    sizes = lines.group_by(keys).agg(pl.sum(COUNT)).sort(keys)
    if len(bare := sizes.join(labeled, keys, "anti", maintain_order="left")):
        raise NotEstimableError(
            f"The stratum {_described(bare, strata)} has no labeled row. Label some rows of that stratum, or "
            "merge it with another."
        )
    declared = pl.col(PROBABILITY) if PROBABILITY in labeled else pl.col(COUNT).is_not_null().cast(pl.Float64)
    scaled = declared * (1 / declared).sum().over(keys) / pl.col(COUNT)
    return (
        labeled.join(sizes, keys, maintain_order="left").with_columns(scaled.alias(PROBABILITY)).drop(COUNT)
    )


def _lines(cleaner: Cleaner, part: Part) -> Iterator[pl.DataFrame]:
    tally = Tally()
    for frame in cleaner.unlabeled_frames(part, tally):
        yield _comparable(frame, cleaner.layout.shared).with_columns(frame[COUNT], frame[ROW])
    if not cleaner.drops_missing:
        tally.refuse_missing()


def _comparable(frame: pl.DataFrame, fields: Sequence[Field]) -> pl.DataFrame:
    """Keys in their one spelling, and numbers at the precision that every format keeps."""

    def values(field: Field) -> pl.Series:
        column = frame[field.alias]
        return column.cast(pl.Float32) if field.kind is Kind.NUMBER else canonical(column)

    return pl.DataFrame([*map(values, fields), pl.zeros(len(frame), eager=True).alias("any")])


def _described(lines: pl.DataFrame, fields: Sequence[Field]) -> str:
    values = {field.column: canonical(lines[field.alias][:1])[0] or "(missing)" for field in fields}
    return ", ".join(f"{name}={value}" for name, value in values.items())
