"""Any of tonic's datasets of labelled clips from an event camera, or a class like them."""

import json
import logging
import os
from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from datamodules import parts
from datamodules.base import OnDisk
from datamodules.catalogue import Entry, Split
from datamodules.classification import ClassificationDataModule
from datamodules.errors import require
from datamodules.events.files import natural_order
from datamodules.events.tonic_source import NOT_A_CAMERA, TonicSource, TonicSplit, explaining
from datamodules.few_shot import FewShotDataModule
from datamodules.part_option import PartOption
from datamodules.preprocessing import GesturePreprocessing

# The arguments by which tonic's classes choose a split.
SPLIT_ARGUMENTS: dict[str, dict[Split | None, Any]] = {
    "train": {"train": True, "test": False},
    "split": {"train": "train", "test": "test"},
}

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False)
class TonicFiles(OnDisk, ABC):
    """Its splits, classes, sensor and users are the dataset's own, where it has them."""

    dataset: PartOption
    """The class, such as tonic.datasets.NMNIST. --data.dataset.NAME sets one of its arguments."""
    download: bool = False
    """Let tonic download and unpack the dataset, unless the root holds all of it."""

    def origin(self) -> str:
        return str(self._location().resolve())

    def _spec(self) -> parts.Spec:
        is_named = isinstance(self.dataset, str | dict)
        require(
            is_named or callable(self.dataset),
            "give the dataset's class, not an object of it: each split is opened on its own",
        )
        return parts.as_spec(self.dataset) if is_named else parts.describe(self.dataset)

    def _kind(self) -> Any:
        path = self._spec()["class_path"]
        kind = parts.locate(path)
        require(
            isinstance(kind, type) and hasattr(kind, "__getitem__"),
            f"--data.dataset: {path} is not a dataset's class, such as tonic.datasets.NMNIST",
        )
        return kind

    def _location(self) -> Path:
        """tonic keeps a dataset in a folder of its name. The root may be that one or its parent."""
        root, name = Path(self.root).expanduser(), self._kind().__name__
        return root if root.name == name and not (root / name).is_dir() else root / name

    def catalogue(self) -> list[Entry]:
        kind, entries = self._kind(), []
        fields = getattr(kind, "ordering", None) or "txyp"
        require(set("txyp") <= set(fields), f"--data.dataset {kind.__name__}: {NOT_A_CAMERA}")
        for name, split in self._tonic_splits():
            if self.download:
                split.fetch()
            found = sorted(
                _entries(split, name), key=lambda entry: natural_order(entry.source.name)
            )
            require(
                found,
                f"{self._location()} holds no {name or 'labelled'} clips of {kind.__name__}; "
                "--data.download true fetches them",
            )
            entries += found
        return entries

    def _tonic_splits(self) -> Iterator[tuple[Split | None, TonicSplit]]:
        spec, parameters = self._spec(), parts.signature(self._kind()).parameters
        for name in spec["init_args"]:
            require(
                name not in (*SPLIT_ARGUMENTS, "save_to") and "transform" not in name,
                f"--data.dataset.{name} cannot be set: the splits are opened one by one in "
                "--data.root, and transforms go in --data.transforms",
            )
        chooser = next((name for name in SPLIT_ARGUMENTS if name in parameters), None)
        choices = SPLIT_ARGUMENTS[chooser] if chooser else {None: None}
        for split, value in choices.items():
            arguments = spec["init_args"] | ({chooser: value} if chooser else {})
            text = json.dumps(spec | {"init_args": arguments}, sort_keys=True)
            yield split, TonicSplit(text, self._location().parent)


def _entries(split: TonicSplit, name: Split | None) -> Iterator[Entry]:
    dataset = split.open()
    with explaining(f"--data.dataset {type(dataset).__name__}"):
        count = len(dataset)
        folder = Path(getattr(dataset, "location_on_system", split.root))
        files, targets, users = (
            _for_each_clip(dataset, key) for key in ("data", "targets", "users")
        )
        for index in range(count):
            target = dataset[index][1] if targets is None else targets[index]
            label = _label(dataset, target)
            file = None if files is None else files[index]
            if isinstance(file, str | Path) and os.path.exists(file):
                if Path(file).name.startswith("."):
                    continue  # what macOS leaves beside each file
                source = TonicSource(split, index, Path(file))
            else:
                source = TonicSource(split, index, folder, f"{name or 'clip'} {index} of {label}")
            person = None if users is None else _user(users[index])
            yield Entry(source, label, name, person)
        if count and not _is_complete(dataset):
            note = "tonic misses the archive or some files of %s; using the %d %s that are there"
            log.warning(note, folder, count, f"{name} clips" if name else "clips")


def _for_each_clip(dataset: Any, attribute: str) -> Any:
    values = getattr(dataset, attribute, None)
    return values if isinstance(values, list | np.ndarray) and len(values) == len(dataset) else None


def _is_complete(dataset: Any) -> bool:
    check = getattr(type(dataset), "_check_exists", None)
    return check is None or bool(check(dataset))


def _label(dataset: Any, target: Any) -> str:
    target = target.item() if getattr(target, "ndim", None) == 0 else target
    require(
        isinstance(target, int | str | bytes), "its clips have no class: it is for another task"
    )
    classes = getattr(dataset, "classes", None)
    if isinstance(target, int) and isinstance(classes, dict):
        target = next((name for name, number in classes.items() if number == target), target)
    elif isinstance(target, int) and classes is not None:
        target = classes[target]
    return target.decode() if isinstance(target, bytes) else str(target)


def _user(user: Any) -> str:
    """Named as DVS128 Gesture's own folders are."""
    return user if isinstance(user, str) else f"user{user:02}"


@dataclass(kw_only=True, eq=False)
class TonicFewShot(FewShotDataModule, TonicFiles):
    """Base classes from the dataset's training split, and novel classes from its test split."""

    preprocessing: GesturePreprocessing = field(
        default_factory=lambda: GesturePreprocessing(sensor_size=None)
    )


@dataclass(kw_only=True, eq=False)
class TonicClasses(ClassificationDataModule, TonicFiles):
    """All of the dataset's classes, on its own split."""

    preprocessing: GesturePreprocessing = field(
        default_factory=lambda: GesturePreprocessing(sensor_size=None)
    )
