"""The names of CASIA-B's sequences, in all the layouts that it comes in."""

import re
from collections.abc import Collection
from itertools import product
from pathlib import Path
from typing import NamedTuple

from datamodules.errors import require
from datamodules.events import files

FPS = 25.0
SENSOR_SIZE = (320, 240)
TAKES = {"nm": 6, "bg": 2, "cl": 2}
VIEWS = range(0, 181, 18)

_NAME = re.compile(r"(?:^|/)(\d{3})[-/_](nm|bg|cl)-(\d\d)[-/_](\d{3})$", re.IGNORECASE)


class Sequence(NamedTuple):
    subject: str
    condition: str
    take: int
    view: int

    def __str__(self) -> str:
        return f"{self.subject}-{self.condition}-{self.take:02}-{self.view:03}"


def sequence_at(path: Path) -> Sequence | None:
    """From ``001-nm-01-090.avi`` or ``001/nm-01/090``. Backgrounds are no sequences."""
    name = _NAME.search(path.absolute().with_suffix("").as_posix())
    return None if name is None else Sequence(name[1], name[2].lower(), int(name[3]), int(name[4]))


def find_sequences(root: Path) -> dict[Sequence, Path]:
    """Every sequence that has a recording, in order."""
    found: dict[Sequence, Path] = {}
    folders = [root]
    while folders:
        for path in files.children(folders.pop()):
            sequence = sequence_at(path)
            if sequence is not None and files.is_recording(path):
                other = found.setdefault(sequence, path)
                require(
                    other == path,
                    f"{sequence} is there twice, as {other} and {path}; "
                    "choose a folder with one kind",
                )
            elif path.is_dir():
                folders.append(path)
    return dict(sorted(found.items()))


def missing_sequences(found: Collection[Sequence]) -> list[Sequence]:
    """What the subjects that are there lack, of their ten walks at eleven views."""
    subjects = sorted({sequence.subject for sequence in found})
    walks = [(condition, take + 1) for condition, takes in TAKES.items() for take in range(takes)]
    expected = (
        Sequence(subject, *walk, view) for subject, walk, view in product(subjects, walks, VIEWS)
    )
    return [sequence for sequence in expected if sequence not in found]
