"""Flags that cannot be honoured together. Each is refused, never ignored."""

from collections.abc import Iterator

from ppi_cli.errors import InputError
from ppi_cli.request import REGRESSIONS, Columns, Inputs, Method, Question, Statement

METHODS = {
    "mean": (Method.AUTO, Method.PPI, Method.TUNED, Method.FINITE_SAMPLE),
    "quantile": (Method.AUTO, Method.PPI, Method.FINITE_SAMPLE),
    "ssls": (Method.AUTO, Method.SSLS),
    "compare": (Method.AUTO,),
    **dict.fromkeys(REGRESSIONS, (Method.AUTO, Method.PPI, Method.TUNED)),
}


def check_request(inputs: Inputs, columns: Columns, question: Question, statement: Statement) -> None:
    for conflict in (
        *_column_conflicts(columns, question),
        *_method_conflicts(columns, question),
        *_target_conflicts(inputs, columns, question, statement),
    ):
        raise InputError(conflict)


def _column_conflicts(columns: Columns, question: Question) -> Iterator[str]:
    if question.command == "ssls":
        if not columns.covariates:
            yield "ssls needs covariates. Name them with -x."
    elif not (columns.predictions or columns.predicted):
        yield "Name the column of predictions with -p. With covariates and no predictions, use ppi ssls."
    label = columns.label.strip().casefold()
    for flag, names in (
        ("-p", columns.predictions),
        ("-x", columns.covariates),
        ("--by", columns.by),
        ("--strata", columns.strata),
    ):
        if label in map(str.casefold, names):
            yield f"'{columns.label}' is the label, so it cannot also be given to {flag}."
    codable = (*columns.covariates, *([columns.label] if question.command == "mean" else []))
    for flag, named, known in (
        ("--categorical", columns.categorical, codable),
        ("--reference", columns.references, columns.covariates),
        ("--pred-x", columns.predicted, columns.covariates),
    ):
        yield from (
            f"{flag} names '{name}', which is not a covariate. Add it to -x."
            for name in named
            if name not in known
        )
    if columns.label in columns.categorical and (columns.positive is not None or question.bounds):
        yield f"--categorical {columns.label} asks for class shares, which take no --positive or --bounds."
    for name, guess in columns.predicted.items():
        if guess in (*columns.predicted, columns.label):
            yield f"--pred-x {name}={guess}: '{guess}' is itself to be predicted. Name its prediction."
    if columns.between in columns.by:
        yield f"'{columns.between}' cannot be given to both --between and --by."
    if question.command in REGRESSIONS and columns.intercept and "intercept" in columns.covariates:
        yield "A covariate named 'intercept' clashes with the model's own. Rename it, or pass --no-intercept."


def _method_conflicts(columns: Columns, question: Question) -> Iterator[str]:
    method, command = question.method, question.command
    if method not in METHODS[command]:
        yield f"{command} has no --method {method}. It has {', '.join(METHODS[command])}."
    if question.lambda_ is not None and method is not Method.PPI:
        yield "--lambda replaces the coefficient of --method ppi, so it needs that method."
    if command == "quantile" and (question.lambda_ or 0) < 0:
        yield "For a quantile, --lambda cannot be negative."
    if method is Method.AUTO:
        return
    has_basis, is_ssls = question.degree > 1 or question.spline, method is Method.SSLS
    needs_auto = {
        "several predictions": len(columns.predictions) > 1 and not is_ssls,
        "--pred-x": bool(columns.predicted),
        "-x": command == "mean" and bool(columns.covariates),
        "--basis": has_basis and not is_ssls,
        "--bounds": bool(question.bounds) and method is not Method.FINITE_SAMPLE,
        "--finite-population": question.finite_population,
        **dict.fromkeys(columns.design_flags, True),
    }
    yield from (
        f"--method {method} cannot honour {flag}. Use --method auto." for flag, on in needs_auto.items() if on
    )


def _target_conflicts(
    inputs: Inputs, columns: Columns, question: Question, statement: Statement
) -> Iterator[str]:
    if statement.total and inputs.drop_missing:
        yield "--drop-missing would shrink --total by the rows it leaves out. Fill in the missing values."
    ratios = [*([] if statement.null is None else [statement.null]), *(statement.joint_null or {}).values()]
    if statement.exponentiate and any(value <= 0 for value in ratios):
        yield "With --exponentiate, --null and --joint-null are ratios above 0; no effect is 1."
    if question.known_means is not None:
        unusable = {
            "--basis": question.degree > 1 or question.spline,
            "--unlabeled": bool(inputs.unlabeled),
            "--strata": bool(columns.strata),
            "--finite-population": question.finite_population,
            "--total": statement.total,
        }
        yield from (
            f"--known-means replaces the unlabeled rows, so it cannot go with {flag}."
            for flag, on in unusable.items()
            if on
        )
