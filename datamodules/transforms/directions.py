"""The way in which each event's edge is moving."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import Array, make_events
from datamodules.transforms.timeline import checked

DIRECTIONS = 8
CELL = 2  # pixels
LEAST_VARIANCE = 1.0  # square pixels, added so that neighbours on one line still fit a plane
SECTOR_SLOPE = math.tan(math.pi / DIRECTIONS)
TERMS = 9  # the sums of 1, x, y, t, xx, xy, yy, xt and yt
_STILL = -1
_COMPASS = np.array([[5, 6, 7], [4, _STILL, 0], [3, 2, 1]])

# These allocate nothing, so they need not count references.
_inlined = njit(cache=True, forceinline=True, _nrt=False)


@dataclass(frozen=True)
class ToDirections:
    """Put one of eight directions of motion in place of each polarity: 0 is right and 2 is down.

    The direction is the slope of a plane, fitted to the times of the events within ``within_us``
    and within the 3x3 cells of 2x2 pixels around. Events on a level plane are dropped. Polarity
    plays no part, so neither does the shade of clothes against the wall.
    """

    sensor_size: Sequence[int]
    within_us: int = 75_000

    def __post_init__(self) -> None:
        require(self.within_us >= 0, f"within_us cannot be negative, but is {self.within_us}")

    def __call__(self, events: Array) -> Array:
        events = checked(events, self.sensor_size)
        t, x, y = events["t"], events["x"], events["y"]
        elapsed = (t - t[:1]).astype(np.int64)
        directions = _directions(elapsed, x, y, *self.sensor_size[:2], self.within_us)
        moving = directions != _STILL
        return make_events(t[moving], x[moving], y[moving], directions[moving])


@njit(cache=True)
def _directions(t: Array, x: Array, y: Array, width: int, height: int, within_us: int) -> Array:
    """Each cell keeps the sums for the fit, over a window that slides along. Integers are exact."""
    pitch = TERMS * (width // CELL + 3)
    sums = np.zeros((height // CELL + 3) * pitch, np.int64)
    rows, inner = (sums, sums[pitch:], sums[2 * pitch :]), sums[pitch + TERMS :]
    near = np.empty(TERMS, np.int64)
    directions = np.empty(len(t), np.int8)
    oldest = newest = np.uint64(0)  # unsigned indices need no check for negatives
    for i in range(np.uint64(len(t))):
        while newest < np.uint64(len(t)) and t[newest] <= t[i] + within_us:
            _add(inner, pitch, np.int64(x[newest]), np.int64(y[newest]), t[newest], 1)
            newest += np.uint64(1)
        while t[oldest] < t[i] - within_us:
            _add(inner, pitch, np.int64(x[oldest]), np.int64(y[oldest]), t[oldest], -1)
            oldest += np.uint64(1)
        _sum_3x3(*rows, _cell(pitch, np.int64(x[i]), np.int64(y[i])), near)
        dx, dy = _slope(near, np.int64(x[i]), np.int64(y[i]), t[i])
        right = (dx > SECTOR_SLOPE * abs(dy)) - (-dx > SECTOR_SLOPE * abs(dy))
        lower = (dy > SECTOR_SLOPE * abs(dx)) - (-dy > SECTOR_SLOPE * abs(dx))
        directions[i] = _COMPASS[1 + lower, 1 + right]
    return directions


@_inlined
def _cell(pitch: int, x: int, y: int) -> np.uint64:
    return np.uint64(y // CELL * pitch + x // CELL * TERMS)


@_inlined
def _add(sums: Array, pitch: int, x: int, y: int, t: int, sign: int) -> None:
    cell, terms = _cell(pitch, x, y), (1, x, y, t, x * x, x * y, y * y, x * t, y * t)
    for term in range(TERMS):
        sums[cell + np.uint64(term)] += sign * terms[term]


@_inlined
def _sum_3x3(above: Array, level: Array, below: Array, corner: np.uint64, out: Array) -> None:
    for term in range(TERMS):
        total = 0
        for across in range(3):
            at = corner + np.uint64(TERMS * across + term)
            total += above[at] + level[at] + below[at]
        out[term] = total


@_inlined
def _slope(sums: Array, x: int, y: int, t: int) -> tuple[float, float]:
    """The least-squares slope of time over x and y, times a positive number."""
    n = sums[0]
    xx = _scatter(n, sums[4], sums[1], sums[1], x, x) + LEAST_VARIANCE * n * n
    yy = _scatter(n, sums[6], sums[2], sums[2], y, y) + LEAST_VARIANCE * n * n
    xy = _scatter(n, sums[5], sums[1], sums[2], x, y)
    xt = _scatter(n, sums[7], sums[1], sums[3], x, t)
    yt = _scatter(n, sums[8], sums[2], sums[3], y, t)
    return yy * xt - xy * yt, xx * yt - xy * xt


@_inlined
def _scatter(n: int, sum_ab: int, sum_a: int, sum_b: int, a: int, b: int) -> float:
    """The covariance times n squared, measured from the nearby (a, b) so that no digit is lost."""
    products = sum_ab - a * sum_b - b * (sum_a - n * a)
    return float(n) * products - float(sum_a - n * a) * (sum_b - n * b)
