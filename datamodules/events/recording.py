"""Events in memory, in tonic's structured-array form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Size = tuple[int, int]  # width, height

# t is in microseconds, y counts down from the top, and p is 1 for ON.
EVENT = np.dtype([("x", "<i2"), ("y", "<i2"), ("t", "<i8"), ("p", "u1")])

MAX_SENSOR_SIDE = 4096
COMMON_SENSORS = (
    (128, 128),
    (160, 120),
    (240, 180),
    (304, 240),
    (320, 240),
    (346, 260),
    (640, 480),
    (1280, 720),
)


@dataclass(frozen=True)
class Recording:
    """Events in order of time, all within ``[0, span_us)`` and on the sensor.

    Attributes:
        assumptions: What the file did not state and the reader took as given.
        sensor_is_stated: If not, ``sensor_size`` is only inferred from the coordinates.
    """

    events: Array
    sensor_size: Size
    span_us: int
    assumptions: tuple[str, ...] = ()
    sensor_is_stated: bool = True

    @classmethod
    def of(cls, events: Array, sensor_size: Size, **known: Any) -> Recording:
        """A recording from its first event to its last. Shifts ``events`` in place."""
        if len(events):
            events["t"] -= events["t"][0]
        return cls(events, sensor_size, int(events["t"][-1]) + 1 if len(events) else 1, **known)


def make_events(t: Any, x: Any, y: Any, p: Any) -> Array:
    events = np.empty(len(t), EVENT)
    events["t"], events["x"], events["y"], events["p"] = t, x, y, p
    return events


def as_records(events: Array) -> Array:
    """The same bytes without fields, which NumPy copies ten times faster."""
    return events.view(f"V{events.itemsize}")


def with_field(events: Array, name: str, values: Array) -> Array:
    """A copy, of the type `EVENT`, in which one field has these values."""
    if events.dtype != EVENT:
        return make_events(*(values if each == name else events[each] for each in "txyp"))
    changed: Array = as_records(events).copy().view(EVENT)
    changed[name] = values
    return changed


def join(parts: list[Array]) -> Array:
    return np.concatenate([as_records(part) for part in [np.empty(0, EVENT), *parts]]).view(EVENT)


def in_time_order(events: Array) -> Array:
    if np.all(events["t"][1:] >= events["t"][:-1]):
        return events
    return np.take(events, np.argsort(events["t"], kind="stable"))


def extent(events: Array) -> Size:
    return int(events["x"].max(initial=0)) + 1, int(events["y"].max(initial=0)) + 1


def assume_sensor(used: Size, known: Size) -> Size:
    """For a file that states none: the ``known`` sensor, if the ``used`` extent fits on it."""
    return known if used[0] <= known[0] and used[1] <= known[1] else infer_sensor(*used)


def infer_sensor(width: int, height: int) -> Size:
    """The smallest common sensor that holds this extent, if over half of it is used."""
    for size in COMMON_SENSORS:
        if width <= size[0] and height <= size[1]:
            return size if 2 * max(width, height) > max(size) else (width, height)
    return width, height
