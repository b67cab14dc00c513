"""A gate's verdict on the estimates and, if it is undecided, how many more labels would settle it."""

from collections.abc import Sequence
from math import ceil, floor, inf, isinf, log10
from typing import NamedTuple

from ppi_cli.analysis.messages import named
from ppi_cli.errors import InputError
from ppi_cli.report import Estimate, Gate
from ppi_cli.request import Statement, refuse_if


class Prospect(NamedTuple):
    """Of one estimate, if it stays where it is: how many times the labels it takes to pass, or to fail."""

    to_pass: float
    to_fail: float


def refuse_idle_bars(statement: Statement, low: float, high: float, reaches_ends: bool = False) -> None:
    """A quantile `reaches_ends`: its whole interval can lie at `low` or `high`, which a mean's cannot."""
    for flag, bar, sign, best in (
        ("--fail-under", statement.fail_under, 1, high),
        ("--fail-over", statement.fail_over, -1, low),
    ):
        if bar is not None and not (reaches_ends and bar == best):
            refuse_if(
                not low < bar < high,
                f"{flag} {bar:g} can never be {'missed' if (bar <= low) == (sign > 0) else 'met'}: the "
                f"result lies between {low:g} and {high:g}.{_if_percentage(flag, bar, low, high)}",
            )


def refuse_impossible_null(statement: Statement, low: float, high: float) -> None:
    """Its p-value of 0 would pass for a finding."""
    if (null := statement.null) is not None and (null < low or null > high):
        raise InputError(
            f"--null {null:g} can never be true: the result lies between {low:g} and {high:g}."
            f"{_if_percentage('--null', null, low, high)}"
        )


def _if_percentage(flag: str, value: float, low: float, high: float) -> str:
    is_likely = high == 1 and low < value / 100 < high and value != 0
    return f" Did you mean {flag} {value / 100:g}?" if is_likely else ""


def gate_of(
    rows: Sequence[Estimate], prospects: Sequence[Prospect], n_labeled: int, statement: Statement
) -> Gate | None:
    """It fails if some interval lies wholly on the wrong side of a bar, and is undecided if one holds it."""
    if not statement.has_gate:
        return None
    verdicts = [_verdict(row, statement) for row in rows]
    verdict = next((each for each in ("fail", "undecided") if each in verdicts), "pass")
    misses = frozenset(at for at, each in enumerate(verdicts) if each != "pass")
    gate = Gate(verdict, statement.fail_under, statement.fail_over, misses=misses)
    if verdict == "pass":
        return gate
    reason = _miss(rows[verdicts.index(verdict)], statement, is_failure=verdict == "fail")
    reason += f" {len(misses) - 1:,} more miss it too." if len(misses) > 1 else ""
    if verdict == "fail":
        return gate._replace(reason=reason)
    # It passes once every row does, and fails as soon as one does.
    has_gaps = any(row.estimate is None for row in rows)
    to_pass = inf if has_gaps else max(each.to_pass for each in prospects)
    to_fail = min(each.to_fail for each in prospects)
    more = _about(n_labeled * (min(to_pass, to_fail) - 1))
    advice = _advice(more, "pass" if to_pass < to_fail else "fail", n_labeled, statement)
    return gate._replace(more_labels=more, reason=f"{reason} {advice}")


def _verdict(row: Estimate, statement: Statement) -> str:
    if statement.passes(*row.ends):
        return "pass"
    return "fail" if statement.fails(*row.ends) else "undecided"


def _miss(row: Estimate, statement: Statement, is_failure: bool) -> str:
    """A failure quotes the end that is furthest on the right side, and otherwise the one that misses."""
    (low, high), under = row.ends, statement.fail_under
    is_under = under is not None and (high if is_failure else low) < under
    flag = f"--fail-under {under:g}" if is_under else f"--fail-over {statement.fail_over:g}"
    side, end = ("lower", low) if is_under != is_failure else ("upper", high)
    found = f"there is no {side} end" if isinf(end) else f"the {side} end is {end:.6g}"
    name = ", ".join(filter(None, (named(row.group.items()), row.term)))
    return f"{flag} is not met for {name}: {'even ' if is_failure else ''}{found}."


def _about(count: float) -> int | None:
    """Rounded up to two digits."""
    if not count < inf:
        return None
    step = 10 ** max(floor(log10(max(count, 1))) - 1, 0)
    return max(ceil(count / step) * step, 1)


def _advice(more: int | None, verdict: str, n_labeled: int, statement: Statement) -> str:
    if more is None:
        or_beyond = "" if statement.is_two_sided else ", or on its wrong side"
        return (
            "If the estimates stay where they are, no number of further labels is forecast to settle it: "
            f"they are too near the bar for a pool of this size{or_beyond}."
        )
    planned = statement.sequential
    beyond = f", which is past --sequential {planned}" if planned and n_labeled + more > planned else ""
    return (
        f"If the estimates stay where they are, it would {verdict} with about {more:,} more labels{beyond}."
    )
