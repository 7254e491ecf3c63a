"""Noise suppression in the manner of DBSCAN (Jing et al., Section 3.1).

Both filters look before and after each event, so isolated events go wherever they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import Array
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
    return _keep_dense(
        events, sensor_size[0], sensor_size[1], radius, radius_us, min_events, own_pixel
    )


@njit(cache=True)
def _keep_dense(
    events: Array,
    width: int,
    height: int,
    radius: int,
    radius_us: int,
    min_events: int,
    own_pixel: bool,
) -> Array:
    """Slides a window over time, with a padded image of the number of events in it."""
    pitch = width + 2 * radius + 2
    counts = np.zeros((height + 2 * radius + 2) * pitch, np.int32)
    pixels = np.empty(len(events), np.uint32)  # unsigned indices need no check for negatives
    for index, event in enumerate(events):
        pixels[index] = (int(event.y) + radius + 1) * pitch + int(event.x) + radius + 1

    kept = np.empty_like(events)
    one, row = np.uint64(1), np.uint64(pitch)
    oldest = newest = size = np.uint64(0)
    for index, event in enumerate(events):
        while newest < len(events) and events[newest].t <= event.t + radius_us:
            counts[pixels[newest]] += 1
            newest += one
        while events[oldest].t + radius_us < event.t:
            counts[pixels[oldest]] -= 1
            oldest += one

        # The four nearest pixels settle it for most events.
        at = np.uint64(pixels[index])
        needed = min_events + (1 if own_pixel else counts[at])
        found = (
            counts[at] + counts[at - one] + counts[at + one] + counts[at - row] + counts[at + row]
        )
        if found < needed or radius == 0:
            found = 0
            for dy in range(-radius, radius + 1):
                for dx in range(-radius, radius + 1):
                    found += counts[np.uint64(pixels[index] + dy * pitch + dx)]
        kept[size] = event
        size += np.uint64(found >= needed)
    return kept[:size]
