"""Cutting a large sensor down to a small person, whom resampling would thin out."""

from dataclasses import replace

import numpy as np

from datamodules.events.recording import Recording, Size, as_records
from datamodules.transforms.density import SpatialDensityFilter

EDGES = (0.005, 0.995)  # the quantiles of the events that bound the person
# Shares of the picture. Under the first a person is zoomed in on fully; over the second, never.
SMALL, LARGE = 0.25, 0.45


def around_person(recording: Recording, target: Size, keep_path: bool) -> tuple[Recording, Size]:
    """The part of the sensor to resample, and the size to resample it to.

    The part has the proportions of ``target`` and never fewer pixels. With ``keep_path``, only
    the person's height counts, and the part is widened to hold all of a walk.
    """
    sensor, shape = np.array(recording.sensor_size), np.array(target)
    whole = (sensor / shape).max()  # old pixels for each new one
    if whole <= 1:
        return recording, target
    events = recording.events
    dense = SpatialDensityFilter(recording.sensor_size)(events)
    if not len(dense):
        return recording, target
    low, high = np.quantile([dense["x"], dense["y"]], EDGES, axis=1)
    needed = (high - low + 1) / shape
    tight = needed[1] if keep_path else needed.max()
    if tight >= LARGE * whole:
        return recording, target

    step = np.interp(tight / whole, [SMALL, LARGE], [max(1, tight), whole])
    if keep_path:
        shape[0] = max(shape[0], np.ceil(sensor[0] / step))
    size = np.minimum(np.rint(step * shape), sensor).astype(int)
    left, top = np.clip(np.rint((low + high + 1 - size) / 2), 0, sensor - size).astype(int).tolist()
    width, height = size.tolist()
    x, y = events["x"] - left, events["y"] - top
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    part = as_records(events)[inside].view(events.dtype)
    part["x"], part["y"] = x[inside], y[inside]
    return replace(recording, events=part, sensor_size=(width, height)), (int(shape[0]), target[1])
