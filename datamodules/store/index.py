"""A store's folder, and its index of which file each clip came from."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from datamodules.atomic import write_text
from datamodules.store.clips import SUFFIX, Summary

FORMAT_VERSION = 2  # raise it whenever a reader's output changes
NO_FILE = ""  # the path under which simulated clips are listed

_INDEX = "index.json"


@dataclass
class SourceFile:
    """A file that was read, and the clips made of it, by their keys.

    Attributes:
        stamp: While it stays the same, ``content`` need not be worked out again.
        modified: The file's own size and time, which are quick to check for every store.
    """

    stamp: str = ""
    modified: str = ""
    content: str = ""
    clips: dict[str, Summary] = field(default_factory=dict)


@dataclass
class Index:
    """Hold `locked` to change one."""

    folder: Path
    dataset: str = ""
    files: dict[str, SourceFile] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Index:
        """An index that is missing, damaged or of another version is empty."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            saved = json.loads((folder / _INDEX).read_bytes())
            if saved["version"] == FORMAT_VERSION:
                files = {path: SourceFile(**fields) for path, fields in saved["files"].items()}
                for file in files.values():
                    file.clips = {key: Summary(*row) for key, row in file.clips.items()}
                return cls(folder, saved["dataset"], files)
        return cls(folder)

    def save(self) -> None:
        files = {path: vars(file) for path, file in self.files.items()}
        content = {"version": FORMAT_VERSION, "dataset": self.dataset, "files": files}
        write_text(self.folder / _INDEX, json.dumps(content))

    def summaries(self) -> dict[str, Summary]:
        return {key: row for file in self.files.values() for key, row in file.clips.items()}

    def clip_file(self, key: str) -> Path:
        return self.folder / f"{key}{SUFFIX}"

    def prune(self) -> None:
        """Delete the clips of files that are gone or changed, and whatever is not listed."""
        kept = {
            path: file
            for path, file in self.files.items()
            if file.clips and (path == NO_FILE or modification(path) == file.modified)
        }
        if not kept:
            self.files = {}
            shutil.rmtree(self.folder, ignore_errors=True)
            return
        if len(kept) < len(self.files):
            self.files = kept
            self.save()
        listed = {_INDEX, *(key + SUFFIX for key in self.summaries())}
        for name in set(os.listdir(self.folder)) - listed:
            (self.folder / name).unlink()


def modification(path: str) -> str | None:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return f"{stat.st_size} {stat.st_mtime_ns}"


@contextmanager
def locked(folder: Path, on_wait: Callable[[], None]) -> Iterator[Index]:
    """A store's index, for this job alone. ``on_wait`` is called if another job has it."""
    lock = FileLock(folder.with_suffix(".lock"))  # outside the folder, which may be deleted
    try:
        lock.acquire(timeout=0)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield Index.read(folder)
    finally:
        lock.release()
