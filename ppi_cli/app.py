"""The `ppi` command: the one place where errors become messages and exit codes."""

import errno
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from ppi_cli import __version__
from ppi_cli.commands.allocate import allocate
from ppi_cli.commands.backtest import backtest
from ppi_cli.commands.compare import compare
from ppi_cli.commands.groups import with_option_groups
from ppi_cli.commands.mean import mean
from ppi_cli.commands.quantile import quantile
from ppi_cli.commands.regression import logistic, ols, poisson
from ppi_cli.commands.sample import sample
from ppi_cli.commands.ssls import ssls
from ppi_cli.errors import InputError, PpiError
from ppi_cli.output.text import plain

# A shell reports a process that a signal ended as this plus the signal's number.
SIGNALLED = 128
OBJECTS_BETWEEN_COLLECTIONS = 500_000

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (mean, quantile, compare, ols, logistic, poisson, ssls):
    app.command(rich_help_panel="Estimate")(with_option_groups(command))
app.command(rich_help_panel="Plan")(with_option_groups(sample))
app.command(rich_help_panel="Plan")(with_option_groups(allocate))
app.command(rich_help_panel="Plan")(with_option_groups(backtest))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ppi {__version__}")
        raise typer.Exit


@app.callback()
def _ppi(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Estimates with valid intervals, from a few trusted labels and many cheap predictions.

    Example: ppi mean evals.csv -y human -p judge
    """


def main() -> None:
    """The process around `run`."""
    # Polars keeps the other cores busy, and blocks are too small for BLAS to gain from threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting at the usual pace spends a fifth of a short run looking for cycles among new modules.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # Unwind as for Ctrl-C, so that temporary files are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(SIGNALLED + number))
    code = run(sys.argv[1:])
    # Everything is written and closed by now, and taking a thousand modules apart is slow.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(code)


def run(arguments: list[str]) -> int:
    """Carry out a command line, and give its exit code."""
    try:
        code = app(arguments, prog_name="ppi", standalone_mode=False) or 0
    except PpiError as error:
        code = _refuse(str(error), error.exit_code)
    except typer.TyperException as error:
        code = _refuse(error.format_message(), InputError.exit_code)
    except OSError as error:
        remedy = "Temporary files go to $TMPDIR." if error.errno == errno.ENOSPC else ""
        code = _refuse(f"{error}. {remedy}".strip(), InputError.exit_code)
    except KeyboardInterrupt:
        code = SIGNALLED + signal.SIGINT
    return code


def _refuse(message: str, code: int) -> int:
    if message:
        print(f"error: {plain(message)}", file=sys.stderr)
    return code
