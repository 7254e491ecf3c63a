"""An ideal event camera watching video.

Each pixel keeps a reference log intensity and emits an event whenever the light, taken as linear
in time between frames, has moved one contrast step from it.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import EVENT, Array

DARK_LEVEL = 0.05  # keeps the logarithm of black finite
_LOG_OF_BYTE = np.log(np.arange(256) / 255 + DARK_LEVEL)
_TIME_BUCKETS = 1 << 16


def video_to_events(
    frames: Iterable[tuple[int, Array]], contrast: float | Array = 0.2
) -> Iterator[Array]:
    """The events, in order, between each two ``(time in us, grey image)``.

    Images are uint8, or floats from 0 to 1. ``contrast`` may differ from pixel to pixel.
    """
    before = None
    for time, image in frames:
        light = (
            _LOG_OF_BYTE.take(image)
            if image.dtype == np.uint8
            else np.log(image + DARK_LEVEL, dtype=np.float64)
        )
        if before is None:
            reference, steps = (
                light.copy(),
                np.ascontiguousarray(np.broadcast_to(contrast, light.shape), np.float64),
            )
        else:
            require(light.shape == reference.shape, "its frames differ in size")
            require(time >= before[0], "its frames' times run backwards")
            yield _crossings(before[1], light, reference, steps, before[0], time - before[0])
        before = time, light


@njit(cache=True, error_model="numpy")
def _crossings(
    before: Array, after: Array, reference: Array, steps: Array, start: int, duration: int
) -> Array:
    # The margin counts light that returns exactly to an earlier level, however the sum rounded.
    counts = (np.abs(after - reference) / steps + 1e-9).astype(np.int32)
    events = np.empty(counts.sum(), EVENT)
    at = 0
    for y in range(after.shape[0]):
        for x in range(after.shape[1]):
            rising = after[y, x] > reference[y, x]
            for _ in range(counts[y, x]):
                reference[y, x] += steps[y, x] if rising else -steps[y, x]
                share = (reference[y, x] - before[y, x]) / (after[y, x] - before[y, x])
                event = events[at]
                event.x, event.y, event.p = x, y, rising
                event.t = start + round(min(max(share, 0.0), 1.0) * duration)
                at += 1
    return _sorted_by_time(events, start, duration)


@njit(cache=True)
def _sorted_by_time(events: Array, start: int, duration: int) -> Array:
    if duration >= _TIME_BUCKETS or len(events) < 256:
        return events[np.argsort(np.array([event.t for event in events]), kind="mergesort")]
    ends = np.zeros(duration + 2, np.int32)
    for event in events:
        ends[event.t - start + 1] += 1
    for tick in range(duration):
        ends[tick + 1] += ends[tick]
    ordered = np.empty_like(events)
    for event in events:
        ordered[ends[event.t - start]] = event
        ends[event.t - start] += 1
    return ordered
