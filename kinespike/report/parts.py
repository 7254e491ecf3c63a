"""What a report is made of."""

import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURE = re.compile(r"([<+-]?\d[\d.,e+± -]*(%|[kMG]|mJ|ms)?)?")


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    folded: bool = False

    def numeric_columns(self) -> list[bool]:
        """Whether each column holds figures alone, which are set flush right."""
        return [
            column > 0 and all(_FIGURE.fullmatch(str(row[column])) for row in self.rows)
            for column in range(len(self.header))
        ]

    def has_figures(self) -> bool:
        return bool(self.rows) and any(self.numeric_columns())


class Chart(NamedTuple):
    """``private`` charts show a recording, and never leave the machine."""

    title: str
    figure: Figure
    note: str = ""
    private: bool = False

    def png(self) -> io.BytesIO:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", dpi=130)
        buffer.seek(0)
        return buffer

    def pdf(self) -> bytes:
        import matplotlib as mpl

        buffer = io.BytesIO()
        with mpl.rc_context({"pdf.fonttype": 42}):  # publishers refuse the default, Type 3
            self.figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
        return buffer.getvalue()


class Animation(NamedTuple):
    gif: bytes
    caption: str
    file: str


class Animations(NamedTuple):
    """Pairs of recordings. They never leave the machine."""

    title: str
    pairs: Sequence[tuple[Animation, Animation]]
    note: str = ""


Part = Table | Chart | Animations


def file_name(part: Part) -> str:
    return part.title.lower().replace(" ", "_")
