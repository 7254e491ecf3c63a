"""A user's own recordings: ``<root>/[train|val|test/]<class>/<recording>``."""

from abc import ABC
from dataclasses import dataclass, field
from pathlib import Path

from datamodules.base import OnDisk
from datamodules.catalogue import Entry
from datamodules.classification import ClassificationDataModule, IdentityDataModule
from datamodules.errors import require
from datamodules.events import files
from datamodules.events.layout import LAYOUT, labelled_recordings
from datamodules.events.raw import ReadOptions
from datamodules.events.sources import FileSource, Source
from datamodules.few_shot import FewShotDataModule
from datamodules.preprocessing import GesturePreprocessing


@dataclass(kw_only=True, eq=False)
class Folder(OnDisk, ABC):
    """Class folders of events or video."""

    reader: ReadOptions = field(default_factory=ReadOptions)

    def _root(self) -> Path:
        return files.existing_folder(self.root, f"; --data.root should hold {LAYOUT}")

    def read_options(self) -> ReadOptions:
        return self.reader

    def catalogue(self) -> list[Entry]:
        recordings, skipped = labelled_recordings(self._root())
        self.skipped += skipped
        return [
            Entry(FileSource(path, self.reader), label, split) for path, label, split in recordings
        ]

    def select(self, entries: list[Entry]) -> list[Entry]:
        """A second copy of a clip could land in another split, or be its own support."""
        originals: dict[str, Entry] = {}
        for entry in sorted(
            entries, key=lambda entry: (entry.split != "test", entry.split != "val")
        ):
            original = originals.setdefault(self.digests(entry)[0], entry)
            if original is not entry:
                require(
                    original.label == entry.label,
                    f"{entry.source.name} and {original.source.name} hold the same events, "
                    "in different classes",
                )
                self.skipped.append(f"{entry.source.name}: a copy of {original.source.name}")
        kept = set(originals.values())
        return [entry for entry in entries if entry in kept]

    def unlabelled(self) -> list[Source]:
        paths, skipped = files.survey(self._root())
        files.report_skipped(skipped)
        require(paths, f"{self.root} holds no recordings")
        return [FileSource(path, self.reader) for path in paths]


@dataclass(kw_only=True, eq=False)
class FolderFewShot(FewShotDataModule, Folder):
    """Gestures in class folders, for few-shot learning."""


@dataclass(kw_only=True, eq=False)
class FolderClasses(ClassificationDataModule, Folder):
    """Gestures in class folders, all of which are trained and tested."""

    preprocessing: GesturePreprocessing = field(default_factory=GesturePreprocessing)


@dataclass(kw_only=True, eq=False)
class FolderIdentity(IdentityDataModule, Folder):
    """Walks in a folder for each person."""
