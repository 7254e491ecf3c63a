"""What a report is made of."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    folded: bool = False


class Chart(NamedTuple):
    """``private`` charts show a recording, and never leave the machine."""

    title: str
    figure: "Figure"
    note: str = ""
    private: bool = False

    def png(self) -> io.BytesIO:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", dpi=130)
        buffer.seek(0)
        return buffer


Part = Table | Chart
