"""Files that are either whole or absent, whatever interrupts the writing."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from datamodules.errors import require


@contextmanager
def locked(path: Path) -> Iterator[Path]:
    """Keep other writers of ``path`` waiting, and give the file that it leads to. It may nest."""
    require(path.is_file() or not path.exists(), f"{path} is not a file, so it is not replaced")
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(real.with_name(f".{real.name}.lock"), is_singleton=True) as lock:
        try:
            yield real
        finally:
            # A waiter sees that the file is gone, and makes another. Windows removes it on release.
            if lock.lock_counter == 1:
                with suppress(OSError):
                    os.unlink(lock.lock_file)


def lock_if_free(path: Path) -> FileLock | None:
    """The lock at ``path``, now held; None if another job has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return None
    return lock


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside ``path``, and take its place only once every byte is on disk.

    A link is followed, and the file keeps its mode. The draft's name is fixed, so that what killed
    writers leave does not pile up.
    """
    with locked(path) as real:
        draft = real.with_name(f".{real.name}.part")
        draft.unlink(missing_ok=True)
        before = real.stat() if real.exists() else None
        mode = 0o666 if before is None else before.st_mode & 0o600
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if before is not None:
                _copy_access(before, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)


def _copy_access(original: os.stat_result, draft: Path) -> None:
    mode, own = stat.S_IMODE(original.st_mode), draft.stat()
    if own.st_gid != original.st_gid:
        try:
            os.chown(draft, -1, original.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # those rights were another group's
    if own.st_uid != original.st_uid:
        with suppress(OSError):  # only root can
            os.chown(draft, original.st_uid, -1)
    if stat.S_IMODE(own.st_mode) != mode:
        draft.chmod(mode)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
