"""The table that ends a sweep or an ablation, in every format."""

import itertools
import os
from pathlib import Path

from datamodules.atomic import replacing, write_text
from datamodules.errors import listed, printable
from datamodules.events.sources import content_digest
from kinespike.report.page import write_page
from kinespike.report.parts import Chart, Part, Table, file_name
from kinespike.report.tables import as_csv, as_latex, as_markdown, as_text, print_table

_NAMES = ("table{}.md", "table{}.csv", "table{}.tex", "report{}.html")


def write_comparison(
    folder: Path, table: Table, charts: list[Part], numbers: Table | None = None
) -> None:
    """``numbers`` is the table for the CSV, if cells such as "1.0 ± 0.2" should be two there."""
    numbers = numbers or table
    table = as_text(table)
    record = folder / ".tables-written"
    drawn = [part for part in charts if isinstance(part, Chart)]
    names = [*_NAMES, *(f"{file_name(chart)}{{}}.pdf" for chart in drawn)]
    markdown, csv, latex, page, *pictures = paths = _paths_to_write(folder, names, record)
    try:
        write_text(markdown, as_markdown(table))
        write_text(csv, as_csv(numbers.header, numbers.rows))
        write_text(latex, as_latex(table))
        write_page(page, table.title, "", [table._replace(title="Results"), *charts])
        for path, chart in zip(pictures, drawn, strict=True):
            with replacing(path) as file:
                file.write(chart.pdf())
    finally:
        write_text(record, "\n".join(_stamp(path) for path in paths if path.exists()))
    print(f"Also as {listed(path.name for path in paths)} in {printable(folder)}")
    print_table(table)


def _paths_to_write(folder: Path, names: list[str], record: Path) -> list[Path]:
    """table.md and the rest, or table-2.md and so on if one is a file that the user made or edited.

    ``record`` lists the files last written, which alone may be replaced.
    """
    ours = record.read_text().splitlines() if record.exists() else []

    def is_free(path: Path) -> bool:
        return not os.path.lexists(path) or (path.is_file() and _stamp(path) in ours)

    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    candidates = ([folder / name.format(suffix) for name in names] for suffix in suffixes)
    return next(paths for paths in candidates if all(map(is_free, paths)))


def _stamp(path: Path) -> str:
    return f"{path.name} {content_digest(path)}"
