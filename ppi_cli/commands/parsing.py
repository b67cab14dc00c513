"""The text of flags to values, with messages that name the flag."""

from collections.abc import Iterable
from math import isfinite

from ppi_cli.errors import InputError

# Higher powers of a few hundred labels fit noise.
HIGHEST_DEGREE = 10


def names(flag: str, values: Iterable[str] | None) -> tuple[str, ...]:
    """A flag that may be repeated, or hold several values with commas between."""
    found = tuple(name.strip() for value in values or () for name in value.split(","))
    if "" in found:
        raise InputError(f"{flag} has an empty value.")
    if repeated := [name for index, name in enumerate(found) if name in found[:index]]:
        raise InputError(f"{flag} names '{repeated[0]}' twice.")
    return found


def number(flag: str, text: str | float) -> float:
    try:
        value = float(text)
    except ValueError:
        raise InputError(f"{flag}: '{text}' is not a number.") from None
    if not isfinite(value):
        raise InputError(f"{flag}: '{text}' is not a finite number.")
    return value


def optional_number(flag: str, value: float | None) -> float | None:
    return None if value is None else number(flag, value)


def pairs(
    flag: str, values: Iterable[str] | None, form: str, *, name_may_hold_equals: bool = False
) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in names(flag, values):
        name, _, value = (
            part.strip() for part in (item.rpartition if name_may_hold_equals else item.partition)("=")
        )
        if not (name and value):
            raise InputError(f"{flag} takes {form}, not '{item}'.")
        if found.setdefault(name, value) != value:
            raise InputError(f"{flag} names '{name}' twice.")
    return found


def numbers_by_term(flag: str, values: Iterable[str] | None) -> dict[str, float] | None:
    found = pairs(flag, values, "TERM=NUMBER", name_may_hold_equals=True)
    return {term: number(flag, value) for term, value in found.items()} or None


def alpha(value: float) -> float:
    if 0.5 < value < 1:
        raise InputError(
            f"--alpha is the error rate, not the confidence. Did you mean --alpha {1 - value:.10g}?"
        )
    if not 0 < value <= 0.5:
        meant = min(value, 100 - value) / 100
        hint = f" Did you mean --alpha {meant:.10g}?" if 1 <= value < 100 else ""
        raise InputError(f"--alpha lies above 0 and at most at 0.5, not at {value:g}.{hint}")
    return value


def quantile_levels(values: Iterable[str] | None) -> tuple[float, ...]:
    levels = tuple(dict.fromkeys(number("-q", text) for text in names("-q", values))) or (0.5,)
    for level in levels:
        if not 0 < level < 1:
            hint = f" Did you mean -q {level / 100:g}?" if 1 <= level < 100 else ""
            raise InputError(f"-q takes levels strictly between 0 and 1, not {level:g}.{hint}")
    return levels


def bounds(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    ends = [number("--bounds", part) for part in text.split(",")]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"--bounds takes LOW,HIGH with LOW below HIGH, not '{text}'.")
    return ends[0], ends[1]


def basis(text: str | None) -> tuple[int, bool]:
    """The degree, and whether it is a spline."""
    if text in (None, "spline"):
        return 1, text is not None
    kind, _, degree = str(text).partition(":")
    if kind != "poly" or not degree.isdecimal() or not 1 <= int(degree) <= HIGHEST_DEGREE:
        raise InputError(f"--basis takes spline, or poly:K with K from 1 to {HIGHEST_DEGREE}, not '{text}'.")
    return int(degree), False
