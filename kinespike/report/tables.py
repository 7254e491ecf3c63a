"""Tables in the terminal and in files. Whatever a cell holds stays text."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from datamodules.errors import printable
from kinespike.report.parts import Table

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "\n": " ",
    **{mark: f"\\{mark}" for mark in "&%$#_{}[]"}, "*": "{*}", "[": "{[}", "]": "{]}",
}  # fmt: skip
# An underscore within a word, as in time_bins, is no mark.
_MARKDOWN = re.compile(r"[\\`*<>|\[\]&$~^#]|(?<![^\W_])_|_(?![^\W_])")


def as_text(table: Table) -> Table:
    """Every cell as text that can be written, even from a file name that is not UTF-8."""
    return table._replace(
        title=printable(table.title),
        header=[printable(name) for name in table.header],
        rows=[[printable(cell) for cell in row] for row in table.rows],
        note=printable(table.note),
    )


def as_csv(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    out = io.StringIO()
    for row in [header, *rows]:
        csv.writer(out, lineterminator="\n").writerow(
            f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
            for cell in row
        )
    return printable(out.getvalue())


def as_markdown(table: Table) -> str:
    def escape(text: Any) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", " ".join(printable(text).split()))

    lines = [
        f"| {' | '.join(map(escape, row))} |"
        for row in [table.header, ["---"] * len(table.header), *table.rows]
    ]
    return "\n".join([f"**{escape(table.title)}**", "", *lines, "", escape(table.note), ""])


def as_latex(table: Table) -> str:
    """A float in the style of booktabs, which shrinks to the line's width if it is wider."""

    def escape(text: Any) -> str:
        return "".join(_LATEX.get(mark, mark) for mark in printable(text))

    def cell(value: Any) -> str:
        text = escape(f"{value:.4g}" if isinstance(value, float) else value)
        return re.sub(r"^-(?=\d)", "$-$", text)

    header, *rows = (" & ".join(map(cell, row)) + r" \\" for row in [table.header, *table.rows])
    columns = "".join("r" if numeric else "l" for numeric in table.numeric_columns())
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escape(table.title)}. {escape(table.note)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )


def print_table(table: Table) -> None:
    table = as_text(table)
    shown = RichTable(title=Text(table.title))
    for name, numeric in zip(table.header, table.numeric_columns(), strict=True):
        shown.add_column(Text(name), overflow="fold", justify="right" if numeric else "left")
    for row in table.rows:
        shown.add_row(*(Text(cell) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(shown)
    if table.note:
        print(table.note)
