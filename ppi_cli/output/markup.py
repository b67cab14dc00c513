"""The report as Markdown and as LaTeX. Their readers would not see the warnings, so those are included."""

import re
from collections.abc import Callable, Iterator

from ppi_cli.output.document import Document, Table, document_of
from ppi_cli.output.text import plain
from ppi_cli.report import Report

# What could open a link, an emphasis, a formula, a tag, an entity or a cell; and at the start, a block.
MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&$#@]|^[-+=]|(?<=^[0-9])[.)](?= )")
LATEX = str.maketrans(
    {
        **{each: f"\\{each}" for each in "&%$#_{}"},
        **{each: f"{{{each}}}" for each in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
MINUS = re.compile(r"(?<![\w-])-(?=[0-9]|inf)")


def render_markdown(report: Report) -> str:
    def escaped(text: str) -> str:
        return MARKDOWN.sub(r"\\\g<0>", text)

    title, captions, tables, notes = _with_warnings(report)
    blocks = [f"**{escaped(title)}**", "\\\n".join(map(escaped, captions))]
    for table in tables:
        heading, *rows = _cells(table, escaped, lambda number: number)
        rule = [":--" if column.left else "--:" for column in table.columns]
        if table.heading:
            blocks.append(f"**{table.heading}**")
        blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in (heading, rule, *rows)))
    return "\n\n".join([*blocks, *map(escaped, notes)]) + "\n"


def render_latex(report: Report) -> str:
    def escaped(text: str) -> str:
        return re.sub("-(?=-)", "-{}", text.translate(LATEX))

    title, captions, tables, notes = _with_warnings(report)
    lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{escaped(title)}}}"]
    for table in tables:
        heading, *rows = (
            rf"{' & '.join(cells)} \\"
            for cells in _cells(table, escaped, lambda number: MINUS.sub("$-$", escaped(number)))
        )
        alignment = "".join("l" if column.left else "r" for column in table.columns)
        if table.heading:
            lines.append(rf"{table.heading}\par")
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", heading, r"\hline", *rows, r"\hline"]
        lines.append(r"\end{tabular}\par\smallskip")
    sentences = (*(f"{caption}." for caption in captions), *notes)
    return "\n".join([*lines, r"\raggedright\footnotesize", *map(escaped, sentences), r"\end{table}"]) + "\n"


def _with_warnings(report: Report) -> Document:
    document = document_of(report)
    return document._replace(
        notes=[*document.notes, *(f"Warning: {plain(each.message)}" for each in report.warnings)]
    )


def _cells(
    table: Table, of_text: Callable[[str], str], of_number: Callable[[str], str]
) -> Iterator[tuple[str, ...]]:
    """The headings, and then each row."""
    columns = (
        [of_text(each.heading), *map(of_text if each.left else of_number, each.entries)]
        for each in table.columns
    )
    return zip(*columns, strict=True)
