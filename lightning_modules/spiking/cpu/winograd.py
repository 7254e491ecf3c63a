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
            for j in range(6):
                x = left + j - 1
                inside = 0 <= y < height and 0 <= x < width
                value = (
                    load(images, ((frame * height + y) * width + x) * channels + channel)
                    if inside
                    else full(0)
                )
                store(spectra, at + (6 * i + j) * pitch, value)
            _transform_line(spectra, at + 6 * i * pitch, pitch)
        for j in range(6):
            _transform_line(spectra, at + j * pitch, 6 * pitch)


@leaf
def _restore_tile(products: Array, slot: int, out: Array, tile: int) -> None:
    _, height, width, channels = out.shape
    frame, top, left = _corner(out, tile)
    pitch = products.shape[1] * channels
    for channel in range(0, channels, LANES):
        at = slot * channels + channel
        for j in range(6):
            _restore_line(products, at + j * pitch, 6 * pitch)
        for i in range(min(4, height - top)):
            _restore_line(products, at + 6 * i * pitch, pitch)
            for j in range(min(4, width - left)):
                pixel = (frame * height + top + i) * width + left + j
                store(out, pixel * channels + channel, load(products, at + (6 * i + j) * pitch))


@inlined
def _load_line(values: Array, at: int, step: int) -> tuple[Any, ...]:
    first = load(values, at), load(values, at + step), load(values, at + 2 * step)
    return (
        *first,
        load(values, at + 3 * step),
        load(values, at + 4 * step),
        load(values, at + 5 * step),
    )


@inlined
def _transform_line(values: Array, at: int, step: int) -> None:
    a, b, c, d, e, f = _load_line(values, at, step)
    even, odd = multiply_add(c, -4, e), multiply_add(b, -4, d)
    store(values, at, multiply_add(a, 4, multiply_add(c, -5, e)))
    store(values, at + step, even + odd)
    store(values, at + 2 * step, even - odd)
    store(values, at + 3 * step, multiply_add(d - b, 2, e - c))
    store(values, at + 4 * step, multiply_add(d - b, -2, e - c))
    store(values, at + 5 * step, multiply_add(b, 4, multiply_add(d, -5, f)))


@inlined
def _restore_line(values: Array, at: int, step: int) -> None:
    a, b, c, d, e, f = _load_line(values, at, step)
    store(values, at, a + (b + c) + (d + e))
    store(values, at + step, multiply_add(d - e, 2, b - c))
    store(values, at + 2 * step, multiply_add(d + e, 4, b + c))
    store(values, at + 3 * step, multiply_add(d - e, 8, b - c) + f)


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
