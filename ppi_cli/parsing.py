"""An option, and its value: from a shell's text or a Python object to the form that a request holds."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from math import inf, isfinite
from pathlib import Path
from typing import Any

from ppi_cli.errors import InputError

# From the flag, which messages name, and its value.
Parser = Callable[[str, Any], Any]
# Higher powers of a few hundred labels fit noise.
HIGHEST_DEGREE = 10
# No approximation holds further into the tails.
SMALLEST_ALPHA = 1e-12


def text(flag: str, value: Any) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise InputError(f"{flag} takes one value.")
    if value == "":
        raise InputError(f"{flag} has an empty value.")
    return str(value)


def switch(flag: str, value: Any) -> bool:
    if isinstance(value, Iterable) or value not in (True, False):
        raise InputError(f"{flag} is True or False, not {value!r}.")
    return bool(value)


def path(flag: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{flag} takes a path, not {value!r}.")
    return Path(text(flag, os.fspath(value)))


def inputs(flag: str, value: Any) -> tuple[Any, ...]:
    """Paths and tables: one, or a list."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def repeated(flag: str, value: Any) -> tuple[str, ...]:
    """One text or a list of them, in which a comma divides nothing. A mapping gives NAME=VALUE."""
    items = (
        (f"{name}={item}" for name, item in value.items()) if hasattr(value, "items") else inputs(flag, value)
    )
    return tuple(text(flag, item) for item in items)


def _items(value: Any) -> Iterable[Any]:
    """Text with commas between, a list or array, or one value."""
    return value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]


def names(flag: str, value: Any) -> tuple[str, ...]:
    found = tuple(text(flag, str(item).strip()) for item in _items(value))
    if repeated := [name for index, name in enumerate(found) if name in found[:index]]:
        raise InputError(f"{flag} names '{repeated[0]}' twice.")
    return found


def number(flag: str, value: Any) -> float:
    try:
        found = float(value)
    except TypeError, ValueError:
        hint = " It takes one value; for another, run the command again." if "," in str(value) else ""
        raise InputError(f"{flag}: '{value}' is not a number.{hint}") from None
    if not isfinite(found):
        raise InputError(f"{flag}: '{value}' is not a finite number.")
    return found


def between(low: float, high: float = inf) -> Parser:
    """Strictly."""

    def parse(flag: str, value: Any) -> float:
        if low < (found := number(flag, value)) < high:
            return found
        rule = f"strictly between {low:g} and {high:g}" if high < inf else f"above {low:g}"
        hint = f" Did you mean {flag} {found / 100:g}?" if high == 1 and 1 < found < 100 else ""
        raise InputError(f"{flag} lies {rule}, not at {found:g}.{hint}")

    return parse


def whole(low: int, high: float = inf) -> Parser:
    def parse(flag: str, value: Any) -> int:
        if not ((found := number(flag, value)).is_integer() and low <= found <= high):
            span = f"from {low:,} to {high:,}" if high < inf else f"from {low:,} up"
            raise InputError(f"{flag} takes whole numbers {span}, not {found:.15g}.")
        # A float would round a long seed.
        return int(value if str(value).isdecimal() else found)

    return parse


def each(parse_item: Parser) -> Parser:
    def parse(flag: str, value: Any) -> tuple[Any, ...]:
        if not (items := names(flag, value)):
            raise InputError(f"{flag} takes at least one value.")
        return tuple(dict.fromkeys(parse_item(flag, item) for item in items))

    return parse


def choice(kind: type[StrEnum]) -> Parser:
    def parse(flag: str, value: Any) -> StrEnum:
        if value not in list(kind):
            raise InputError(f"{flag} takes one of {', '.join(kind)}, not '{value}'.")
        return kind(value)

    return parse


def pairs(flag: str, value: Any, *, name_may_hold_equals: bool = False) -> dict[str, str]:
    """NAME=VALUE items, or a mapping such as a pandas Series."""
    if hasattr(value, "items"):
        return {str(name): text(flag, item) for name, item in value.items()}
    found: dict[str, str] = {}
    for item in names(flag, value):
        name, _, right = map(str.strip, (item.rpartition if name_may_hold_equals else item.partition)("="))
        if not (name and right):
            raise InputError(f"{flag} takes NAME=VALUE, not '{item}'.")
        if found.setdefault(name, right) != right:
            raise InputError(f"{flag} names '{name}' twice.")
    return found


def numbers_by_term(flag: str, value: Any) -> dict[str, float]:
    return {term: number(flag, item) for term, item in pairs(flag, value, name_may_hold_equals=True).items()}


def alpha(flag: str, value: Any) -> float:
    if 0.5 < (rate := number(flag, value)) < 1:
        raise InputError(
            f"{flag} is the error rate, not the confidence. Did you mean {flag} {1 - rate:.10g}?"
        )
    if not SMALLEST_ALPHA <= rate <= 0.5:
        hint = f" Did you mean {flag} {min(rate, 100 - rate) / 100:.10g}?" if 1 <= rate < 100 else ""
        raise InputError(f"{flag} lies from {SMALLEST_ALPHA:g} to 0.5, not at {rate:g}.{hint}")
    return rate


def bounds(flag: str, value: Any) -> tuple[float, float]:
    ends = [number(flag, end) for end in _items(value)]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"{flag} takes LOW,HIGH with LOW below HIGH, not '{value}'.")
    return ends[0], ends[1]


def basis(flag: str, value: Any) -> tuple[int, bool]:
    """The degree, and whether it is a spline."""
    kind, _, degree = str(value).partition(":")
    if value == "spline":
        return 1, True
    if kind != "poly" or not degree.isdecimal() or not 1 <= int(degree) <= HIGHEST_DEGREE:
        raise InputError(f"{flag} takes spline, or poly:K with K from 1 to {HIGHEST_DEGREE}, not '{value}'.")
    return int(degree), False


@dataclass(frozen=True)
class Option:
    panel: str
    # One that ends in ... may be repeated, or hold several values with commas between.
    metavar: str
    help: str
    parse: Parser = text
    short: str = ""

    def flags(self, key: str) -> list[str]:
        long = [f"--{key.rstrip('_').replace('_', '-')}"] if len(key) > 1 else []
        return [self.short, *long] if self.short else long


def declared(options: Any) -> dict[str, Option]:
    return {key: annotation.__metadata__[0] for key, annotation in options.__annotations__.items()}


def parsed(options: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values that were given, each checked by itself. None stands for no value."""
    known, values = declared(options), {}
    for key, value in given.items():
        if key not in known:
            raise InputError(f"There is no option '{key}' here. The options are {', '.join(known)}.")
        flag = known[key].flags(key)[0]
        try:
            if value is not None:
                values[key] = known[key].parse(flag, value)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{flag} cannot take this {type(value).__name__}: {error}") from None
    for key in sorted(options.__required_keys__ - values.keys()):
        raise InputError(f"{' / '.join(known[key].flags(key))} is required.")
    return values
