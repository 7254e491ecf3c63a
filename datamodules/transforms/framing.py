"""Events moved into a frame that stays on the person. Those outside it are dropped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from datamodules.events.recording import EVENT, Array, Size, as_records
from datamodules.transforms.timeline import checked

BODY_DEVIATIONS = 2.8  # from the middle of the frame to its edge
TRACK_POINTS = 32
TRACK_SMOOTHING_US = 200_000  # about half a step
HEAD_AND_FEET = (0.03, 0.97)
OUTSIDE = -1

Arrays = tuple[Array, ...]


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
        columns, rows = _body_places(events, self.sensor_size, self.frame_size)
        return _placed(events, columns[events["x"]], rows[events["y"]], self.frame_size)


@dataclass(frozen=True)
class BodyAndScene:
    """`FitToBody` in the left half of the frame, and the whole sensor in the right half.

    Where only a hand moves, its place on the sensor is all that tells left from right.
    """

    sensor_size: Sequence[int]
    frame_size: Size

    def __call__(self, events: Array) -> Array:
        events = checked(events, self.sensor_size)
        if not len(events):
            return events.copy()
        (width, height), (across, down) = self.frame_size, self.sensor_size[:2]
        half = width // 2
        columns, rows = _body_places(events, self.sensor_size, (half, height))
        body = _cells(columns, half), _cells(rows, height)
        scene = (
            (half + (np.arange(across) + 0.5) * (width - half) / across).astype(np.int16),
            ((np.arange(down) + 0.5) * height / down).astype(np.int16),
        )
        both = np.empty(2 * len(events), EVENT)
        fields = (each[name] for each in (events, both) for name in "txyp")
        return both[: _side_by_side(body, scene, *fields)]


def _body_places(events: Array, sensor_size: Sequence[int], frame_size: Size) -> list[Array]:
    """How far from the middle of the frame each of the sensor's columns goes, and each row."""
    active = _active_pixels(events["x"], events["y"], *sensor_size[:2])
    return [
        (np.arange(size) - pixels.mean()) * side / (2 * BODY_DEVIATIONS * max(1, pixels.std()))
        for size, pixels, side in zip(active.shape, active.nonzero(), frame_size, strict=True)
    ]


@njit(cache=True)
def _active_pixels(x: Array, y: Array, width: int, height: int) -> Array:
    active = np.zeros((width, height), np.bool_)
    for i in range(len(x)):
        active[np.uint32(x[i]), np.uint32(y[i])] = True
    return active


@njit(cache=True)
def _side_by_side(body: Arrays, scene: Arrays, *fields: Array) -> int:
    """Write each event under both pairs of tables, and say how many that makes.

    They keep their order of time, with the body's first among those of one time.
    """
    t, x, y, p, times, columns, rows, polarities = fields
    first, count = 0, np.uint64(0)
    for i in range(len(t)):
        column, row = body[0][np.uint32(x[i])], body[1][np.uint32(y[i])]
        times[count], columns[count], rows[count], polarities[count] = t[i], column, row, p[i]
        count += np.uint64((column != OUTSIDE) & (row != OUTSIDE))
        if i + 1 == len(t) or t[i + 1] != t[i]:
            while first <= i:
                at = np.uint64(first)
                columns[count], rows[count] = scene[0][np.uint32(x[at])], scene[1][np.uint32(y[at])]
                times[count], polarities[count] = t[at], p[at]
                first, count = first + 1, count + np.uint64(1)
    return int(np.int64(count))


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
    columns, rows = _cells(x, frame_size[0]), _cells(y, frame_size[1])
    inside = (columns != OUTSIDE) & (rows != OUTSIDE)
    placed = as_records(events)[inside].view(events.dtype)
    placed["x"], placed["y"] = columns[inside], rows[inside]
    return np.asarray(placed)


def _cells(offsets: Array, side: int) -> Array:
    """The frame's columns, or its rows, at these distances from its middle."""
    places = offsets + side / 2
    return np.where((places >= 0) & (places < side), places, OUTSIDE).astype(np.int16)
