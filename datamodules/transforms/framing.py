"""Events moved into a frame that stays on the person. Those outside it are dropped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datamodules.events.recording import Array, Size, as_records, in_time_order
from datamodules.transforms.timeline import checked

BODY_DEVIATIONS = 2.8  # from the middle of the frame to its edge
TRACK_POINTS = 32
TRACK_SMOOTHING_US = 200_000  # about half a step
HEAD_AND_FEET = (0.03, 0.97)


@dataclass(frozen=True)
class FitToBody:
    """Shift and stretch the picture, so that the pixels with any event fill ``frame_size``.

    Each pixel counts once, so the faint outline of the body holds its own against a busy hand.
    """

    sensor_size: Sequence[int]
    frame_size: Size

    def __call__(self, events: Array) -> Array:
        events = checked(events, self.sensor_size)
        if not len(events):
            return events.copy()
        active = np.zeros(self.sensor_size[:2], bool)
        active[events["x"], events["y"]] = True
        x, y = (
            (events[name] - pixels.mean()) * side / (2 * BODY_DEVIATIONS * max(1, pixels.std()))
            for name, pixels, side in zip("xy", active.nonzero(), self.frame_size, strict=True)
        )
        return _placed(events, x, y, self.frame_size)


@dataclass(frozen=True)
class BodyAndScene:
    """`FitToBody` in the left half of the frame, and the whole sensor in the right half.

    Where only a hand moves, its place on the sensor is all that tells left from right.
    """

    sensor_size: Sequence[int]
    frame_size: Size

    def __call__(self, events: Array) -> Array:
        width, height = self.frame_size
        body = FitToBody(self.sensor_size, (width // 2, height))(events)
        scene = as_records(events).copy().view(events.dtype)
        scene["x"] = width // 2 + (events["x"] + 0.5) * (width - width // 2) / self.sensor_size[0]
        scene["y"] = (events["y"] + 0.5) * height / self.sensor_size[1]
        both = np.concatenate([as_records(body), as_records(scene)])
        return in_time_order(both.view(events.dtype))


@dataclass(frozen=True)
class FollowWalker:
    """Pan with a walker, in a frame of ``view_height`` sensor rows, by default all of them.

    The track runs through the median column, halfway between head and feet. Each event moves by
    the track's position at its own time, so the trunk stays sharp however long a bin is. A walk
    to the left is mirrored. The walker's size stays, since it helps to tell who it is.
    """

    sensor_size: Sequence[int]
    frame_size: Size
    view_height: float | None = None

    def __call__(self, events: Array) -> Array:
        events = checked(events, self.sensor_size)
        if not len(events):
            return events.copy()
        t = (events["t"] - events["t"][0]).astype(float)
        parts = _parts(events)
        times = np.bincount(parts, t) / np.bincount(parts)
        zoom = self.frame_size[1] / (self.view_height or self.sensor_size[1])

        columns, rows = (
            smoothed(times, _quantiles(parts, events[name], shares).mean(0))
            for name, shares in (("x", [0.5]), ("y", HEAD_AND_FEET))
        )
        heading = 1 if (times - times.mean()) @ columns >= 0 else -1
        x = heading * zoom * (events["x"] - np.interp(t, times, columns))
        y = zoom * (events["y"] - np.interp(t, times, rows))
        return _placed(events, x, y, self.frame_size)


def walker_height(events: Array) -> float:
    """The rows from head to feet, as the median over a walk's events."""
    if not len(events):
        return 0.0
    head, feet = _quantiles(_parts(events), events["y"], HEAD_AND_FEET)
    return float(np.median(feet - head + 1))


def _parts(events: Array) -> Array:
    """Which of the track's points each event belongs to. All have equally many."""
    return np.arange(len(events)) * min(TRACK_POINTS, len(events)) // len(events)


def _quantiles(parts: Array, values: Array, shares: Sequence[float]) -> Array:
    """``[shares, parts]``, from histograms, which need no sorting."""
    size = int(values.max()) + 1
    counts = np.bincount(parts * size + values, minlength=(parts[-1] + 1) * size)
    below = counts.reshape(-1, size).cumsum(1)
    return np.stack([(below < share * below[:, -1:]).sum(1) for share in shares])


def smoothed(
    times: Array, positions: Array, over_us: float = TRACK_SMOOTHING_US, trust: Array | float = 1.0
) -> Array:
    """Local linear regression, which unlike a moving mean does not bend a steady walk's ends."""
    gaps = (times - times[:, None]) / over_us
    # The floor leaves a point that is far from all trusted ones its own position.
    weights = np.exp(-(gaps**2) / 2) * trust + 1e-12 * np.eye(len(times))
    first, second = ((weights * gaps**power).sum(1, keepdims=True) for power in (1, 2))
    weights *= second + 1e-6 - first * gaps
    return np.asarray(weights @ positions / weights.sum(1))


def _placed(events: Array, x: Array, y: Array, frame_size: Size) -> Array:
    """The events at ``x`` and ``y`` from the middle of the frame."""
    width, height = frame_size
    columns, rows = x + width / 2, y + height / 2
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    placed = as_records(events)[inside].view(events.dtype)
    placed["x"], placed["y"] = columns[inside], rows[inside]
    return np.asarray(placed)
