"""What earlier rounds leave to the next: rows that are not to be drawn again, and labels to learn from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppi_cli.errors import NotEstimableError
from ppi_cli.inference.arrays import Keys
from ppi_cli.inference.keys import NO_KEYS
from ppi_cli.inference.rows import Kind as OutcomeKind
from ppi_cli.plans import SampleRequest
from ppi_cli.reading.cleaning import Allowed
from ppi_cli.reading.dataset import load
from ppi_cli.reading.files import Files
from ppi_cli.reading.formats import Field, Kind, Source, read
from ppi_cli.reading.identity import row_ids
from ppi_cli.reading.repeats import settle_repeats
from ppi_cli.reading.roles import ROUND, ROUND_COLUMN, is_sheet, key_fields
from ppi_cli.request import Columns, refuse_if
from ppi_cli.sampling.expected_error import LEAST_PILOT, Pilot


@dataclass(frozen=True)
class Earlier:
    pool: list[Source]
    # Sheets, and files of labels.
    files: list[Source]
    # Of their rows and those of --pilot; and of the sheets' alone, which the pool must have.
    ids: Keys
    sheet_ids: Keys
    next_round: int

    @classmethod
    def of(cls, files: Files, request: SampleRequest) -> Self:
        settle_repeats(files.mixed, request.id)
        pool = _pool(files.mixed, request)
        earlier = [source for source in files.mixed if source not in pool]
        if sheets := [source for source in files.mixed if is_sheet(source)]:
            refuse_if(
                not pool,
                f"{sheets[0].name} is already a sample. Give the pool that it came from too, as it was "
                "before the draw. Remove the ppi_ columns only to start afresh from these rows.",
            )
            refuse_if(not request.id, f"Name the column that joins {sheets[0].name} to the pool with --id.")
        fields = key_fields("id", request.id)
        listed = [*earlier, *(each for each in files.labeled if fields and all(map(each.find, request.id)))]
        ids = {
            source: [row_ids(frame, fields, source) for frame in read(source, fields)] for source in listed
        }
        return cls(
            pool=pool,
            files=earlier,
            ids=np.unique(np.concatenate([NO_KEYS, *(*own for own in ids.values())])),
            sheet_ids=np.unique(np.concatenate([NO_KEYS, *(*ids[sheet] for sheet in sheets)])),
            next_round=1 + max(map(_last_round, filter(is_sheet, listed)), default=0),
        )

    def pilot(self, files: Files, request: SampleRequest) -> Pilot | None:
        """Labels that were not given as --pilot are used if they can be: a blank sheet teaches nothing."""
        labeled = [*files.labeled, *self.files] or self.pool
        if not request.label or not (request.predictions or request.strata):
            return None
        if not request.has_pilot and not any(source.find(request.label) for source in labeled):
            return None
        needed, predictions = (*request.predictions[:1], *request.strata), request.predictions[:1]
        # Earlier rounds are weighted together, and labels alone get the rest from the pool.
        joins = request.id and (self.files or not all(each.find(name) for each in labeled for name in needed))
        columns = Columns(
            label=request.label,
            predictions=predictions,
            positive=request.positive,
            id=request.id if joins else (),
            by=request.strata,
        )
        try:
            sources = replace(files, mixed=[*labeled, *(self.pool if joins else [])], labeled=[])
            data = load(sources, columns, Allowed(classes=not request.has_pilot))
        except NotEstimableError:
            if request.has_pilot:
                raise
            return None
        rows = data.labeled
        if len(rows.label) < LEAST_PILOT and request.has_pilot:
            raise NotEstimableError(
                f"Too few labels: a pilot needs at least {LEAST_PILOT}, and has {len(rows.label)}. "
                "Label more rows, or leave out --pilot."
            )
        if len(rows.label) < LEAST_PILOT or rows.outcomes[0].kind is OutcomeKind.CLASSES:
            return None
        return Pilot(
            label=rows.label,
            prediction=rows.rows.predictions[0] if rows.rows.predictions else None,
            weight=rows.declared_weight,
            stratum=rows.cells.codes,
            strata=data.cells,
        )


def _pool(sources: list[Source], request: SampleRequest) -> list[Source]:
    """The files without the label's column or, if all have it, those in which some row lacks a label."""
    others = [source for source in sources if not is_sheet(source)]
    if not (request.id and request.label) or len(others) < 2:
        return others
    label = Field("label", request.label, Kind.CLASS)
    if plain := [source for source in others if not source.find(label.column)]:
        return plain
    return [
        each for each in others if any(frame["label"].has_nulls() for frame in read(each, [label]))
    ] or others


def _last_round(sheet: Source) -> int:
    """One that has no number is the first."""
    frames = read(sheet, [Field(ROUND, ROUND_COLUMN, Kind.NUMBER)]) if sheet.find(ROUND_COLUMN) else ()
    return int(max((np.nanmax(frame[ROUND].to_numpy(), initial=1) for frame in frames), default=1))
