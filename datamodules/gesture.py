"""DVS128 Gesture (Amir et al., 2017; IBM, CC BY 4.0), as tonic's copy or IBM's original."""

import re
from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from datamodules.base import OnDisk
from datamodules.catalogue import Entry
from datamodules.classification import ClassificationDataModule
from datamodules.errors import InputError, require
from datamodules.events import files
from datamodules.events.download import Archive, fetch
from datamodules.events.layout import Split
from datamodules.events.presets import TONIC_GESTURE
from datamodules.events.sources import ExcerptSource, FileSource
from datamodules.few_shot import FewShotDataModule
from datamodules.preprocessing import GesturePreprocessing

CLASSES = (
    "hand_clapping", "right_hand_wave", "left_hand_wave", "right_arm_clockwise",
    "right_arm_counter_clockwise", "left_arm_clockwise", "left_arm_counter_clockwise",
    "arm_roll", "air_drums", "air_guitar", "other_gestures",
)  # fmt: skip
DEFAULT_ROOT = "data/DVSGesture"
SENSOR_SIZE = (128, 128)
LAST_TRAINING_USER = 23
ARCHIVES: dict[Split, Archive] = {
    "train": Archive(
        "ibmGestureTrain",
        "https://api.figshare.com/v2/file/download/38022171",
        "3a8f0d4120a166bac7591f77409cb105",
    ),
    "test": Archive(
        "ibmGestureTest",
        "https://api.figshare.com/v2/file/download/38020584",
        "56070e45dadaa85fff82e0fbfbc06de5",
    ),
}

_TRIAL = re.compile(r"user(\d+)_\w+", re.IGNORECASE)


@dataclass(kw_only=True, eq=False)
class GestureFiles(OnDisk, ABC):
    """Users 1-23 train and 24-29 test."""

    download: bool = True
    """Fetch tonic's copy (3 GB) if the folder holds neither it nor the original."""

    def catalogue(self) -> list[Entry]:
        root = Path(self.root).expanduser()
        # Each archive unpacks into a folder of its own, and tonic adds DVSGesture/.
        places = (
            [root, *(path for path in files.subfolders(root) if "gesture" in path.name.lower())]
            if root.is_dir()
            else []
        )
        original = next((place for place in places if any(place.glob("user*.aedat"))), None)
        if original is not None:
            return list(_original_entries(original))
        begun = (
            place
            for place in places
            for archive in ARCHIVES.values()
            if any(place.glob(f"{archive.name}*"))
        )
        folder = next(begun, root)
        self._fetch_missing(folder)
        return [
            entry
            for split, archive in ARCHIVES.items()
            for entry in _tonic_entries(folder / archive.name, split)
        ]

    def _fetch_missing(self, folder: Path) -> None:
        for archive in ARCHIVES.values():
            at_hand = (folder / archive.name).is_dir() or (
                folder / f"{archive.name}.tar.gz"
            ).exists()
            require(
                at_hand or self.download,
                f"{folder} has neither {archive.name}/ nor IBM's .aedat files; "
                "--data.download true fetches them",
            )
            # A mistyped path should not start a download of gigabytes.
            require(
                folder.absolute().parent.is_dir() or self.root == DEFAULT_ROOT,
                f"{folder.parent} is not a folder; check --data.root",
            )
            try:
                fetch(archive, folder)
            except OSError as error:
                raise InputError(
                    f"could not put {archive.name} in {folder}: {error.strerror}"
                ) from error


@dataclass(kw_only=True, eq=False)
class GestureFewShot(FewShotDataModule, GestureFiles):
    """Six base classes by the training users, and five novel classes by the test users."""

    root: str = DEFAULT_ROOT
    """The dataset's folder, which may be read-only once the data is in it."""
    preprocessing: GesturePreprocessing = field(
        default_factory=lambda: GesturePreprocessing(window_ms=300.0)
    )

    def catalogue(self) -> list[Entry]:
        """One clip of each class from each trial, so that support and query never share one."""
        firsts: dict[object, Entry] = {}
        for entry in super().catalogue():
            trial = entry.source.path if isinstance(entry.source, ExcerptSource) else entry.source
            firsts.setdefault((trial, entry.label), entry)
        return list(firsts.values())


@dataclass(kw_only=True, eq=False)
class GestureClassification(ClassificationDataModule, GestureFiles):
    """All eleven classes, on the official split of users."""

    root: str = DEFAULT_ROOT
    """The dataset's folder, which may be read-only once the data is in it."""
    preprocessing: GesturePreprocessing = field(default_factory=GesturePreprocessing)


def read_labels(path: Path) -> list[tuple[str, int, int]]:
    """A label file's class names with their start and end in microseconds, by class and time."""
    require(path.exists(), f"{path} is missing: each .aedat file needs its labels")
    rows: list[tuple[int, ...]] = []
    for number, line in enumerate(
        path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1
    ):
        cells = re.findall(r'[^\s,;"]+', line)
        if cells and (rows or cells[0].isdecimal()):
            is_row = (
                len(cells) == 3
                and all(map(str.isdecimal, cells))
                and 1 <= int(cells[0]) <= len(CLASSES)
                and int(cells[1]) < int(cells[2])
            )
            require(
                is_row,
                f"{path}: line {number} is not a class from 1 to 11, a start and a later end: "
                f"{line[:60]!r}",
            )
            rows.append(tuple(map(int, cells)))
    require(rows, f"{path}: it has no rows")
    return [(CLASSES[label - 1], start, end) for label, start, end in sorted(rows)]


def _original_entries(folder: Path) -> Iterator[Entry]:
    trials = [
        path
        for path in files.children(folder)
        if path.suffix == ".aedat" and _TRIAL.fullmatch(path.stem)
    ]
    for listing in folder.glob("trials_to_t*.txt"):
        for name in listing.read_text(encoding="utf-8-sig").split():
            require(
                folder / name in trials or not name.endswith(".aedat"),
                f"{folder / name} is missing, though {listing.name} lists it",
            )
    for path in sorted(trials, key=lambda path: files.natural_order(path.stem)):
        user = _user(path.stem)
        for label, start, end in read_labels(path.with_name(f"{path.stem}_labels.csv")):
            yield Entry(
                ExcerptSource(path, start, end, SENSOR_SIZE),
                label,
                "train" if user <= LAST_TRAINING_USER else "test",
                f"user{user:02}",
            )


def _tonic_entries(folder: Path, split: Split) -> Iterator[Entry]:
    trials = [path for path in files.subfolders(folder) if _TRIAL.fullmatch(path.name)]
    require(
        trials,
        f"{folder} has no userNN_<lighting> folders; delete it to unpack or download it again",
    )
    for trial in trials:
        for number, label in enumerate(CLASSES):
            if (path := trial / f"{number}.npy").exists():
                yield Entry(
                    FileSource(path, TONIC_GESTURE), label, split, f"user{_user(trial.name):02}"
                )


def _user(trial: str) -> int:
    return int(trial[len("user") :].split("_")[0])
