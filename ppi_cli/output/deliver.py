"""Where results go: checked before the work, and written after it, completely or not at all."""

import errno
import os
import re
import shutil
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from traceback import walk_stack

from ppi_cli.destination import STANDARD_OUTPUT, Destination, Format, SheetFormat
from ppi_cli.errors import ClosedPipeError, InputError, PpiWarning
from ppi_cli.output.data_formats import render_csv, render_json
from ppi_cli.output.text import plain
from ppi_cli.report import Report, Sheet
from ppi_cli.request import refuse_if
lazy from ppi_cli.output.markup import render_latex, render_markdown
lazy from ppi_cli.output.plot import save_plot
lazy from ppi_cli.output.screen import FILE, Screen
lazy from ppi_cli.output.table import render_table

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def check_destinations(output: Path | None, plot: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse destinations that would fail or destroy data."""
    if plot is not None:
        _check_plot(plot)
    if not (destinations := [path for path in (output, plot) if path and path != STANDARD_OUTPUT]):
        return
    sources = {_identity(path): path for path in inputs}
    taken: dict[object, Path] = {}
    for path in destinations:
        with _writing(str(path)):
            _check_place(path)
        identity = _identity(path)
        if identity in sources and path.is_file():
            raise InputError(f"{path} would overwrite the input {sources[identity]}. Choose another name.")
        if identity in taken:
            raise InputError(f"{taken[identity]} and {path} are one file. Give each output its own name.")
        taken[identity] = path


def deliver(report: Report, destination: Destination) -> None:
    """Write the result and the plot. No file changes unless everything rendered."""
    output = destination.output
    with _handing_over(report):
        result = _render(report, destination.chosen_format, output == STANDARD_OUTPUT) if output else b""
        with ExitStack() as files:
            if destination.plot:
                save_plot(report, files.enter_context(replacing(destination.plot)))
            if output and output != STANDARD_OUTPUT:
                files.enter_context(replacing(output)).write_bytes(result)
        if output == STANDARD_OUTPUT:
            _write_stdout(result)


def deliver_sheet(sheet: Sheet, output: Path | None) -> None:
    with _handing_over(sheet):
        if output == STANDARD_OUTPUT and sys.stdout.isatty():
            refuse_if(
                sheet.format is SheetFormat.PARQUET, "Parquet cannot be shown on a terminal. Give -o FILE."
            )
            _write_stdout("\n".join(map(plain, sheet.content.decode().split("\n"))).encode())
        elif output == STANDARD_OUTPUT:
            _write_stdout(sheet.content)
        elif output:
            with replacing(output) as draft:
                draft.write_bytes(sheet.content)


@contextmanager
def _handing_over(report: Report | Sheet) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise ClosedPipeError(report) from None
    # Python shows a warning once for each line that it is laid to, so that must be the caller's.
    packages = (frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(sys._getframe()))
    level = max(depth for depth, name in enumerate(packages, 2) if name.partition(".")[0] == "ppi_cli")
    for notice in report.warnings:
        warnings.warn(notice.message, PpiWarning, stacklevel=level)


def _render(report: Report, format: Format, to_stdout: bool) -> bytes:
    if format is not Format.TABLE:
        # Data is UTF-8 whatever the locale, so that a redirect and -o give the same file.
        if format in (Format.MARKDOWN, Format.LATEX):
            return (render_markdown if format is Format.MARKDOWN else render_latex)(report).encode()
        return (render_json if format is Format.JSON else render_csv)(report).encode()

    screen = Screen.of_stdout() if to_stdout else FILE
    return render_table(report, screen).encode(screen.encoding, "backslashreplace")


def _write_stdout(result: bytes) -> None:
    with _writing("standard output"):
        sys.stdout.flush()
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(result)
        else:  # A notebook's takes only text.
            sys.stdout.write(result.decode())
        sys.stdout.flush()


def _check_plot(plot: Path) -> None:
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"--plot {plot}: the name must end in one of {', '.join(PLOT_SUFFIXES)}.")
    if find_spec("matplotlib") is None:
        raise InputError('--plot needs matplotlib. From the project\'s folder, run: pip install ".[plot]"')


def _check_place(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # unlike the tests below, it raises for a name that is too long or a loop of links
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if _is_stream(path):
        return
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise InputError(f"Cannot write to {path}: the folder {folder} does not exist. Create it first.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"Cannot write to {path}: permission denied. Choose another place.")


def _identity(path: Path) -> object:
    """Equal for two names of one file, through symbolic and hard links, whether or not it exists yet."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path with the suffix of `path`; it becomes `path` only if the block succeeds."""
    with _writing(str(path)):
        stream = _is_stream(path)
        target = Path(os.path.realpath(path))
        # A rename is atomic only within one file system, so the draft lies beside its target.
        with tempfile.TemporaryDirectory(prefix=".ppi-", dir=None if stream else target.parent) as folder:
            draft = Path(folder, f"draft{path.suffix}")
            yield draft
            if stream:
                _pour(draft, path)
            else:
                _rename(draft, target)


@contextmanager
def _writing(destination: str) -> Iterator[None]:
    """Around a write: Ctrl-C can end it, and a failure becomes a message."""
    if hasattr(signal, "siginterrupt"):
        # Polars' Ctrl-C handler would restart a wait for a pipe's reader.
        signal.siginterrupt(signal.SIGINT, True)
    try:
        yield
    except BrokenPipeError:
        raise  # A reader that stops early is not a failure to report.
    except OSError as error:
        raise InputError(f"Cannot write to {destination}: {error.strerror or error}.") from error


def _is_stream(path: Path) -> bool:
    """Whether the path is a device, a pipe or an open descriptor, which must be written in place."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _descriptor(path: Path) -> int | None:
    # These may lead to a regular file that the shell holds open, perhaps for appending.
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", str(path)):
        return int(numbered[1])
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


def _pour(draft: Path, stream: Path) -> None:
    descriptor = _descriptor(stream)
    with stream.open("wb") if descriptor is None else os.fdopen(descriptor, "wb", closefd=False) as sink:
        sink.write(draft.read_bytes())


def _rename(draft: Path, target: Path) -> None:
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
    if target.exists():
        # A rename would get past a read-only file's protection.
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        shutil.copymode(target, draft)
    draft.replace(target)
