"""The one reader behind every command: any supported file in, checked events out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.errors import InputError, listed, printable, require
from datamodules.events import aedat, arrays, files, prophesee, text
from datamodules.events.clock import Clock, UnitCheck, refuse_restarted_clock
from datamodules.events.presets import options_for
from datamodules.events.raw import (
    UNKNOWN,
    UNTIL,
    Columns,
    RawEvents,
    ReadOptions,
    check_sensor,
    is_whole,
    option,
)
from datamodules.events.recording import (
    EVENT,
    MAX_SENSOR_SIDE,
    Array,
    Recording,
    extent,
    in_time_order,
    infer_sensor,
    join,
    make_events,
)

MAX_EVENTS = 100_000_000

_DEFAULTS = ReadOptions()


def read_recording(path: str | Path, options: ReadOptions = _DEFAULTS) -> Recording:
    """A whole recording, with time counted from its first event.

    Raises:
        InputError: Naming the file and what is wrong with it.
    """
    stream = EventStream(path, options)
    events = stream.read_all()
    sensor_size = stream.sensor_size or infer_sensor(*extent(events))
    return Recording.of(
        events,
        sensor_size,
        assumptions=tuple(stream.assumptions),
        sensor_is_stated=stream.sensor_size is not None,
    )


class Packet(NamedTuple):
    """A chunk of events, which may be empty, and how far time has got, if the source knows."""

    events: Array
    now_us: int | None = None


class CheckedEvents:
    """Any source's events in chunks, in its order and on its clock, in microseconds.

    A wrong unit of time shows only in the whole, so it is refused after the last chunk.
    """

    def __init__(self, name: str | Path, raw: RawEvents, options: ReadOptions) -> None:
        self.name, self._raw = name, raw
        with naming_file(name):
            self.sensor_size = raw.sensor_size or options.sensor_size
            if self.sensor_size is not None:
                check_sensor(self.sensor_size)
            require(
                self.sensor_size or not raw.y_up,
                f"y_up needs the sensor's height; give it with {option('sensor_size', '128x128')}",
            )
        self._clock = Clock(raw.time_unit or options.time_unit)
        self.assumptions = list(raw.assumptions)
        if self._clock.unit is None:
            self._assume("timestamps are whole numbers, so they are taken as microseconds")
        if self.sensor_size is None:
            self._assume("the sensor size is inferred from the coordinates")

    @property
    def states_its_unit(self) -> bool:
        return self._clock.unit is not None

    def __iter__(self) -> Iterator[Array]:
        return (events for events, _ in self.packets() if len(events))

    def packets(self) -> Iterator[Packet]:
        check = UnitCheck()
        with naming_file(self.name):
            for columns in self._raw.chunks:
                events = self._events(columns) if len(columns["t"]) else np.empty(0, EVENT)
                if len(events) and self._clock.unit is None:
                    check.add(in_time_order(events))
                yield Packet(events, int(columns[UNTIL]) if UNTIL in columns else None)
            check.conclude()

    def _assume(self, note: str) -> None:
        if note not in self.assumptions:
            self.assumptions.append(note)

    def _events(self, columns: Columns) -> Array:
        for name in columns.keys() & set("txyp"):
            values = columns[name]
            require(values.dtype.kind in "biuf", f"its {name} is not numeric")
            require(
                values.dtype.kind != "f" or np.isfinite(values).all(),
                f"its {name} holds NaN or infinity",
            )
        width, height = self.sensor_size or (MAX_SENSOR_SIDE, MAX_SENSOR_SIDE)
        for name, size in (("x", width), ("y", height)):
            values = columns[name]
            low, high = values.min(), values.max()
            require(
                low >= 0 and high < size,
                f"{name} = {low if low < 0 else high} is off the sensor, "
                f"whose {name} runs from 0 to {size - 1}",
            )
            require(is_whole(values), f"its {name} has fractions, so it is not a pixel address")
        t, y = self._clock.microseconds(columns["t"]), columns["y"]
        y = height - 1 - y.astype(np.int16) if self._raw.y_up else y
        return make_events(t, columns["x"], y, self._polarity(columns))

    def _polarity(self, columns: Columns) -> Array | int:
        if "p" not in columns:
            _refuse_possible_polarity(columns)
            self._assume("there is no polarity, so every event is taken as ON")
            return 1
        values = columns["p"]
        if values.min() < -1 or values.max() > 1 or not is_whole(values):
            raise InputError(
                f"its polarity must be 0/1 or -1/+1, but it holds {listed(np.unique(values), 4)}"
            )
        return values > 0


class EventStream(CheckedEvents):
    """A file's events."""

    def __init__(self, path: str | Path, options: ReadOptions = _DEFAULTS) -> None:
        self.path = Path(path)
        options = options_for(self.path, options)
        with naming_file(self.path):
            raw = _open(self.path, options)
        super().__init__(self.path, raw, options)

    def read_all(self) -> Array:
        """Every event, sorted by time."""
        parts, count = [], 0
        remedy = f" or give a lower {option('video_side', '320')}" * files.is_video(self.path)
        for part in self:
            parts.append(part)
            count += len(part)
            require(
                count <= MAX_EVENTS,
                f"{self.path}: it has over {MAX_EVENTS:,} events, the limit for one clip; "
                f"cut it{remedy}",
            )
        events = join(parts)
        parts.clear()
        with naming_file(self.path):
            refuse_restarted_clock(events)
        return in_time_order(events)


def _refuse_possible_polarity(columns: Columns) -> None:
    for name, values in columns.items():
        if name.startswith(UNKNOWN) and values.dtype.kind in "biuf":
            require(
                np.unique(values).tolist() not in ([0, 1], [-1, 1]),
                f"no column is named p, but {name.removeprefix(UNKNOWN)!r} looks like a polarity; "
                f"rename it, or name every column with {option('columns', 't,x,y,p')}, "
                "where _ skips one",
            )


@contextmanager
def naming_file(path: str | Path) -> Iterator[None]:
    """Name the file in whatever goes wrong: each format's library has exceptions of its own."""
    name = printable(path)
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {printable(error)}") from None
    except PermissionError:
        raise InputError(f"{name}: you have no permission to read it") from None
    except MemoryError:
        raise
    except BaseException as error:
        # A panic in a Rust decoder is no Exception.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            message = f"{name}: it is truncated, damaged or unreadable ({printable(error)})"
            raise InputError(message) from error
        raise


def _open(path: Path, options: ReadOptions) -> RawEvents:
    require(path.exists(), files.why_missing(path))
    require(path.is_dir() or path.stat().st_size, "it is empty")
    if files.is_video(path):
        from datamodules.events import video  # loads FFmpeg and Numba

        return (video.open_images if path.is_dir() else video.open_video)(path, options)
    if path.is_dir():
        require(files.vid2e_parts(path), "the folder holds no images and no vid2e output")
        return arrays.open_vid2e(path, options)
    kind = files.kind(path)
    if kind in files.HDF5:
        from datamodules.events import hdf5  # loads the library and its filters

        return hdf5.open_hdf5(path, options)
    if kind in files.AEDAT | files.PROPHESEE:
        with path.open("rb") as file:  # jAER once named its files .dat too
            is_aedat = kind in files.AEDAT or file.read(len(aedat.MAGIC)) == aedat.MAGIC
        return (aedat.open_aedat if is_aedat else prophesee.open_prophesee)(path, options)
    if kind in files.TEXT:
        return text.open_text(path, options)
    require(
        kind in files.NUMPY,
        f"its kind is not known; these are: {' '.join(sorted(files.RECORDINGS))}",
    )
    return (arrays.open_npy if kind == ".npy" else arrays.open_npz)(path, options)
