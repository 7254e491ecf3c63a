"""A convolution's weight gradient, from the non-zero inputs of many channels.

A worker takes a band of rows, small enough for the first-level cache, and sorts its inputs by
channel. The nine taps of one input channel then add up in registers.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from lightning_modules.spiking.cpu.lanes import (
    LANES,
    Array,
    add_three,
    leaf,
    load_three,
    store,
    store_three,
    zeros,
)
from lightning_modules.spiking.cpu.sparse import Nonzeros
from lightning_modules.spiking.cpu.spread import CurrentGradient, side_of, stored_pixel

BAND_PIXELS = 8192 // LANES  # 32 KiB for each vector of channels


class Scratch(NamedTuple):
    """Each worker's own. The bands start as zeros."""

    bands: Array  # [C / LANES, rows + 4, W + 2, LANES]: the gradient, from two rows above the band
    places: Array  # [C_in, rows * W + 1]: where each input's patch starts in the band
    values: Array  # likewise
    counts: Array  # [C_in], padded so that workers share no cache line


def band_rows(height: int, width: int) -> int:
    """An even number, so that no pool is cut."""
    bands = -(-height // max(2, BAND_PIXELS // (width + 2) - 2))
    return 2 * -(-height // (2 * bands))


@njit(cache=True, parallel=True)
def add_to_taps(
    inputs: Nonzeros, gradient: CurrentGradient, height: int, taps: Array, scratch: Scratch
) -> None:
    """Each worker adds its share to its own taps."""
    workers, rows = len(taps), scratch.bands.shape[2] - 4
    bands = -(-height // rows)
    total = len(gradient.values) * bands
    for worker in prange(workers):
        band = scratch.bands[worker]
        lists = scratch.places[worker], scratch.values[worker], scratch.counts[worker]
        for unit in range(
            np.int64(worker) * total // workers, np.int64(worker + 1) * total // workers
        ):
            frame, top = unit // bands, unit % bands * rows
            _fill(band, gradient, frame, top - 2)
            _sort(inputs, frame * height + top, min(rows, height - top), band.shape[2], *lists)
            _add_band(band, *lists, taps[worker])


@leaf
def _fill(band: Array, gradient: CurrentGradient, frame: int, top: int) -> None:
    vectors, rows, width, _ = band.shape
    side = side_of(gradient)
    for row in range(2 - side, rows + side - 2, side):
        stored_row = (top + row) // side
        for column in range(gradient.values.shape[2]):
            for vector in range(vectors):
                a, b, c, d = stored_pixel(gradient, frame, stored_row, column, vector * LANES)
                at = ((vector * rows + row) * width + side * column + 1) * LANES
                store(band, at, a)
                if side == 2:
                    store(band, at + LANES, b)
                    store(band, at + width * LANES, c)
                    store(band, at + (width + 1) * LANES, d)


@leaf
def _sort(
    inputs: Nonzeros, first: int, rows: int, width: int, places: Array, values: Array, counts: Array
) -> None:
    for channel in range(len(counts)):
        counts[channel] = 0
    for row in range(rows):
        begin, end = inputs.starts[first + row], inputs.starts[first + row + 1]
        for index in range(np.uint64(begin), np.uint64(end)):
            channel = inputs.channels[index]
            count = counts[channel]
            places[channel, count] = ((row + 1) * width + inputs.columns[index]) * LANES
            values[channel, count] = inputs.values[index]
            counts[channel] = count + 1


@leaf
def _add_band(band: Array, places: Array, values: Array, counts: Array, taps: Array) -> None:
    vectors, rows, width, _ = band.shape
    pitch, padded, run = width * LANES, vectors * LANES, zeros(LANES)
    for vector in range(vectors):
        for channel in range(np.uint64(len(places))):
            if not counts[channel]:
                continue
            first = np.int64(channel) * 9 * padded + vector * LANES
            top = load_three(taps, first, padded, run)
            middle = load_three(taps, first + 3 * padded, padded, run)
            bottom = load_three(taps, first + 6 * padded, padded, run)
            for index in range(np.uint64(counts[channel])):
                at, value = vector * rows * pitch + places[channel, index], values[channel, index]
                bottom = add_three(bottom, value, load_three(band, at, LANES, run))
                middle = add_three(middle, value, load_three(band, at + pitch, LANES, run))
                top = add_three(top, value, load_three(band, at + 2 * pitch, LANES, run))
            store_three(taps, first, padded, top)
            store_three(taps, first + 3 * padded, padded, middle)
            store_three(taps, first + 6 * padded, padded, bottom)
