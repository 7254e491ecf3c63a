"""Where one clip of a dataset comes from."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from datamodules.errors import printable
from datamodules.events.files import children, is_video
from datamodules.events.presets import options_for
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import EventStream, read_recording
from datamodules.events.recording import Array, Recording, Size


class Source(Protocol):
    """Anything picklable that can make a recording."""

    @property
    def name(self) -> str:
        """What to call it in messages and predictions."""

    @property
    def path(self) -> Path | None:
        """The file or folder that it reads. The store drops the clip when that is gone."""

    def part(self) -> str:
        """Which clip it is, among those of its file, or of all if it has no file."""

    def settings(self) -> str:
        """All else that decides what `read` gives."""

    def read(self) -> Recording: ...


@dataclass(frozen=True)
class FileSource:
    """A file, or a folder of frames."""

    path: Path
    options: ReadOptions

    @property
    def name(self) -> str:
        return printable(self.path)

    def part(self) -> str:
        return "whole"

    def settings(self) -> str:
        return repr(options_for(self.path, self.options)) + converter_version(self.path)

    def read(self) -> Recording:
        return read_recording(self.path, self.options)


@dataclass(frozen=True)
class ExcerptSource:
    """The events of a longer file from ``start_us`` up to ``end_us``, on the file's clock."""

    path: Path
    start_us: int
    end_us: int
    sensor_size: Size

    @property
    def name(self) -> str:
        return f"{printable(self.path)} {self.part()}"

    def part(self) -> str:
        return f"from {self.start_us} to {self.end_us} us"

    def settings(self) -> str:
        return repr(self.sensor_size)

    def read(self) -> Recording:
        events, times = _read_once(self.path, stamp(self.path), self.sensor_size)
        first, last = np.searchsorted(times, [self.start_us, self.end_us])
        return Recording.of(events[first:last].copy(), self.sensor_size)


def converter_version(path: Path) -> str:
    """Change it when video gives other events, so that it is prepared and converted anew."""
    return "2" if is_video(path) else ""


def digest(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:24]


def content_digest(path: Path) -> str:
    """Of a file's bytes, or a folder's names and bytes: the same wherever it is moved."""
    if path.is_dir():
        return digest([f"{file.relative_to(path)} {content_digest(file)}" for file in _files(path)])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def stamp(path: Path) -> str:
    """Changes whenever the content may have. Unlike the time of modification, ctime always does."""
    within = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    stats = [os.stat(name) for name in (sorted(within) if path.is_dir() else [str(path)])]
    return digest([f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" for stat in stats])


def _files(folder: Path) -> Iterator[Path]:
    for child in children(folder):
        if child.is_file():
            yield child
        elif child.is_dir() and not child.is_symlink():
            yield from _files(child)


@lru_cache(maxsize=1)
def _read_once(path: Path, _stamp: str, sensor_size: Size) -> tuple[Array, Array]:
    events = EventStream(path, ReadOptions(sensor_size=sensor_size)).read_all()
    return events, np.ascontiguousarray(events["t"])
