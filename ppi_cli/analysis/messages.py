"""The words for every diagnostic. A key is its code, and then any variant after a colon."""

from collections.abc import Iterable, Sequence

import numpy as np

from ppi_cli.inference.diagnostics import Diagnostic, listed
from ppi_cli.report import Notice

_SEPARATION = "Label more rows, or leave out the covariate that separates them."
_COLLINEAR = "Leave one of them out of -x. An interaction has a reference level if it is written a*b."

# What was found, which may follow the name of a group; then the remedy.
MESSAGES: dict[str, tuple[str, str]] = {
    # A cell has no estimate.
    "unlabeled-group": ("No estimate for {groups}: there are no labeled rows", ""),
    "unlabeled-level": (
        "no labeled row has {levels}",
        "Label some rows of that level, merge it with another, or leave it out with --where.",
    ),
    "unlabeled-stratum": (
        "the stratum {levels} has no labeled row",
        "Label some rows of that stratum, or merge it with another.",
    ),
    "too-few-labels": (
        "too few labels: {purpose} needs at least {needed} labeled {unit}, and there are {have}",
        "Label more rows, or use fewer terms.",
    ),
    "too-few-labels:class": (
        "fewer than two labeled rows are of the class {classes}, so nothing shows how it is predicted",
        "Label some rows of every class.",
    ),
    "chance-prediction": (
        "the prediction cannot be told from chance, so it does not show the shares of the classes",
        "Label more rows, use a better judge, or label a random sample and leave out --sampled-by-label.",
    ),
    "not-a-verdict": (
        "'{column}' is 0 or 1 on the labeled rows, but has other values on the rest",
        "Make them 0 or 1, or empty with --drop-missing.",
    ),
    "constant-label": (
        "every label has the same value, and nothing shows how far another could be from it",
        "Give the possible range with --bounds (for a mean), or label more rows.",
    ),
    "samples-differ": (
        "labeled and unlabeled rows differ in {columns} far beyond chance, so the labels are not a random "
        "sample",
        "Are the labels stale? Are their rows' predictions on another scale, or overwritten by the labels? "
        "Then restore the predictions, or label a fresh random sample. If rows were chosen by their label, "
        "as 50 passes and 50 fails are, pass --sampled-by-label; if within the values of a column, give it "
        "to --strata; if with known chances, give those to --label-prob, or give the sheet that ppi sample "
        "wrote too. --assume-same-population goes on regardless, and corrects nothing.",
    ),
    "samples-differ:by-label": (
        "no mixture of the classes has the unlabeled rows' predictions, so those do not behave within each "
        "class as the labeled ones do",
        "Did the judge or the kind of rows change? Label a fresh sample.",
    ),
    "collinear": ("collinear terms: among the labeled rows, {terms} determine one another", _COLLINEAR),
    "collinear:constant": (
        "{terms} is constant among the labeled rows, so collinear with the intercept",
        _COLLINEAR,
    ),
    "lone-cluster": (
        "the labels that bear on {terms} lie almost all in one cluster, which cannot show how clusters vary",
        "Label more clusters of that kind, merge the level with another, or leave it out of -x.",
    ),
    "collinear:absorbed": (
        "the effects of --absorb leave nothing of what is constant within their levels: {terms}",
        "Leave that out of -x.",
    ),
    "unconnected": (
        "no chain of labeled battles connects {players} with '{other}', so their scores cannot be compared",
        "Label some battles between them, or leave those players out with --where.",
    ),
    "unbeaten": (
        "the labels give {terms} only wins, or only losses, against the other players, so the gap may be far "
        "larger than it is shown",
        "Label more of those battles.",
    ),
    "separation": (
        "complete separation: {terms} predict every label exactly, so no finite estimate exists",
        _SEPARATION,
    ),
    "separation:constant": (
        "complete separation: every label is {value:g}, so no finite estimate exists",
        _SEPARATION,
    ),
    "no-convergence": ("the fit did not converge", "Look for extreme values, or use fewer terms."),
    "no-convergence:pool": (
        "the terms are collinear among the unlabeled rows",
        "Use fewer terms, or --method auto.",
    ),
    "overflow": (
        "some values are too large to compute with",
        "Look for a code that stands for a missing value, or rescale the columns.",
    ),
    "no-population": (
        "the labeled rows are a sample, and without the other rows their total is unknown",
        "Give all rows of the population, the unlabeled ones too.",
    ),
    "no-population:by-label": (
        "labels that were chosen by class say nothing of their shares, and there are no unlabeled rows",
        "Give the predictions of the rows that you ask about.",
    ),
    "no-population:weights": (
        "weighted rows with no others beside them are a sample, which --finite-population would take for "
        "everyone",
        "Leave it out, or give all rows of the population, the unlabeled ones too.",
    ),
    "no-variance": (
        "the labels show no error at all, so the textbook interval would have no width",
        "Use --method auto, which allows for errors that were not seen.",
    ),
    "zero-denominator": (
        "the total of '{per}' cannot be told from 0, so the ratio could be anything",
        "Label more rows, or choose another --per.",
    ),
    # The estimate stands.
    "samples-may-differ": (
        "labeled and unlabeled rows differ in {columns} more than random labels would in 99 runs of 100",
        "Check that the labels are a random sample of these rows, or declare how they were drawn.",
    ),
    "copied-labels": (
        "every labeled value of {columns} equals its label",
        "If predictions were corrected or overwritten from the labels, restore them: the estimate would "
        "then trust the others blindly.",
    ),
    "amounts-not-shares": (
        "the labels in '{label}' are all 0 or 1, but are taken for amounts, since some predictions lie far "
        "outside",
        "If no label can be anything else, pass --positive 1.",
    ),
    "assumed-share": (
        "every label in '{label}' is 0, and the interval assumes that the others are 0 or 1",
        "If they are amounts, give their range with --bounds, for a mean; or label more rows.",
    ),
    "outlying-predictions": (
        "the predictions of unlabeled rows reach much further out than those of labeled ones, so one end "
        "allows for their being right",
        "Label more rows or, if those predictions are errors, correct them. A mean also takes --bounds.",
    ),
    "few-labels": (
        "the labels count for only {count:.0f} independent {unit}, so the interval may cover less often than "
        "stated",
        "",
    ),
    "few-labels:published": (
        "with labels worth {count:.0f} independent {unit}, --method {method} may cover less often than "
        "stated",
        "--method auto is made for small samples.",
    ),
    "skewed-labels": (
        "the labels are strongly skewed for their number, so the true mean may lie {side} the interval more "
        "often than its level says",
        "More labels help; a median or a share is less sensitive.",
    ),
    "no-unlabeled": ("there are no unlabeled rows, so only the labels are used", ""),
    "no-unlabeled:sizes": (
        "the table of counts gives only the sizes of the strata, so only the labels are used",
        "For the predictions to help, count the rows by every column that the command names.",
    ),
    "no-unlabeled:strata": (
        "nothing gives the sizes of the strata, so their shares of the labels are taken for them",
        "If they were sampled at different rates, give the other rows, a table with --count, or --weight.",
    ),
    "no-unlabeled:census": (
        "there are no unlabeled rows, so --finite-population takes the labeled ones for everyone",
        "If there are other rows, give them too.",
    ),
    "redundant-predictor": (
        "{predictors}: constant, or a combination of the other predictors, and so left out",
        "",
    ),
    "redundant-predictor:covariates": (
        "the predicted covariates are collinear, so only the labels are used",
        "",
    ),
    "lone-cluster:terms": (
        "there is no estimate for {terms}, whose labels lie almost all in one cluster",
        "The other terms stand. In ols, --absorb takes fixed effects without reporting them.",
    ),
    "no-events": (
        "the labels take only one value at some level ({terms}), so Firth's adjustment is what keeps that "
        "estimate finite",
        "",
    ),
    "undefined-metric": ("no labeled row bears on {metrics}, which has no estimate", "Label more rows."),
    "undefined-metric:by-label": (
        "only the rates within each class are estimated: the other metrics need the classes' shares",
        "Those take unlabeled rows, and a prediction that is better than chance.",
    ),
    "no-variance:terms": (
        "the labels show no error in {terms}, so the textbook interval, of no width, is left out",
        "Use --method auto, which allows for errors that were not seen.",
    ),
    "unbounded-interval": (
        "the {level} quantile has no {side} bound; that takes at least {needed:,} random labels",
        "",
    ),
    "lonely-stratum": (
        "a stratum has one labeled row or cluster, so its spread is taken about the overall estimate",
        "",
    ),
    "lonely-stratum:survey": (
        "In {count:,} of the survey's strata there is only one {unit}, whose spread is taken about the "
        "overall estimate",
        "That errs wide; merge each with a similar stratum.",
    ),
    "clusters-cross-strata": (
        "A value of '{cluster}' in several strata is taken for one cluster, so the strata add nothing",
        "If clusters are numbered within strata, give those to --survey-strata.",
    ),
    "unlabeled-class": (
        "no labeled row has {levels} as its label or its prediction, so that class has no row of its own",
        "",
    ),
    # Reading.
    "label-column-absent": (
        "{file} has no column '{label}', so its rows count as unlabeled",
        "If '{near}' holds labels, rename it; if not, give the file as --unlabeled.",
    ),
    "unfiltered-file": (
        "{filter} was not applied to {file}, which lacks its columns",
        "If that file has rows that the filter is meant to remove, the estimate is biased: add the columns.",
    ),
    "missing-word-level": (
        "In '{column}', {levels} is a level like any other",
        "If it stands for a missing value, give it to --na-values, and pass --drop-missing.",
    ),
    "levels-differ-by-case": (
        "In '{column}', {levels} differ only by case, width or a dot, and are kept apart",
        "",
    ),
    "zero-weight": ("{count:,} rows have weight 0, and are neither used nor counted", ""),
    "assumed-uniform": (
        "The labels in {file} are taken to be a uniform random sample",
        "If ppi sample chose those rows, give its sheet too, which restores their chances. If they were "
        "drawn within strata, pass --strata.",
    ),
    "assumed-uniform:sheet": (
        "{file} has the column ppi_round of a sample sheet, but has lost its chances, so its labels are "
        "taken to be a uniform random sample",
        "Give the sheet as ppi sample wrote it too, with --id.",
    ),
    "shared-ids": (
        "About {size:.0f} labeled rows share each value of '{column}', and are taken to be independent",
        "If they are samples or answers for one item, pass --cluster {column}.",
    ),
    "rounded-chances": (
        "The chances in '{column}' have only {decimals} decimals",
        "If a spreadsheet rounded them, the estimate is biased: to restore them, give the original sheet "
        "too, with --id.",
    ),
    "labels-beside-sheet": (
        "{count:,} labeled rows are on no sample sheet, and are taken for a uniform round of their own",
        "If ppi sample chose them, give that sheet too; if they were picked by hand, leave them out.",
    ),
    "sheet-of-fewer-rows": (
        "The labels stand for about {count:,.0f} rows, and there are {n_rows:,}",
        "If the sheet was drawn from some of them, as with --where, give the same rows here: it says nothing "
        "of the others. If its blank rows were removed, give the whole sheet too.",
    ),
    "skipped-rows": (
        "{count:,} rows of {file} above its last label are blank, and are taken to be like the others",
        "If they were skipped for being hard, the estimate is biased: label them.",
    ),
    "unfinished-log": (
        "{file} is the log of a run that was cancelled, failed or is still going",
        "The samples that ended first may not be like the rest.",
    ),
    "rounds-differ": (
        "The labels of {small} stand for {least:,.0f} rows, and those of {large} for {most:,.0f}",
        "If blank rows were removed from a sheet, the estimate may be biased: give the whole sheet too. If "
        "the rounds were drawn from different pools, give the column that tells those apart to --strata.",
    ),
    "unmatched-ids": (
        "--id matched no row of {one}, with {other}",
        "A row that is in both counts twice, so spell the ids alike. If the files share no rows at all, "
        "leave out --id and give the pool, unless it has labels, as --unlabeled. If only some labeled rows "
        "lie outside the pool, add them to it.",
    ),
    "doubtful-rows": (
        "{file} ends with empty records or a note, which were not taken for rows",
        "If they are none, delete them; if they are rows without a prediction, write NA for it.",
    ),
    "doubtful-rows:kept": (
        "{file} has empty records, which were taken for rows without a prediction",
        "If they are only spacing, delete them; if they are rows, write NA for the prediction.",
    ),
    # Sampling and planning.
    "already-labeled": (
        "{count:,} rows already have a label in '{label}', and were not drawn",
        "Give the estimate --id, and they will count as a uniform round.",
    ),
    "not-drawn": ("{count:,} rows have a missing value, and were not drawn", ""),
    "fragile-keys": ("A spreadsheet may alter leading zeros or long numbers: import {columns} as text", ""),
    "small-pilot": (
        "A pilot of {count:,} labels leaves the width uncertain by {error:.0%} or more (one standard error)",
        "Label part of the plan, then plan again with --already-labeled.",
    ),
    "low-coverage": ("The default method covers only {figures}", "Plan for more labels."),
    "refused-draws": ("The default method refused {count:,} studies ({reasons}); each counts as a miss", ""),
    "small-table": (
        "A study of more labels than the file's {count:,} only repeats them, and cannot show the rare values "
        "that new labels would bring",
        "",
    ),
}


def worded(diagnostics: Iterable[Diagnostic], cell_names: Sequence[str] = ("",)) -> tuple[Notice, ...]:
    """One notice for each, however many cells it concerns; the facts are those of the first."""
    notices = []
    for each in diagnostics:
        cells = [0] if each.cells is None else np.flatnonzero(each.cells).tolist()
        if cells:
            finding, remedy = (part.format(**each.facts_of(cells[0])) for part in MESSAGES[each.code])
            if each.cells is None:
                message = f"{finding}."
            elif cell_names[0]:
                first, *others = (cell_names[cell] for cell in cells)
                message = f"{'No estimate for' if each.refuses else 'For'} {first}: {finding}."
                message += f" Likewise for {listed(others)}." if others else ""
            else:
                message = for_group({}, f"{finding}.")
            notices.append(Notice(each.code.partition(":")[0], f"{message} {remedy}".strip()))
    return tuple(notices)


def named(group: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{column}={value}" for column, value in group)


def for_group(group: dict[str, str], sentence: str) -> str:
    return f"{named(group.items())}: {sentence}" if group else f"{sentence[0].upper()}{sentence[1:]}"
