"""Batch norm's passes over the data. Each program's partial sums are added up in float64 later."""

import triton
import triton.language as tl

from lightning_modules.spiking.gpu.tiles import locate

GRAM_SIDE = tl.constexpr(32)


@triton.jit(do_not_specialize=["size"])
def patch_gram(
    source,
    parts,
    size,
    H: tl.constexpr,
    W: tl.constexpr,
    C_IN: tl.constexpr,
    PIXELS: tl.constexpr,
    TILES: tl.constexpr,
    PRECISION: tl.constexpr,
):
    k = tl.arange(0, GRAM_SIDE)[None, :]
    gram = tl.zeros((GRAM_SIDE, GRAM_SIDE), tl.float32)
    for tile in range(TILES):
        pixels = (tl.program_id(0).to(tl.int64) * TILES + tile) * PIXELS + tl.arange(0, PIXELS)
        frame, row, column = locate(pixels, H, W)
        y, x = row[:, None] + k // 3 % 3 - 1, column[:, None] + k % 3 - 1
        valid = (pixels < size)[:, None]
        inside = valid & (k < 9 * C_IN) & (y >= 0) & (y < H) & (x >= 0) & (x < W)
        patches = tl.load(source + ((frame[:, None] * H + y) * W + x) * C_IN + k // 9, inside, 0.0)
        patches = tl.where(valid & (k == 9 * C_IN), 1.0, patches).to(source.dtype.element_ty)
        gram = tl.dot(tl.trans(patches), patches, gram, input_precision=PRECISION)
    tl.store(
        parts + (tl.program_id(0) * GRAM_SIDE + tl.arange(0, GRAM_SIDE)[:, None]) * GRAM_SIDE + k,
        gram,
    )


@triton.jit(do_not_specialize=["size"])
def channel_moments(
    currents,
    parts,
    batches_seen,
    size,
    C: tl.constexpr,
    PIXELS: tl.constexpr,
    CHANNELS: tl.constexpr,
    TILES: tl.constexpr,
):
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    sums = tl.zeros((PIXELS, CHANNELS), tl.float32)
    squares = tl.zeros((PIXELS, CHANNELS), tl.float32)
    for tile in range(TILES):
        pixels = (tl.program_id(0).to(tl.int64) * TILES + tile) * PIXELS + tl.arange(0, PIXELS)
        valid = (pixels < size)[:, None] & (channels < C)[None, :]
        values = tl.load(currents + pixels[:, None] * C + channels[None, :], valid, 0.0).to(
            tl.float32
        )
        sums += values
        squares += values * values
    count = tl.minimum(size - tl.program_id(0).to(tl.int64) * (TILES * PIXELS), TILES * PIXELS)
    row = parts + tl.program_id(0) * 3 * C + channels
    tl.store(row, tl.sum(sums, 0), channels < C)
    tl.store(row + C, tl.sum(squares, 0), channels < C)
    tl.store(row + 2 * C, count.to(tl.float32), channels < C)
    _count_batch(batches_seen)


@triton.jit
def filter_moments(
    gram, weight, parts, projections, batches_seen,
    C: tl.constexpr, CHANNELS: tl.constexpr, TAPS: tl.constexpr,
):  # fmt: skip
    """`channel_moments` of a convolution that is never stored, from its patches' Gram matrix.

    ``projections`` is each filter times that matrix, which the moments' gradient needs.
    """
    channels = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    valid, tap = channels < C, tl.arange(0, GRAM_SIDE)[None, :]
    products = tl.zeros((CHANNELS, GRAM_SIDE), tl.float64)
    for row in range(TAPS):
        weights = tl.load(weight + channels * TAPS + row, valid, 0.0).to(tl.float64)
        products += weights[:, None] * tl.load(gram + row * GRAM_SIDE + tap)
    at, used = channels[:, None] * TAPS + tap, valid[:, None] & (tap < TAPS)
    tl.store(projections + at, products, used)
    tl.store(parts + channels, tl.sum(tl.where(tap == TAPS, products, 0.0), 1), valid)
    tl.store(parts + C + channels, tl.sum(products * tl.load(weight + at, used, 0.0), 1), valid)
    tl.store(parts + 2 * C + channels, tl.load(gram + TAPS * GRAM_SIDE + TAPS), valid)
    _count_batch(batches_seen)


@triton.jit
def _count_batch(batches_seen):
    """Here, and not in the kernel that reads the count, whose programs would race."""
    if tl.program_id(0) + tl.program_id(1) == 0:
        tl.store(batches_seen, tl.load(batches_seen) + 1)


@triton.jit(do_not_specialize=["size"])
def add_affine(
    target,
    currents,
    scale,
    shift,
    size,
    C: tl.constexpr,
    PIXELS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    pixels = tl.program_id(0).to(tl.int64) * PIXELS + tl.arange(0, PIXELS)
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    valid = (pixels < size)[:, None] & (channels < C)[None, :]
    at = pixels[:, None] * C + channels[None, :]
    term = (
        tl.load(currents + at, valid, 0.0).to(tl.float32)
        * tl.load(scale + channels, channels < C, 0.0)[None, :]
    )
    term += tl.load(shift + channels, channels < C, 0.0)[None, :]
    tl.store(target + at, tl.load(target + at, valid, 0.0).to(tl.float32) + term, valid)
