"""A clip's file in a store: nine bytes for each event, and nothing else."""

import io
import os
from array import array
from bisect import bisect_left
from collections.abc import Callable, MutableSequence, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.atomic import replacing
from datamodules.errors import require
from datamodules.events.recording import Array, Recording, Size, assume_sensor, extent, infer_sensor
from datamodules.events.sources import Source

STORED_EVENT = np.dtype([("x", "<i2"), ("y", "<i2"), ("t", "<i4"), ("p", "u1")])
TIME_BYTES = slice(4, 8)  # within an event
MAX_SPAN_US = 2**31 - 1
# A window is found among evenly spaced events, whose times are remembered.
MOST_MARKS, LEAST_MARK_SPACING = 128, 1024
UNREAD = -1
SUFFIX = ".events"


class Summary(NamedTuple):
    """What the index knows of a clip.

    Attributes:
        width: Of the sensor if the file states it, or else of the coordinates in use.
        events_digest: The same for the same events, in any format and order.
    """

    events: int
    span_us: int
    width: int
    height: int
    sensor_is_stated: bool
    events_digest: str


class StoredClip(NamedTuple):
    """``source_digest`` is the same for the same file, whatever options it is read with."""

    source: Source
    file: Path
    source_digest: str
    summary: Summary


@dataclass(frozen=True)
class Store:
    """Recordings by position. Those that state no sensor get ``assumed_sensor``, if they fit."""

    clips: Sequence[StoredClip]
    assumed_sensor: Size | None
    _marks: dict[int, MutableSequence[int]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def of(cls, clips: Sequence[StoredClip]) -> Store:
        """Infers one sensor from all clips, since a single clip may use only a corner."""
        unstated = [clip.summary for clip in clips if not clip.summary.sensor_is_stated]
        if not unstated:
            return cls(clips, None)
        width, height = max(each.width for each in unstated), max(each.height for each in unstated)
        return cls(clips, infer_sensor(width, height))

    def assuming(self, sensor: Size) -> Store:
        return replace(self, assumed_sensor=sensor)

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, position: int) -> Recording:
        clip = self.clips[position]
        with _opened(clip) as file:
            events = _read(file, 0, clip.summary.events)
        return self._recording(position, events, clip.summary.span_us)

    def window(self, position: int, span_us: int, start: Callable[[int, int], int]) -> Recording:
        """A stretch of a clip, with time counted from its start. The rest is not read.

        Args:
            start: Gives the stretch's start, from the times of the clip's first and last event.
        """
        clip = self.clips[position]
        count = clip.summary.events
        rows = [*range(0, count - 1, max(LEAST_MARK_SPACING, count // MOST_MARKS)), count - 1]
        marks = self._marks.setdefault(position, array("i", [UNREAD]) * len(rows))
        with _opened(clip) as file:

            def time_of(mark: int) -> int:
                if marks[mark] == UNREAD:
                    file.seek(rows[mark] * STORED_EVENT.itemsize)
                    marks[mark] = int.from_bytes(file.read(TIME_BYTES.stop)[TIME_BYTES], "little")
                return marks[mark]

            start_us = start(time_of(0), time_of(-1)) if count else 0
            ends, inner = (start_us, start_us + span_us), range(1, len(rows) - 1)
            before, after = (bisect_left(inner, time, key=time_of) for time in ends)
            events = _read(file, max(0, rows[before]), rows[min(after + 1, len(rows) - 1)] + 1)
        events = events[slice(*(bisect_left(events["t"], time) for time in ends))]
        events["t"] -= start_us
        return self._recording(position, events, span_us)

    def _recording(self, position: int, events: Array, span_us: int) -> Recording:
        is_stated = self.clips[position].summary.sensor_is_stated
        return Recording(events, self.sensor_size(position), span_us, sensor_is_stated=is_stated)

    def sensor_size(self, position: int) -> Size:
        summary = self.clips[position].summary
        size = summary.width, summary.height
        if summary.sensor_is_stated or self.assumed_sensor is None:
            return size
        return assume_sensor(size, self.assumed_sensor)


def write_clip(source: Source, file: Path) -> Summary:
    recording = source.read()
    events = _packed(recording, source)
    with replacing(file) as out:
        out.write(events.data)
    size = recording.sensor_size if recording.sensor_is_stated else extent(events)
    return Summary(
        len(events), recording.span_us, *size, recording.sensor_is_stated, _events_digest(events)
    )


def _opened(clip: StoredClip) -> io.FileIO | io.BytesIO:
    with suppress(FileNotFoundError):
        if os.stat(clip.file).st_size == clip.summary.events * STORED_EVENT.itemsize:
            return io.FileIO(clip.file)
    # The store was cleared under this job.
    events = _packed(clip.source.read(), clip.source)
    require(
        _events_digest(events) == clip.summary.events_digest,
        f"{clip.source.name}: it was changed while this job was using it",
    )
    return io.BytesIO(events.tobytes())


def _read(file: io.FileIO | io.BytesIO, begin: int, end: int) -> Array:
    events: Array = np.empty(end - begin, STORED_EVENT)
    file.seek(begin * STORED_EVENT.itemsize)
    unread = events.view(np.uint8).data
    while unread:  # one call reads 2 GB at most
        count = file.readinto(unread)
        require(count, "a file in the store was cut short while this job was reading it")
        unread = unread[count:]
    return events


def _packed(recording: Recording, source: Source) -> Array:
    require(
        recording.span_us <= MAX_SPAN_US,
        f"{source.name}: it lasts {recording.span_us / 6e7:.0f} minutes; "
        "the limit for one clip is 35",
    )
    events: Array = np.empty(len(recording.events), STORED_EVENT)
    for name in "xytp":
        events[name] = recording.events[name]
    return events


def _events_digest(events: Array) -> str:
    """The sum of a hash of each event. Checkpoints keep these, so the formula is fixed."""
    words = events["t"].astype(np.uint64)
    for name, bits in (("y", 12), ("x", 12), ("p", 1)):
        words <<= np.uint64(bits)
        words |= events[name].astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
        words *= np.uint64(multiplier)
        words ^= words >> np.uint64(31)
    return f"{words.sum():016x}"
