"""The command line: each function of `api` as a command, and each of its options as a flag."""

import errno
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from ppi_cli import __version__, api, parsing
from ppi_cli.errors import ClosedPipeError, GateError, InputError, PpiWarning
from ppi_cli.options import PANELS
from ppi_cli.output.text import plain
from ppi_cli.parsing import Option, declared
from ppi_cli.report import EstimateReport, Report, Sheet

Function = Callable[..., Report | Sheet]
COMMANDS: dict[str, Sequence[Function]] = {
    "Estimate": (
        api.mean,
        api.quantile,
        api.compare,
        api.rank,
        api.accuracy,
        api.ols,
        api.logistic,
        api.poisson,
        api.ssls,
    ),
    "Plan": (api.sample, api.allocate, api.backtest),
}
FILES_HELP = "A FILE may be a folder or a quoted glob; - is standard input."


def _unchecked(parameters: Sequence[Any]) -> None:
    """The options parse their own text, so Typer need not load pydantic to check it."""
    for each in parameters:
        each.process_value = lambda ctx, value, each=each: (
            each.callback(ctx, each, value) if each.callback else value
        )


class _Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for switch in (switches := self.get_params(ctx)):
            switch.metavar = ""
        _unchecked(switches if args[:1] == list(self.commands) else [])
        return super().parse_args(ctx, args)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _unchecked(self.get_params(ctx))
        return super().parse_args(ctx, args)

    # Typer's own help would show the Python types of the files and of --help.
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["FILE...", "[OPTIONS]"]

    def get_help_option(self, ctx: Any) -> Any:
        if option := super().get_help_option(ctx):
            option.hidden = True
        return option


def build_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """With only the command that `arguments` name, if they name one: building the others takes time."""
    every = [(panel, function) for panel, functions in COMMANDS.items() for function in functions]
    named = [each for each in every if each[1].__name__ in arguments[:1]]
    app = typer.Typer(
        cls=_Group,
        add_completion=not named,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_ppi)
    for panel, function in named or every:
        app.command(
            function.__name__, rich_help_panel=panel, help=function.__doc__, epilog=FILES_HELP, cls=_Command
        )(_command(function, arguments))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ppi {__version__}", flush=True)
        raise typer.Exit


def _ppi(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Estimates with valid intervals, from a few trusted labels and many cheap predictions.

    Example: ppi mean evals.csv -y human -p judge
    """


def _command(function: Function, arguments: Sequence[str]) -> Callable[..., None]:
    """Every flag is declared to Typer as a list of text, since it would keep only the last of several."""
    (keywords,) = get_args(function.__annotations__["options"])
    options = dict(
        sorted(
            declared(keywords).items(),
            key=lambda item: (PANELS.index(item[1].panel), item[0] not in keywords.__required_keys__),
        )
    )

    def command(files: list[str] | None, **given: Any) -> None:
        values = {key: _value(key, options[key], value, arguments) for key, value in given.items() if value}
        _run(function, files or [], {"output": "-"} | values)

    annotations: dict[str, Any] = {
        "files": Annotated[list[str] | None, typer.Argument(metavar="FILE", hidden=True)]
    }
    for key, option in options.items():
        required = " Required." if key in keywords.__required_keys__ else ""
        flag = typer.Option(
            *option.flags(key),
            metavar=option.metavar,
            help=option.help + required,
            rich_help_panel=option.panel,
            show_default=False,
        )
        annotations[key] = Annotated[bool if option.parse is parsing.switch else list[str] | None, flag]
    command.__annotations__ = annotations
    command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=None)
            for key, annotation in annotations.items()
        ]
    )
    return command


def _value(key: str, option: Option, given: list[str] | bool, arguments: Sequence[str]) -> object:
    flag = option.flags(key)[0]
    if isinstance(given, bool) or option.parse is parsing.repeated:
        return given
    if option.parse is parsing.inputs:
        for name, value, following in zip(arguments, arguments[1:], arguments[2:], strict=False):
            if name == flag and not following.startswith("-"):
                raise InputError(
                    f"{flag} takes one path, so '{following}' after '{value}' would get another role. Quote "
                    f"a pattern, repeat {flag}, or put the other files before it."
                )
        return given
    if option.metavar.endswith("..."):
        return ",".join(given)
    if len({option.parse(flag, value) for value in given}) > 1:
        raise InputError(f"{flag} is given more than once ({', '.join(given)}), and takes one value.")
    return given[0]


def _run(function: Function, files: list[str], values: dict[str, Any]) -> None:
    closed = None
    try:
        with warnings.catch_warnings(action="ignore", category=PpiWarning):
            report = function(*files, **values)
    except ClosedPipeError as error:
        closed, report = error, error.report
    except OSError as error:
        remedy = " Temporary files go to $TMPDIR." if error.errno == errno.ENOSPC else ""
        raise InputError(f"{error}.{remedy}") from error
    # Last, where a long table cannot scroll them away. A reader that stops early hides neither them nor a
    # gate.
    notes = report.notes if isinstance(report, Sheet) and not closed else ()
    for line in (*notes, *(f"warning: {notice.message}" for notice in report.warnings)):
        print(plain(line), file=sys.stderr, flush=True)
    if isinstance(report, EstimateReport) and report.gate and report.gate.reason:
        raise GateError(report.gate.reason)
    if closed:
        raise closed
