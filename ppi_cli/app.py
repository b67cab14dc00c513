"""The `ppi` command: the one place where errors become messages and exit codes."""

import ctypes
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

lazy import typer

from ppi_cli.errors import ClosedPipeError, InputError, PpiError
from ppi_cli.startup import defer_imports
lazy from ppi_cli.commands import build_app
lazy from ppi_cli.output.text import plain

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
OUT_OF_MEMORY = "Out of memory. Use fewer groups, terms or labeled rows, or give the run more memory."
OBJECTS_BETWEEN_COLLECTIONS = 500_000
# From glibc's malloc.h.
M_ARENA_MAX = -8


def main() -> None:
    """The process around `run`."""
    # Polars keeps the other cores busy, and blocks are too small for BLAS to gain from threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A plot needs no display, and matplotlib will not load if this names a backend that is not installed.
    os.environ.pop("MPLBACKEND", None)
    # Collecting at the usual pace spends a fifth of a short run looking for cycles among new modules.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # glibc would give each file's threads heaps of their own, and memory would grow with the shards.
    with suppress(AttributeError, TypeError):  # another C library
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    defer_imports()
    _prepare_streams()
    with _dying_of_signals():
        code = run(sys.argv[1:])
    # Everything is written and closed by now, and taking a thousand modules apart is slow.
    os._exit(code)


def run(arguments: list[str]) -> int:
    """Carry out a command line, and give its exit code."""
    try:
        code = build_app(arguments)(arguments, prog_name="ppi", standalone_mode=False) or 0
        sys.stdout.flush()
    except PpiError as error:
        code = _refuse(str(error), error.exit_code)
    except typer.TyperException as error:
        code = _refuse(error.format_message(), InputError.exit_code)
    except MemoryError:
        code = _refuse(OUT_OF_MEMORY, InputError.exit_code)
    except OSError as error:
        # Commands word their own failures. This is from the help, the version or a completion script.
        place = error.filename or "standard output"
        code = _refuse(f"Cannot write to {place}: {error.strerror}.", InputError.exit_code)
    except SystemExit as error:
        # Typer and Rich answer a closed pipe with exit code 1, which here means a bug.
        if not isinstance(error.__context__, BrokenPipeError):
            raise
        code = ClosedPipeError.exit_code
    return code


def _refuse(message: str, code: int) -> int:
    if message:
        with suppress(OSError):  # the exit code must get through even if the message cannot
            print(f"error: {plain(message)}", file=sys.stderr, flush=True)
    return code


def _prepare_streams() -> None:
    """Make every write to standard output complete or fail, and closed streams harmless."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            # Takes the lowest free descriptor, this stream's, before a file can. Writing to it still fails.
            os.open(os.devnull, os.O_RDONLY)
    # Without a stream of its own, `print` sends warnings to standard output.
    sys.stderr = sys.stderr or io.StringIO()
    # Always buffered: under PYTHONUNBUFFERED a write may stop part of the way, and raise nothing.
    encoding = sys.stdout.encoding if sys.stdout else "utf-8"
    sys.stdout = os.fdopen(1, "w", encoding=encoding, errors="backslashreplace", closefd=False)


@contextmanager
def _dying_of_signals() -> Iterator[None]:
    """Unwind, which removes temporary files, then die of the signal: a shell loop stops for nothing less."""
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        # Raising again would cut the clean-up short. On Ctrl-C, Polars may have raised before this runs.
        error = sys.exception()
        is_unwinding = error is not None if received else isinstance(error, KeyboardInterrupt)
        received.append(number)
        if not is_unwinding:
            raise SystemExit(128 + number)

    for number in STOP_SIGNALS:
        if signal.getsignal(number) is signal.SIG_IGN:
            # Blocked too, since Polars installs its Ctrl-C handler even over an ignored signal.
            signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        else:
            signal.signal(number, stop)
    try:
        yield
    finally:
        if received:
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])
