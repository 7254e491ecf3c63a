"""Noise suppression in the manner of DBSCAN (Jing et al., Section 3.1).

Both filters look before and after each event, so isolated events go wherever they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import Array, as_records
from datamodules.transforms.timeline import checked

BLOCK = 96
DROPPED = 0

# Inner loops allocate nothing, and counting references would double their time.
_leaf = njit(cache=True, _nrt=False)


class Rule(NamedTuple):
    """An event needs ``min_events`` others within ``radius`` rows and columns and ``radius_us``."""

    radius: int
    radius_us: int
    min_events: int
    own_pixel: bool  # whether others at the event's own pixel count


@dataclass(frozen=True)
class SpatialDensityFilter:
    """Keep events with ``min_events`` at other pixels within ``radius`` rows and columns.

    Events up to ``within_us`` away count. A pixel's own do not, so hot pixels go too.
    """

    sensor_size: Sequence[int]
    radius: int = 2
    min_events: int = 4
    within_us: int = 50_000

    @property
    def rule(self) -> Rule:
        return Rule(self.radius, self.within_us, self.min_events, own_pixel=False)

    def __call__(self, events: Array) -> Array:
        return filtered(events, self.sensor_size, [self.rule])


@dataclass(frozen=True)
class TemporalDensityFilter:
    """Keep events with ``min_events`` others within ``radius_us``, at their pixel or next to it."""

    sensor_size: Sequence[int]
    radius_us: int = 20_000
    min_events: int = 1

    @property
    def rule(self) -> Rule:
        return Rule(1, self.radius_us, self.min_events, own_pixel=True)

    def __call__(self, events: Array) -> Array:
        return filtered(events, self.sensor_size, [self.rule])


def filtered(events: Array, sensor_size: Sequence[int], rules: Sequence[Rule]) -> Array:
    """The same as one filter after another, but the events are unpacked and copied only once."""
    if not rules:
        return events
    require(
        all(min(rule.radius, rule.radius_us) >= 0 for rule in rules),
        "a density filter's radius cannot be negative",
    )
    events = checked(events, sensor_size)
    margin = 1 + max(rule.radius for rule in rules)
    pitch, height = (side + 2 * margin for side in sensor_size[:2])
    places = _places(events["x"], events["y"], pitch, margin)
    for rule in rules:
        _drop_sparse(events["t"], *places, pitch, height, *rule)
    return np.asarray(as_records(events)[places[0] != DROPPED].view(events.dtype))


@njit(cache=True)
def _places(x: Array, y: Array, pitch: int, margin: int) -> tuple[Array, Array, Array]:
    """Each event's pixel on a sensor with margins, its column and its row."""
    columns, rows = np.empty(len(x), np.int16), np.empty(len(x), np.int16)
    pixels = np.empty(len(x), np.uint32)  # unsigned indices need no check for negatives
    for i in range(len(x)):
        columns[i], rows[i] = x[i] + margin, y[i] + margin
    for i in range(len(x)):
        pixels[i] = np.int32(rows[i]) * np.int32(pitch) + np.int32(columns[i])
    return pixels, columns, rows


@njit(cache=True)
def _drop_sparse(
    t: Array,
    pixels: Array,
    columns: Array,
    rows: Array,
    pitch: int,
    height: int,
    radius: int,
    radius_us: int,
    min_events: int,
    own_pixel: bool,
) -> None:
    """Move the events that break the rule into the margin's corner, which is nobody's neighbour.

    Counting what is near in time to a whole block of events settles nearly all of them. For each
    of the others, the events that only its own window holds are searched as well.
    """
    counts = np.zeros(height * pitch, np.int32)
    needed = min_events + own_pixel  # at its own pixel, an event finds itself
    suspects, sparse = np.empty(BLOCK, np.int64), np.empty(len(t), np.int32)
    oldest = newest = n_sparse = 0
    for first in range(0, len(t), BLOCK):
        end = min(first + BLOCK, len(t))
        low, high = oldest, newest
        oldest = _seek(t, oldest, t[end - 1] - radius_us, False)
        newest = _seek(t, newest, t[first] + radius_us, True)
        _tally(counts, pixels, high, newest, 1)
        _tally(counts, pixels, low, oldest, -1)

        high, sure = newest, needed if radius else len(t) + 1
        for k in range(_suspects(counts, pixels, first, end, pitch, sure, own_pixel, suspects)):
            event = suspects[k]
            found = _around(counts, pixels[event], pitch, radius, own_pixel)
            if found < needed:
                low = _seek(t, low, t[event] - radius_us, False)
                high = _seek(t, high, t[event] + radius_us, True)
                found += _among(columns, rows, low, oldest, event, radius, own_pixel)
                found += _among(columns, rows, newest, high, event, radius, own_pixel)
            sparse[n_sparse] = event
            n_sparse += found < needed
    for event in sparse[:n_sparse]:
        pixels[event] = columns[event] = rows[event] = DROPPED


@_leaf
def _tally(counts: Array, pixels: Array, start: int, end: int, change: int) -> None:
    for i in range(np.uint64(start), np.uint64(end)):
        counts[pixels[i]] += change


@_leaf
def _suspects(
    counts: Array,
    pixels: Array,
    start: int,
    end: int,
    pitch: int,
    sure: int,
    own_pixel: bool,
    out: Array,
) -> int:
    """List the events with under ``sure`` counted in their 3x3, and say how many they are."""
    listed = np.uint64(0)
    for i in range(np.uint64(start), np.uint64(end)):
        if pixels[i] != DROPPED and _around(counts, pixels[i], pitch, 1, own_pixel) < sure:
            out[listed] = i
            listed += np.uint64(1)
    return int(np.int64(listed))


@njit(cache=True, forceinline=True, _nrt=False)
def _seek(t: Array, start: int, time: int, after: bool) -> int:
    """The position of the first event, from ``start`` on, at ``time`` or else ``after`` it."""
    for stride in (8, 1):
        while start + stride <= len(t):
            passed = t[np.uint64(start + stride - 1)]
            if passed > time if after else passed >= time:
                break
            start += stride
    return start


@njit(cache=True, forceinline=True, _nrt=False)
def _around(counts: Array, pixel: int, pitch: int, radius: int, own_pixel: bool) -> int:
    found = 0 if own_pixel else -counts[pixel]
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            found += counts[np.uint64(pixel + dy * pitch + dx)]
    return found


@_leaf
def _among(
    columns: Array, rows: Array, start: int, end: int, event: int, radius: int, own_pixel: bool
) -> int:
    """The event's neighbours from ``start`` to ``end``. Narrow types vectorise the loop."""
    column, row, found = columns[event], rows[event], np.int32(0)
    least, most = np.int16(not own_pixel), np.int16(radius)
    for i in range(np.uint64(start), np.uint64(end)):
        gap = max(abs(np.int16(columns[i] - column)), abs(np.int16(rows[i] - row)))
        found = np.int32(found + ((gap >= least) & (gap <= most)))
    return int(found)
