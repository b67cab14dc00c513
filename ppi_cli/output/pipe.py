"""Standard output whose reader may stop early, as `head` does."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ppi_cli.errors import ClosedPipeError


@contextmanager
def ending_on_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        # Python flushes once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise ClosedPipeError from None
