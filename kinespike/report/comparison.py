"""The table that ends a sweep or an ablation, in every format."""

from pathlib import Path

from datamodules.atomic import write_text
from kinespike.report.page import write_page
from kinespike.report.parts import Part, Table
from kinespike.report.tables import as_csv, as_latex, as_markdown, print_table


def write_comparison(
    folder: Path, table: Table, charts: list[Part], numbers: Table | None = None
) -> None:
    """``numbers`` is the table for the CSV, if cells such as "1.0 ± 0.2" should be two there."""
    numbers = numbers or table
    write_text(folder / "table.md", as_markdown(table))
    write_text(folder / "table.tex", as_latex(table))
    write_text(folder / "table.csv", as_csv(numbers.header, numbers.rows))
    write_page(folder / "report.html", table.title, "", [table._replace(title="Results"), *charts])
    print(f"Also as table.md, table.csv, table.tex and report.html in {folder}")
    print_table(table)
