"""GaitSpike's locomotion-invariant representation (Tao et al., Eqs. 6-8)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from datamodules.errors import require
from datamodules.events.recording import Array
from datamodules.transforms.timeline import bin_bounds, checked

BLOCK = 512


@dataclass(frozen=True)
class ToLIR:
    """Binary ``[T, 1, radii, angles]`` images of the events around each time bin's mean position.

    The row is the rounded radius in units of ``radius_step`` pixels; radii past the last row are
    dropped. The column is ``atan2(dy, dx)`` in ``[0, 2 pi)``, rounded down to one of ``angles``
    sectors. Time is binned as by `ToCountFrames`.
    """

    sensor_size: Sequence[int]
    time_bins: int = 128
    span_us: int | None = None
    radii: int = 64
    angles: int = 64
    radius_step: float = 1.0

    def __post_init__(self) -> None:
        sizes = self.radii, self.angles, self.radius_step
        require(min(sizes) >= 0.01, f"radii, angles and radius_step must be above 0, not {sizes}")

    def __call__(self, events: Array) -> Array:
        events = checked(events, self.sensor_size)
        bounds = bin_bounds(events, self.time_bins, self.span_us)
        images = np.zeros((self.time_bins, 1, self.radii, self.angles), np.uint8)
        _draw(events["x"], events["y"], bounds, self.radius_step, *_sectors(self.angles), images)
        return images


@njit(cache=True, error_model="numpy", forceinline=True)
def _turn(dx: float, dy: float) -> float:
    """Rises from 0 to 4 with the angle, as atan2 does, for the price of one division."""
    slope = dy / max(abs(dx) + abs(dy), 1e-300)
    return 2 - slope if dx < 0 else (slope + 4 if dy < 0 else slope)


@cache
def _sectors(angles: int) -> tuple[Array, Array]:
    """The turn at which each sector ends, and a table too fine to hold two ends in one entry."""
    ends = np.arange(1, angles + 1) * 2 * np.pi / angles
    # The margin puts a point that lies exactly on a border into the later sector.
    turns = np.array([_turn(np.cos(end), np.sin(end)) for end in ends]) - 1e-12
    turns[-1] = np.inf
    return turns, np.searchsorted(turns, np.arange(4 * angles + 1) / angles, side="right").astype(
        np.uint32
    )


@njit(cache=True, error_model="numpy")
def _draw(
    x: Array, y: Array, bounds: Array, radius_step: float, ends: Array, table: Array, images: Array
) -> None:
    _, _, radii, angles = images.shape
    xs, ys, turns, rows = (
        np.empty(BLOCK),
        np.empty(BLOCK),
        np.empty(BLOCK),
        np.empty(BLOCK, np.int32),
    )
    for step, image in enumerate(images):
        in_x, in_y = x[bounds[step] : bounds[step + 1]], y[bounds[step] : bounds[step + 1]]
        sum_x = sum_y = 0
        for i in range(len(in_x)):
            sum_x, sum_y = sum_x + int(in_x[i]), sum_y + int(in_y[i])
        centre_x, centre_y = sum_x / len(in_x), sum_y / len(in_x)

        # Three loops, so that the middle one, with the root and the division, is vectorised.
        for first in range(0, len(in_x), BLOCK):
            size = min(BLOCK, len(in_x) - first)
            for i in range(size):
                at = np.uint64(first + i)
                xs[i], ys[i] = in_x[at] - centre_x, in_y[at] - centre_y
            for i in range(size):
                rows[i] = np.int32(np.sqrt(xs[i] * xs[i] + ys[i] * ys[i]) / radius_step + 0.5)
                turns[i] = _turn(xs[i], ys[i])
            for i in range(size):
                if rows[i] < radii:
                    sector = table[np.uint32(turns[i] * angles)]
                    image[0, np.uint32(rows[i]), np.uint32(sector + (turns[i] >= ends[sector]))] = 1
