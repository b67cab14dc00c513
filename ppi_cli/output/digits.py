"""Numbers for people: as many digits as the uncertainty supports."""

import math
from collections.abc import Callable

# Beyond these, a run of zeros is harder to read than an exponent.
SMALLEST_FIXED = 1e-4
LARGEST_FIXED = 1e15
DOUBLE_DIGITS = 17
SMALLEST_P_VALUE = 0.001


def number_format(value: float, margin: float | None) -> Callable[[float], str]:
    """A format for `value` and its neighbours that shows two significant digits of `margin`."""
    if not margin or not math.isfinite(margin):
        return "{:z.12g}".format
    size = max(abs(value), margin)
    decimals = 1 - _exponent(margin)
    if SMALLEST_FIXED <= size < LARGEST_FIXED:
        return f"{{:z.{max(0, min(decimals, DOUBLE_DIGITS - 1 - _exponent(size)))}f}}".format
    return f"{{:z.{min(_exponent(size) + decimals, DOUBLE_DIGITS - 1)}e}}".format


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return f"<{SMALLEST_P_VALUE}" if value < SMALLEST_P_VALUE else f"{value:.3f}"


def count(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value < LARGEST_FIXED else f"{value:.1e}"


def _exponent(size: float) -> int:
    return math.floor(math.log10(size))
