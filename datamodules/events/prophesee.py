"""Prophesee's files: RAW in EVT 2 or EVT 3, and DAT."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from datamodules.errors import InputError, import_extra, require
from datamodules.events.headers import read_header
from datamodules.events.raw import CHUNK_EVENTS, Columns, RawEvents, ReadOptions
from datamodules.events.recording import MAX_SENSOR_SIDE, Size

CONVERSION_ADVICE = "convert it with OpenEB's metavision_file_to_dat -i FILE"

_ANY_SENSOR = (MAX_SENSOR_SIDE, MAX_SENSOR_SIDE)
_EVT2_OFF, _EVT2_ON, _EVT2_TIME_HIGH = 0, 1, 8


def open_prophesee(path: Path, options: ReadOptions) -> RawEvents:
    with path.open("rb") as file:
        header = read_header(file, b"%").lower()
        start = file.tell()
    require(header, "it does not begin with a Prophesee header")
    size = path.stat().st_size - start
    if path.suffix.lower() == ".dat":
        require(size % 8 == 2, "it is truncated")  # type and size bytes, then 8 for each event
        return RawEvents(_dat_chunks(path), _stated_sensor(header), "us")

    stated = re.search(r"^% *(?:format +)?evt ?(\d)\.?(\d?)", header, re.MULTILINE)
    if stated is None:
        raise InputError("its header does not say whether it is EVT 2 or EVT 3")
    encoding = f"{stated[1]}.{stated[2] or 0}"
    require(encoding in ("2.0", "3.0"), f"EVT {encoding} is not supported; {CONVERSION_ADVICE}")
    require(size % (2 if encoding == "3.0" else 4) == 0, "it is truncated")
    chunks = _evt3_chunks(path, start) if encoding == "3.0" else _evt2_chunks(path, start)
    return RawEvents(chunks, _stated_sensor(header), "us")


def _stated_sensor(header: str) -> Size | None:
    if geometry := re.search(r"geometry (\d+)x(\d+)", header):
        return int(geometry[1]), int(geometry[2])
    width, height = (re.search(rf"\b{side}[ =](\d+)", header) for side in ("width", "height"))
    return (int(width[1]), int(height[1])) if width and height else None


def _dat_chunks(path: Path) -> Iterator[Columns]:
    faery = import_extra("faery.extension", "cameras", "this format")
    with faery.dat.Decoder(path, _ANY_SENSOR, "dat2") as decoder:
        require(decoder.event_type != "trigger", "it holds triggers, not a camera's events")
        for part in decoder:
            yield {"t": part["t"], "x": part["x"], "y": part["y"], "p": part["payload"] > 0}


def _evt2_chunks(path: Path, start: int) -> Iterator[Columns]:
    faery = import_extra("faery.extension", "cameras", "this format")
    timeless = _evt2_events_before_a_time(path, start)
    with faery.evt.Decoder(path, _ANY_SENSOR, "evt2") as decoder:
        for packet in decoder:
            if "events" in packet:
                part = packet["events"][timeless:]
                timeless = max(0, timeless - len(packet["events"]))
                yield {"t": part["t"], "x": part["x"], "y": part["y"], "p": part["on"]}


def _evt2_events_before_a_time(path: Path, start: int) -> int:
    """Events may come before the first time word. OpenEB drops them; faery does not."""
    kinds = np.fromfile(path, "<u4", CHUNK_EVENTS, offset=start) >> 28
    lead = kinds[: np.argmax(np.append(kinds, _EVT2_TIME_HIGH) == _EVT2_TIME_HIGH)]
    return int(np.isin(lead, (_EVT2_OFF, _EVT2_ON)).sum())


def _evt3_chunks(path: Path, start: int) -> Iterator[Columns]:
    """faery and expelliarmus both mistime some EVT 3 files, which evt3 does not."""
    decoder = import_extra("evt3", "cameras", "this format").Decoder(*_ANY_SENSOR)
    with path.open("rb") as file:
        file.seek(start)
        while content := file.read(2 * CHUNK_EVENTS):
            part = decoder.feed(content)
            yield {"t": part.t, "x": part.x, "y": part.y, "p": part.p}
