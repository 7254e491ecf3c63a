"""Labels and splits from the names of folders."""

import re
from pathlib import Path
from typing import Literal

from datamodules.errors import listed, require
from datamodules.events import files

Split = Literal["train", "val", "test"]

LAYOUT = "[train/ and test/ with] one folder of recordings for each class"
_SPLIT_NAMES: dict[Split, str] = {
    "train": "train(ing)?",
    "val": "val(id|idation)?",
    "test": "test(ing)?",
}


def split_folders(root: Path) -> dict[Split, list[Path]]:
    """``train``, ``val`` and ``test`` in any case, and a browser's ``train (1)``."""
    folders = files.subfolders(root)
    found = {
        split: [
            path
            for path in folders
            if re.fullmatch(rf"{pattern}( ?\(\d+\))?", path.name, re.IGNORECASE)
        ]
        for split, pattern in _SPLIT_NAMES.items()
    }
    return {split: paths for split, paths in found.items() if paths}


def class_recordings(parent: Path) -> dict[str, list[Path]]:
    """The recordings in each of a folder's class folders."""
    loose = [
        path.name
        for path in files.children(parent)
        if path.is_file() and files.is_recording(path) and files.kind(path) not in files.TEXT
    ]
    require(
        not loose,
        f"{parent} has recordings outside any class folder ({listed(loose, 3)}); "
        f"it should hold {LAYOUT}",
    )
    classes = {folder.name: files.find_recordings(folder) for folder in files.subfolders(parent)}
    require(classes, f"{parent} has no class folders; it should hold {LAYOUT}")
    for name, paths in classes.items():
        require(
            paths,
            f"class {name!r} has 0 recordings in {parent / name}; these kinds are read: "
            f"{' '.join(sorted(files.RECORDINGS))}",
        )
    return classes


def labelled_recordings(root: Path) -> list[tuple[Path, str, Split | None]]:
    """Each recording with its class, and its split if the folder has splits."""
    splits = split_folders(root)
    parents: list[tuple[Path, Split | None]] = [
        (path, split) for split, paths in splits.items() for path in paths
    ]
    others = (
        [
            path.name
            for path in files.subfolders(root)
            if path not in dict(parents) and files.find_recordings(path)
        ]
        if splits
        else []
    )
    require(
        not others,
        f"{root} mixes {listed(splits)} with other folders of recordings ({listed(others, 3)})",
    )

    spellings: dict[str, str] = {}  # Wave/ in train and wave/ in test are one class
    return [
        (path, spellings.setdefault(name.strip().casefold(), name.strip()), split)
        for parent, split in parents or [(root, None)]
        for name, paths in class_recordings(parent).items()
        for path in paths
    ]
