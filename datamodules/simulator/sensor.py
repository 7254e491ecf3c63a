"""The converter's ideal camera, with a DVS128's faults.

The ranges span those of DVS128 Gesture's recordings, which have 0.01 to 0.02 isolated events a
second at each pixel, and a few hot pixels.
"""

from collections.abc import Iterable

import numpy as np

from datamodules.events.converter import video_to_events
from datamodules.events.recording import Array, Recording, in_time_order, join, make_events
from datamodules.simulator.camera import SENSOR_SIDE
from datamodules.transforms import BackgroundNoise

SENSOR_SIZE = (SENSOR_SIDE, SENSOR_SIDE)
CONTRAST = (0.14, 0.24)
CONTRAST_MISMATCH = 0.12
BACKGROUND_HZ = (0.008, 0.04)
HOT_PIXEL_HZ = (10, 60)
MOST_HOT_PIXELS = 3


def record(times: Array, images: Iterable[Array], rng: np.random.Generator) -> Recording:
    """Events from images at ``times``, in seconds from 0."""
    ticks = np.rint(times * 1e6).astype(int).tolist()
    contrast = rng.uniform(*CONTRAST) * rng.lognormal(0, CONTRAST_MISMATCH, SENSOR_SIZE)
    parts = list(video_to_events(zip(ticks, images, strict=True), contrast))
    for x, y in rng.integers(SENSOR_SIDE, size=(rng.integers(MOST_HOT_PIXELS + 1), 2)):
        count = rng.poisson(rng.uniform(*HOT_PIXEL_HZ) * times[-1])
        parts.append(make_events(rng.integers(ticks[-1], size=count), x, y, 1))
    rate = np.exp(rng.uniform(*np.log(BACKGROUND_HZ)))
    events = BackgroundNoise(SENSOR_SIZE, ticks[-1], rate, rng)(join(parts))
    return Recording.of(in_time_order(events), SENSOR_SIZE)
