"""The grain of video: measured as the frames come, and smoothed away where it would make events."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from numba import njit

from datamodules.events.converter import DARK_LEVEL
from datamodules.events.recording import Array

BLOCK = 8  # pixels a side, in which grain is measured
BAND_EDGES = np.array([0, 6, 20, 48, 96, 160, 224, 250, 256])  # grain varies with brightness
LEAST_BAND_SHARE, FEWEST_BLOCKS = 0.1, 8
UNEVENNESS = 1.4  # of the blocks' changes, median over lowest decile; 1.13 for Gaussian grain
QUARTILE_OF_GRAIN = 0.93  # the lower quartile of those changes, for Gaussian grain of 1
STRONGEST_GRAIN = 30.0  # grey levels; more is a cut or a fast pan
COARSEST = 4.0  # grain's power over that of its finest detail: 1 if white, more after a codec
FRAMES_MEASURED = 9
EVENTS_THAT_MATTER = 0.01  # from grain, at a pixel in a frame

LONGEST_MEAN = 12  # frames
WEAKEST_GRAIN = 1.5  # that is smoothed for; a codec leaves grain in patches, which measures less
ALIKE = 3.0  # deviations of the grain within which a neighbour shows the same surface
STILL, MOVING = 2.0, 4.0  # a change's power, in units of the grain's

_LEVELS = np.arange(256)
_BLACK = 255 * DARK_LEVEL


def without_grain(
    frames: Iterable[tuple[int, Array]], contrast: float
) -> Iterator[tuple[int, Array]]:
    """Frames for `video_to_events`: the very same ones, until their grain would make events.

    From then on they are smoothed, as strongly as the grain then is. Going back would make events.
    """
    meter, smoother, before = GrainMeter(), None, None
    for time, image in frames:
        grey = image if image.dtype == np.uint8 else (255 * image).astype(np.float32)
        if before is None or before.shape != grey.shape:  # the converter refuses the latter
            shown = image
        elif not np.array_equal(before, grey):  # a repeated frame is no second look at the scene
            meter.add(before, grey)
            if smoother is None and meter.events_expected(contrast) > EVENTS_THAT_MATTER:
                smoother = _Smoother(before, meter.grain)
            shown = image if smoother is None else smoother(grey, meter.grain)
        before = grey
        yield time, shown


class GrainMeter:
    """Measures grain where the picture changes least, so that motion is not taken for it.

    Attributes:
        grain: Its standard deviation at each of the 256 grey levels.
    """

    def __init__(self) -> None:
        self.grain = np.zeros(256, np.float32)
        self._recent: deque[Array] = deque(maxlen=FRAMES_MEASURED)
        self._shares = np.zeros(256)

    def add(self, before: Array, after: Array) -> None:
        levels, changes = _blocks(before, after)
        self._shares = np.bincount(levels, minlength=256) / max(len(levels), 1)
        self._recent.append(_grain_by_level(levels, changes))
        self.grain = np.sort(self._recent, axis=0)[(len(self._recent) - 1) // 2]

    def events_expected(self, contrast: float) -> float:
        """Roughly, for each pixel and frame: how often the grain strays most of a contrast step."""
        deviations = 0.75 * contrast * (_LEVELS + _BLACK) / np.maximum(self.grain, 1e-3)
        return float(self._shares @ np.exp(-(deviations**2) / 2))


def _grain_by_level(levels: Array, changes: Array) -> Array:
    """From the quiet blocks of each band of brightness. A small or uneven band may be a person."""
    middles, grains = [], []
    bands = np.searchsorted(BAND_EDGES, levels, "right")
    sizes = np.bincount(bands)
    for band in np.flatnonzero(sizes >= max(FEWEST_BLOCKS, LEAST_BAND_SHARE * len(levels))):
        own = np.sort(changes[bands == band])
        decile, quartile, median = (own[len(own) // part] for part in (10, 4, 2))
        if band == sizes.argmax() or median <= UNEVENNESS * decile:
            middles.append(levels[bands == band].mean())
            grains.append(quartile / QUARTILE_OF_GRAIN if quartile <= STRONGEST_GRAIN else 0)
    return np.interp(_LEVELS, middles or [0], grains or [0]).astype(np.float32)


@njit(cache=True, fastmath=True)
def _blocks(before: Array, after: Array) -> tuple[Array, Array]:
    """Each block's grey level, and the grain that would explain its change."""
    rows, columns = after.shape[0] // BLOCK, after.shape[1] // BLOCK
    levels, changes = np.empty(rows * columns, np.int64), np.empty(rows * columns, np.float32)
    for row in range(rows):
        top = row * BLOCK
        change = after[top : top + BLOCK].astype(np.float32) - before[top : top + BLOCK]
        sums = np.zeros((4, columns * BLOCK), np.float32)
        for y in range(BLOCK):
            for x in range(columns * BLOCK):
                sums[0, x] += after[top + y, x]
                sums[1, x] += change[y, x]
                sums[2, x] += change[y, x] ** 2
        for y in range(BLOCK - 1):
            for x in range(columns * BLOCK - 1):
                corners = change[y, x] - change[y, x + 1] - change[y + 1, x] + change[y + 1, x + 1]
                sums[3, x] += corners**2
        for column in range(columns):
            level = mean = power = fine_power = 0.0
            for x in range(column * BLOCK, (column + 1) * BLOCK):
                level += sums[0, x] / BLOCK**2
                mean += sums[1, x] / BLOCK**2
                power += sums[2, x] / BLOCK**2
                fine_power += sums[3, x] / (4 * BLOCK * (BLOCK - 1))
            # The mean is a change of the light, and what has no fine detail is a shaking camera.
            power = max(min(power - mean * mean, COARSEST * fine_power), 0.0)
            levels[row * columns + column] = min(int(level), 255)
            changes[row * columns + column] = (power / 2) ** 0.5  # both frames have grain
    return levels, changes


class _Smoother:
    """A running mean at each pixel, which starts anew where the picture changes beyond its grain.

    Each frame is first averaged over the neighbours that are alike (Lee's sigma filter), since a
    pixel that has just changed has no past to average over.
    """

    def __init__(self, first: Array, grain: Array) -> None:
        self._first = first.astype(np.float32)
        self._mean = _sigma_filter(np.pad(self._first, 2, "reflect"), _grain_at(first, grain))
        self._frames = np.ones(first.shape, np.float32)
        self._has_moved = np.zeros(first.shape, bool)
        self._gain = (self._first + _BLACK) / (self._mean + _BLACK)

    def __call__(self, grey: Array, grain: Array) -> Array:
        image, grains = grey.astype(np.float32), _grain_at(self._mean, grain)
        smooth = _sigma_filter(np.pad(image, 2, "reflect"), grains)
        power = np.pad(((image - self._mean) / grains) ** 2, 1, "reflect")
        self._has_moved |= _update(self._mean, self._frames, smooth, power)
        # The converter's references hold the first frame's grain. Until a pixel moves it keeps
        # that value, or the mean would make events by settling; later it changes in proportion.
        np.divide(self._first + _BLACK, self._mean + _BLACK, self._gain, where=~self._has_moved)
        return np.asarray((self._gain * (self._mean + _BLACK) - _BLACK) / 255)


def _grain_at(image: Array, grain: Array) -> Array:
    return np.maximum(grain, WEAKEST_GRAIN).take(image.astype(np.uint8))


@njit(cache=True, fastmath=True, error_model="numpy")
def _sigma_filter(padded: Array, grains: Array) -> Array:
    height, width = grains.shape
    smooth = np.empty_like(grains)
    for y in range(height):
        totals, counts = np.zeros(width, np.float32), np.zeros(width, np.float32)
        middle, reach = padded[y + 2, 2:], np.float32(ALIKE) * grains[y]
        for down in range(5):
            for across in range(5):
                other = padded[y + down, across:]
                for x in range(width):
                    is_alike = np.float32(abs(other[x] - middle[x]) <= reach[x])
                    totals[x] += is_alike * other[x]
                    counts[x] += is_alike
        smooth[y] = totals / counts
    return smooth


@njit(cache=True, fastmath=True, error_model="numpy")
def _update(mean: Array, frames: Array, smooth: Array, power: Array) -> Array:
    """Take a frame into the ``mean`` of so many ``frames``, and give the pixels that move."""
    moves = np.empty(mean.shape, np.bool_)
    for y in range(mean.shape[0]):
        for x in range(mean.shape[1]):
            around = 0.0
            for down in range(3):
                for across in range(3):
                    around += power[y + down, x + across]
            motion = min((around / 9 - STILL) / (MOVING - STILL), 1.0)
            weight = max(motion, 1 / min(frames[y, x] + 1, LONGEST_MEAN))
            mean[y, x] += weight * (smooth[y, x] - mean[y, x])
            frames[y, x], moves[y, x] = 1 / weight, motion >= 1
    return moves
