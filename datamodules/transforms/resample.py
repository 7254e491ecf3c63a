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
        return _copy_to_new_pixels(events, columns, rows)


@njit(cache=True)
def _copy_to_new_pixels(events: Array, columns: Array, rows: Array) -> Array:
    """Old column ``x`` feeds the new columns from ``columns[x]`` up to ``columns[x + 1]``."""
    size = 0
    for event in events:
        x, y = int(event.x), int(event.y)
        size += (columns[x + 1] - columns[x]) * (rows[y + 1] - rows[y])
    copies = np.empty(size, events.dtype)
    at = 0
    for event in events:
        x, y = int(event.x), int(event.y)
        for row in range(rows[y], rows[y + 1]):
            for column in range(columns[x], columns[x + 1]):
                copies[at] = event
                copies[at].x, copies[at].y = column, row
                at += 1
    return copies
