"""One camera's events as a camera with another number of pixels would have seen them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from datamodules.events.recording import Array
from datamodules.transforms.timeline import checked


@dataclass(frozen=True)
class Resample:
    """Fit the picture into ``target_size``, centred and in proportion.

    Each new pixel takes the events of the one old pixel under its middle. Merging pixels instead
    would multiply the counts that a network and the density filters are used to.
    """

    sensor_size: Sequence[int]
    target_size: Sequence[int]

    def __call__(self, events: Array) -> Array:
        events = checked(events, self.sensor_size)
        sides = list(zip(self.sensor_size[:2], self.target_size[:2], strict=True))
        zoom = min(new / old for old, new in sides)
        columns, rows = (
            np.searchsorted(
                np.floor((np.arange(new) + 0.5 - new / 2) / zoom + old / 2), np.arange(old + 1)
            )
            for old, new in sides
        )
        origins, x, y = _new_pixels(events["x"], events["y"], columns, rows)
        copies = events.take(origins)
        copies["x"], copies["y"] = x, y
        return copies


@njit(cache=True)
def _new_pixels(xs: Array, ys: Array, columns: Array, rows: Array) -> Array:
    """Each new event's old position in the stream, its column and its row.

    Old column ``x`` feeds the new columns from ``columns[x]`` up to ``columns[x + 1]``.
    """
    size = 0
    for i in range(len(xs)):
        x, y = int(xs[i]), int(ys[i])
        size += (columns[x + 1] - columns[x]) * (rows[y + 1] - rows[y])
    copies = np.empty((3, size), np.int64)
    at = 0
    for i in range(len(xs)):
        x, y = int(xs[i]), int(ys[i])
        for row in range(rows[y], rows[y + 1]):
            for column in range(columns[x], columns[x + 1]):
                copies[0, at], copies[1, at], copies[2, at] = i, column, row
                at += 1
    return copies
