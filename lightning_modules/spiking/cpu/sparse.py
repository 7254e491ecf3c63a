"""Convolution from the non-zero inputs alone.

Work is cut into strips: one or two output rows of one frame, ``[rows, W + 2, C]``, which stay in
the cache. The spare column at each end takes what falls off the image. Filters come as *taps*,
``[C_in, 3, 3, C]`` with the columns reversed, so that one input adds one contiguous run to a row.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange
from numba.cpython.unsafe.numbers import trailing_zeros

from lightning_modules.spiking.cpu.lanes import (
    LANES,
    Array,
    inlined,
    leaf,
    load,
    multiply_add,
    nonzero_bits,
    store,
)

FOUR = 4 * LANES
BLOCK = 3 * FOUR  # floats that twelve of AVX2's sixteen registers hold


class Nonzeros(NamedTuple):
    """The non-zero inputs, image row by image row."""

    starts: Array  # [B * T * H + 1]
    columns: Array
    channels: Array
    values: Array


@njit(cache=True, parallel=True)
def count_nonzeros(rows: Array) -> Array:
    counts = np.empty(len(rows), np.int64)
    for row in prange(len(rows)):
        count = 0
        for index in range(rows.shape[1]):
            count += rows[row, index] != 0
        counts[row] = count
    return counts


@njit(cache=True, parallel=True)
def list_nonzeros(rows: Array, channels: int, out: Nonzeros) -> None:
    for row in prange(len(rows)):
        _list_row(rows[row], channels, out.starts[row], out)


@leaf
def _list_row(row: Array, channels: int, at: int, out: Nonzeros) -> None:
    # 64 inputs at a time, since the loop over their bits ends in a mispredicted branch.
    for start in range(0, len(row), 64):
        bits = 0
        if start + 64 <= len(row):
            for lane in range(0, 64, LANES):
                bits |= nonzero_bits(load(row, start + lane)) << lane
        else:
            for lane in range(len(row) - start):
                bits |= (row[start + lane] != 0) << lane
        while bits:
            index = np.uint32(start + trailing_zeros(bits))
            out.columns[at] = index // np.uint32(channels)
            out.channels[at] = index % np.uint32(channels)
            out.values[at] = row[index]
            at += 1
            bits &= bits - 1


@leaf
def clear(values: Array) -> None:
    for at in range(0, values.size, LANES):
        store(values, at, 0)


@leaf
def exchange(
    strip: Array, taps: Array, inputs: Nonzeros, frame: int, top: int, height: int, to_strip: bool
) -> None:
    """Add ``input * taps`` to the strip or, going backward, ``input * strip`` to the taps."""
    run = 3 * strip.shape[2]
    columns, channels, values = inputs.columns, inputs.channels, inputs.values
    is_wide = run % BLOCK == 0
    for row in range(len(strip)):
        for tap_row in range(3):
            y = top + row + tap_row - 1
            if y < 0 or y >= height:
                continue
            first, last = inputs.starts[frame * height + y], inputs.starts[frame * height + y + 1]
            if to_strip and is_wide:
                _add_pixels(strip, row, taps, tap_row, inputs, np.uint64(first), np.uint64(last))
                continue
            for index in range(np.uint64(first), np.uint64(last)):
                in_strip = (row * strip.shape[1] + columns[index]) * strip.shape[2]
                in_taps = (channels[index] * 3 + tap_row) * run
                if to_strip:
                    _add_scaled(strip, in_strip, taps, in_taps, values[index], run)
                elif is_wide:
                    for at in range(0, run, BLOCK):
                        sums = _load_block(taps, in_taps + at)
                        sums = _add_block(sums, values[index], strip, in_strip + at)
                        _store_block(taps, in_taps + at, sums)
                else:
                    _add_scaled(taps, in_taps, strip, in_strip, values[index], run)


@inlined
def _add_pixels(
    strip: Array, row: int, taps: Array, tap_row: int, inputs: Nonzeros, first: Any, last: Any
) -> None:
    """A pixel's inputs all add to the same run, whose sums stay in registers meanwhile."""
    run = 3 * strip.shape[2]
    columns, channels, values = inputs.columns, inputs.channels, inputs.values
    while first < last:
        column, index = columns[first], first
        in_strip = (row * strip.shape[1] + column) * strip.shape[2]
        for at in range(0, run, BLOCK):
            sums, index = _load_block(strip, in_strip + at), first
            while index < last and columns[index] == column:
                in_taps = (channels[index] * 3 + tap_row) * run
                sums = _add_block(sums, values[index], taps, in_taps + at)
                index += np.uint64(1)
            _store_block(strip, in_strip + at, sums)
        first = index


@inlined
def _load_block(source: Array, at: int) -> Any:
    return _load_four(source, at), _load_four(source, at + FOUR), _load_four(source, at + 2 * FOUR)


@inlined
def _load_four(source: Array, at: int) -> Any:
    a, b = load(source, at), load(source, at + LANES)
    return a, b, load(source, at + 2 * LANES), load(source, at + 3 * LANES)


@inlined
def _add_block(sums: Any, factor: float, source: Array, at: int) -> Any:
    a, b, c = _load_block(source, at)
    return (
        _add_four(sums[0], factor, a),
        _add_four(sums[1], factor, b),
        _add_four(sums[2], factor, c),
    )


@inlined
def _add_four(sums: Any, factor: float, terms: Any) -> Any:
    a, b = multiply_add(factor, terms[0], sums[0]), multiply_add(factor, terms[1], sums[1])
    return a, b, multiply_add(factor, terms[2], sums[2]), multiply_add(factor, terms[3], sums[3])


@inlined
def _store_block(target: Array, at: int, block: Any) -> None:
    _store_four(target, at, block[0])
    _store_four(target, at + FOUR, block[1])
    _store_four(target, at + 2 * FOUR, block[2])


@inlined
def _store_four(target: Array, at: int, four: Any) -> None:
    store(target, at, four[0])
    store(target, at + LANES, four[1])
    store(target, at + 2 * LANES, four[2])
    store(target, at + 3 * LANES, four[3])


@inlined
def _add_scaled(target: Array, to: int, source: Array, at: int, factor: float, length: int) -> None:
    for block in range(0, length, 3 * LANES):
        for lane in range(3):
            i = block + lane * LANES
            store(target, to + i, multiply_add(factor, load(source, at + i), load(target, to + i)))


@leaf
def read_rows(strip: Array, images: Array, frame: int, top: int) -> None:
    """Copy rows of ``[N, H, W, C]`` into the strip."""
    _, height, width, channels = images.shape
    for row in range(len(strip)):
        source, target = (
            (frame * height + top + row) * width * channels,
            (row * (width + 2) + 1) * channels,
        )
        for i in range(0, width * channels, LANES):
            store(strip, target + i, load(images, source + i))


@leaf
def write_rows(strip: Array, images: Array, frame: int, top: int) -> None:
    _, height, width, channels = images.shape
    for row in range(len(strip)):
        target, source = (
            (frame * height + top + row) * width * channels,
            (row * (width + 2) + 1) * channels,
        )
        for i in range(0, width * channels, LANES):
            store(images, target + i, load(strip, source + i))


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
def tap_gradient(inputs: Nonzeros, gradient: Array, out: Array, strips: Array) -> None:
    """Each worker adds its share to its own taps in ``out``."""
    frames, height = gradient.shape[:2]
    for worker in prange(len(strips)):
        strip, taps = strips[worker], out[worker]
        for frame in range(np.int64(worker), frames, len(strips)):
            for y in range(height):
                read_rows(strip, gradient, frame, y)
                exchange(strip, taps, inputs, frame, y, height, False)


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
