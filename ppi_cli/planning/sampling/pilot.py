"""Labels already bought, read to learn where the predictions err."""

from dataclasses import replace

import numpy as np

from ppi_cli.errors import NotEstimableError
from ppi_cli.inference.arrays import Keys
from ppi_cli.planning.sampling.expected_error import LEAST_PILOT, Pilot
from ppi_cli.reading.checks import Allowed
from ppi_cli.reading.dataset import Files, load
from ppi_cli.reading.identity import key_fingerprints
from ppi_cli.request import Columns, SampleRequest


def read_pilot(files: Files, request: SampleRequest) -> tuple[Pilot, Keys]:
    """The pilot, and the fingerprint of each of its strata."""
    assert request.label is not None
    predictions = (request.prediction,) if request.prediction else ()
    # A pilot of only ids and labels gets the rest from the pool.
    joins = request.id and not all(
        source.find(name) for source in files.labeled for name in (*predictions, *request.strata)
    )
    data = load(
        replace(
            files, mixed=files.labeled or files.mixed, labeled=[], unlabeled=files.mixed if joins else []
        ),
        Columns(
            request.label, predictions, request.positive, id=request.id if joins else (), by=request.strata
        ),
        Allowed(),
    )
    labeled = data.labeled
    if len(labeled.label) < LEAST_PILOT:
        raise NotEstimableError(
            f"Too few labels: a pilot needs at least {LEAST_PILOT}, and has {len(labeled.label)}. "
            "Label more rows, or leave out --pilot."
        )
    pilot = Pilot(
        labeled.label,
        labeled.rows.predictions[0] if predictions else None,
        np.ones(len(labeled.label)) if labeled.probability is None else 1 / labeled.probability,
        labeled.cells.codes,
    )
    return pilot, key_fingerprints(data.cells)
