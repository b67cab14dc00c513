"""One sample, from opened files to its sheet."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ppi_cli.analysis.messages import worded
from ppi_cli.destination import SheetFormat
from ppi_cli.errors import InputError
from ppi_cli.inference.arrays import Ints
from ppi_cli.inference.diagnostics import Diagnostic, listed
from ppi_cli.plans import SampleRequest, Scheme
from ppi_cli.reading.files import Files
from ppi_cli.reading.formats import Kind
from ppi_cli.reading.identity import joint_fingerprints
from ppi_cli.report import Sheet
from ppi_cli.request import refuse_if
from ppi_cli.sampling import schemes
from ppi_cli.sampling.earlier import Earlier
from ppi_cli.sampling.expected_error import BY_PROBABILITY, BY_SPREAD, DOUBTED, LEARNT, Pilot
from ppi_cli.sampling.frame import Candidates, Frame
from ppi_cli.sampling.sheet import Chosen, fetch, fragile_keys, render_sheet


def take_sample(files: Files, request: SampleRequest) -> Sheet:
    """The mixed files are the pool and any earlier rounds; the labeled files are those of --pilot."""
    earlier = Earlier.of(files, request)
    pool = Candidates(earlier, request, files.runner)
    learns = request.scheme is not Scheme.UNIFORM and not request.per_stratum
    pilot = earlier.pilot(files, request) if learns else None
    learnt = pilot.targeting() if pilot and _is_targeted(pool, request) else None
    targeting = learnt or BY_PROBABILITY
    frame = Frame(pool, targeting.curve if _is_targeted(pool, request) else None, files.scratch)
    if not files.inputs.drop_missing:
        frame.tally.refuse_missing()
    _check_size(frame, earlier, request)
    has_target = learnt or frame.has_probabilities
    refuse_if(
        request.scheme is Scheme.TARGETED and not (has_target or pilot),
        f"'{request.prediction}' is not a probability between 0 and 1, so it does not show where errors are "
        "likely. Give --pilot FILE to learn that, or use --scheme uniform.",
    )
    # A later round must not repeat the first one's random numbers.
    rng = np.random.default_rng([request.seed, earlier.next_round - 1])
    if request.strata:
        scheme, counts = Scheme.STRATIFIED, frame.stratum_counts()
        draw = schemes.draw_stratified(frame.unit_strata, counts, _stratum_sizes(frame, pilot, request), rng)
    elif has_target and _is_targeted(pool, request):
        scheme = Scheme.TARGETED
        draw = schemes.draw_targeted(frame.unit_errors, targeting.floor, request.n or 0, rng)
    else:
        scheme, draw = Scheme.UNIFORM, schemes.draw_uniform(frame.n_units, request.n or 0, rng)
    chosen = fetch(pool, draw.shuffled(rng), frame.clusters)
    return Sheet(
        content=render_sheet(chosen, request, earlier.next_round),
        format=request.sheet_format,
        notes=tuple(_notes(frame, request, scheme, chosen, len(draw.units), earlier.next_round)),
        warnings=worded(_diagnostics(frame, request, chosen)),
    )


def _is_targeted(pool: Candidates, request: SampleRequest) -> bool:
    """If anything shows where errors are large."""
    if request.scheme not in (None, Scheme.TARGETED) or pool.prediction is None:
        return False
    refuse_if(
        request.scheme and pool.prediction.kind is not Kind.NUMBER,
        f"'{request.prediction}' holds classes, and a targeted sample needs numbers. "
        f"To draw from each class, use --strata {request.prediction}.",
    )
    return pool.prediction.kind is Kind.NUMBER


def _check_size(frame: Frame, earlier: Earlier, request: SampleRequest) -> None:
    if n_lost := len(np.setdiff1d(earlier.sheet_ids, np.concatenate(frame.met))):
        raise InputError(
            f"{n_lost:,} rows of the earlier sheets are not in the pool. A spreadsheet drops leading zeros "
            "and rounds long ids; restore the ids, or give the pool that the rows were drawn from."
        )
    if (request.n or 1) > frame.n_units:
        taken = f" ({frame.n_labeled:,} rows have a label, or were drawn before)" if frame.n_labeled else ""
        remedy = "Ask for fewer." if frame.n_units else "Give a pool of unlabeled rows."
        raise InputError(
            f"{f'-n {request.n}' if request.n else '--per-stratum'} is more than the {frame.n_units:,} "
            f"{request.unit}s that can be drawn{taken}. {remedy}"
        )


def _stratum_sizes(frame: Frame, pilot: Pilot | None, request: SampleRequest) -> Ints:
    counts = frame.stratum_counts()
    if request.n is None:
        return np.minimum(counts, request.per_stratum or 0)
    if request.n < (least := schemes.least_sizes(counts).sum()):
        raise InputError(
            f"-n {request.n} is too few for {len(counts):,} strata: with {schemes.LEAST_PER_STRATUM} "
            f"{request.unit}s from each, that is {least:,}. Raise -n, or merge strata."
        )
    spreads = np.nan_to_num(frame.prediction_spreads(), posinf=0)
    spreads = spreads if spreads.any() else np.ones(len(counts))
    spreads = np.maximum(
        spreads, schemes.floored(spreads, DOUBTED if frame.has_shares else BY_SPREAD, counts)
    )
    if pilot:
        spreads = pilot.stratum_spreads(_strata_in_pilot(frame, pilot), spreads)
        spreads = np.maximum(spreads, schemes.floored(spreads, LEARNT, counts))
    return schemes.stratum_sizes(counts, spreads, request.n)


def _strata_in_pilot(frame: Frame, pilot: Pilot) -> Ints:
    keys = joint_fingerprints([pl.Series(column) for column in zip(*pilot.strata, strict=True)])
    in_pool, in_pilot = frame.strata.find(keys), np.full(len(frame.strata), -1)
    if np.all(in_pool < 0):
        raise InputError("The pilot and the pool have no stratum in common. Do they spell the strata alike?")
    in_pilot[in_pool[in_pool >= 0]] = np.flatnonzero(in_pool >= 0)
    return in_pilot


def _notes(
    frame: Frame, request: SampleRequest, scheme: Scheme, chosen: Chosen, size: int, number: int
) -> Iterator[str]:
    low, high = chosen.inclusion_probabilities.min(), chosen.inclusion_probabilities.max()
    rows = f" ({len(chosen.places):,} rows)" if request.cluster else ""
    drawn = f"{size:,} of {frame.n_units:,} {request.unit}s{rows}{f' for round {number}' * (number > 1)}"
    chances = f"chance {low:.3g}" if low == high else f"chances {low:.3g} to {high:.3g}"
    yield f"Drew {drawn}: {scheme}, {chances}, seed {request.seed}."
    if frame.n_labeled and request.id:
        yield f"Left out {frame.n_labeled:,} earlier rows. Give the estimate every round, the pool and --id."
    if low < high or request.cluster:
        yield "The estimate needs the ppi_ columns: if labels come back without them, give it this sheet too."
    if request.strata:
        yield f"Give the estimate --strata {','.join(request.strata)} for the narrowest interval."


def _diagnostics(frame: Frame, request: SampleRequest, chosen: Chosen) -> Iterator[Diagnostic]:
    if frame.n_labeled and not request.id:
        yield Diagnostic("already-labeled", {"count": frame.n_labeled, "label": request.label})
    if frame.tally.n_missing:
        yield Diagnostic("not-drawn", {"count": frame.tally.n_missing})
    if request.sheet_format is SheetFormat.CSV and (fragile := fragile_keys(chosen, request)):
        yield Diagnostic("fragile-keys", {"columns": listed(fragile)})
