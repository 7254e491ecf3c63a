"""What a recogniser answers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from datamodules.events.recording import Array, Recording

OUTLIERS = 0.005  # of the events, beyond each side of a box

Box = tuple[int, int, int, int]
# Takes a recording as one person's, and gives a name or None, and a score.
Judge = Callable[[Recording], tuple[str | None, float]]


class Detection(NamedTuple):
    """One person's stretch of motion, on the clock of the events. ``label`` is None for unknown.

    ``box`` is left, top, right and bottom, in the sensor's pixels. The last two lie just outside.
    """

    label: str | None
    score: float
    start_us: int
    end_us: int
    box: Box


def box_of(events: Array) -> Box:
    sides = []
    for name in "xy":
        below = np.bincount(events[name]).cumsum()
        sides.append(
            np.searchsorted(below, len(events) * np.array([OUTLIERS, 1 - OUTLIERS])).tolist()
        )
    (left, right), (top, bottom) = sides
    return left, top, right + 1, bottom + 1
