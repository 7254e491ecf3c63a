"""Convolution from the non-zero inputs alone.

Work is cut into strips: one or two output rows of one frame, ``[rows, W + 2, C]``, which stay in
the cache. The spare column at each end takes what falls off the image. Filters come as *taps*,
``[C_in, 3, 3, C]`` with the columns reversed, so that one input adds one contiguous run to a row.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, prange
from numba.cpython.unsafe.numbers import trailing_zeros

from lightning_modules.spiking.cpu.lanes import (
    FOUR_VECTORS,
    LANES,
    TWO_VECTORS,
    Array,
    Lanes,
    add_three,
    count_bits,
    inlined,
    leaf,
    load,
    load_first,
    load_three,
    nonzero_bits,
    prefetch,
    store,
    store_first,
    store_three,
    width_of,
    zeros,
)

WORD = 64  # inputs that are marked in one integer


class Nonzeros(NamedTuple):
    """The non-zero inputs, image row by image row."""

    starts: Array  # [B * T * H + 1]
    columns: Array
    channels: Array
    values: Array


@njit(cache=True, parallel=True)
def mark_nonzeros(rows: Array, marks: Array, counts: Array) -> int:
    """Set a bit for each non-zero input, and count them by row. Gives how many are not 1."""
    others = 0
    for row in prange(len(rows)):
        counts[row], found = _mark_row(rows, np.int64(row), marks)
        others += found
    return others


@inlined
def _mark_row(rows: Array, row: int, marks: Array) -> tuple[int, int]:
    count = others = 0
    length = rows.shape[1]
    for word in range(marks.shape[1]):
        bits = unlike_one = 0
        for lane in range(0, WORD, LANES):
            at = word * WORD + lane
            values = load_first(rows, row * length + at, length - at)
            prefetch(rows, row * length + at + 16 * WORD)
            bits |= nonzero_bits(values) << lane
            unlike_one |= nonzero_bits(values - 1) << lane
        marks[row, word] = bits
        count, others = count + count_bits(bits), others + count_bits(bits & unlike_one)
    return count, others


@njit(cache=True, parallel=True)
def list_nonzeros(rows: Array, marks: Array, places: Array, are_ones: bool, out: Nonzeros) -> None:
    """``places`` has the column and the channel of each input of a row."""
    for row in prange(len(rows)):
        _list_row(rows, np.int64(row), marks, places, are_ones, out)


@inlined
def _list_row(
    rows: Array, row: int, marks: Array, places: Array, are_ones: bool, out: Nonzeros
) -> None:
    at = np.uint64(out.starts[row])
    for word in range(marks.shape[1]):
        bits = marks[row, word]
        while bits:
            index = np.uint64(word * WORD + trailing_zeros(bits))
            out.columns[at], out.channels[at] = places[0, index], places[1, index]
            out.values[at] = np.float32(1) if are_ones else rows[row, index]
            at += np.uint64(1)
            bits &= bits - 1


@leaf
def clear(values: Array) -> None:
    for at in range(0, values.size, LANES):
        store(values, at, 0)


@leaf
def exchange(
    strip: Array, taps: Array, inputs: Nonzeros, frame: int, top: int, height: int, to_strip: bool
) -> None:
    """Add ``input * taps`` to the strip or, if the inputs are narrow, ``input * strip`` to taps."""
    work = strip, taps, inputs, frame, top, height, to_strip
    if strip.shape[2] % FOUR_VECTORS == 0:
        _exchange_runs(*work, zeros(FOUR_VECTORS))
    elif strip.shape[2] % TWO_VECTORS == 0:
        _exchange_runs(*work, zeros(TWO_VECTORS))
    else:
        _exchange_runs(*work, zeros(LANES))


@inlined
def _exchange_runs(
    strip: Array,
    taps: Array,
    inputs: Nonzeros,
    frame: int,
    top: int,
    height: int,
    to_strip: bool,
    run: Lanes,
) -> None:
    rows, width, padded = strip.shape
    for channel in range(0, padded, width_of(run)):
        for y in range(max(top - 1, 0), min(top + rows + 1, height)):
            first = np.uint64(inputs.starts[frame * height + y])
            last = np.uint64(inputs.starts[frame * height + y + 1])
            if first == last:
                continue
            for row in range(max(y - top - 1, 0), min(y - top + 2, rows)):
                in_strip = row * width * padded + channel
                in_taps = 3 * (y - top - row + 1) * padded + channel
                if to_strip:
                    _add_to_strip(strip, in_strip, taps, in_taps, inputs, first, last, run)
                else:
                    _add_to_taps(strip, in_strip, taps, in_taps, inputs, first, last, run)


@inlined
def _add_to_strip(
    strip: Array,
    in_strip: int,
    taps: Array,
    in_taps: int,
    inputs: Nonzeros,
    index: np.uint64,
    last: np.uint64,
    run: Lanes,
) -> None:
    """A pixel's inputs all add to the same three runs, which stay in registers meanwhile."""
    padded = strip.shape[2]
    while index < last:
        column = inputs.columns[index]
        sums = load_three(strip, in_strip + column * padded, padded, run)
        while True:
            weights = load_three(taps, in_taps + inputs.channels[index] * 9 * padded, padded, run)
            sums = add_three(sums, inputs.values[index], weights)
            index += np.uint64(1)
            if index == last or inputs.columns[index] != column:
                break
        store_three(strip, in_strip + column * padded, padded, sums)


@inlined
def _add_to_taps(
    strip: Array,
    in_strip: int,
    taps: Array,
    in_taps: int,
    inputs: Nonzeros,
    first: np.uint64,
    last: np.uint64,
    run: Lanes,
) -> None:
    """One input channel at a time, so that its sums stay in registers. The others count as 0."""
    padded = strip.shape[2]
    for channel in range(len(taps)):
        sums = load_three(taps, in_taps + channel * 9 * padded, padded, run)
        for index in range(first, last):
            value = inputs.values[index] * np.float32(inputs.channels[index] == channel)
            at = in_strip + inputs.columns[index] * padded
            sums = add_three(sums, value, load_three(strip, at, padded, run))
        store_three(taps, in_taps + channel * 9 * padded, padded, sums)


@leaf
def read_rows(strip: Array, images: Array, frame: int, top: int) -> None:
    """Copy rows of ``[N, H, W, C]`` into the strip."""
    _, height, width, channels = images.shape
    for row in range(len(strip)):
        for x in range(width):
            source = ((frame * height + top + row) * width + x) * channels
            target = (row * (width + 2) + x + 1) * strip.shape[2]
            for at in range(0, channels, LANES):
                store(strip, target + at, load_first(images, source + at, channels - at))


@leaf
def write_rows(strip: Array, images: Array, frame: int, top: int) -> None:
    _, height, width, channels = images.shape
    for row in range(len(strip)):
        for x in range(width):
            target = ((frame * height + top + row) * width + x) * channels
            source = (row * (width + 2) + x + 1) * strip.shape[2]
            for at in range(0, channels, LANES):
                store_first(images, target + at, load(strip, source + at), channels - at)


@njit(cache=True, parallel=True)
def convolve(inputs: Nonzeros, taps: Array, out: Array, strips: Array) -> None:
    frames, height = out.shape[:2]
    for worker in prange(len(strips)):
        strip = strips[worker]
        for frame in range(np.int64(worker), frames, len(strips)):
            for y in range(height):
                clear(strip)
                exchange(strip, taps, inputs, frame, y, height, True)
                write_rows(strip, out, frame, y)


@njit(cache=True, parallel=True)
def patch_gram(inputs: Nonzeros, selectors: Array, height: int, out: Array, blank: Array) -> None:
    """Filters that each select one input of a patch, then their gradient, give the Gram matrix."""
    frames = (len(inputs.starts) - 1) // height
    for worker in prange(len(out)):
        for frame in range(np.int64(worker), frames, len(out)):
            _add_frame_gram(inputs, selectors, frame, height, out[worker], blank)


@njit(cache=True)
def _add_frame_gram(
    inputs: Nonzeros, selectors: Array, frame: int, height: int, out: Array, blank: Array
) -> None:
    strip, gram = np.empty_like(blank), np.zeros_like(selectors)
    width, channels = strip.shape[1] - 2, strip.shape[2]
    for y in range(height):
        for i in range(0, strip.size, LANES):
            store(strip, i, load(blank, i))
        exchange(strip, selectors, inputs, frame, y, height, True)
        for i in range(0, channels, LANES):
            store(strip, i, 0)
            store(strip, (width + 1) * channels + i, 0)
        exchange(strip, gram, inputs, frame, y, height, False)
    total, part = out.reshape(-1), gram.reshape(-1)
    for i in range(len(part)):
        total[i] += part[i]


@leaf
def fill_taps(weight: Array, taps: Array) -> None:
    """From PyTorch's ``[C, C_in, 3, 3]``."""
    for in_channel in range(weight.shape[1]):
        for channel in range(len(weight)):
            for y in range(3):
                for x in range(3):
                    taps[in_channel, y, 2 - x, channel] = weight[channel, in_channel, y, x]


@leaf
def fill_weight(taps: Array, weight: Array) -> None:
    """The reverse of `fill_taps`."""
    for in_channel in range(weight.shape[1]):
        for channel in range(len(weight)):
            for y in range(3):
                for x in range(3):
                    weight[channel, in_channel, y, x] = taps[in_channel, y, 2 - x, channel]
