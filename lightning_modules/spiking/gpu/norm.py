"""The arithmetic on each channel's few numbers, as one small kernel each way, in float64.

The neurons take ``currents * factor + bias``, where the factor is ``scale * gain`` and the bias is
``shift * gain``. A norm gives the scale and the shift. Without one, the shift is the block's bias.
"""

import triton
import triton.language as tl

from lightning_modules.spiking import norm
from lightning_modules.spiking.gpu.firing import SLOTS
from lightning_modules.spiking.gpu.moments import GRAM_SIDE
from lightning_modules.spiking.gpu.tiles import for_channels

EPSILON = tl.constexpr(norm.EPSILON)
MOMENTUM = tl.constexpr(norm.MOMENTUM)
CHANNELS = tl.constexpr(16)
ROWS = tl.constexpr(128)


@triton.jit
def _total(parts, rows, index: tl.constexpr, channels, C: tl.constexpr):
    """``parts[:, index].sum(0)``, of ``[rows, 3, C]``."""
    total = tl.zeros((ROWS, CHANNELS), tl.float64)
    for first in range(0, rows, ROWS):
        row = first + tl.arange(0, ROWS)[:, None]
        valid = (row < rows) & (channels < C)[None, :]
        at = (row * 3 + index) * C + channels[None, :]
        total += tl.load(parts + at, valid, 0.0).to(tl.float64)
    return tl.sum(total, 0)


@triton.jit(do_not_specialize=["rows"])
def normalize(
    norm_weight, norm_bias, running_mean, running_var, batches_seen, parts,
    scale, shift, statistics,
    rows,
    C: tl.constexpr,
):  # fmt: skip
    """`BatchNorm.affine`, from ``parts`` of the sums, squares and counts, or else for a test batch.

    ``statistics`` keeps the mean, one over the deviation, and the count for the backward pass.
    """
    channels = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    valid = channels < C
    mean = tl.load(running_mean + channels, valid, 0.0).to(tl.float64)
    variance = tl.load(running_var + channels, valid, 1.0).to(tl.float64)
    count = tl.full((CHANNELS,), 1, tl.float64)
    if parts is not None:
        old_mean, old_variance = mean, variance
        count = tl.maximum(_total(parts, rows, 2, channels, C), count)
        mean = _total(parts, rows, 0, channels, C) / count
        variance = _total(parts, rows, 1, channels, C) / count - mean * mean
        variance = tl.where(variance < 0, 0.0, variance)
        unbiased = variance * count / tl.where(count > 1, count - 1, count)
        momentum = tl.maximum(1 / tl.load(batches_seen).to(tl.float32), MOMENTUM).to(tl.float64)
        tl.store(running_mean + channels, old_mean + momentum * (mean - old_mean), valid)
        tl.store(running_var + channels, old_variance + momentum * (unbiased - old_variance), valid)

    inverse = 1 / tl.sqrt(variance + EPSILON)
    slope = for_channels(norm_weight, 1.0, channels, C) * inverse
    tl.store(scale + channels, slope, valid)
    tl.store(shift + channels, for_channels(norm_bias, 0.0, channels, C) - mean * slope, valid)
    tl.store(statistics + channels, mean, valid)
    tl.store(statistics + C + channels, inverse, valid)
    tl.store(statistics + 2 * C + channels, count, valid)


@triton.jit
def channel_gradients(
    sums, weight, scale, shift, gain, statistics,
    weight_gradient, gradients,
    C: tl.constexpr, TAPS: tl.constexpr,
):  # fmt: skip
    """From the sums of `firing.backward` to the rows of ``ChannelGradients``.

    A ``weight_gradient`` comes without the factor, and is multiplied by it in place.
    """
    channels = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    valid = channels < C
    slope, offset = for_channels(scale, 1.0, channels, C), for_channels(shift, 0.0, channels, C)
    if weight is None:
        by_factor = _total(sums, SLOTS, 0, channels, C)
    else:
        tap = tl.arange(0, GRAM_SIDE)[None, :]
        at, used = channels[:, None] * TAPS + tap, valid[:, None] & (tap < TAPS)
        by_filters = tl.load(weight_gradient + at, used, 0.0)
        by_factor = tl.sum(by_filters.to(tl.float64) * tl.load(weight + at, used, 0.0), 1)
        tl.store(weight_gradient + at, by_filters * (slope * tl.load(gain))[:, None], used)
    by_bias = _total(sums, SLOTS, 1, channels, C)
    by_shift = by_bias * tl.load(gain)

    row = gradients + channels
    tl.store(row, by_shift, valid)
    tl.store(row + 2 * C, _total(sums, SLOTS, 2, channels, C), valid)
    tl.store(row + 3 * C, by_factor * slope + by_bias * offset, valid)
    if statistics is not None:
        mean = tl.load(statistics + channels, valid, 0.0)
        inverse = tl.load(statistics + C + channels, valid, 0.0)
        count = tl.load(statistics + 2 * C + channels, valid, 1.0)
        by_norm_weight = (by_factor * tl.load(gain) - mean * by_shift) * inverse
        through_variance = -by_norm_weight * slope * inverse / count
        tl.store(row + C, by_norm_weight, valid)
        tl.store(row + 4 * C, through_variance, valid)
        tl.store(row + 5 * C, -by_shift * slope / count - mean * through_variance, valid)
