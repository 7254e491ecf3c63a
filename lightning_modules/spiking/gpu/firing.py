"""Neuron and pool over all time steps, forward and backward, with the membranes in registers.

With ``C_IN`` above 0 the kernels also convolve, where cuDNN is poor for want of channels: the 4x4
window under a pool times four shifted copies of the filters is a matrix product, and so is the
filters' gradient.
"""

import math

import triton
import triton.language as tl

from lightning_modules.spiking import neurons
from lightning_modules.spiking.gpu.tiles import (
    for_channels,
    locate,
    offsets,
    window,
    window_filter_offsets,
)

SIGMOID_SLOPE = tl.constexpr(neurons.SIGMOID_SLOPE)
PI_SQUARED = tl.constexpr(math.pi**2)
BEFORE = tl.constexpr(int(neurons.Pool.BEFORE_NEURON))
AFTER = tl.constexpr(int(neurons.Pool.AFTER_NEURON))
# Programs add to one of this many copies of each sum, to keep atomic additions apart.
SLOTS = tl.constexpr(64)


@triton.jit
def _leak(membrane, sensitivity, fires, decay, THRESHOLD: tl.constexpr, SUBTRACTS: tl.constexpr):
    """What is left of the membrane in the next step, and its derivative by the decay."""
    if SUBTRACTS:
        left = decay * membrane - tl.where(fires, THRESHOLD, 0.0)
    else:
        membrane = tl.where(fires, 0.0, membrane)
        sensitivity = tl.where(fires, 0.0, sensitivity)
        left = decay * membrane
    return left, membrane + decay * sensitivity


@triton.jit
def _emit(excess, ANALOG: tl.constexpr):
    return tl.maximum(excess, 0.0) if ANALOG else (excess > 0).to(tl.float32)


@triton.jit
def _inverse(positive):
    """In two instructions, where a division takes eight."""
    root = tl.rsqrt(positive)
    return root * root


@triton.jit
def _slope(excess, ANALOG: tl.constexpr, SIGMOID: tl.constexpr):
    if ANALOG:
        slope = (excess > 0).to(tl.float32)
    elif SIGMOID:
        tail = tl.exp(-tl.abs(excess) * SIGMOID_SLOPE)
        slope = tail * SIGMOID_SLOPE * _inverse((1 + tail) * (1 + tail))
    else:
        slope = _inverse(1 + excess * excess * PI_SQUARED)
    return slope


@triton.jit
def _largest(values):
    """The largest of a pool's four, and whether each position has it."""
    best = tl.maximum(tl.maximum(values[0], values[1]), tl.maximum(values[2], values[3]))
    return best, (values[0] == best, values[1] == best, values[2] == best, values[3] == best)


@triton.jit
def _first(leads, values):
    """The value at the first position that leads or, if none does, at the first of all."""
    value = values[0]
    for q in tl.static_range(3, -1, -1):
        value = tl.where(leads[q], values[q], value)
    return value


@triton.jit
def _as_operand(weights, DTYPE: tl.constexpr, PRECISION: tl.constexpr):
    """A TF32 product cuts off a float's last 13 bits, which shrinks every weight. Round instead."""
    if tl.float32 == DTYPE and PRECISION == "tf32":
        bits = (weights.to(tl.int32, bitcast=True) + (1 << 12)) & -(1 << 13)
        weights = bits.to(tl.float32, bitcast=True)
    return weights.to(DTYPE)


@triton.jit(do_not_specialize=["steps", "size"])
def forward(
    source, weight, scale, shift, decay, gain,
    output, excesses, flags, sensitivities, spike_counts,
    steps, size,
    H: tl.constexpr, W: tl.constexpr, C: tl.constexpr, C_IN: tl.constexpr, POOL: tl.constexpr,
    THRESHOLD: tl.constexpr, SUBTRACTS: tl.constexpr, ANALOG: tl.constexpr, SIGMOID: tl.constexpr,
    LEARNS_DECAY: tl.constexpr, PIXELS: tl.constexpr, CHANNELS: tl.constexpr, DEPTH: tl.constexpr,
    PRECISION: tl.constexpr, STAGES: tl.constexpr, TRACED: tl.constexpr,
):  # fmt: skip
    SIDE: tl.constexpr = 1 if POOL == 0 else 2
    NEURONS: tl.constexpr = 4 if POOL == AFTER else 1
    ROWS: tl.constexpr = H // SIDE
    COLUMNS: tl.constexpr = W // SIDE
    pixels = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    valid = (pixels < size)[:, None] & (channels < C)[None, :]
    clip, y, x = locate(pixels, ROWS, COLUMNS)
    out = offsets(clip * steps, y, x, channels, ROWS, COLUMNS, C)
    factor = (for_channels(scale, 1.0, channels, C) * tl.load(gain))[None, :]
    bias = (for_channels(shift, 0.0, channels, C) * tl.load(gain))[None, :]
    keep = tl.load(decay)

    if C_IN > 0:
        at, inside = window(clip * steps, SIDE * y, SIDE * x, pixels < size, H, W, C_IN, DEPTH)
        filters = ()
        for q in tl.static_range(SIDE * SIDE):
            taps, used = window_filter_offsets(q, channels, C, C_IN, DEPTH)
            weights = tl.load(weight + taps, used, 0.0)
            filters += (_as_operand(weights, source.dtype.element_ty, PRECISION),)
    else:
        at = offsets(clip * steps, SIDE * y, SIDE * x, channels, H, W, C)

    zero = tl.zeros((PIXELS, CHANNELS), tl.float32)
    lefts = (zero,) * NEURONS
    derivatives = (zero,) * NEURONS
    spikes = tl.zeros((PIXELS, CHANNELS), tl.int32)
    for step in tl.range(steps, num_stages=STAGES):
        time = tl.cast(step, tl.int64)
        if C_IN > 0:
            patch = tl.load(source + time * (H * W * C_IN) + at, inside, 0.0)
        currents = ()
        for q in tl.static_range(SIDE * SIDE):
            if C_IN > 0:
                current = tl.dot(patch, filters[q], input_precision=PRECISION)
            else:
                current = tl.load(
                    source + time * (H * W * C) + at + (q // 2 * W + q % 2) * C, valid, 0.0
                )
            currents += (current.to(tl.float32) * factor + bias,)

        if POOL == BEFORE:
            largest, leads = _largest(currents)
            currents = (largest,)

        fired = tl.zeros((PIXELS, CHANNELS), tl.int32)
        membranes, fires, next_lefts, next_derivatives = (), (), (), ()
        for q in tl.static_range(NEURONS):
            membranes += (lefts[q] + currents[q],)
            fires += (membranes[q] > THRESHOLD,)
            left, derivative = _leak(
                membranes[q], derivatives[q], fires[q], keep, THRESHOLD, SUBTRACTS
            )
            next_lefts += (left,)
            next_derivatives += (derivative,)
            fired = tl.where(fires[q], fired + (1 << q), fired)
            spikes = tl.where(fires[q], spikes + 1, spikes)

        if POOL == AFTER:
            leads = fires
            if ANALOG:
                _, tops = _largest(membranes)
                leads = [tops[q] & fires[q] for q in (0, 1, 2, 3)]
            excess, sensitivity = _first(leads, membranes) - THRESHOLD, _first(leads, derivatives)
        else:
            excess, sensitivity = membranes[0] - THRESHOLD, derivatives[0]
        won = 16 if POOL == 0 else _first(leads, (16, 32, 64, 128))
        lefts, derivatives = next_lefts, next_derivatives

        here = time * (ROWS * COLUMNS * C) + out
        tl.store(output + here, _emit(excess, ANALOG), valid)
        if TRACED:
            tl.store(excesses + here, excess, valid)
            tl.store(flags + here, (fired + won).to(tl.uint8), valid)
            if LEARNS_DECAY:
                tl.store(sensitivities + here, sensitivity, valid)
    tl.store(spike_counts + offsets(clip, y, x, channels, ROWS, COLUMNS, C), spikes, valid)


@triton.jit(do_not_specialize=["steps", "size"])
def backward(
    gradient, excesses, flags, sensitivities, source, scale, decay, gain,
    source_gradient, weight_gradients, sums,
    steps, size,
    H: tl.constexpr, W: tl.constexpr, C: tl.constexpr, C_IN: tl.constexpr, POOL: tl.constexpr,
    THRESHOLD: tl.constexpr, SUBTRACTS: tl.constexpr, ANALOG: tl.constexpr, SIGMOID: tl.constexpr,
    LEARNS_DECAY: tl.constexpr, PIXELS: tl.constexpr, CHANNELS: tl.constexpr, DEPTH: tl.constexpr,
    PRECISION: tl.constexpr, STAGES: tl.constexpr, WANTS_FACTOR: tl.constexpr,
):  # fmt: skip
    """Fills the currents' gradient or the filters', and ``sums`` for factor, bias and decay."""
    SIDE: tl.constexpr = 1 if POOL == 0 else 2
    NEURONS: tl.constexpr = 4 if POOL == AFTER else 1
    ROWS: tl.constexpr = H // SIDE
    COLUMNS: tl.constexpr = W // SIDE
    pixels = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    valid = (pixels < size)[:, None] & (channels < C)[None, :]
    clip, y, x = locate(pixels, ROWS, COLUMNS)
    out = offsets(clip * steps, y, x, channels, ROWS, COLUMNS, C)
    factor = (for_channels(scale, 1.0, channels, C) * tl.load(gain))[None, :]
    keep = tl.load(decay)

    if C_IN > 0:
        at, inside = window(clip * steps, SIDE * y, SIDE * x, pixels < size, H, W, C_IN, DEPTH)
        by_filters = (tl.zeros((DEPTH, CHANNELS), tl.float32),) * (SIDE * SIDE)
    else:
        at = offsets(clip * steps, SIDE * y, SIDE * x, channels, H, W, C)

    zero = tl.zeros((PIXELS, CHANNELS), tl.float32)
    carries = (zero,) * NEURONS
    by_factor, by_bias, by_decay = zero, zero, zero
    for step in tl.range(steps, num_stages=STAGES):
        time = tl.cast(steps - 1 - step, tl.int64)
        here = time * (ROWS * COLUMNS * C) + out
        bits = tl.load(flags + here, valid, 0).to(tl.int32)
        excess = tl.load(excesses + here, valid, 0.0).to(tl.float32)
        direct = tl.load(gradient + here, valid, 0.0).to(tl.float32) * _slope(
            excess, ANALOG, SIGMOID
        )
        if LEARNS_DECAY:
            by_decay += direct * tl.load(sensitivities + here, valid, 0.0).to(tl.float32)

        next_carries = ()
        for q in tl.static_range(NEURONS):
            later = carries[q] if SUBTRACTS else tl.where(bits & (1 << q) != 0, 0.0, carries[q])
            own = tl.where(bits & (16 << q) != 0, direct, 0.0) if POOL == AFTER else direct
            next_carries += (own + keep * later,)
            by_bias += next_carries[q]
        carries = next_carries

        if C_IN > 0:
            patch = tl.trans(tl.load(source + time * (H * W * C_IN) + at, inside, 0.0))
            next_filters = ()
        for q in tl.static_range(SIDE * SIDE):
            share = (
                carries[q] if POOL == AFTER else tl.where(bits & (16 << q) != 0, carries[0], 0.0)
            )
            if C_IN > 0:
                next_filters += (
                    tl.dot(patch, share.to(patch.dtype), by_filters[q], input_precision=PRECISION),
                )
            else:
                position = time * (H * W * C) + at + (q // 2 * W + q % 2) * C
                tl.store(source_gradient + position, share * factor, valid)
                if WANTS_FACTOR:
                    by_factor += share * tl.load(source + position, valid, 0.0).to(tl.float32)
        if C_IN > 0:
            by_filters = next_filters

    slot = tl.program_id(0) % SLOTS
    totals = (by_factor, by_bias, by_decay)
    for index in tl.static_range(3):
        tl.atomic_add(
            sums + (slot * 3 + index) * C + channels,
            tl.sum(totals[index], 0),
            channels < C,
            sem="relaxed",
        )
    if C_IN > 0:
        for q in tl.static_range(SIDE * SIDE):
            taps, used = window_filter_offsets(q, channels, C, C_IN, DEPTH)
            tl.atomic_add(
                weight_gradients + slot * (C * C_IN * 9) + taps, by_filters[q], used, sem="relaxed"
            )
