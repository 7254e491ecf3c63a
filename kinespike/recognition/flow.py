"""A coarse picture of motion, a tick at a time, in which people and gestures are looked for."""

import numpy as np

from datamodules.events.recording import Array, Size
from datamodules.transforms import Resample, ToCountFrames, ToDirections
from datamodules.transforms.directions import DIRECTIONS
from datamodules.transforms.timeline import positions_of
from kinespike.recognition.motion import ACTIVE_EVENTS

TICK_US = 100_000
CELL = 4  # pixels a side, on a sensor that is brought down to at most PIXELS
PIXELS = 160 * 128
COUNT, RIGHT, DOWN = range(3)
MOVING_EVENTS = 2  # in a cell and a tick

_ANGLES = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
_CHANNELS = np.stack([np.ones(DIRECTIONS), np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)


class FlowGrid:
    """For each cell of a sensor: how many events it has, and the sum of their directions."""

    def __init__(self, sensor_size: Size) -> None:
        self.sensor_size = width, height = sensor_size
        zoom = min(1, (PIXELS / (width * height)) ** 0.5)
        self._small = max(1, round(zoom * width)), max(1, round(zoom * height))
        self.columns, self.rows = (-(-side // CELL) for side in self._small)

    def tick(self, events: Array) -> Array:
        """``[3, rows, columns]``, from these events alone."""
        if not len(events):
            return np.zeros((3, self.rows, self.columns), np.float32)
        if self._small != self.sensor_size:
            events = Resample(self.sensor_size, self._small)(events)
        count = ToCountFrames(self._small, 1, None, (self.columns, self.rows), DIRECTIONS)
        counts = count(ToDirections(self._small, TICK_US)(events)).reshape(DIRECTIONS, -1)
        return np.asarray(_CHANNELS @ counts).reshape(3, self.rows, self.columns)

    def ticks(self, events: Array) -> Array:
        """``[ticks, 3, rows, columns]`` of events whose clock starts at 0."""
        count = int(events["t"][-1]) // TICK_US + 1 if len(events) else 1
        edges = positions_of(events["t"], TICK_US * np.arange(1, count))
        return np.stack([self.tick(part) for part in np.split(events, edges)])

    def places(self, events: Array) -> tuple[Array, Array, Array]:
        """Each event's tick, row and column, with their fractions."""
        width, height = self.sensor_size
        return (
            events["t"] * (1 / TICK_US),
            (events["y"] + 0.5) * (self.rows / height),
            (events["x"] + 0.5) * (self.columns / width),
        )


def moving_cells(flow: Array) -> Array:
    return np.asarray(flow[:, COUNT] >= MOVING_EVENTS)


def active_ticks(flow: Array) -> Array:
    return np.flatnonzero((flow[:, COUNT] * moving_cells(flow)).sum((1, 2)) >= ACTIVE_EVENTS)
