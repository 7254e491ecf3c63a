"""The one reader behind every command: any supported file in, checked events out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from datamodules.errors import InputError, listed, require
from datamodules.events import arrays, cameras, files, text
from datamodules.events.raw import Columns, RawEvents, ReadOptions, TimeUnit, check_sensor, option
from datamodules.events.recording import (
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
CLOCK_PERIOD = 1 << 32

_MICROSECONDS: dict[TimeUnit, int] = {"s": 1_000_000, "ms": 1000, "us": 1}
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


class EventStream:
    """A recording in chunks, in the file's order and on its clock, in microseconds."""

    def __init__(self, path: str | Path, options: ReadOptions = _DEFAULTS) -> None:
        self.path = Path(path)
        with blaming(self.path):
            raw = _open(self.path, options)
            self.sensor_size = raw.sensor_size or options.sensor_size
            if self.sensor_size is not None:
                check_sensor(self.sensor_size)
        self._chunks = raw.chunks
        self._time_unit = raw.time_unit or options.time_unit
        self.unit_is_stated = self._time_unit is not None
        self._last_tick: int | None = None
        self._wraps = 0
        self.assumptions = (
            []
            if self._time_unit
            else ["timestamps are whole numbers, so they are taken as microseconds"]
        )
        if self.sensor_size is None:
            self.assumptions.append("the sensor size is inferred from the coordinates")

    def __iter__(self) -> Iterator[Array]:
        with blaming(self.path):
            for columns in self._chunks:
                if len(columns["t"]):
                    yield self._events(columns)

    def read_all(self) -> Array:
        """Every event, sorted by time."""
        parts, count = [], 0
        for part in self:
            parts.append(part)
            count += len(part)
            require(
                count <= MAX_EVENTS,
                f"{self.path}: it has over {MAX_EVENTS:,} events, the limit for one clip; "
                "cut it or scale it down",
            )
        events = join(parts)
        parts.clear()
        with blaming(self.path):
            _refuse_restarted_clock(events)
            events = in_time_order(events)
            if not self.unit_is_stated and len(events):
                refuse_implausible_unit(len(events), int(events["t"][-1] - events["t"][0]))
        return events

    def _events(self, columns: Columns) -> Array:
        for name, values in columns.items():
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
            require(_is_whole(values), f"its {name} has fractions, so it is not a pixel address")
        return make_events(
            self._microseconds(columns["t"]), columns["x"], columns["y"], self._polarity(columns)
        )

    def _polarity(self, columns: Columns) -> Array | int:
        if "p" not in columns:
            note = "there is no polarity, so every event is taken as ON"
            self.assumptions += [] if note in self.assumptions else [note]
            return 1
        values = columns["p"]
        if values.min() < -1 or values.max() > 1 or not _is_whole(values):
            raise InputError(
                f"its polarity must be 0/1 or -1/+1, but it holds {listed(np.unique(values), 4)}"
            )
        return values > 0

    def _microseconds(self, times: Array) -> Array:
        require(
            self._time_unit or _is_whole(times),
            f"its timestamps have fractions and no unit; give it with {option('time_unit', 's')}",
        )
        unit = self._time_unit or "us"
        if times.dtype.kind == "f":
            ticks = np.rint(
                times.astype(np.float64) * (1e-3 if unit == "ns" else _MICROSECONDS[unit])
            )
            require(np.abs(ticks).max() < 2**62, f"its timestamps are too large to be in {unit}")
            ticks = ticks.astype(np.int64)
        else:
            ticks = (
                (times.astype(np.int64) + 500) // 1000
                if unit == "ns"
                else times.astype(np.int64) * _MICROSECONDS[unit]
            )
        return self._unwrap(ticks) if unit == "us" else ticks

    def _unwrap(self, ticks: Array) -> Array:
        """Undo the overflow of a 32-bit microsecond clock, signed or not."""
        steps = np.diff(ticks, prepend=ticks[0] if self._last_tick is None else self._last_tick)
        self._last_tick = int(ticks[-1])
        if steps.min() > -0.9 * CLOCK_PERIOD and not self._wraps:
            return ticks
        near_period = np.abs(np.abs(steps) - CLOCK_PERIOD) < 0.1 * CLOCK_PERIOD
        wraps = self._wraps - np.cumsum(np.sign(steps) * near_period)
        self._wraps = int(wraps[-1])
        return np.asarray(ticks + wraps * CLOCK_PERIOD)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong: each format's library has exceptions of its own."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path}: it is truncated, damaged or unreadable ({error})") from error


def refuse_implausible_unit(count: int, duration_us: int) -> None:
    """Milliseconds or nanoseconds taken for microseconds give rates that no camera has."""
    seconds = duration_us / 1e6
    too_fast = count >= 1000 and seconds < 0.05
    too_slow = seconds > 120 and count / seconds < 2000
    require(
        not (too_fast or too_slow),
        f"as microseconds its {count:,} events would span {seconds:.3g} s; "
        f"state the unit with {option('time_unit', 'ms' if too_fast else 'ns')}",
    )


def _refuse_restarted_clock(events: Array) -> None:
    """Sorting mends jitter or another order of rows, but would lay two takes over each other."""
    steps = np.diff(events["t"])
    back = np.flatnonzero(steps < 0)
    if not len(back) or len(back) > max(3, len(events) // 1000) or len(events) < 100:
        return
    worst = back[steps[back].argmin()]
    by_polarity = np.count_nonzero(np.diff(events["p"])) == 1
    one_stray = (
        0 < worst < len(steps) - 1 and max(steps[worst - 1], steps[worst + 1]) >= -steps[worst]
    )
    restarts = -steps[worst] > max(np.ptp(events["t"]) / 10, 100_000)
    require(
        by_polarity or one_stray or not restarts,
        f"its timestamps jump back by {-steps[worst]:,} us after event {worst + 1:,}: "
        "the clock was reset or wrapped, or two recordings were joined",
    )


def _is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(np.all(values == np.rint(values)))


def _open(path: Path, options: ReadOptions) -> RawEvents:
    require(path.exists(), "there is no such file")
    kind = files.kind(path)
    if path.is_dir():
        if files.vid2e_parts(path):
            return arrays.open_vid2e(path, options)
        require(files.images_in(path), "the folder holds no images and no vid2e output")
    else:
        require(path.stat().st_size, "it is empty")
    if path.is_dir() or kind in files.VIDEO:
        from datamodules.events import video  # loads FFmpeg and Numba

        return (
            video.open_images(path, options) if path.is_dir() else video.open_video(path, options)
        )
    for kinds, open_events in (
        ({".npy"}, arrays.open_npy),
        ({".npz"}, arrays.open_npz),
        (files.HDF5, arrays.open_hdf5),
        (files.TEXT, text.open_text),
        (files.AEDAT, cameras.open_aedat),
        (files.PROPHESEE, cameras.open_prophesee),
    ):
        if kind in kinds:
            return open_events(path, options)
    raise InputError(f"its kind is not known; these are: {' '.join(sorted(files.RECORDINGS))}")
