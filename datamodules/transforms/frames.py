"""Events binned into ``[T, C, H, W]`` frames.

With ``span_us`` the bins divide ``[0, span_us)``, whatever events it holds. Without it they run
from the first event to the last, inclusive.
"""

from collections.abc import Sequence
from dataclasses import dataclass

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
        signed = frames.astype(np.int64) if frames.dtype.kind in "bu" else frames
        difference = signed.copy()
        difference[1:] -= signed[:-1]
        return np.asarray(np.abs(difference, out=difference), frames.dtype)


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
    columns, rows = (
        np.arange(before) * after // before
        for before, after in zip(sensor_size, (width, height), strict=False)
    )
    return (
        np.zeros((max(time_bins, 0), channels, height, width), dtype),
        columns.astype(np.uint32),
        rows.astype(np.uint32),
    )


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
