"""Which files and folders are recordings."""

import re
from pathlib import Path

from datamodules.errors import require

VIDEO = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"})
IMAGES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".tif", ".tiff"})
TEXT = frozenset({".csv", ".tsv", ".txt"})
HDF5 = frozenset({".h5", ".hdf5"})
AEDAT = frozenset({".aedat", ".aedat2", ".aedat3", ".aedat4"})
PROPHESEE = frozenset({".dat", ".raw"})
RECORDINGS = VIDEO | TEXT | HDF5 | AEDAT | PROPHESEE | {".npy", ".npz"}

_VID2E_PART = re.compile(r"\d{10}\.npz")
_NOTES = re.compile(r"(readme|licen[sc]e|notes|timestamps|skipped)\.txt", re.IGNORECASE)
_JUNK = frozenset({"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"})


def kind(path: Path) -> str:
    """The suffix in lower case, looking through ``.gz`` on text."""
    suffix = path.suffix.lower()
    inner = Path(path.stem).suffix.lower()
    return inner if suffix == ".gz" and inner in TEXT else suffix


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10, and is the same on every machine."""
    parts = re.split(r"([0-9]+)", name)
    return [
        (int(part), "") if odd % 2 else (-1, part.casefold()) for odd, part in enumerate(parts)
    ] + [(-2, name)]


def trailing_number(stem: str) -> int:
    digits = re.findall(r"[0-9]+", stem)
    return int(digits[-1]) if digits else 0


def children(folder: Path) -> list[Path]:
    """A folder's contents in order, without what operating systems leave there."""
    paths = (
        path
        for path in folder.iterdir()
        if not path.name.startswith((".", "~$")) and path.name.lower() not in _JUNK
    )
    return sorted(paths, key=lambda path: natural_order(path.name))


def subfolders(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir()]


def images_in(folder: Path) -> list[Path]:
    return [path for path in children(folder) if kind(path) in IMAGES]


def vid2e_parts(folder: Path) -> list[Path]:
    return [path for path in children(folder) if _VID2E_PART.fullmatch(path.name)]


def is_recording(path: Path) -> bool:
    """A file of a known kind, or a folder of nothing but frames: images, or vid2e's parts."""
    if not path.is_dir():
        return kind(path) in RECORDINGS and not _NOTES.fullmatch(path.name)
    frames = False
    for child in children(path):
        if kind(child) in IMAGES or _VID2E_PART.fullmatch(child.name):
            frames = True
        elif child.is_dir() or is_recording(child):
            return False
    return frames


def find_recordings(path: Path) -> list[Path]:
    """Every recording at or below ``path``."""
    if is_recording(path):
        return [path]
    return (
        [found for child in children(path) for found in find_recordings(child)]
        if path.is_dir()
        else []
    )


def existing_folder(root: str | Path, hint: str = "") -> Path:
    path = Path(root).expanduser()
    require(path.is_dir(), f"{path} is not a folder{hint}")
    return path
