"""Neuron and pool over all time steps, forward and backward.

A worker takes one output row of one clip through time, so that its membranes never leave the
cache. Its currents come from a dense array or, by `sparse`, from the non-zero inputs.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit, prange

from lightning_modules.spiking.cpu.lanes import (
    LANES,
    Array,
    Lanes,
    full,
    has_bit,
    inlined,
    leaf,
    load,
    load_first,
    load_flags,
    multiply_add,
    prefetch,
    store,
    store_first,
    where,
)
from lightning_modules.spiking.cpu.sparse import Nonzeros, clear, exchange, read_rows, write_rows
from lightning_modules.spiking.neurons import SIGMOID_SLOPE

# Gradients fade by the decay at each step; denormal floats would slow every later layer.
NEGLIGIBLE_SQUARE = 1e-36
# A row's time steps lie too far apart for the processor to fetch them unasked.
STEPS_AHEAD = 3


class Constants(NamedTuple):
    decay: np.float32
    threshold: np.float32
    subtracts: bool
    analog: bool
    sigmoid: bool
    learns_decay: bool
    pools_before: bool
    pools_after: bool
    steps: int
    height: int


class Record(NamedTuple):
    """A `Trace` as ``[B * T, H, W, C]`` arrays; empty where nothing is to be kept."""

    excess: Array
    flags: Array
    sensitivity: Array


@njit(cache=True, parallel=True)
def forward(
    currents: Array,
    inputs: Nonzeros,
    taps: Array,
    affine: Array,
    constants: Constants,
    output: Array,
    record: Record,
    spike_counts: Array,
    strips: Array,
) -> None:
    """Fill ``output``, ``record`` and the ``[B * rows, C]`` counts. Convolves if given taps."""
    rows = output.shape[1]
    for worker in prange(len(strips)):
        strip = strips[worker]
        state = np.empty((2, *strip.shape), np.float32)
        for unit in range(np.int64(worker), len(spike_counts), len(strips)):
            clip, row = divmod(unit, rows)
            clear(state)
            for frame in range(clip * constants.steps, (clip + 1) * constants.steps):
                if taps.size:
                    clear(strip)
                    exchange(strip, taps, inputs, frame, row * len(strip), constants.height, True)
                else:
                    read_rows(strip, currents, frame, row * len(strip))
                _advance(
                    strip,
                    state,
                    affine,
                    constants,
                    output,
                    record,
                    frame * rows + row,
                    spike_counts[unit],
                )


@leaf
def _advance(
    strip: Array,
    state: Array,
    affine: Array,
    constants: Constants,
    output: Array,
    record: Record,
    row: int,
    spike_counts: Array,
) -> None:
    """One time step of one output row."""
    _, rows, width, channels = output.shape
    side, padded = len(strip), strip.shape[2]
    pitch, ahead = strip.shape[1] * padded, STEPS_AHEAD * rows * width * channels
    traced = record.flags.size > 0
    x, channel = 0, -LANES
    for _ in range(width * padded // LANES):
        x, channel = _next_vector(x, channel, padded)
        scale, shift = load(affine, channel), load(affine, padded + channel)
        corner = (side * x + 1) * padded + channel
        excess, sensitivity = load(strip, corner) * scale + shift, full(0)
        if not constants.pools_before:
            excess, sensitivity = _charge(state, corner, excess, constants)
        best = excess if constants.pools_before else _emit(excess, constants)
        fired = spikes = where(excess > 0, 1, 0)
        winner = full(1 << 4)

        if side == 2:
            for q in range(1, 4):
                at = corner + q // 2 * pitch + q % 2 * padded
                rank = rival = load(strip, at) * scale + shift
                if constants.pools_after:
                    rival, rival_sensitivity = _charge(state, at, rival, constants)
                    rank = _emit(rival, constants)
                    fired += where(rival > 0, 1 << q, 0)
                    spikes += where(rival > 0, 1, 0)
                    sensitivity = where(rank > best, rival_sensitivity, sensitivity)
                wins = rank > best
                best, excess = where(wins, rank, best), where(wins, rival, excess)
                winner = where(wins, 16 << q, winner)
        if constants.pools_before:
            excess, sensitivity = _charge(state, corner, excess, constants)
            best = _emit(excess, constants)
            fired = spikes = where(excess > 0, 1, 0)

        out, count = (row * width + x) * channels + channel, channels - channel
        store(spike_counts, channel, load(spike_counts, channel) + spikes)
        store_first(output, out, best, count)
        prefetch(output, out + ahead)
        if traced:
            store_first(record.excess, out, excess, count)
            store_first(record.flags, out, winner + fired, count)
            prefetch(record.excess, out + ahead)
            prefetch(record.flags, out + ahead)
            if constants.learns_decay:
                store_first(record.sensitivity, out, sensitivity, count)


@inlined
def _next_vector(x: int, channel: int, padded: int) -> tuple[int, int]:
    """One loop over pixels and channels: an inner one would be too short to pay for its start."""
    return (x, channel + LANES) if channel + LANES < padded else (x + 1, 0)


@inlined
def _charge(state: Array, at: int, current: Lanes, constants: Constants) -> tuple[Lanes, Lanes]:
    """Update a membrane; give its excess over the threshold and its derivative by the decay."""
    kept = load(state, at)
    fired = kept > constants.threshold
    if constants.subtracts:
        membrane = constants.decay * kept + current - where(fired, constants.threshold, 0)
    else:
        kept = where(fired, 0, kept)
        membrane = constants.decay * kept + current
    store(state, at, membrane)

    sensitivity = full(0)
    if constants.learns_decay:
        earlier = load(state, state.size // 2 + at)
        sensitivity = kept + constants.decay * (
            earlier if constants.subtracts else where(fired, 0, earlier)
        )
        store(state, state.size // 2 + at, sensitivity)
    return membrane - constants.threshold, sensitivity


@inlined
def _emit(excess: Lanes, constants: Constants) -> Lanes:
    return where(excess > 0, excess if constants.analog else full(1), 0)


@njit(cache=True, parallel=True)
def backward(
    gradient: Array,
    record: Record,
    currents: Array,
    inputs: Nonzeros,
    scale: Array,
    constants: Constants,
    current_gradient: Array,
    pooled_gradient: Array,
    tap_gradients: Array,
    sums: Array,
    strips: Array,
) -> None:
    """Fill the gradients that are not empty, and ``sums`` for scale, shift and decay."""
    rows = gradient.shape[1]
    for worker in prange(len(strips)):
        strip = strips[worker]
        carry = np.empty_like(strip)
        for unit in range(np.int64(worker), len(sums), len(strips)):
            clip, row = divmod(unit, rows)
            top = row * len(strip)
            clear(carry)
            for frame in range((clip + 1) * constants.steps - 1, clip * constants.steps - 1, -1):
                if currents.size:
                    read_rows(strip, currents, frame, top)
                _retreat(
                    strip,
                    carry,
                    scale,
                    constants,
                    gradient,
                    record,
                    frame * rows + row,
                    sums[unit],
                    pooled_gradient,
                )
                if current_gradient.size:
                    write_rows(strip, current_gradient, frame, top)
                if tap_gradients.size:
                    exchange(
                        strip, tap_gradients[worker], inputs, frame, top, constants.height, False
                    )


@leaf
def _retreat(
    strip: Array,
    carry: Array,
    scale: Array,
    constants: Constants,
    gradient: Array,
    record: Record,
    row: int,
    sums: Array,
    pooled_gradient: Array,
) -> None:
    """One time step back: fills ``pooled_gradient``, or else replaces the strip's currents."""
    _, rows, width, channels = gradient.shape
    side, padded = len(strip), strip.shape[2]
    pitch, ahead = strip.shape[1] * padded, STEPS_AHEAD * rows * width * channels
    x, channel = 0, -LANES
    for _ in range(width * padded // LANES):
        x, channel = _next_vector(x, channel, padded)
        out, count = (row * width + x) * channels + channel, channels - channel
        corner = (side * x + 1) * padded + channel
        prefetch(gradient, out - ahead)
        prefetch(record.excess, out - ahead)
        prefetch(record.flags, out - ahead)
        flags = load_flags(record.flags, out, count)
        slope = _slope(load_first(record.excess, out, count), constants)
        direct = load_first(gradient, out, count) * slope
        if constants.learns_decay:
            sensitivity = load_first(record.sensitivity, out, count)
            _accumulate(sums, 2 * padded + channel, direct * sensitivity)
        if not constants.pools_after:
            direct = _carry_back(carry, corner, direct, has_bit(flags, 0), constants)

        by_scale, by_shift, factor = full(0), full(0), load(scale, channel)
        if pooled_gradient.size:
            store_first(pooled_gradient, out, direct * factor, count)
            prefetch(pooled_gradient, out - ahead)
            _accumulate(sums, padded + channel, direct)
            continue
        for q in range(4):
            at = corner + q // 2 * pitch + q % 2 * padded
            share = where(has_bit(flags, 4 + q), direct, 0)
            if constants.pools_after:
                share = _carry_back(carry, at, share, has_bit(flags, q), constants)
            by_scale = multiply_add(share, load(strip, at), by_scale)
            by_shift += share
            store(strip, at, share * factor)
            if side == 1:
                break
        _accumulate(sums, channel, by_scale)
        _accumulate(sums, padded + channel, by_shift)

    if side * width < strip.shape[1] - 2:  # the odd last column, which the pool drops
        for at in range(0, padded, LANES):
            store(strip, pitch - 2 * padded + at, 0)
            store(strip, 2 * pitch - 2 * padded + at, 0)


@inlined
def _carry_back(carry: Array, at: int, direct: Lanes, fired: Lanes, constants: Constants) -> Lanes:
    later = load(carry, at)
    total = multiply_add(
        constants.decay, later if constants.subtracts else where(fired, 0, later), direct
    )
    total = where(NEGLIGIBLE_SQUARE > total * total, 0, total)  # noqa: SIM300 - lanes have only >
    store(carry, at, total)
    return total


@inlined
def _slope(excess: Lanes, constants: Constants) -> Lanes:
    if constants.analog:
        return where(excess > 0, 1, 0)
    square = excess * excess
    if not constants.sigmoid:
        return 1 / multiply_add(square, math.pi**2, 1)
    # sigmoid'(z) = 1 / (2 + 2 cosh z). There is no vector exp, so take cosh - 1 from its series
    # at z / 16 and double the angle four times. Overflow gives a slope of 0, as it should.
    square = square * (SIGMOID_SLOPE / 16) ** 2
    rise = square * multiply_add(square, multiply_add(square, 1 / 720, 1 / 24), 1 / 2)
    for _ in range(4):
        rise = rise * multiply_add(rise, 2, 4)
    return SIGMOID_SLOPE / multiply_add(rise, 2, 4)


@inlined
def _accumulate(sums: Array, at: int, values: Lanes) -> None:
    store(sums, at, load(sums, at) + values)
