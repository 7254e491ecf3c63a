"""Sources whose events arrive as they happen: pipes, webcams, video streams and event cameras."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from datamodules.errors import InputError, import_extra, printable, require
from datamodules.events.pipes import open_pipe
from datamodules.events.raw import Columns, RawEvents, ReadOptions

STANDARD_INPUT = "-"

_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://")
_CAMERA_POLL_S = 0.1


class LiveSource(Protocol):
    """Opening one, and asking for each chunk, may wait for as long as it is silent."""

    @property
    def name(self) -> str: ...

    def open(self, options: ReadOptions) -> RawEvents: ...


def live_source(place: str) -> LiveSource | None:
    """The source that a command line names; None for a file or a folder."""
    path = Path(place)
    if place == STANDARD_INPUT or path.is_fifo():
        return Pipe(place)
    if path.is_char_device() and path.resolve().name.startswith("video"):
        return VideoSource(place, "v4l2")
    return VideoSource(place) if _ADDRESS.match(place) else None


@dataclass(frozen=True)
class Pipe:
    """Standard input or a named pipe."""

    place: str

    @property
    def name(self) -> str:
        return printable(self.place)

    def open(self, options: ReadOptions) -> RawEvents:
        # Not sys.stdin, whose lock a waiting thread would hold when the program ends.
        file = io.FileIO(os.dup(0) if self.place == STANDARD_INPUT else self.place)
        require(not file.isatty(), "it is a terminal; pipe events or video into it")
        return open_pipe(file, options)


@dataclass(frozen=True)
class VideoSource:
    """What FFmpeg opens as ``ffmpeg -f FORMAT -SETTING VALUE -i PLACE``."""

    place: str
    format: str | None = None
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """An address loses its password and its query, which may hold one."""
        if not _ADDRESS.match(self.place):
            return printable(self.place)
        return printable(re.sub(r"(?<=://).*@", "", self.place).partition("?")[0])

    def open(self, options: ReadOptions) -> RawEvents:
        from datamodules.events import video  # loads FFmpeg and Numba

        place = "pipe:0" if self.place == STANDARD_INPUT else self.place
        return video.open_live_video(place, self.format, self.settings, options)


@dataclass(frozen=True)
class EventCamera:
    """The first camera that the library neuromorphic-drivers finds."""

    name: str = "event camera"

    def open(self, options: ReadOptions) -> RawEvents:
        drivers = import_extra("neuromorphic_drivers", "cameras", "it")
        try:
            # Without a timeout, a silent camera could not be closed.
            device = drivers.open(iterator_timeout=_CAMERA_POLL_S)
        except RuntimeError as error:
            raise InputError(f"it cannot be opened: {error}") from None

        def chunks() -> Iterator[Columns]:
            with device:
                for _, packet in device:
                    part = None if packet is None else packet.polarity_events
                    if part is None:
                        yield {"t": np.empty(0)}
                    else:
                        yield {"t": part["t"], "x": part["x"], "y": part["y"], "p": part["on"]}

        sensor = device.properties()
        return RawEvents(chunks(), (sensor.width, sensor.height), "us")
