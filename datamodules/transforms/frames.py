"""Events binned into ``[T, C, H, W]`` frames.

With ``span_us`` the bins divide ``[0, span_us)``, whatever events it holds. Without it they run
from the first event to the last, inclusive.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import Array, Size
from datamodules.transforms.timeline import bin_bounds, checked


@dataclass(frozen=True)
class ToCountFrames:
    """OFF and ON counts as float32, with the sensor stretched to ``frame_size``.

    With other than two ``channels``, ``p`` is the channel, up to the last.
    """

    sensor_size: Sequence[int]
    time_bins: int
    span_us: int | None = None
    frame_size: Size | None = None
    channels: int = 2

    def __call__(self, events: Array) -> Array:
        require(self.channels > 0, f"channels must be above 0, not {self.channels}")
        events = checked(events, self.sensor_size)
        frames, columns, rows = _canvas(
            self.sensor_size, self.frame_size, self.time_bins, self.channels, np.float32
        )
        bounds = bin_bounds(events, self.time_bins, self.span_us)
        _count(events["x"], events["y"], events["p"], bounds, columns, rows, frames)
        return frames


@dataclass(frozen=True)
class ToBinaryFrames:
    """Whether each pixel had any event, as uint8: GaitSpike's input without LIR."""

    sensor_size: Sequence[int]
    time_bins: int
    span_us: int | None = None
    frame_size: Size | None = None

    def __call__(self, events: Array) -> Array:
        events = checked(events, self.sensor_size)
        frames, columns, rows = _canvas(
            self.sensor_size, self.frame_size, self.time_bins, 1, np.uint8
        )
        bounds = bin_bounds(events, self.time_bins, self.span_us)
        _mark(events["x"], events["y"], bounds, columns, rows, frames)
        return frames


@dataclass(frozen=True)
class FrameDifference:
    """The absolute difference of successive frames. The first has an empty one before it."""

    def __call__(self, frames: Array) -> Array:
        wide = np.int64 if frames.dtype.kind in "bui" else np.promote_types(frames.dtype, "f4")
        values = np.ascontiguousarray(frames, wide).reshape(-1)
        difference = _difference(values, frames[:1].size)
        return np.asarray(difference.reshape(frames.shape), frames.dtype)


@dataclass(frozen=True)
class RootCounts:
    """Scale the counts to a mean of one for each pixel and step, and round their square roots.

    A clip then gives the same few input spikes whatever the light and the camera's sensitivity.
    """

    def __call__(self, frames: Array) -> Array:
        require(frames.min(initial=0) >= 0, "root counts need frames with no negative values")
        scale = frames[:, 0].size / max(1.0, float(frames.sum(dtype=float)))
        return np.asarray(np.minimum(np.sqrt(frames * np.float32(scale)) + 0.5, 255), np.uint8)


def _canvas(
    sensor_size: Sequence[int], frame_size: Size | None, time_bins: int, channels: int, dtype: type
) -> tuple[Array, Array, Array]:
    """Empty frames, and the frame column and row of each sensor column and row."""
    width, height = frame_size or sensor_size[:2]
    require(min(width, height) > 0, f"frame_size must be above 0, not {frame_size}")
    frames: Array = np.zeros((max(time_bins, 0), channels, height, width), dtype)
    return frames, _stretched(sensor_size[0], width), _stretched(sensor_size[1], height)


@lru_cache
def _stretched(before: int, after: int) -> Array:
    return (np.arange(before) * after // before).astype(np.uint32)


@njit(cache=True)
def _difference(values: Array, frame_size: int) -> Array:
    """One pass, where NumPy takes two."""
    difference = np.empty_like(values)
    for i in range(frame_size):
        difference[i] = abs(values[i])
    later, out = values[frame_size:], difference[frame_size:]
    for i in range(len(later)):
        out[i] = abs(later[i] - values[i])
    return difference


@njit(cache=True)
def _count(
    x: Array, y: Array, p: Array, bounds: Array, columns: Array, rows: Array, frames: Array
) -> None:
    for step, frame in enumerate(frames):
        for i in range(np.uint64(bounds[step]), np.uint64(bounds[step + 1])):
            channel = np.uint32(min(max(int(p[i]), 0), len(frame) - 1))
            frame[channel, rows[np.uint32(y[i])], columns[np.uint32(x[i])]] += 1


@njit(cache=True)
def _mark(x: Array, y: Array, bounds: Array, columns: Array, rows: Array, frames: Array) -> None:
    for step, frame in enumerate(frames):
        for i in range(np.uint64(bounds[step]), np.uint64(bounds[step + 1])):
            frame[0, rows[np.uint32(y[i])], columns[np.uint32(x[i])]] = 1
