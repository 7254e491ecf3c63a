"""Batch norm's two passes over ``[rows, W, C]`` currents."""

import numpy as np
from numba import njit, prange

from lightning_modules.spiking.cpu.lanes import (
    LANES,
    Array,
    full,
    load_first,
    multiply_add,
    store_first,
)


@njit(cache=True, parallel=True)
def row_moments(currents: Array) -> Array:
    """``[rows, 2, C]`` sums and sums of squares: short enough for float32."""
    rows, width, channels = currents.shape
    out = np.empty((rows, 2, channels), np.float32)
    for row in prange(rows):
        source, target = currents[row], out[row]
        for channel in range(0, channels, LANES):
            sums, squares = full(0), full(0)
            for x in range(width):
                values = load_first(source, x * channels + channel, channels - channel)
                sums += values
                squares = multiply_add(values, values, squares)
            store_first(target, channel, sums, channels - channel)
            store_first(target, channels + channel, squares, channels - channel)
    return out


@njit(cache=True, parallel=True)
def add_affine(target: Array, currents: Array, scale: Array, shift: Array) -> None:
    rows, width, channels = currents.shape
    for row in prange(rows):
        source, out = currents[row], target[row]
        for x in range(width):
            for channel in range(0, channels, LANES):
                at, count = x * channels + channel, channels - channel
                factor, offset = (
                    load_first(scale, channel, count),
                    load_first(shift, channel, count),
                )
                term = multiply_add(load_first(source, at, count), factor, offset)
                store_first(out, at, load_first(out, at, count) + term, count)
