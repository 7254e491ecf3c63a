"""Whether events show anything moving, or only a sensor's noise."""

import numpy as np

from datamodules.events.recording import Array, Recording, Size
from datamodules.transforms import SpatialDensityFilter, ToCountFrames

FEWEST_EVENTS = 50
LEAST_DENSE_SHARE = 0.2
LEAST_UNEVENNESS = 0.5
GRID = (8, 8)
ACTIVE_EVENTS = 20  # in a tick of a stream
SHORTEST_SHARE = 0.25  # of the typical example's length, for a motion to be judged


def dense_events(events: Array, sensor_size: Size) -> Array:
    return SpatialDensityFilter(sensor_size)(events)


def shows_motion(recording: Recording) -> bool:
    """Weak noise is isolated, and strong noise is spread evenly. A moving body is neither."""
    dense = dense_events(recording.events, recording.sensor_size)
    if len(dense) < max(FEWEST_EVENTS, LEAST_DENSE_SHARE * len(recording.events)):
        return False
    counts = ToCountFrames(recording.sensor_size, 4, recording.span_us, GRID)(dense).sum(1)
    # Poisson counts vary by their mean, which says nothing of motion.
    return bool(np.var(counts) - counts.mean() > LEAST_UNEVENNESS * counts.mean() ** 2)
