"""Noise suppression in the manner of DBSCAN (Jing et al., Section 3.1).

Both filters look before and after each event, so isolated events go wherever they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import Array, as_records
from datamodules.transforms.timeline import checked


@dataclass(frozen=True)
class SpatialDensityFilter:
    """Keep events with ``min_events`` at other pixels within ``radius`` rows and columns.

    Events up to ``within_us`` away count. A pixel's own do not, so hot pixels go too.
    """

    sensor_size: Sequence[int]
    radius: int = 2
    min_events: int = 4
    within_us: int = 50_000

    def __call__(self, events: Array) -> Array:
        return _filter(
            events, self.sensor_size, self.radius, self.within_us, self.min_events, False
        )


@dataclass(frozen=True)
class TemporalDensityFilter:
    """Keep events with ``min_events`` others within ``radius_us``, at their pixel or next to it."""

    sensor_size: Sequence[int]
    radius_us: int = 20_000
    min_events: int = 1

    def __call__(self, events: Array) -> Array:
        return _filter(events, self.sensor_size, 1, self.radius_us, self.min_events, True)


def _filter(
    events: Array,
    sensor_size: Sequence[int],
    radius: int,
    radius_us: int,
    min_events: int,
    own_pixel: bool,
) -> Array:
    require(radius >= 0 and radius_us >= 0, "a density filter's radius cannot be negative")
    events = checked(events, sensor_size)
    fields = events["t"], events["x"], events["y"]
    keep = _is_dense(*fields, *sensor_size[:2], radius, radius_us, min_events, own_pixel)
    return np.asarray(as_records(events)[keep].view(events.dtype))


@njit(cache=True)
def _is_dense(
    t: Array,
    x: Array,
    y: Array,
    width: int,
    height: int,
    radius: int,
    radius_us: int,
    min_events: int,
    own_pixel: bool,
) -> Array:
    """A quick look back settles most events. A window that slides over time counts for the rest."""
    margin = radius + 1
    pitch = width + 2 * margin
    pixels = np.empty(len(t), np.uint32)  # unsigned indices need no check for negatives
    times = np.empty(len(t), np.float64)
    for index in range(len(t)):
        pixels[index] = (int(y[index]) + margin) * pitch + int(x[index]) + margin
        times[index] = t[index]

    area = (height + 2 * margin) * pitch
    keep = _busy_pixels_nearby(pixels, times, area, pitch, radius_us, own_pixel) >= min_events
    counts = np.zeros(area, np.int32)
    oldest = newest = 0
    for index in np.flatnonzero(~keep) if radius else np.arange(len(t)):
        while newest < len(times) and times[newest] <= times[index] + radius_us:
            counts[pixels[newest]] += 1
            newest += 1
        while times[oldest] < times[index] - radius_us:
            counts[pixels[oldest]] -= 1
            oldest += 1
        found = -1 if own_pixel else -counts[pixels[index]]
        for dy in range(-radius, radius + 1):
            for dx in range(-radius, radius + 1):
                found += counts[np.uint32(pixels[index] + dy * pitch + dx)]
        keep[index] = found >= min_events
    return keep


@njit(cache=True)
def _busy_pixels_nearby(
    pixels: Array, times: Array, area: int, pitch: int, radius_us: int, own_pixel: bool
) -> Array:
    """For each event, how many pixels of its 3x3 had one just before: at most its neighbours."""
    latest = np.full(area, -np.inf)
    busy = np.empty(len(pixels), np.uint8)
    for index, pixel in enumerate(pixels):
        since = times[index] - radius_us
        count = 0 if own_pixel else -int(latest[pixel] >= since)
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                count += latest[np.uint32(pixel + dy * pitch + dx)] >= since
        busy[index] = count
        latest[pixel] = times[index]
    return busy
