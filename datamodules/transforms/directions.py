"""The way in which each event's edge is moving."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import EVENT, Array, as_records, with_field
from datamodules.transforms.octets import add_octet, sum_octets, zero_octets
from datamodules.transforms.timeline import checked

DIRECTIONS = 8
CELL = 2  # pixels
LEAST_VARIANCE = 1.0  # square pixels, added so that neighbours on one line still fit a plane
SECTOR_SLOPE = math.tan(math.pi / DIRECTIONS)
BLOCK = 200  # events whose planes are fitted together; a power of two would share cache sets
_STILL = -1
_COMPASS = np.array([[5, 6, 7], [4, _STILL, 0], [3, 2, 1]]).ravel()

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
        directed = as_records(with_field(events, "p", directions))
        return np.asarray(directed[directions != _STILL].view(EVENT))


@njit(cache=True)
def _directions(t: Array, x: Array, y: Array, width: int, height: int, within_us: int) -> Array:
    """Each cell keeps the sums for the fit, over a window that slides along. Integers are exact."""
    pitch = width // CELL + 3
    sums = zero_octets((height // CELL + 3) * pitch)
    xs, ys = x.astype(np.int64), y.astype(np.int64)
    corners = ys // CELL * pitch + xs // CELL  # of the 3x3 cells around, on a grid with a margin
    near, directions = np.empty((8, BLOCK), np.int64), np.empty(len(t), np.int8)
    oldest = newest = np.uint64(0)  # unsigned indices need no check for negatives
    for first in range(0, len(t), BLOCK):
        last = min(first + BLOCK, len(t))
        for i in range(np.uint64(first), np.uint64(last)):
            while newest < np.uint64(len(t)) and t[newest] <= t[i] + within_us:
                terms = _terms(xs[newest], ys[newest], t[newest])
                add_octet(sums, corners[newest] + pitch + 1, terms, 1)
                newest += np.uint64(1)
            while t[oldest] < t[i] - within_us:
                terms = _terms(xs[oldest], ys[oldest], t[oldest])
                add_octet(sums, corners[oldest] + pitch + 1, terms, -1)
                oldest += np.uint64(1)
            a, b, c = corners[i], corners[i] + pitch, corners[i] + 2 * pitch
            terms = sum_octets(sums, (a, a + 1, a + 2, b, b + 1, b + 2, c, c + 1, c + 2))
            for term in range(8):
                near[term, i - np.uint64(first)] = terms[term]
        _fit(xs[first:last], ys[first:last], t[first:last], near, directions[first:last])
    return directions


@_inlined
def _terms(x: int, y: int, t: int) -> tuple[int, ...]:
    """The count shares a word with x, so that all fit one register."""
    return 1 + (x << 32), y, t, x * x, x * y, y * y, x * t, y * t


@njit(cache=True, _nrt=False)
def _fit(xs: Array, ys: Array, times: Array, near: Array, directions: Array) -> None:
    """From the least-squares slope of time over x and y. This loop is vectorised."""
    for k in range(len(directions)):
        x, y, t, n = xs[k], ys[k], times[k], near[0, k] & 0xFFFFFFFF
        # The sum of x may have overflowed its half, but its distance from n * x is small.
        sum_x, sum_y, sum_t = n * x + ((near[0, k] - (n * x << 32)) >> 32), near[1, k], near[2, k]
        xx = _scatter(n, near[3, k], sum_x, sum_x, x, x) + LEAST_VARIANCE * n * n
        xy = _scatter(n, near[4, k], sum_x, sum_y, x, y)
        yy = _scatter(n, near[5, k], sum_y, sum_y, y, y) + LEAST_VARIANCE * n * n
        xt = _scatter(n, near[6, k], sum_x, sum_t, x, t)
        yt = _scatter(n, near[7, k], sum_y, sum_t, y, t)
        dx, dy = yy * xt - xy * yt, xx * yt - xy * xt
        right = (dx > SECTOR_SLOPE * abs(dy)) - (-dx > SECTOR_SLOPE * abs(dy))
        lower = (dy > SECTOR_SLOPE * abs(dx)) - (-dy > SECTOR_SLOPE * abs(dx))
        directions[k] = _COMPASS[np.uint64(4 + 3 * lower + right)]


@_inlined
def _scatter(n: int, sum_ab: int, sum_a: int, sum_b: int, a: int, b: int) -> float:
    """The covariance times n squared, measured from the nearby (a, b) so that no digit is lost."""
    products = sum_ab - a * sum_b - b * (sum_a - n * a)
    return float(n) * products - float(sum_a - n * a) * (sum_b - n * b)
