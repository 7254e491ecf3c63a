"""What every format's reader gives, before any checking, and how it finds its columns."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from datamodules.errors import InputError, listed, require
from datamodules.events.recording import MAX_SENSOR_SIDE, Array, Size

TimeUnit = Literal["s", "ms", "us", "ns"]
# t, x, y and p. Without p, the columns that might be it follow, as UNKNOWN and their names.
# A source with a clock of its own, as video has, adds UNTIL: the time that it has reached, in us.
Columns = dict[str, Array]

CHUNK_EVENTS = 1 << 20
UNKNOWN = "?"
UNTIL = "until"

_ROLES = {
    "t": ("t", "ts", "time", "times", "timestamp", "timestamps"),
    "x": ("x", "xs", "xaddr", "xpos"),
    "y": ("y", "ys", "yaddr", "ypos"),
    "p": ("p", "ps", "pol", "pols", "polarity", "polarities", "on", "onoff"),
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
        video_side: Larger video and images are scaled down to this many pixels on the longer side.
        y_up: In unnamed columns, y counts from the bottom. It needs sensor_size.
    """

    columns: str | None = None
    time_unit: TimeUnit | None = None
    sensor_size: tuple[int, int] | None = None
    fps: float | None = None
    contrast: float = 0.2
    video_side: int = 640
    y_up: bool | None = None

    def __post_init__(self) -> None:
        require(
            0.01 <= self.contrast < math.inf, f"contrast must be at least 0.01, not {self.contrast}"
        )
        require(self.fps is None or 0 < self.fps < math.inf, f"fps must be above 0, not {self.fps}")
        require(
            0 < self.video_side <= MAX_SENSOR_SIDE,
            f"video_side must be from 1 to {MAX_SENSOR_SIDE}, not {self.video_side}",
        )
        if self.sensor_size is not None:
            object.__setattr__(self, "sensor_size", tuple(self.sensor_size))  # YAML gives a list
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
    y_up: bool = False
    assumptions: tuple[str, ...] = ()


class Layout(NamedTuple):
    """Where each of the `Columns` is, and what their names or the options say besides."""

    positions: dict[str, int]
    time_unit: TimeUnit | None
    y_up: bool = False


def find_layout(names: Sequence[str]) -> Layout | None:
    """Match names such as ``X`` or ``Timestamp [ms]``; None unless t, x and y are all there."""
    meanings = [_meaning(name) for name in names]
    found = {
        role: [position for position, (own, _) in enumerate(meanings) if own == role]
        for role in _ROLES
    }
    if not all(found[role] for role in "txy"):
        return None
    for role, positions in found.items():
        require(
            len(positions) < 2,
            f"{listed(names[i] for i in positions)} could each be the column {role}",
        )
    return Layout({role: at[0] for role, at in found.items() if at}, meanings[found["t"][0]][1])


def _meaning(name: str) -> tuple[str | None, TimeUnit | None]:
    """A name's role and unit, whatever remark follows it, as in ``polarity (0/1)`` or ``x@346``."""
    stem, _, remark = re.sub(r"(?<=\w)\s*[(\[{@:]", "\0", name.casefold(), count=1).partition("\0")
    words = [word for word in _words(stem) if word not in ("px", "event", "events")]
    if words[1:] and (unit := _unit(words[-1:])):
        words.pop()
    else:
        unit = _unit(_words(remark))
    return next((role for role in _ROLES if "".join(words) in _ROLES[role]), None), unit


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _unit(words: list[str]) -> TimeUnit | None:
    return next((unit for unit, spellings in _UNITS.items() if set(words) & set(spellings)), None)


def table_layout(names: Sequence[str], options: ReadOptions) -> Layout:
    """The layout of named columns. The option says what their names leave open."""
    layout = find_layout(names)
    if layout is None:
        return layout_from_option(options, len(names))
    if "p" in layout.positions:
        return layout
    others = {
        name: position
        for position, name in enumerate(names)
        if name and position not in layout.positions.values()
    }
    given = (options.columns or "").split(",")
    if others and len(given) == len(names):
        polarity = layout_from_option(options, len(names)).positions.get("p")
        extra = {"p": polarity} if polarity is not None and polarity in others.values() else {}
        return layout._replace(positions=layout.positions | extra)
    unknown = {UNKNOWN + name: position for name, position in others.items()}
    return layout._replace(positions=layout.positions | unknown)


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
    return layout._replace(y_up=bool(options.y_up))


def parse_size(text: str) -> Size | None:
    """``640x480`` or ``640,480``."""
    size = re.fullmatch(r"\s*\[?(\d+) ?[xX,] ?(\d+)\]?\s*", text)
    return (int(size[1]), int(size[2])) if size else None


def check_sensor(size: Size) -> None:
    require(
        min(size) > 0 and max(size) <= MAX_SENSOR_SIDE,
        f"a {size[0]}x{size[1]} sensor is outside the limit of 1 to {MAX_SENSOR_SIDE} pixels a "
        "side",
    )


def option(name: str, example: str) -> str:
    """How to set one of the `ReadOptions`, for a message."""
    return f"--{name} {example} (--data.reader.{name} when training)"


def is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(np.all(values == np.rint(values)))
