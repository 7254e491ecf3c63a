"""What every format's reader gives, before any checking, and how it finds its columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from datamodules.errors import InputError, listed, require
from datamodules.events.recording import MAX_SENSOR_SIDE, Array, Size

TimeUnit = Literal["s", "ms", "us", "ns"]
Columns = dict[str, Array]  # t, x, y and perhaps p

CHUNK_EVENTS = 1 << 20

_ROLES = {
    "t": ("t", "ts", "time", "times", "timestamp", "timestamps"),
    "x": ("x", "xs", "xaddr", "xpos"),
    "y": ("y", "ys", "yaddr", "ypos"),
    "p": ("p", "ps", "pol", "polarity", "polarities", "on"),
}
_UNITS: dict[TimeUnit, tuple[str, ...]] = {
    "s": ("s", "sec", "secs", "seconds"),
    "ms": ("ms", "msec", "milliseconds"),
    "us": ("us", "μs", "usec", "microseconds"),
    "ns": ("ns", "nsec", "nanoseconds"),
}


@dataclass(frozen=True)
class ReadOptions:
    """What to take as given where a file does not say. A file's own word always wins.

    Args:
        columns: The order of unnamed columns, such as t,x,y,p; use _ for one to skip.
        time_unit: The timestamps' unit. Without it, whole numbers are microseconds.
        sensor_size: Width and height. Without it, the size is inferred from the coordinates.
        fps: The frame rate of image sequences.
        contrast: The step in log intensity for which video gives one event.
    """

    columns: str | None = None
    time_unit: TimeUnit | None = None
    sensor_size: tuple[int, int] | None = None
    fps: float | None = None
    contrast: float = 0.2

    def __post_init__(self) -> None:
        require(self.contrast >= 0.01, f"contrast must be at least 0.01, not {self.contrast}")
        require(self.fps is None or self.fps > 0, f"fps must be above 0, not {self.fps}")
        if self.sensor_size is not None:
            check_sensor(self.sensor_size)
        if self.columns is not None:
            require(
                find_layout(self.columns.split(",")),
                f"columns must name t, x and y, not {self.columns!r}",
            )


class RawEvents(NamedTuple):
    """A file's events, a chunk at a time, and what it states about them."""

    chunks: Iterator[Columns]
    sensor_size: Size | None = None
    time_unit: TimeUnit | None = None


class Layout(NamedTuple):
    """Which column holds t, x, y and p, and the time's unit if its name has one."""

    positions: dict[str, int]
    time_unit: TimeUnit | None


def find_layout(names: Sequence[str]) -> Layout | None:
    """Match names such as ``X`` or ``Timestamp [ms]``; None unless t, x and y are all there."""
    found: dict[str, list[int]] = {role: [] for role in _ROLES}
    time_unit = None
    for position, name in enumerate(names):
        words = [
            word
            for word in re.findall(r"[^\W_]+", name.casefold())
            if word not in ("px", "event", "events")
        ]
        unit = next(
            (unit for unit, spellings in _UNITS.items() if words[1:] and words[-1] in spellings),
            None,
        )
        role = next(
            (role for role in _ROLES if "".join(words[:-1] if unit else words) in _ROLES[role]),
            None,
        )
        if role is not None:
            found[role].append(position)
            time_unit = unit if role == "t" else time_unit
    if not all(found[role] for role in "txy"):
        return None
    for role, positions in found.items():
        require(
            len(positions) < 2,
            f"{listed(names[i] for i in positions)} could each be the column {role}",
        )
    return Layout({role: positions[0] for role, positions in found.items() if positions}, time_unit)


def layout_from_option(options: ReadOptions, count: int) -> Layout:
    if options.columns is None:
        raise InputError(
            f"its {count} columns are not named t, x, y and p; "
            f"give their order with {option('columns', 't,x,y,p')}"
        )
    names = options.columns.split(",")
    require(
        len(names) == count, f"it has {count} columns, where {options.columns} makes {len(names)}"
    )
    layout = find_layout(names)
    assert layout is not None  # ReadOptions checked
    return layout


def check_sensor(size: Size) -> None:
    require(
        min(size) > 0 and max(size) <= MAX_SENSOR_SIDE,
        f"a {size[0]}x{size[1]} sensor is outside the limit of 1 to {MAX_SENSOR_SIDE} pixels a "
        "side",
    )


def option(name: str, example: str) -> str:
    """How to set one of the `ReadOptions`, for a message."""
    return f"--{name} {example} (--data.reader.{name} when training)"
