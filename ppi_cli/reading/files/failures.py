"""Turning what goes wrong in a file into a message."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from ppi_cli.errors import InputError

SHOWN_CHARACTERS = 60


class RowError(Exception):
    """A fault found by code that knows the row but not the file."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row
        self.problem = problem


def quoted(value: object) -> str:
    """A cell or a name, short and safe to print."""
    text = str(value)
    return repr(text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "...")


def unreadable(name: str, error: BaseException) -> InputError:
    """The refusal for a file that the system or a decoder gave up on."""
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"{name}: cannot be read: {error.strerror}.")
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    if "not yet supported" in reason.lower():
        return InputError(f"{name}: an encoding in it cannot be read ({reason}). Save it with the defaults.")
    return InputError(f"{name}: cannot be read, and may be truncated or corrupt ({reason}).")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report the failures of the system, the decompressors and Polars as bad input."""
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise unreadable(name, error) from error
