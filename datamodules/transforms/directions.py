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
_STILL = -1
_COMPASS = np.array([[5, 6, 7], [4, _STILL, 0], [3, 2, 1]])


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
    pitch = width // CELL + 3
    sums = np.zeros(((height // CELL + 3) * pitch, 9), np.int64)
    near = np.empty(9, np.int64)
    directions = np.empty(len(t), np.int8)
    oldest = newest = 0
    for i in range(len(t)):
        while newest < len(t) and t[newest] <= t[i] + within_us:
            _add(sums, pitch, np.int64(x[newest]), np.int64(y[newest]), t[newest], 1)
            newest += 1
        while t[oldest] < t[i] - within_us:
            _add(sums, pitch, np.int64(x[oldest]), np.int64(y[oldest]), t[oldest], -1)
            oldest += 1
        row, column = y[i] // CELL, x[i] // CELL
        for term in range(9):
            total = 0
            for down in range(3):
                for across in range(3):
                    total += sums[np.uint32((row + down) * pitch + column + across), term]
            near[term] = total
        dx, dy = _slope(near, np.int64(x[i]), np.int64(y[i]), t[i])
        right = (dx > SECTOR_SLOPE * abs(dy)) - (-dx > SECTOR_SLOPE * abs(dy))
        lower = (dy > SECTOR_SLOPE * abs(dx)) - (-dy > SECTOR_SLOPE * abs(dx))
        directions[i] = _COMPASS[1 + lower, 1 + right]
    return directions


@njit(cache=True, forceinline=True)
def _add(sums: Array, pitch: int, x: int, y: int, t: int, sign: int) -> None:
    cell, terms = (
        np.uint32((y // CELL + 1) * pitch + x // CELL + 1),
        (1, x, y, t, x * x, x * y, y * y, x * t, y * t),
    )
    for term in range(9):
        sums[cell, term] += sign * terms[term]


@njit(cache=True, forceinline=True)
def _slope(sums: Array, x: int, y: int, t: int) -> tuple[float, float]:
    """The least-squares slope of time over x and y, times a positive number."""
    n = sums[0]
    xx = _scatter(n, sums[4], sums[1], sums[1], x, x) + LEAST_VARIANCE * n * n
    yy = _scatter(n, sums[6], sums[2], sums[2], y, y) + LEAST_VARIANCE * n * n
    xy = _scatter(n, sums[5], sums[1], sums[2], x, y)
    xt = _scatter(n, sums[7], sums[1], sums[3], x, t)
    yt = _scatter(n, sums[8], sums[2], sums[3], y, t)
    return yy * xt - xy * yt, xx * yt - xy * xt


@njit(cache=True, forceinline=True)
def _scatter(n: int, sum_ab: int, sum_a: int, sum_b: int, a: int, b: int) -> float:
    """The covariance times n squared, measured from the nearby (a, b) so that no digit is lost."""
    products = sum_ab - a * sum_b - b * (sum_a - n * a)
    return float(n) * products - float(sum_a - n * a) * (sum_b - n * b)
