"""Dense 3x3 convolution by Winograd's F(4x4, 3x3), in a quarter of the multiplications.

Gradients are not sparse, so carrying them back through a convolution is the largest cost of a
step. The transforms round more than a direct sum does, so no spike ever depends on this kernel.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from lightning_modules.spiking.cpu.lanes import (
    LANES,
    Array,
    full,
    inlined,
    leaf,
    load,
    multiply_add,
    store,
)

Line = tuple[Any, ...]  # a tile's row or column, as lanes of channels

TILES = 32  # transformed together; a multiple of 4
OUT_CHANNEL_STEP = 2 * LANES
FILTER_TRANSFORM = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)


@njit(cache=True, parallel=True)
def convolve(images: Array, filters: Array, out: Array, spectra: Array, products: Array) -> None:
    """``filters`` is ``[36, C_in, C]``; each worker has ``[36, TILES + 1, C]`` of scratch space."""
    frames, height, width, _ = images.shape
    total = frames * -(-height // 4) * -(-width // 4)
    for worker in prange(len(spectra)):
        for first in range(np.int64(worker) * TILES, total, len(spectra) * TILES):
            count = min(TILES, total - first)
            for slot in range(count):
                _transform_tile(images, first + slot, spectra[worker], slot)
            _multiply(spectra[worker], filters, products[worker], count)
            for slot in range(count):
                _restore_tile(products[worker], slot, out, first + slot)


@inlined
def _corner(images: Array, tile: int) -> tuple[int, int, int]:
    rows, columns = -(-images.shape[1] // 4), -(-images.shape[2] // 4)
    return tile // (rows * columns), tile // columns % rows * 4, tile % columns * 4


@leaf
def _transform_tile(images: Array, tile: int, spectra: Array, slot: int) -> None:
    _, height, width, channels = images.shape
    frame, top, left = _corner(images, tile)
    pitch = spectra.shape[1] * channels
    for channel in range(0, channels, LANES):
        at = slot * channels + channel
        for i in range(6):
            y = top + i - 1
            first = ((frame * height + y) * width + left - 1) * channels + channel
            columns = width if 0 <= y < height else 0
            line = _load_padded(images, first, channels, left - 1, columns)
            _store_line(spectra, at + 6 * i * pitch, pitch, _transformed(line))
        for j in range(6):
            line = _load_line(spectra, at + j * pitch, 6 * pitch)
            _store_line(spectra, at + j * pitch, 6 * pitch, _transformed(line))


@leaf
def _restore_tile(products: Array, slot: int, out: Array, tile: int) -> None:
    _, height, width, channels = out.shape
    frame, top, left = _corner(out, tile)
    pitch = products.shape[1] * channels
    for channel in range(0, channels, LANES):
        at = slot * channels + channel
        for j in range(6):
            column = at + j * pitch
            line = _restored(_load_line(products, column, 6 * pitch))
            _store_some(products, column, 6 * pitch, line, 4)
        for i in range(min(4, height - top)):
            line = _restored(_load_line(products, at + 6 * i * pitch, pitch))
            first = ((frame * height + top + i) * width + left) * channels + channel
            _store_some(out, first, channels, line, width - left)


@inlined
def _load_line(values: Array, at: int, step: int) -> Line:
    return _load_padded(values, at, step, 0, 6)


@inlined
def _load_padded(values: Array, at: int, step: int, x: int, width: int) -> Line:
    """Six pixels of a row, from column ``x`` on, with zeros beyond its ends."""
    return (
        load(values, at) if 0 <= x < width else full(0),
        load(values, at + step) if x + 1 < width else full(0),
        load(values, at + 2 * step) if x + 2 < width else full(0),
        load(values, at + 3 * step) if x + 3 < width else full(0),
        load(values, at + 4 * step) if x + 4 < width else full(0),
        load(values, at + 5 * step) if x + 5 < width else full(0),
    )


@inlined
def _store_line(values: Array, at: int, step: int, line: Line) -> None:
    _store_some(values, at, step, line, 4)
    store(values, at + 4 * step, line[4])
    store(values, at + 5 * step, line[5])


@inlined
def _store_some(values: Array, at: int, step: int, line: Line, count: int) -> None:
    """The first ``count``, and at most four."""
    store(values, at, line[0])
    if count > 1:
        store(values, at + step, line[1])
    if count > 2:
        store(values, at + 2 * step, line[2])
    if count > 3:
        store(values, at + 3 * step, line[3])


@inlined
def _transformed(line: Line) -> Line:
    a, b, c, d, e, f = line
    even, odd = multiply_add(c, -4, e), multiply_add(b, -4, d)
    return (
        multiply_add(a, 4, multiply_add(c, -5, e)),
        even + odd,
        even - odd,
        multiply_add(d - b, 2, e - c),
        multiply_add(d - b, -2, e - c),
        multiply_add(b, 4, multiply_add(d, -5, f)),
    )


@inlined
def _restored(line: Line) -> Line:
    a, b, c, d, e, f = line
    return (
        a + (b + c) + (d + e),
        multiply_add(d - e, 2, b - c),
        multiply_add(d + e, 4, b + c),
        multiply_add(d - e, 8, b - c) + f,
    )


@leaf
def _multiply(spectra: Array, filters: Array, products: Array, count: int) -> None:
    """36 matrix products, four tiles by two vectors at a time: eight sums in registers."""
    _, depth, channels = filters.shape
    for point in range(36):
        for channel in range(0, channels, OUT_CHANNEL_STEP):
            for slot in range(0, count, 4):
                a = b = c = d = full(0), full(0)
                for k in range(depth):
                    at = (point * depth + k) * channels + channel
                    pair = load(filters, at), load(filters, at + LANES)
                    a = _add_product(a, spectra[point, slot, k], pair)
                    b = _add_product(b, spectra[point, slot + 1, k], pair)
                    c = _add_product(c, spectra[point, slot + 2, k], pair)
                    d = _add_product(d, spectra[point, slot + 3, k], pair)
                at = (point * products.shape[1] + slot) * channels + channel
                for low, high in (a, b, c, d):
                    store(products, at, low)
                    store(products, at + LANES, high)
                    at += channels


@inlined
def _add_product(sums: Any, factor: float, pair: Any) -> Any:
    return multiply_add(factor, pair[0], sums[0]), multiply_add(factor, pair[1], sums[1])
