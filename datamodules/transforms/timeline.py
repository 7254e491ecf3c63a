"""What the compiled transforms rely on: events on the sensor and in order, and their time bins.

Kernels take each field as an array of its own. Numba names a structured type by a counter, so two
of them, cached by different processes, can share a symbol and silently run each other's code.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import Array, in_time_order


def checked(events: Array, sensor_size: Sequence[int]) -> Array:
    """The events in order of time. Compiled code checks no bounds, so this does."""
    width, height = sensor_size[:2]
    if not _rise_on_sensor(events["t"], events["x"], events["y"], width, height):
        events = in_time_order(events)
        on_sensor = _rise_on_sensor(events["t"], events["x"], events["y"], width, height)
        require(on_sensor, f"some events are off the {width}x{height} sensor")
    return events


def ordered(events: Array) -> Array:
    """As `in_time_order`, which is slower to see that there is nothing to do."""
    return events if _rise(events["t"]) else in_time_order(events)


def bin_bounds(events: Array, time_bins: int, span_us: int | None) -> Array:
    """Where each of the equal bins of ``[0, span_us)`` starts in ``events``, and the last ends.

    Without ``span_us`` the bins run from the first event to the last, inclusive.
    """
    require(time_bins > 0, f"time_bins must be above 0, not {time_bins}")
    start = 0
    if span_us is None:
        start = int(events["t"][0]) if len(events) else 0
        span_us = int(events["t"][-1]) - start + 1 if len(events) else 1
    return positions_of(events["t"], start - (-np.arange(time_bins + 1) * span_us // time_bins))


@njit(cache=True)
def positions_of(t: Array, times: Array) -> Array:
    """``np.searchsorted`` without its copy of a strided array."""
    positions = np.empty(len(times), np.int64)
    for index, time in enumerate(times):
        low, high = 0, len(t)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if t[middle] < time else (low, middle)
        positions[index] = low
    return positions


@njit(cache=True)
def _rise_on_sensor(t: Array, x: Array, y: Array, width: int, height: int) -> bool:
    before = t[0] if len(t) else 0
    for i in range(len(t)):
        if t[i] < before or not (0 <= x[i] < width and 0 <= y[i] < height):
            return False
        before = t[i]
    return True


@njit(cache=True)
def _rise(t: Array) -> bool:
    for i in range(len(t) - 1):  # noqa: SIM110 - Numba has no generator expressions
        if t[i + 1] < t[i]:
            return False
    return True
