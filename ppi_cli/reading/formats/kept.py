"""The parsed cells of a text file, kept on disk so that a second pass need not parse it again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp

import polars as pl

from ppi_cli.reading.formats.source import ROW, Kind, Selection, Source
lazy from ppi_cli.reading.formats.sniffing import sniff


@dataclass
class KeptCells:
    scratch: Path
    # Columns that later passes will want too, such as those of other labels.
    names: Sequence[str] = ()
    _passes: list[tuple[Selection, list[Path]]] = field(default_factory=list)

    def cells(self, source: Source, selection: Selection, is_worth_keeping: bool) -> Iterator[pl.DataFrame]:
        wanted = set(selection.positions)
        for kept, paths in self._passes:
            if wanted <= set(kept.positions) and wanted & kept.numeric <= selection.numeric:
                columns = [ROW, *map(str, selection.positions)]
                yield from (pl.read_ipc_stream(path, columns=columns) for path in paths)
                return
        if not is_worth_keeping:
            yield from source.cells(selection)
            return
        others = {
            source.header.index(own): own
            for name in self.names
            if (own := source.find_own(name)) in source.header
        }
        numeric = {at for at in others.keys() - wanted if sniff([source], str(others[at])) is Kind.NUMBER}
        selection = replace(
            selection,
            positions=sorted(wanted | others.keys()),
            numeric=selection.numeric | numeric,
            not_null=None,
        )
        folder, paths = Path(mkdtemp(dir=self.scratch)), []
        for frame in source.cells(selection):
            paths.append(folder / str(len(paths)))
            frame.write_ipc_stream(paths[-1])
            yield frame
        self._passes.append((selection, paths))
