"""Labels and splits from the names of folders."""

import re
import unicodedata
from pathlib import Path
from typing import Literal, NamedTuple

from datamodules.errors import listed, printable, require
from datamodules.events import files

Split = Literal["train", "val", "test"]

LAYOUT = "[train/ and test/ with] one folder of recordings for each class"
_SPLIT_NAMES: dict[Split, str] = {
    "train": "train(ing)?",
    "val": "val(id|idation)?",
    "test": "test(ing)?",
}
_SPLIT_ENDING = r"([-_ ]?(set|data|split|clips))?( ?\(\d+\))?"


class Labelled(NamedTuple):
    path: Path
    label: str
    split: Split | None


def class_key(name: str) -> str:
    """The same for names that only look different: in case, spacing or Unicode's forms."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return " ".join("".join(mark for mark in plain if unicodedata.category(mark) != "Cf").split())


def split_named(name: str) -> Split | None:
    """``train``, ``val`` and ``test`` in any case, ``train_set``, and a browser's ``train (1)``."""
    named = (
        split
        for split, pattern in _SPLIT_NAMES.items()
        if re.fullmatch(pattern + _SPLIT_ENDING, name.strip(), re.IGNORECASE)
    )
    return next(named, None)


def split_folders(root: Path) -> dict[Split, list[Path]]:
    found: dict[Split, list[Path]] = {split: [] for split in _SPLIT_NAMES}
    for path in files.subfolders(root):
        if split := split_named(path.name):
            found[split].append(path)
    return {split: paths for split, paths in found.items() if paths}


def labelled_recordings(root: Path) -> tuple[list[Labelled], list[str]]:
    """Each recording with its class and its split, if there are splits; and what is skipped."""
    splits = split_folders(root)
    parents: dict[Path, Split | None] = {path: split for split in splits for path in splits[split]}
    skipped: list[str] = []
    if splits:
        others = {path: files.survey(path) for path in files.children(root) if path not in parents}
        strays = [path.name for path, found in others.items() if path.is_dir() and found.recordings]
        require(
            not strays,
            f"{root} mixes {listed(splits)} with other folders of recordings ({listed(strays, 3)})",
        )
        for found in others.values():
            skipped += found.skipped + files.skipped_lines(found.recordings, "outside the splits")

    spellings: dict[str, str] = {}
    labelled = []
    for parent, split in (parents or {root: None}).items():
        classes, passed_over = class_recordings(parent)
        skipped += passed_over
        for name, paths in classes.items():
            label = spellings.setdefault(class_key(name), name)
            labelled += [
                Labelled(path, label, split or _split_within_class(path.relative_to(parent)))
                for path in paths
            ]
    _refuse_splits_as_classes(root, list(spellings.values()))
    return labelled, skipped


def class_recordings(parent: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """The recordings in each of a folder's class folders, and what is skipped."""
    found = {path: files.survey(path) for path in files.children(parent)}
    loose = [path for path in found if not path.is_dir() and found[path].recordings]
    # A text file beside the classes is more likely a list of labels than events.
    strays = [path.name for path in loose if files.kind(path) not in files.TEXT]
    require(
        not strays,
        f"{parent} has recordings outside any class folder ({listed(strays, 3)}); "
        f"it should hold {LAYOUT}",
    )
    spellings: dict[str, str] = {}
    classes: dict[str, list[Path]] = {}
    for folder in filter(Path.is_dir, found):
        name = printable(folder.name).strip()
        require(
            found[folder].recordings,
            f"class {name!r} has 0 recordings in {folder}; these kinds are read: "
            f"{' '.join(sorted(files.RECORDINGS))}",
        )
        name = spellings.setdefault(class_key(name), name)
        classes.setdefault(name, []).extend(found[folder].recordings)
    require(classes, f"{parent} has no class folders; it should hold {LAYOUT}")
    skipped = [line for each in found.values() for line in each.skipped]
    return classes, skipped + files.skipped_lines(loose, "outside any class folder")


def _split_within_class(place: Path) -> Split | None:
    """Of ``<class>/<split>/<recording>``."""
    return split_named(place.parts[1]) if len(place.parts) > 2 else None


def _refuse_splits_as_classes(root: Path, names: list[str]) -> None:
    """Such as ``walks_train`` and ``walks_test``: one name, but for the split in it."""
    any_split = "|".join(_SPLIT_NAMES.values())
    rests = {re.sub(any_split, "*", name, flags=re.IGNORECASE) for name in names}
    require(
        len(names) == 1 or len(rests) > 1,
        f"the folders of {root} ({listed(names)}) look like splits, not classes; "
        "name them train, val and test",
    )
