"""--with, --where and the formula of -x: which columns each reads, as what, and in which files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, permutations, product

import polars as pl

from ppi_cli.errors import InputError
from ppi_cli.reading.formats import Kind, Source, leading_values, sniff
from ppi_cli.reading.formats.shaping import Expression, Operand, parsed
from ppi_cli.reading.formats.source import CODE, folded, quoted
from ppi_cli.reading.formats.values import MISSING_WORDS, TRUTH_WORDS
from ppi_cli.reading.vocabulary import spelling
from ppi_cli.request import Columns, Inputs, refuse_if

# Text, a number, a type or a part of a date, which are passed over; or else a name that calls no function.
NAME = re.compile(
    r"""'(?:[^']|'')*'|(?:::|\b[Aa][Ss]\s)\s*[\w ]*\w(?=\s*\))|::\s*\w+|\.?\d[\w.]*"""
    r"""|\b(?i:extract)\s*\(\s*\w+|"(?P<quoted>(?:[^"]|"")+)"|(?P<bare>[^\W\d][\w.]*+)(?!\s*\()"""
)
KEYWORDS = "and as between case distinct else end false from ilike in is like not null or then true when"
# Dates are keys, which are in order as text; and a number in quotes is still ordered as a number.
TYPED_TEXT = re.compile(r"(?i)\b(?:date|timestamp)\s+(?=')")
ORDERED_NUMBER = re.compile(r"([\w\"]\s*[<>]=?\s*)'(-?[0-9]+(?:\.[0-9]+)?)'")
ORDERED_DATE = re.compile(r"(?i)(?:(?<!<)[<>]=?|between)\s*'[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]+")
# A comparison with a word such as pass, which a column may also spell as 1.
EQUALS_TRUTH = re.compile(rf"(?i)(?<![<>!=])(==?|<>|!=)\s*'({'|'.join(TRUTH_WORDS)})'")
# What goes before text that is compared with a whole value.
BEFORE_VALUE = re.compile(r"(?i)(?:[=<>]|\b(?:when|between|and)|\bin\s*\((?:\s*'(?:[^']|'')*'\s*,)*)\s*$")
# What follows, or goes before, a column that is compared with text.
BEFORE_TEXT = re.compile(
    r"(?i)\s*(?:(?:[=<>!]+|(?:not\s+)?(?:in\s*\(|between)|when)\s*'|(?:not\s+)?i?like\b|\|\|)"
)
AFTER_TEXT = re.compile(
    r"(?i)(?:'\s*[=<>!]+|\|\||\b(?:lower|upper|length|trim|left|right|substr|replace|split_part|starts_with|ends_with)\s*\()\s*$"
)
# A key that is a date, or a time with no zone; and the calls that take one.
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T[0-9:.]+)?")
DATE_FUNCTION = re.compile(r"(?i)\b(?:datediff|extract|date_part)\s*\([^()]*\)")
QUOTING = "Text goes in single quotes, and names with spaces in double."
# More digits than a float holds, or a leading zero.
NO_NUMBER = re.compile(r"-?[0-9]{16,}|0[0-9]+")

Dtype = type[pl.DataType]


def shape(sources: Sequence[Source], inputs: Inputs) -> None:
    """Give each source the derived columns and the filters whose operands it has."""
    missing_values = tuple(value.lower() for value in inputs.na_values)
    for source in sources:
        source.shaping = replace(source.shaping, missing_values=missing_values, combine=inputs.combine)
    for definition in inputs.with_:
        name, equals, sql = map(str.strip, definition.partition("="))
        refuse_if(
            not (name and equals and sql) or name.endswith(("<", ">", "!")) or sql.startswith("="),
            f"--with takes NAME=EXPR, as in 'poor=income < 12000'; not {quoted(definition)}.",
        )
        for source, expression in list(_bound(f"--with {quoted(definition)}", sql, sources, is_filter=False)):
            derive(source, name.strip('"'), expression)
    for sql in inputs.where:
        for source, expression in _bound(f"--where {quoted(sql)}", sql, sources, is_filter=True):
            source.shaping = replace(source.shaping, filters=(*source.shaping.filters, expression))


def derive(source: Source, name: str, expression: Expression) -> None:
    source.shaping = replace(source.shaping, derived={**source.shaping.derived, folded(name): expression})


def operand_of(source: Source, name: str) -> str | Expression:
    return source.shaping.derived.get(folded(name)) or source.require(name)


def own_columns(source: Source, name: str) -> set[str]:
    """The file's own columns that one of this name is, or is derived from."""
    if expression := source.shaping.derived.get(folded(name)):
        return {folded(str(each.column)) for each in expression.own_columns()}
    return {folded(name)}


def _translated(text: str, sql: str) -> tuple[str, dict[str, bool]]:
    """The SQL with operands c0, c1, ... and values spelled as keys; and which names it takes for text."""
    names: dict[str, bool] = {}
    sql = EQUALS_TRUTH.sub(_in_any_spelling, ORDERED_NUMBER.sub(r"\1\2", TYPED_TEXT.sub("", sql)))
    refuse_if(
        ORDERED_DATE.search(sql), f"{text}: dates are in order only as 2024-02-01, here and in the file."
    )

    def renamed(token: re.Match[str]) -> str:
        name = token["bare"] or (token["quoted"] or "").replace('""', '"')
        if token[0].startswith("'") and BEFORE_VALUE.search(sql, 0, token.start()):
            return f"'{spelling(token[0][1:-1])}'"
        if not name or (token["bare"] and name.lower() in KEYWORDS.split()):
            return token[0]
        refuse_if(
            name.lower() == "select", f"{text}: an expression is about one row, so it cannot hold a query."
        )
        is_text = BEFORE_TEXT.match(sql, token.end()) or AFTER_TEXT.search(sql, 0, token.start())
        names[name] = names.get(name, False) or bool(is_text)
        return f"c{list(names).index(name)}"

    # In brackets, a stray word after the expression is not taken for its name.
    return f"({NAME.sub(renamed, sql)})", names


def _bound(
    text: str, sql: str, sources: Sequence[Source], is_filter: bool
) -> Iterator[tuple[Source, Expression]]:
    """The expression for each source that has its columns."""
    rewritten, names = _translated(text, sql)
    try:
        parsed(rewritten)
    except pl.exceptions.PolarsError as error:
        unbound = Expression(text, rewritten, tuple(Operand(name, pl.String) for name in names))
        raise InputError(f"{unbound.refusal(error)} {QUOTING}") from None
    having = [source for source in sources if all(source.find(name) is not None for name in names)]
    if not having:
        _refuse_absent(text, list(names), sources)
    dtypes = [pl.String if is_text else _dtype(having, name) for name, is_text in names.items()]
    rewritten, dtypes = _with_dates(rewritten, dtypes)
    # A filter compares keys, among which NA is a word; and so it is wherever the expression spells it.
    has_missing_words = not is_filter and not any(f"'{word}'" in sql.lower() for word in MISSING_WORDS[1:])
    check = cache(_check)
    for source in having:
        operands = (
            Operand(operand_of(source, name), dtype, has_missing_words)
            for name, dtype in zip(names, dtypes, strict=True)
        )
        expression = Expression(text, rewritten, tuple(operands))
        try:
            check(expression, is_filter)
        except InputError as error:
            coded = (
                f" The numbers of {quoted(name)} are in {name}{CODE}."
                for name in names
                if source.find(name + CODE)
            )
            raise InputError(f"{error}{''.join(coded)}") from None
        yield source, expression


def _with_dates(sql: str, dtypes: list[Dtype]) -> tuple[str, list[Dtype]]:
    """The difference of two dates is a number of days.

    A date that is used in any other way stays text, or Polars might take it for its microseconds.
    """
    dates = [at for at, dtype in enumerate(dtypes) if dtype == pl.Datetime]
    for later, earlier in permutations(dates, 2):
        days = f"(CAST(DATEDIFF('second', c{earlier}, c{later}) AS DOUBLE) / 86400)"
        sql = re.sub(rf"\bc{later}\s*-\s*c{earlier}\b", days, sql)
    elsewhere = {int(at) for at in re.findall(r"\bc([0-9]+)", DATE_FUNCTION.sub("", sql))}
    return sql, [pl.String if at in dates and at in elsewhere else dtype for at, dtype in enumerate(dtypes)]


def _in_any_spelling(comparison: re.Match[str]) -> str:
    is_true = bool(TRUTH_WORDS[comparison[2].lower()])
    return f" {'NOT ' * (comparison[1][0] != '=')}IN ('{comparison[2]}', '{is_true:d}', '{is_true}')"


def _dtype(sources: Sequence[Source], name: str) -> Dtype:
    values = leading_values(sources, name)
    if values and all(value.lower() in TRUTH_WORDS for value in values):
        return pl.Boolean
    if values and all(map(DATE.fullmatch, values)):
        return pl.Datetime
    is_text = sniff(sources, name) is Kind.KEY or any(map(NO_NUMBER.fullmatch, values))
    return pl.String if is_text else pl.Float64


def _check(expression: Expression, is_filter: bool) -> None:
    """On no rows, so that a mistake is found before any are read."""
    schema = {f"c{at}": each.dtype() for at, each in enumerate(expression.operands)}
    result = expression.evaluate([pl.Series(dtype=dtype) for dtype in schema.values()], 0)
    if not parsed(expression.sql).meta.is_row_separable(schema=schema):
        raise expression.refusal("it looks across rows, or is random. An expression is about one row")
    if is_filter and result.dtype != pl.Boolean:
        raise expression.refusal("it is not true or false. Write a comparison, such as epoch = 1")


def _refuse_absent(text: str, names: list[str], sources: Sequence[Source]) -> None:
    likeliest = max(sources, key=lambda source: sum(source.find(each) is not None for each in names))
    for name in names:
        if all(source.find(name) is None for source in sources):
            raise InputError(
                f"{text}: {likeliest.name}: there is no column {quoted(name)}. {likeliest.advice(name)} "
                f"{QUOTING}"
            )
    raise InputError(
        f"{text}: no one file has all of its columns. It is applied to each file before --id joins them."
    )


def with_formula(columns: Columns, sources: Sequence[Source]) -> Columns:
    """`covariates` become the columns to read, and `formula` their products. A column's name comes first."""

    def parts(name: str, sign: str) -> list[str]:
        is_column = any(source.find(name) for source in sources)
        found = [name] if is_column else [part.strip() for part in name.split(sign)]
        refuse_if(not all(found), f"-x {name}: write an interaction as a:b, or as a*b with its main effects.")
        return found

    formula: dict[tuple[str, ...], tuple[str, ...]] = {}
    for entry in columns.covariates:
        crossed = parts(entry, "*")
        for chosen in (*combinations(crossed, size + 1) for size in range(len(crossed))):
            factors = tuple([*parts(each, ":") for each in chosen])
            formula.setdefault(tuple(sorted(factors)), factors)
    covariates = tuple(dict.fromkeys([*factors for factors in formula.values()]))
    return replace(columns, covariates=covariates, formula=tuple(formula.values()))


def refuse_related_covariates(columns: Columns, sources: Sequence[Source]) -> None:
    """A marginal effect holds the other covariates fixed, which it cannot if they share a column."""
    for source, (one, other) in product(sources, combinations(columns.covariates, 2)):
        refuse_if(
            own_columns(source, one) & own_columns(source, other),
            f"--margins: '{one}' and '{other}' come from one column, so neither can change alone. Write a "
            "product as a*b, and a square as a*a.",
        )
