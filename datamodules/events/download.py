"""Fetch an archive with progress, resume and a checksum, and unpack it."""

import hashlib
import http.client
import shutil
import tarfile
import urllib.error
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from filelock import FileLock
from rich.console import Console
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

from datamodules.errors import InputError, require

ATTEMPTS = 4
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Archive:
    """A ``<name>.tar.gz`` that holds a folder ``<name>``."""

    name: str
    url: str
    md5: str


def fetch(archive: Archive, root: Path) -> None:
    """Make ``root / archive.name`` exist. An archive that is already in ``root`` is used."""
    target, packed = root / archive.name, root / f"{archive.name}.tar.gz"
    if target.is_dir():
        return
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".download.lock"):
        if target.is_dir():
            return
        if packed.exists():
            require(
                _md5(packed) == archive.md5,
                f"{packed} is incomplete or damaged: its checksum is wrong. "
                "Delete it to download it again",
            )
        else:
            _download(archive, packed)
        draft = root / f".{archive.name}.unpacking"
        shutil.rmtree(draft, ignore_errors=True)
        with tarfile.open(packed) as tar:
            tar.extractall(draft, filter="data")
        (draft / archive.name).rename(target)
        shutil.rmtree(draft)


def _download(archive: Archive, packed: Path) -> None:
    part = packed.with_name(f"{packed.name}.part")
    advice = f"Run again to resume, or download it in a browser and save it as {packed}"
    for attempt in range(1, ATTEMPTS + 1):
        try:
            _append(archive, part)
            break
        except (OSError, http.client.HTTPException) as error:
            require(attempt < ATTEMPTS, f"could not download {archive.url}: {error}. {advice}")
    if _md5(part) != archive.md5:
        part.unlink()
        raise InputError(f"{archive.url} gave a file with the wrong checksum. {advice}")
    part.rename(packed)


def _append(archive: Archive, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    request = urllib.request.Request(
        archive.url, headers={"Range": f"bytes={have}-"} if have else {}
    )
    try:
        response = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if have and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is missing
        raise
    columns = *Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn()
    with response:
        if response.status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
            raise ConnectionError(f"the server answered HTTP {response.status} with no file")
        have = have if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        total = have + response.length if response.length else None
        with (
            part.open("ab" if have else "wb") as file,
            Progress(*columns, console=Console(stderr=True), transient=True) as progress,
        ):
            task = progress.add_task(f"Downloading {archive.name}", total=total, completed=have)
            while block := response.read(1 << 20):
                progress.advance(task, file.write(block))
        if response.length:
            raise ConnectionError("the connection closed early")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
