"""Which files and folders are recordings."""

import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

from datamodules.errors import listed, printable, require

VIDEO = frozenset({
    ".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg",
    ".mts", ".ogv", ".ts", ".webm", ".wmv", ".y4m",
})  # fmt: skip
IMAGES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
TEXT = frozenset({".csv", ".tsv", ".txt"})
HDF5 = frozenset({".h5", ".hdf5"})
AEDAT = frozenset({".aedat", ".aedat2", ".aedat3", ".aedat4"})
PROPHESEE = frozenset({".dat", ".raw"})
NUMPY = frozenset({".npy", ".npz"})
RECORDINGS = VIDEO | TEXT | HDF5 | AEDAT | PROPHESEE | NUMPY

_VID2E_PART = re.compile(r"0000\d{6}\.npz")  # a frame's number, never a Unix time
_NOTES = re.compile(
    r"(readme|licen[sc]e|notes|timestamps|skipped(-\d+)?)(\.txt|\.md)?", re.IGNORECASE
)
_JUNK = frozenset({"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"})

log = logging.getLogger(__name__)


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


def is_video(path: Path) -> bool:
    """A video file, or a folder of images."""
    if not path.is_dir():
        return kind(path) in VIDEO
    names = [Path(name) for name in os.listdir(path) if not name.startswith(".")]
    is_vid2e = any(_VID2E_PART.fullmatch(name.name) for name in names)
    return not is_vid2e and any(kind(name) in IMAGES for name in names)


class Found(NamedTuple):
    """The recordings at or below a path, and a line for each other file but notes and junk."""

    recordings: list[Path]
    skipped: list[str]


def survey(path: Path) -> Found:
    require(path.exists(), f"{path}: {why_missing(path)}")
    if is_recording(path):
        return Found([path], [])
    if not path.is_dir():
        return Found([], skipped_lines([path], "not a kind of recording that is read"))
    below = [survey(child) for child in children(path)]
    return Found(
        [path for found in below for path in found.recordings],
        [line for found in below for line in found.skipped],
    )


def skipped_lines(paths: list[Path], reason: str) -> list[str]:
    return [f"{printable(path)}: {reason}" for path in paths if not _NOTES.fullmatch(path.name)]


def report_skipped(lines: list[str]) -> None:
    if lines:
        log.warning("Skipping %d: %s", len(lines), listed(lines, 5))


def why_missing(path: Path) -> str:
    if path.is_symlink():
        return f"it is a link to {path.readlink()}, which is not there"
    return "there is no such file"


def existing_folder(root: str | Path, hint: str = "") -> Path:
    path = Path(root).expanduser()
    require(path.is_dir(), f"{path} is not a folder{hint}")
    return path


def recordings_at(place: Path) -> list[Path]:
    """What is named and is no recording stays, so that the reader says what is wrong with it."""
    paths, skipped = survey(place) if place.is_dir() else ([], [])
    report_skipped(skipped)
    return paths or [place]
