"""A 3x3 convolution's input gradient by Winograd's F(4x4, 3x3), in a quarter of the products.

Gradients are not sparse, so carrying them back through a convolution is the largest cost of a
step. The transforms round more than a direct sum does, so no spike ever depends on this kernel.
Scratch arrays keep each vector of channels apart, which makes most of their strides constant.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

from lightning_modules.spiking.cpu.lanes import (
    FOUR_VECTORS,
    LANES,
    REGISTERS,
    TWO_VECTORS,
    Array,
    Lanes,
    inlined,
    leaf,
    load,
    load_like,
    multiply_add,
    prefetch,
    store,
    store_apart,
    store_first,
    width_of,
    zeros,
)
from lightning_modules.spiking.cpu.spread import (
    CurrentGradient,
    side_of,
    stored_pixel,
)

Line = tuple[Any, ...]  # a tile's row or column, as lanes of channels

TILES = 12  # transformed together; a multiple of 6
POINTS = 37  # a tile's 6x6, and a spare one that spreads the tiles over the cache's sets
ROWS_AHEAD = 8  # of the output, which are fetched early
LINE, TILE, PLANE = 6 * LANES, POINTS * LANES, TILES * POINTS * LANES


class Scratch(NamedTuple):
    """Each worker's own. It starts as zeros."""

    bands: Array  # [C / LANES, W + 5, 6, LANES]: the columns under a row of tiles, transformed
    spectra: Array  # [C / LANES, TILES, POINTS, LANES]
    products: Array  # [C_in / LANES, TILES, POINTS, LANES]


@njit(cache=True, parallel=True)
def input_gradient(gradient: CurrentGradient, filters: Array, out: Array, scratch: Scratch) -> None:
    """``filters`` come from `transform_filters`."""
    frames, height, width, _ = out.shape
    workers, total = len(scratch.bands), frames * -(-height // 4) * -(-width // 4)
    for worker in prange(workers):
        first, last = np.int64(worker) * total // workers, np.int64(worker + 1) * total // workers
        own = scratch.bands[worker], scratch.spectra[worker], scratch.products[worker]
        _convolve_tiles(gradient, filters, out, *own, first, last)


@leaf
def _convolve_tiles(
    gradient: CurrentGradient,
    filters: Array,
    out: Array,
    band: Array,
    spectra: Array,
    products: Array,
    first: int,
    last: int,
) -> None:
    for start in range(first, last, TILES):
        count, corner = min(TILES, last - start), _corner(out, start)
        frame, top, left = corner
        for slot in range(count):
            if left == 0 or start + slot == first:
                _transform_columns(gradient, frame, top, band)
            for vector in range(len(band)):
                at = (vector * band.shape[1] + left) * LINE
                _transform_rows(band, at, spectra, vector * PLANE + slot * TILE)
            frame, top, left = _next_corner(out, frame, top, left)

        if REGISTERS >= 32 and len(products) % 4 == 0:
            _multiply(spectra, filters, products, count, zeros(FOUR_VECTORS))
        elif len(products) % 2 == 0:
            _multiply(spectra, filters, products, count, zeros(TWO_VECTORS))
        else:
            _multiply(spectra, filters, products, count, zeros(LANES))
        _restore_tiles(products, count, out, corner)


@inlined
def _corner(images: Array, tile: int) -> tuple[int, int, int]:
    rows, columns = -(-images.shape[1] // 4), -(-images.shape[2] // 4)
    return tile // (rows * columns), tile // columns % rows * 4, tile % columns * 4


@inlined
def _next_corner(images: Array, frame: int, top: int, left: int) -> tuple[int, int, int]:
    if left + 4 < images.shape[2]:
        return frame, top, left + 4
    return (frame, top + 4, 0) if top + 4 < images.shape[1] else (frame + 1, 0, 0)


@leaf
def _transform_columns(gradient: CurrentGradient, frame: int, top: int, band: Array) -> None:
    side = side_of(gradient)
    row = top // side
    for vector in range(len(band)):
        channel = vector * LANES
        for column in range(gradient.values.shape[2]):
            at = (vector * band.shape[1] + side * column + 1) * LINE
            a = stored_pixel(gradient, frame, row - 1, column, channel)
            b = stored_pixel(gradient, frame, row, column, channel)
            c = stored_pixel(gradient, frame, row + 1, column, channel)
            d = stored_pixel(gradient, frame, row + 2, column, channel)
            if side == 2:
                _store_line(band, at, LANES, _transformed((a[2], b[0], b[2], c[0], c[2], d[0])))
                at += LINE
                _store_line(band, at, LANES, _transformed((a[3], b[1], b[3], c[1], c[3], d[1])))
            else:
                e = stored_pixel(gradient, frame, row + 3, column, channel)
                f = stored_pixel(gradient, frame, row + 4, column, channel)
                _store_line(band, at, LANES, _transformed((a[0], b[0], c[0], d[0], e[0], f[0])))


@inlined
def _transform_rows(band: Array, first: int, spectra: Array, tile: int) -> None:
    for i in range(6):
        line = _load_line(band, first + i * LANES, LINE)
        _store_line(spectra, tile + i * LINE, LANES, _transformed(line))


@leaf
def _restore_tiles(products: Array, count: int, out: Array, corner: tuple[int, int, int]) -> None:
    _, height, width, channels = out.shape
    for vector in range(len(products)):
        frame, top, left = corner
        for slot in range(count):
            at = vector * PLANE + slot * TILE
            a, b, c, d, e, f = (
                _restored(_load_line(products, at, LINE)),
                _restored(_load_line(products, at + LANES, LINE)),
                _restored(_load_line(products, at + 2 * LANES, LINE)),
                _restored(_load_line(products, at + 3 * LANES, LINE)),
                _restored(_load_line(products, at + 4 * LANES, LINE)),
                _restored(_load_line(products, at + 5 * LANES, LINE)),
            )
            for i in range(4):
                line = _restored((a[i], b[i], c[i], d[i], e[i], f[i]))
                first = ((frame * height + top + i) * width + left) * channels + vector * LANES
                for j in range(4):
                    if top + i < height and left + j < width:
                        store_first(out, first + j * channels, line[j], channels - vector * LANES)
                        prefetch(out, first + j * channels + ROWS_AHEAD * width * channels)
            frame, top, left = _next_corner(out, frame, top, left)


@inlined
def _load_line(values: Array, at: int, step: int) -> Line:
    a, b, c = load(values, at), load(values, at + step), load(values, at + 2 * step)
    at += 3 * step
    return a, b, c, load(values, at), load(values, at + step), load(values, at + 2 * step)


@inlined
def _store_line(values: Array, at: int, step: int, line: Line) -> None:
    for i in range(6):
        store(values, at + i * step, line[i])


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
def _multiply(spectra: Array, filters: Array, products: Array, count: int, run: Lanes) -> None:
    """36 matrix products. The sums of six tiles, for a run of channels, stay in registers."""
    _, depth, channels = filters.shape
    factors = spectra.flat
    for point in range(36):
        for channel in range(0, channels, width_of(run)):
            for slot in range(0, count, 6):
                a = b = c = d = e = f = run
                for vector in range(len(spectra)):
                    first = vector * PLANE + slot * TILE + point * LANES
                    for lane in range(LANES):
                        at = (point * depth + vector * LANES + lane) * channels + channel
                        weights, k = load_like(filters, at, run), first + lane
                        a = multiply_add(factors[k], weights, a)
                        b = multiply_add(factors[k + TILE], weights, b)
                        c = multiply_add(factors[k + 2 * TILE], weights, c)
                        d = multiply_add(factors[k + 3 * TILE], weights, d)
                        e = multiply_add(factors[k + 4 * TILE], weights, e)
                        f = multiply_add(factors[k + 5 * TILE], weights, f)
                at, sums = (
                    channel // LANES * PLANE + slot * TILE + point * LANES,
                    (a, b, c, d, e, f),
                )
                for i in range(6):
                    store_apart(products, at + i * TILE, PLANE, sums[i])


@leaf
def transform_filters(weight: Array, out: Array) -> None:
    """From PyTorch's ``[C, C_in, 3, 3]`` to ``[36, C, C_in]``, padded to whole vectors."""
    channels, in_channels = weight.shape[:2]
    plane = out.shape[1] * out.shape[2]
    for y in range(3):
        for x in range(3):
            for channel in range(channels):
                for in_channel in range(in_channels):
                    out[6 * y + x, channel, in_channel] = weight[channel, in_channel, 2 - y, 2 - x]
    for j in range(3):
        _widen(out, j * plane, 6 * plane)
    for i in range(6):
        _widen(out, 6 * i * plane, plane)


@leaf
def _widen(filters: Array, first: int, step: int) -> None:
    """Three planes become six."""
    for at in range(first, first + filters.size // 36, LANES):
        a, b, c = load(filters, at), load(filters, at + step), load(filters, at + 2 * step)
        even = a / 24 + c / 6
        line = a / 4, (a + c + b) / -6, (a + c - b) / -6, even + b / 12, even - b / 12, c
        _store_line(filters, at, step, line)
