"""A causal filter that measures a sensor's noise and hot pixels as it goes, and removes them.

An event is kept if, just before it, its neighbours fired more than noise would make them: a
background activity filter, whose threshold follows the measured noise. Hot pixels would vouch for
each other, so they are found as well, and then neither pass nor count as neighbours.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from datamodules.events.recording import Array, as_records
from datamodules.transforms.timeline import checked

TICK_US = 10_000
WINDOW = 8  # ticks for which an event supports others: over a frame of 15 fps video
REVIEW = 10  # ticks between two searches for hot pixels
LONGEST_SILENCE = 30  # ticks; a longer one counts as this long

BLOCK = 3  # pixels a side; an event's neighbours are the 3x3 blocks around it
CELL = 8  # pixels a side; noise and motion are measured in cells
FEWEST_NEIGHBOURS = 4  # so that up to four hot pixels together go before they are found
MOST_VOTES = 6  # one pixel's events that count in a window
DEVIATIONS = 3.7  # noise exceeds its mean by this many once in 10,000 times
STRONGEST_NOISE_HZ = 20.0  # more than this all over the picture is taken for motion

# A pixel's heat adds up its events beyond the noise, review after review (Page's CUSUM).
MOST_HEAT_GAINED, HOT, HOTTEST = 3.0, 8.0, 16.0
FEWEST_NEW_EVENTS = 3  # at pixels that were quiet, beyond the noise, for a place to be moving
LARGEST_CLUSTER = 40  # more pixels that fire on and on are a hand that waves quickly
OUTLIER_FACTOR = 10  # times the events of the pixels around, for a pixel to heat up amid motion

_PIXEL = 1 << 16  # a block's tally has its pixels in the upper half, and their votes in the lower


class _State(NamedTuple):
    votes: Array  # [height, width]: each pixel's events in the window
    blocks: Array  # their tallies, with a margin of one block
    cells: Array  # their sums
    queue: Array  # a ring of the votes' x and y, oldest first
    ends: Array  # a ring of how many votes had been cast when each of the last ticks ended
    fired: Array  # [2, height, width]: events since the last review, and in the one before
    heat: Array  # [height, width]
    counters: Array  # the ticks that have ended, when this one ends, and the votes cast
    noise_hz: Array  # [1]


class NoiseFilter:
    """Remove background activity and hot pixels from one stream, a chunk at a time.

    An event's fate depends only on those before it, however they are chunked. Use a new filter for
    each recording. Noise is taken to be about even over the sensor.
    """

    def __init__(self, sensor_size: Sequence[int]) -> None:
        self.sensor_size = width, height = sensor_size[:2]
        self._state = _State(
            votes=np.zeros((height, width), np.uint8),
            blocks=np.zeros((-(-height // BLOCK) + 2, -(-width // BLOCK) + 2), np.int32),
            cells=np.zeros((-(-height // CELL), -(-width // CELL)), np.int32),
            queue=np.empty((height * width * MOST_VOTES, 2), np.uint16),
            ends=np.zeros(WINDOW, np.int64),
            fired=np.zeros((2, height, width), np.int32),
            heat=np.zeros((height, width), np.float32),
            counters=np.zeros(3, np.int64),
            noise_hz=np.zeros(1),
        )
        self._has_begun = False

    @property
    def noise_hz(self) -> float:
        """The background activity of a pixel, as last measured."""
        return float(self._state.noise_hz[0])

    @property
    def hot_pixels(self) -> Array:
        """The x and y of each pixel that is now ignored: ``[n, 2]``."""
        return np.argwhere(self._state.heat.T >= HOT)

    def __call__(self, events: Array) -> Array:
        if not len(events):
            return events
        events = checked(events, self.sensor_size)
        if not self._has_begun:
            self._state.counters[1], self._has_begun = int(events["t"][0]) + TICK_US, True
        kept = _filter(events["t"], events["x"], events["y"], *self._state)
        return np.asarray(as_records(events).take(kept).view(events.dtype))


@njit(cache=True)
def _filter(
    t: Array,
    xs: Array,
    ys: Array,
    votes: Array,
    blocks: Array,
    cells: Array,
    queue: Array,
    ends: Array,
    fired: Array,
    heat: Array,
    counters: Array,
    noise_hz: Array,
) -> Array:
    """The positions of the events to keep."""
    kept, n_kept = np.empty(len(t), np.int64), 0
    tick, tick_end, cast = counters
    at, needed = cast % len(queue), _votes_needed(noise_hz[0], tick)
    for i in range(len(t)):
        if t[i] >= tick_end:
            passed = (np.int64(t[i]) - tick_end) // TICK_US + 1
            tick_end += passed * TICK_US
            for _ in range(min(passed, LONGEST_SILENCE)):
                ends[tick % WINDOW], expired = cast, ends[tick % WINDOW]
                tick += 1
                noise_hz[0] = _noise_hz(cells, votes.shape, min(tick, WINDOW))
                _expire(votes, blocks, cells, queue, expired, ends[tick % WINDOW])
                if tick % REVIEW == 0:
                    _review(fired, heat, noise_hz[0])
            needed = _votes_needed(noise_hz[0], tick)

        x, y = np.uint16(xs[i]), np.uint16(ys[i])  # unsigned indices need no check for negatives
        fired[0, y, x] += 1
        if heat[y, x] >= HOT:
            continue
        column, row, own = np.uint16(x // BLOCK), np.uint16(y // BLOCK), np.int64(votes[y, x])
        around = -own - _PIXEL * (own > 0)
        for down in range(3):
            for across in range(3):
                around += blocks[np.uint16(row + down), np.uint16(column + across)]
        kept[n_kept] = i
        n_kept += (around >= FEWEST_NEIGHBOURS * _PIXEL) & (around % _PIXEL >= needed)
        if own < MOST_VOTES:
            votes[y, x] += 1
            blocks[row + 1, column + 1] += 1 + _PIXEL * (own == 0)
            cells[y // CELL, x // CELL] += 1
            queue[at, 0], queue[at, 1] = x, y
            at, cast = (at + 1 if at + 1 < len(queue) else 0), cast + 1
    counters[0], counters[1], counters[2] = tick, tick_end, cast
    return kept[:n_kept]


@njit(cache=True)
def _expire(votes: Array, blocks: Array, cells: Array, queue: Array, first: int, end: int) -> None:
    at = first % len(queue)
    for _ in range(end - first):
        x, y = queue[at, 0], queue[at, 1]
        votes[y, x] -= 1
        blocks[y // BLOCK + 1, x // BLOCK + 1] -= 1 + _PIXEL * (votes[y, x] == 0)
        cells[y // CELL, x // CELL] -= 1
        at = at + 1 if at + 1 < len(queue) else 0


@njit(cache=True)
def _poisson_bound(mean: float) -> float:
    """A count that noise of this mean rarely reaches, by the Cornish-Fisher expansion."""
    return mean + DEVIATIONS * mean**0.5 + (DEVIATIONS**2 - 1) / 6


@njit(cache=True)
def _votes_needed(noise_hz: float, tick: int) -> int:
    seconds = min(tick + 1, WINDOW) * TICK_US / 1e6
    return int(_poisson_bound(noise_hz * seconds * ((3 * BLOCK) ** 2 - 1))) + 1


@njit(cache=True)
def _noise_hz(cells: Array, shape: tuple[int, int], ticks: int) -> float:
    """The mean rate in the cells that are no busier than noise would be about the median cell."""
    rows, columns = shape[0] // CELL, shape[1] // CELL
    if rows * columns == 0:
        return 0.0
    histogram = np.zeros(CELL * CELL * MOST_VOTES + 1, np.int32)
    for row in range(rows):
        for column in range(columns):
            histogram[cells[row, column]] += 1
    median, below = 0, histogram[0]
    while 2 * below < rows * columns:
        median += 1
        below += histogram[median]
    quiet = total = 0
    for count in range(min(int(_poisson_bound(median)) + 1, len(histogram))):
        quiet += histogram[count]
        total += histogram[count] * count
    return min(total / (quiet * CELL * CELL * ticks * TICK_US / 1e6), STRONGEST_NOISE_HZ)


@njit(cache=True)
def _review(fired: Array, heat: Array, noise_hz: float) -> None:
    """Heat the pixels that fire on and on, and cool the others.

    A waving hand keeps pixels firing too. But motion reaches new pixels nearby, or covers many,
    which a cluster of hot ones does not.
    """
    now, before = fired[0], fired[1]
    height, width = heat.shape
    # For each cell and a margin: the events at new pixels, the active pixels, and their events.
    tallies = np.zeros((-(-height // CELL) + 2, -(-width // CELL) + 2, 3), np.float32)
    for y in range(height):
        for x in range(width):
            if now[y, x]:
                tally = tallies[y // CELL + 1, x // CELL + 1]
                tally[0] += min(now[y, x], MOST_VOTES) * (before[y, x] == 0 and heat[y, x] < 1)
                tally[1] += 1
                tally[2] += min(now[y, x], 32)

    mean = noise_hz * REVIEW * TICK_US / 1e6
    allowance = np.float32(0.5 + 3 * mean)
    new_by_noise = (3 * CELL) ** 2 * np.exp(-mean) * mean
    fewest_new = FEWEST_NEW_EVENTS + new_by_noise + new_by_noise**0.5
    active_by_noise = (3 * CELL) ** 2 * (1 - np.exp(-mean))
    most_active = LARGEST_CLUSTER + active_by_noise + active_by_noise**0.5
    least_heating = np.zeros(tallies.shape[:2], np.float32)
    for row in range(tallies.shape[0] - 2):
        for column in range(tallies.shape[1] - 2):
            new = active = events = 0.0
            for down in range(row, row + 3):
                for across in range(column, column + 3):
                    new += tallies[down, across, 0]
                    active += tallies[down, across, 1]
                    events += tallies[down, across, 2]
            if new >= fewest_new or active > most_active:
                least_heating[row, column] = OUTLIER_FACTOR * events / active

    for y in range(height):
        for x in range(width):
            count = now[y, x]
            if count or heat[y, x]:
                most = MOST_HEAT_GAINED if count >= least_heating[y // CELL, x // CELL] else 0.0
                heat[y, x] = min(max(heat[y, x] + min(count - allowance, most), 0), HOTTEST)
            before[y, x], now[y, x] = count, 0
