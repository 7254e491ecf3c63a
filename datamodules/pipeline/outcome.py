"""What a listed transform gave, made fit for compiled code, which checks no bounds."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from datamodules.errors import require
from datamodules.events.recording import (
    MAX_SENSOR_SIDE,
    Array,
    Recording,
    Size,
    in_time_order,
    make_events,
)
from datamodules.pipeline.steps import after_ours, is_ours

MAX_TIME_US = 2**53  # floats hold every whole number up to here
MAX_SPAN_US = 2**40


def frames(result: Any) -> Array:
    result = np.asarray(result)
    require(
        result.ndim == 4 and result.dtype.kind in "buif",
        f"it gave an array of shape {result.shape}, not frames of [T, C, H, W]",
    )
    require(np.isfinite(result).all(), "its frames hold values that are not finite")
    return np.ascontiguousarray(result, np.uint8 if result.dtype == np.uint8 else np.float32)


def recording(transform: Any, before: Recording, result: Any, channels: int) -> Recording:
    """The result in order of time, with the sensor and the span that it has now."""
    require(
        has_events(result),
        "it gave no events with the fields t, x, y and p. One that makes frames needs an argument "
        "time_bins or n_time_bins, as datamodules.transforms.ToCountFrames has",
    )
    if is_ours(type(transform)):
        return after_ours(transform, before, result)
    sensor = _sensor_after(transform, before.sensor_size)
    require(
        min(sensor) > 0 and max(sensor) <= MAX_SENSOR_SIDE,
        f"it makes the sensor {sensor[0]}x{sensor[1]}; a side must be 1 to {MAX_SENSOR_SIDE}",
    )
    if _is_tonics(transform, "SpatialJitter"):
        result = result[_on_sensor(result, sensor)]
    advice = "; it must drop them, or keep the sensor's new size as its attribute target_size"
    events = whole_events(result, sensor, channels, advice)
    span_us = _restart_clock(events, before, _is_tonics(transform, "CropTime"))
    require(span_us <= MAX_SPAN_US, f"it makes the clip last {span_us / 864e8:.0f} days")
    return replace(before, events=events, sensor_size=sensor, span_us=span_us)


def has_events(result: Any) -> bool:
    return isinstance(result, np.ndarray) and set("txyp") <= set(result.dtype.names or ())


def whole_events(events: Array, sensor: Size, channels: int = 2, advice: str = "") -> Array:
    """Events of any numeric types as ours: rounded down, in order, and with OFF as 0."""
    t, x, y, p = (events[name] for name in "txyp")
    require(np.all(np.abs(t) < MAX_TIME_US), "some events' times are not finite, or too large")
    require(
        _on_sensor(events, sensor).all(),
        f"some events are off the {sensor[0]}x{sensor[1]} sensor{advice}",
    )
    require(
        np.all((p >= -1) & (p < channels) & (p == p.astype(np.int16, casting="unsafe"))),
        f"some events' p is not a whole number from -1 to {channels - 1}",
    )
    t = np.floor(t) if t.dtype.kind == "f" else t
    return in_time_order(make_events(t, x, y, np.maximum(p, 0)))


def _on_sensor(events: Array, sensor: Size) -> Array:
    x, y = events["x"], events["y"]
    return np.asarray((x >= 0) & (x < sensor[0]) & (y >= 0) & (y < sensor[1]))


def _is_tonics(transform: Any, name: str) -> bool:
    """Without importing tonic, which is slow."""
    lineage = type(transform).__mro__
    return any((kind.__module__, kind.__name__) == ("tonic.transforms", name) for kind in lineage)


def _sensor_after(transform: Any, sensor: Size) -> Size:
    size: Any = sensor
    if getattr(transform, "target_size", None) is not None:
        size = transform.target_size
    elif _is_tonics(transform, "CenterCrop"):
        size = transform.size
    elif _is_tonics(transform, "Downsample"):
        factors = np.broadcast_to(transform.spatial_factor, 2)
        scaled = (side * factor for side, factor in zip(sensor, factors, strict=True))
        size = [math.ceil(round(side, 6)) for side in scaled]
    width, height = (size, size) if np.ndim(size) == 0 else size[:2]
    return int(width), int(height)


def _restart_clock(events: Array, before: Recording, is_cropped: bool) -> int:
    """Count time from the clip's start, in place, and give its span.

    Dropping events leaves the span, so each bin keeps its time. Moving them in time does not.
    """
    if not len(events):
        return before.span_us
    times = events["t"]
    start, end = int(times[0]), int(times[-1]) + 1
    if not (is_cropped or _was_moved_inward(times, before.events["t"])):
        start, end = min(start, 0), max(end, before.span_us)
    events["t"] -= start
    return end - start


def _was_moved_inward(times: Array, before: Array) -> bool:
    if times[0] <= before[0] and times[-1] >= before[-1]:
        return False
    return len(times) == len(before) or not np.isin(times, before).all()
