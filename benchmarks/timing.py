"""What the benchmarks share."""

from kinespike.report.parts import Table
from kinespike.report.tables import as_markdown
from kinespike.speed.timing import median_seconds

__all__ = ["median_seconds", "show"]


def show(title: str, header: list[str], rows: list[list[object]]) -> None:
    print(as_markdown(Table(title, header, rows)), flush=True)
