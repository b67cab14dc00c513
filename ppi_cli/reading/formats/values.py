"""What a cell stands for: a finite number, or a group, category, cluster or id in its one spelling."""

import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ppi_cli.formulas import DEFUSED
from ppi_cli.reading.formats.source import RowError, quoted

MISSING_WORDS = ["", "na", "n/a", "nan", "null"]
TRUTH_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "pass": 1.0, "fail": 0.0}
COMMA_DECIMAL = r"^[+-]?[0-9]*,[0-9]+(?:[eE][+-]?[0-9]+)?$"
# These are one and a half in some countries, and fifteen hundred in others.
AMBIGUOUS_COMMA = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
AMBIGUOUS_POINT = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
# Thousands separators, a currency or a percent sign: meant as a number, but not read as one.
FORMATTED = r"^[+-]?\p{Sc}?\s?(?:[0-9]{1,3}(?:[.,'\s][0-9]{3})+|[0-9]+)(?:[.,][0-9]+)?\s?[%\p{Sc}]?$"
AMBIGUOUS = (
    "is ambiguous: its mark could divide thousands or decimals. "
    "Save the numbers with one decimal mark and no thousands separators."
)
NOT_A_NUMBER = "is not a number. Correct it or, if it stands for a missing value, give it to --na-values."
WORD_AMONG_NUMBERS = (
    "is a word among numbers other than 0 and 1. "
    "Write the number that it stands for, or leave the cell empty if the value is missing."
)
A_LIST = "a list or record, not one value. Name a part of it, as in votes.0, or pass --combine."
THIRD_VALUE = "Correct the third value, give it to --na-values, or recode the column with --with."
NOT_PLAIN = "is not a plain number. Save it without thousands separators, currency or percent sign."
NOT_FINITE = "is not a finite number. Correct it, or leave the cell empty if the value is missing."

# These are matched against bytes written in hexadecimal.
UTF8_TEXT = (
    "^(?:[2-7].|0[9ad]|(?:c[2-9a-f]|d.|e0[ab].|ed[89].|e[^0d]T|f0[9ab].T|f[1-3]TT|f48.T)T)*$"
).replace("T", "[89ab].")
STANDARD_UUID = "^.{12}[1-8].{3}[89ab].{15}$"

DECIMAL = r"^-?(?:0|[1-9][0-9]*)\.[0-9]+$"
# R writes the id 100000 as 1e+05. Without the sign, 12e34 is as likely a hexadecimal id.
SCIENTIFIC = r"^-?[1-9](?:\.[0-9]+)?[eE][+-][0-9]{1,3}$"
CLOCK = r"^[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]+$"
UUID = r"^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
TIMESTAMP = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
    r"(?: ?(?:Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?(?: UTC)?))?$"
)
# Such as the no-break space in text pasted from a web page.
OTHER_SPACES = r"[\p{Zs}--[ ]]"
# Most keys need no respelling, and this one search shows it.
MAY_NEED_RESPELLING = (
    r"^[\s']|\s$|[^\x00-\x7f]|^(?i:true|false)$|^-0$|^-?[0-9]+(?:\.|:|[eE][+-]|-[0-9-]{5}[ T])"
    r"|^[0-9A-F]{8}-[0-9A-F-]{27}$"
)
# Past this, a float's shortest spelling is no longer the integer that it holds.
EXACT_INTEGERS = 2**53


def to_numbers(cells: pl.Series, *, decimal_comma: bool = False, remedy: str = "") -> pl.Series:
    """Float64, null where missing. A bad cell is a `RowError` at its index."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
    else:
        numbers = _parse(as_text(cells).str.strip_chars(), decimal_comma, remedy)
    if math.isfinite(numbers.sum()):  # one cheap pass rules out every NaN and infinity
        return numbers
    _refuse(cells, numbers.is_infinite(), NOT_FINITE)
    return numbers.fill_nan(None)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells that hold one value each, as String."""
    if cells.dtype.is_nested():
        if cells.null_count() < len(cells):
            raise RowError(cells.is_not_null().arg_true()[0], A_LIST)
        return pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    if cells.dtype == pl.Binary:
        return _bytes_as_text(cells)
    if has_infinite_dates(cells):
        infinite = (cells.is_not_null() & cells.dt.year().is_null()).arg_true()
        words = cells.gather(infinite).to_physical().sign().replace_strict({1: "infinity", -1: "-infinity"})
        return as_text(cells.clone().scatter(infinite, None)).scatter(infinite, words)
    return cells.dt.to_string() if cells.dtype in (pl.Duration, pl.Time) else cells.cast(pl.String)


def has_infinite_dates(cells: pl.Series) -> bool:
    """Databases store them as the extreme integers, which lie in no year, and which Polars cannot spell."""
    return cells.dtype in (pl.Date, pl.Datetime) and cells.dt.year().null_count() > cells.null_count()


def _bytes_as_text(cells: pl.Series) -> pl.Series:
    """Text where older writers stored text as bytes; otherwise a UUID if 16 long, or else hexadecimal."""
    digits = cells.bin.encode("hex")
    is_text = digits.str.contains(UTF8_TEXT) & ~digits.str.contains(STANDARD_UUID)
    if is_text.all():
        return cells.cast(pl.String)
    key = pl.first()
    groups = (key.str.slice(start, stop - start) for start, stop in pairwise([0, 8, 12, 16, 20, 32]))
    dashed = pl.when(key.str.len_bytes() == 32).then(pl.concat_str(groups, separator="-")).otherwise(key)
    spelled, texts = digits.to_frame().select(dashed).to_series(), is_text.arg_true()
    return spelled.scatter(texts, cells.gather(texts).cast(pl.String))


def with_decimal_points(text: pl.Series) -> pl.Series:
    """1,5 as 1.5, and all other text as it is."""
    is_number = text.str.strip_chars().str.contains(COMMA_DECIMAL).fill_null(False)
    return text.str.replace(",", ".", literal=True).zip_with(is_number, text) if is_number.any() else text


def is_missing_word(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(MISSING_WORDS)


def looks_numeric(text: pl.Series) -> pl.Series:
    """Whether trimmed text was meant as a number, even one that will be refused."""
    is_plain = text.cast(pl.Float64, strict=False).is_not_null()
    return is_plain | text.str.contains(f"{COMMA_DECIMAL}|{FORMATTED}")


def _parse(text: pl.Series, decimal_comma: bool, remedy: str) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False)
    if decimal_comma:
        _refuse_unless_settled(text, text.str.contains(".", literal=True), AMBIGUOUS_POINT)
    if numbers.null_count() == text.null_count():
        return numbers
    if text.str.contains(",", literal=True).any():
        commas = text.str.contains(COMMA_DECIMAL)
        if text.str.contains(".", literal=True).filter(numbers.is_not_null()).any():
            _refuse(text, commas, AMBIGUOUS)
        if not decimal_comma:
            _refuse_unless_settled(text, commas, AMBIGUOUS_COMMA)
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    words = text.filter(numbers.is_null()).drop_nulls().unique()
    lowered = words.str.to_lowercase()
    if len(unknown := words.filter(~lowered.is_in([*MISSING_WORDS, *TRUTH_WORDS]))):
        bad = text.is_in(unknown.implode())
        problem = NOT_PLAIN if text.filter(bad).str.contains(FORMATTED)[0] else NOT_A_NUMBER
        _refuse(text, bad, f"{problem} {remedy}".strip())
    if (is_truth := lowered.is_in(list(TRUTH_WORDS))).any():
        if (numbers.is_finite() & (numbers != 0) & (numbers != 1)).any():
            _refuse(text, text.is_in(words.filter(is_truth).implode()), WORD_AMONG_NUMBERS)
        truths = pl.Series([TRUTH_WORDS.get(word) for word in lowered], dtype=pl.Float64)
        numbers = numbers.fill_null(text.replace_strict(words, truths, default=None))
    return numbers


def _refuse_unless_settled(text: pl.Series, marked: pl.Series, ambiguous: str) -> None:
    """One value such as 0,5 or 1,25 settles what the mark means in its column."""
    if marked.any() and text.filter(marked).str.contains(ambiguous).all():
        _refuse(text, marked, AMBIGUOUS)


def _refuse(cells: pl.Series, bad: pl.Series, problem: str) -> None:
    if bad.any():
        index = bad.arg_true()[0]
        raise RowError(index, f"{quoted(cells[index])} {problem}")


def to_keys(cells: pl.Series, *, missing_words: bool) -> pl.Series:
    """Keys in their cheapest dtype, null where empty."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean:
        return cells
    text = as_text(cells).str.strip_chars()
    missing = is_missing_word(text) if missing_words else text == ""
    return text.set(missing, None) if missing.any() else text


def to_times(keys: pl.Series) -> pl.Series:
    """From canonical dates and times."""
    whole = keys.str.replace("^([^T]+)$", "${1}T00:00:00")
    times = whole.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
    _refuse(
        keys, times.is_null() & keys.is_not_null(), "is not a date such as 2024-02-01, as those above it are."
    )
    return times


def meaning(value: str) -> str:
    """For --positive: one spelling of a value in any case, in which yes, true and pass are all 1."""
    folded = value.casefold()
    return f"{TRUTH_WORDS[folded]:g}" if folded in TRUTH_WORDS else folded


def by_meaning(keys: pl.Series, codes: Mapping[str, float], otherwise: float | None = None) -> pl.Series:
    """The code of each key's `meaning`; missing where the key is."""
    distinct = keys.drop_nulls().unique(maintain_order=True)
    numbers = pl.Series([codes.get(meaning(key), otherwise) for key in canonical(distinct)], dtype=pl.Float64)
    return keys.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)


def canonical(values: pl.Series) -> pl.Series:
    """The one spelling of each key, whatever format and dtype it came in."""
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone and not has_infinite_dates(values):
        in_utc = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _where(in_utc.dt.to_string("%Y-%m-%dT%H:%M:%S%.f"), r"\.", _without_trailing_zeros) + "Z"
    text = as_text(values)
    if values.dtype.is_integer():
        return text
    return _where(text, MAY_NEED_RESPELLING, _respelled)


def _where(text: pl.Series, pattern: str, respell: Callable[[pl.Series], pl.Series]) -> pl.Series:
    found = text.str.contains(pattern).arg_true()
    if len(found) == len(text) > 0:
        return respell(text).alias(text.name)
    return text.clone().scatter(found, respell(text.gather(found))) if len(found) else text


def _respelled(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars().str.replace(DEFUSED, "${1}").str.normalize("NFC")
    text = text.str.replace_all(OTHER_SPACES, " ")
    text = _where(text, SCIENTIFIC, lambda keys: pl.Series([f"{Decimal(key):f}" for key in keys]))
    text = _where(text, f"{DECIMAL}|{CLOCK}", _without_trailing_zeros)
    text = _where(text, f"^(?i:true|false)$|{UUID}", lambda keys: keys.str.to_lowercase())
    return _where(text, TIMESTAMP, _timestamps).replace("-0", "0")


def _without_trailing_zeros(decimals: pl.Series) -> pl.Series:
    return decimals.str.strip_chars_end("0").str.strip_suffix(".")


def _timestamps(text: pl.Series) -> pl.Series:
    """A time with a zone is an instant, and is spelled in UTC. One without is not, and gets no Z."""
    minute, rest = text.str.head(16).str.replace(" ", "T", literal=True), text.str.slice(16)
    zone = rest.str.strip_chars_start(":.0123456789")
    seconds = _where(rest.str.strip_suffix(zone).replace("", ":00"), r"\.", _without_trailing_zeros)
    local = (minute + seconds).str.strip_suffix("T00:00:00")
    if (zone == "").all():
        return local
    offset = zone.str.strip_chars(" ZUTCGM").replace("", "+00")
    instant = (minute + offset).str.to_datetime("%Y-%m-%dT%H:%M%#z", strict=False, cache=False)
    in_utc = instant.dt.replace_time_zone(None).dt.to_string("%Y-%m-%dT%H:%M") + seconds + "Z"
    return local.zip_with(zone == "", in_utc.fill_null(text))  # no calendar has the 30th of February


def fingerprints(values: pl.Series) -> NDArray[np.uint64]:
    """64 well-mixed bits for each key, equal where the canonical spellings are.

    A key that spells a 64-bit integer is mixed as that integer, so that integer columns never become text.
    """
    if values.dtype.is_integer():
        integers = values.cast(pl.Int64, strict=False)
    elif values.dtype == pl.Float64:
        whole = (values == values.floor()) & (values.abs() < EXACT_INTEGERS)
        integers = values.cast(pl.Int64, strict=False).set(~whole, None)
    else:
        return _text_fingerprints(canonical(values))
    prints = _mixed(integers)
    if integers.null_count():
        others = integers.is_null()
        prints[others.to_numpy()] = _text_fingerprints(canonical(values.filter(others)))
    return prints


def _text_fingerprints(text: pl.Series) -> NDArray[np.uint64]:
    hashes = text.hash(seed=0).to_numpy(writable=True)
    integers = text.cast(pl.Int64, strict=False)
    if integers.null_count() == len(text):
        return hashes
    padded = (
        text.str.starts_with("+") | text.str.starts_with("-0") | (text.str.starts_with("0") & (text != "0"))
    )
    return np.where((integers.is_not_null() & ~padded).to_numpy(), _mixed(integers), hashes)


def _mixed(integers: pl.Series) -> NDArray[np.uint64]:
    """SplitMix64, a bijection: distinct integers never collide."""
    bits = integers.fill_null(0).to_numpy().view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(31)
    return bits
