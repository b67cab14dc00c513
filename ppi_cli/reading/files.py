"""The inputs of one run, opened and shaped, with what is needed to pass through them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ppi_cli.reading.expressions import shape
from ppi_cli.reading.formats import ReadOptions, Source, open_sources
from ppi_cli.reading.formats.kept import KeptCells
from ppi_cli.reading.formats.opening import name_files
from ppi_cli.reading.passes import Runner
from ppi_cli.request import Inputs
lazy from ppi_cli.reading.dask_runner import DaskRunner

# Less text than this is parsed again sooner than it is kept.
WORTH_KEEPING_BYTES = 2**20


@dataclass(frozen=True)
class Files:
    """The opened inputs, with a folder that lasts as long as they do."""

    inputs: Inputs
    mixed: list[Source]
    labeled: list[Source]
    unlabeled: list[Source]
    runner: Runner
    scratch: Path

    @property
    def sources(self) -> list[Source]:
        return [*self.mixed, *self.labeled, *self.unlabeled]

    @property
    def paths(self) -> list[Path]:
        return [source.file.original or source.file.path for source in self.sources]


@contextmanager
def open_files(
    inputs: Inputs, required: tuple[str, ...], of_other_parts: tuple[str, ...] = ()
) -> Iterator[Files]:
    """`required` names the columns that the run needs on every row, and the others those of later parts."""
    options = ReadOptions(
        inputs.delimiter, inputs.encoding, inputs.skip_rows, inputs.sheet, inputs.records, required
    )
    with TemporaryDirectory(prefix="ppi-") as folder:
        mixed, labeled, unlabeled = open_sources(
            [inputs.files, inputs.labeled, inputs.unlabeled], options, Path(folder)
        )
        for source in () if inputs.scheduler else (*mixed, *unlabeled):
            if not source.columnar and source.file.path.stat().st_size > WORTH_KEEPING_BYTES:
                source.kept = KeptCells(Path(folder), of_other_parts)
        if inputs.file_column:
            name_files([*mixed, *labeled, *unlabeled], inputs.file_column)
        shape([*mixed, *labeled, *unlabeled], inputs)
        with closing(DaskRunner(inputs.scheduler) if inputs.scheduler else Runner()) as runner:
            yield Files(inputs, mixed, labeled, unlabeled, runner, Path(folder))
