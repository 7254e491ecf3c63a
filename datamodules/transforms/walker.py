"""A walker brought to one size and place, however far away they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from datamodules.events.recording import Array, Size, as_records
from datamodules.transforms.framing import TRACK_POINTS, smoothed
from datamodules.transforms.timeline import checked

ENDS = 0.01  # the share of events above the head, and below the feet
HEADROOM = 1.15  # the frame's height, in the walker's
MARGIN = 0.2  # of the height: nearer to the picture's edge, a walker is partly outside it
FEWEST_POINTS = 8  # with fewer clear of the edges, all are used
HEIGHT_TOLERANCE = 0.03  # points further off their neighbours' height count for less
LEAST_HEIGHT = 4.0
LEAST_CROSSING = 0.3  # in heights
SIZE_SMOOTHING_US, COLUMN_SMOOTHING_US = 1_000_000, 250_000
# Steps of these sizes cover a pixel evenly: the inverse of the plastic number, and its square.
DITHER = 0.7548776662466927, 0.5698402909980532


class Track(NamedTuple):
    """Where a walker is, at the middles of equal runs of events."""

    times: Array
    columns: Array
    rows: Array
    heights: Array
    is_whole: Array


@dataclass(frozen=True)
class FitToWalker:
    """Pan and zoom with a walker, so that they fill the frame's height and walk to the right.

    The track follows the upper body, which neither swinging legs nor shadows on the ground pull
    aside. Events of the moments when the walker is entering or leaving are dropped.
    """

    sensor_size: Sequence[int]
    frame_size: Size

    def __call__(self, events: Array) -> Array:
        events = checked(events, self.sensor_size)
        if len(events) < 2:
            return events[:0].copy()
        times, columns, rows, heights, is_whole = track(events, self.sensor_size)
        heading = -1 if _goes_left(columns[is_whole], heights[is_whole], self.sensor_size[0]) else 1
        zooms = self.frame_size[1] / (HEADROOM * heights)
        course = np.stack([times + events["t"][0], columns, rows, heading * zooms, zooms], 1)
        x, y = _moved(events["t"], events["x"], events["y"], course, is_whole, *self.frame_size)
        inside = x >= 0
        placed = as_records(events)[inside].view(events.dtype)
        placed["x"], placed["y"] = x[inside], y[inside]
        return np.asarray(placed)


def _goes_left(columns: Array, heights: Array, width: int) -> bool:
    """Not if the walk is towards the camera or away, when its side would be left to chance."""
    places = (columns - width / 2) / heights  # in the walker's heights, which undoes perspective
    return bool(places[0] - places[-1] > LEAST_CROSSING)


def track(events: Array, sensor_size: Sequence[int]) -> Track:
    points, (width, height) = min(TRACK_POINTS, len(events)), sensor_size[:2]
    middles = ((np.arange(points) + 0.5) * len(events) / points).astype(int)
    times = (events["t"][middles] - events["t"][0]).astype(float)
    x, y = events["x"], events["y"]
    by_row = _counts(y, y, np.full(points, np.inf), height)
    heads, feet = _quantile(by_row, ENDS), _quantile(by_row, 1 - ENDS)
    heights = feet - heads
    columns = _quantile(_counts(x, y, heads + heights / 2, width), 0.5)

    is_whole = (columns > MARGIN * heights) & (columns < width - MARGIN * heights)
    is_whole |= is_whole.sum() < FEWEST_POINTS
    trust = is_whole
    for _ in range(2):
        usual = np.maximum(smoothed(times, heights, SIZE_SMOOTHING_US, trust), LEAST_HEIGHT)
        trust = is_whole / (1 + ((heights / usual - 1) / HEIGHT_TOLERANCE) ** 2)
    heights = np.maximum(smoothed(times, heights, SIZE_SMOOTHING_US, trust), LEAST_HEIGHT)
    rows = smoothed(times, heads, SIZE_SMOOTHING_US, trust) + heights / 2
    columns = smoothed(times, columns, COLUMN_SMOOTHING_US, is_whole)
    return Track(times, columns, rows, heights, is_whole)


def _quantile(counts: Array, share: float) -> Array:
    """Of each row's histogram, to a fraction of a pixel."""
    below = counts.cumsum(1)
    wanted, points = share * below[:, -1], np.arange(len(counts))
    pixel = (below < wanted[:, None]).sum(1)
    surplus = (below[points, pixel] - wanted) / np.maximum(counts[points, pixel], 1)
    return np.asarray(pixel + 1 - surplus)


@njit(cache=True)
def _counts(values: Array, y: Array, lowest_rows: Array, size: int) -> Array:
    """For each run of events, a histogram of the values of those above its lowest row."""
    points = len(lowest_rows)
    counts = np.zeros((points, size), np.int64)
    for point in range(points):
        for i in range(point * len(y) // points, (point + 1) * len(y) // points):
            counts[point, int(values[i])] += y[i] < lowest_rows[point]
    return counts


@njit(cache=True, error_model="numpy")
def _moved(
    t: Array, x: Array, y: Array, course: Array, is_whole: Array, width: int, height: int
) -> Array:
    """Each event's column and row in the frame; -1 if it is dropped.

    Events are spread over their pixel, or a walker who is enlarged would be striped.
    """
    places, points, at = np.full((2, len(t)), -1, np.int16), len(course), 0
    for point in np.flatnonzero(is_whole):
        for i in range(point * len(t) // points, (point + 1) * len(t) // points):
            while at < points - 2 and t[i] > course[at + 1, 0]:
                at += 1
            time, column, row, across, down = course[at]
            share = min(max((t[i] - time) / max(course[at + 1, 0] - time, 1.0), -0.5), 1.5)
            column += share * (course[at + 1, 1] - column)
            row += share * (course[at + 1, 2] - row)
            across += share * (course[at + 1, 3] - across)
            down += share * (course[at + 1, 4] - down)
            within_x, within_y = i * DITHER[0], i * DITHER[1]
            u = width / 2 + across * (x[i] + within_x - np.floor(within_x) - column)
            v = height / 2 + down * (y[i] + within_y - np.floor(within_y) - row)
            if 0 <= u < width and 0 <= v < height:
                places[0, i], places[1, i] = int(u), int(v)
    return places
