"""DVS128-Gait (Wang et al.): twenty people walking past a DVS128, by day or by night."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from datamodules.base import OnDisk
from datamodules.catalogue import Entry
from datamodules.classification import IdentityDataModule
from datamodules.errors import InputError, require
from datamodules.events import files
from datamodules.events.layout import Split, split_folders
from datamodules.events.presets import DVS128_GAIT
from datamodules.events.raw import ReadOptions
from datamodules.events.sources import FileSource

HOME = "https://github.com/zhangxiann/TPAMI_Gait_Identification"
NIGHT_SESSIONS: dict[Split, str] = {"train": "indoor_night1", "test": "indoor_night2"}

_COPY_MARK = re.compile(r" ?\(\d+\)$")
_SEARCH_DEPTH = 3


@dataclass(kw_only=True, eq=False)
class DvsGait(IdentityDataModule, OnDisk):
    """Day has its own split. Night has none, so its first session trains and its second tests."""

    root: str = "data/DVS128-Gait"
    """The folder that holds DVS128-Gait-Day or DVS128-Gait-Night, or one of them."""
    subset: Literal["day", "night"] = "day"
    """Which of the two datasets."""

    def read_options(self) -> ReadOptions:
        """So that the dataset's files read the same when they are copied elsewhere."""
        return replace(DVS128_GAIT, time_unit=None)

    def catalogue(self) -> list[Entry]:
        entries: dict[tuple[Split, str, str], Entry] = {}
        for split, folders in self._split_folders().items():
            found = [files.survey(folder) for folder in folders]
            paths = [path for each in found for path in each.recordings]
            self.skipped += [line for each in found for line in each.skipped]
            require(paths, f"{folders[0]} holds no <person>/<n>.txt recordings")
            # Originals first, so that 22(1).txt or "train (1)" counts only where they are missing.
            for path in sorted(
                paths,
                key=lambda path: (
                    _plain(path.stem) != path.stem,
                    files.natural_order(f"{path.parent.name}/{path.stem}"),
                ),
            ):
                entry = Entry(FileSource(path, DVS128_GAIT), _plain(path.parent.name), split)
                original = entries.setdefault((split, entry.label, _plain(path.stem)), entry)
                if original is not entry:
                    self.skipped.append(f"{path}: a stray copy of {original.source.name}")
        return [
            entries[key]
            for key in sorted(entries, key=lambda key: files.natural_order("/".join(key)))
        ]

    def _split_folders(self) -> dict[Split, list[Path]]:
        root = Path(self.root).expanduser()
        other_subset = "night" if self.subset == "day" else "day"
        for folder in _walk(root, _SEARCH_DEPTH, avoid=other_subset):
            found = split_folders(folder)
            if self.subset == "night":
                found = {
                    split: [
                        path
                        for path in files.subfolders(folder)
                        if _plain(path.name).lower() == name
                    ]
                    for split, name in NIGHT_SESSIONS.items()
                }
            if found.get("train") and found.get("test"):
                return found
        layout = (
            "DVS128-Gait-Day/origin/{train,test}"
            if self.subset == "day"
            else "DVS128-Gait-Night/indoor_night{1,2}"
        )
        raise InputError(
            f"{root} does not hold DVS128-Gait. Download it from the links at {HOME}, "
            f"and unpack it as {root}/{layout}/<person>/<n>.txt"
        )


def _plain(name: str) -> str:
    return _COPY_MARK.sub("", name)


def _walk(folder: Path, depth: int, avoid: str) -> Iterator[Path]:
    """The folder and those below it, with ``origin`` before any preprocessed copy beside it."""
    if folder.is_dir():
        yield folder
        for child in sorted(
            files.subfolders(folder) if depth else [], key=lambda path: path.name != "origin"
        ):
            if avoid not in child.name.lower():
                yield from _walk(child, depth - 1, avoid)
