"""A dataset parsed once into one memory-mapped file, shared by every run and every T.

The file holds nine bytes for each event, then the index, then the number of recordings. Its name
is a hash of every source's fingerprint and of the format version, so it cannot be stale.
"""

import hashlib
import logging
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from datamodules.atomic import replacing
from datamodules.errors import InputError
from datamodules.events.parallel import parallel_map
from datamodules.events.recording import Array, Recording, Size, extent, infer_sensor
from datamodules.events.sources import Source, digest

FORMAT_VERSION = 1
STORED_EVENT = np.dtype([("x", "<i2"), ("y", "<i2"), ("t", "<i4"), ("p", "u1")])
INDEX = np.dtype(
    [
        ("start", "<i8"),
        ("count", "<i8"),
        ("span_us", "<i8"),
        ("width", "<i2"),
        ("height", "<i2"),
        ("stated", "?"),
        ("digest", "<u8"),
    ]
)
MAX_SPAN_US = 2**31 - 1

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("KINESPIKE_CACHE") or user_cache_path("kinespike")).expanduser()


class Store:
    """The recordings of a prepared file, by position."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = self._content
        count = int(content[-8:].view("<i8")[0])
        self.index = np.array(content[-8 - count * INDEX.itemsize : -8]).view(INDEX)
        # Recordings that state no sensor size share one: a single clip may use only a corner.
        unstated = self.index[~self.index["stated"]]
        self.inferred_sensor = (
            infer_sensor(int(unstated["width"].max()), int(unstated["height"].max()))
            if len(unstated)
            else None
        )

    @cached_property
    def _content(self) -> Array:
        return np.asarray(np.memmap(self.path, np.uint8, "r"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_content"}

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, position: int) -> Recording:
        row = self.index[position]
        start, end = (
            row["start"] * STORED_EVENT.itemsize,
            (row["start"] + row["count"]) * STORED_EVENT.itemsize,
        )
        events = self._content[start:end].copy().view(STORED_EVENT)
        return Recording(
            events,
            self.sensor_size(position),
            int(row["span_us"]),
            sensor_is_stated=bool(row["stated"]),
        )

    def sensor_size(self, position: int) -> Size:
        row = self.index[position]
        return (not row["stated"] and self.inferred_sensor) or (
            int(row["width"]),
            int(row["height"]),
        )


def open_store(dataset: str, sources: Sequence[Source]) -> Store:
    """Open the store of these sources, preparing it first if no job has.

    A new store replaces the earlier ones of the same ``dataset``, which names its place and kind.
    """
    folder = cache_folder() / "stores" / digest([dataset])
    key = digest([f"version {FORMAT_VERSION}", *(source.fingerprint() for source in sources)])
    path = folder / f"{key}.events"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = FileLock(folder / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another job that is preparing the same data")
            lock.acquire()
        try:
            if not path.exists():
                for outdated in [*folder.glob("*.events"), *folder.glob(".*.part")]:
                    outdated.unlink()
                _write(path, sources)
        finally:
            lock.release()
    return Store(path)


def _write(path: Path, sources: Sequence[Source]) -> None:
    index = np.zeros(len(sources), INDEX)
    start = 0
    with replacing(path) as file:
        for position, packed in enumerate(parallel_map(_pack, sources, "Preparing recordings")):
            if isinstance(packed, InputError):
                raise packed
            content, row = packed
            file.write(content)
            index[position] = (start, *row)
            start += row[0]
        file.write(index.tobytes() + len(index).to_bytes(8, "little"))


def _pack(source: Source) -> tuple[bytes, tuple[Any, ...]] | InputError:
    try:
        recording = source.read()
    except InputError as error:
        return error
    if recording.span_us > MAX_SPAN_US:
        return InputError(
            f"{source.name}: it lasts {recording.span_us / 6e7:.0f} minutes; "
            "the limit for one clip is 35"
        )
    events = np.empty(len(recording.events), STORED_EVENT)
    for name in "xytp":
        events[name] = recording.events[name]
    content = events.tobytes()
    size: Size = recording.sensor_size if recording.sensor_is_stated else extent(events)
    checksum = int.from_bytes(hashlib.sha256(content).digest()[:8], "little")
    return content, (len(events), recording.span_us, *size, recording.sensor_is_stated, checksum)
