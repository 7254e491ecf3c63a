"""Where a program's pixels lie in ``[B, T, H, W, C]`` memory.

A program takes a tile of output pixels, of any clips, through all time steps. Offsets are 64-bit:
they pass 2^31 at EV-CASIA-B's size.
"""

import triton
import triton.language as tl


@triton.jit
def locate(pixels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The clip, row and column of each output pixel."""
    return (pixels // (ROWS * COLUMNS)).to(tl.int64), pixels // COLUMNS % ROWS, pixels % COLUMNS


@triton.jit
def offsets(frame, y, x, channels, H: tl.constexpr, W: tl.constexpr, C: tl.constexpr):
    """``[pixels, channels]`` offsets."""
    return (((frame * H + y) * W + x) * C)[:, None] + channels[None, :]


@triton.jit
def window(
    frame,
    top,
    left,
    valid,
    H: tl.constexpr,
    W: tl.constexpr,
    C_IN: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """Offsets and mask of the 4x4 inputs under a pool, ordered (row, column, channel)."""
    k = tl.arange(0, DEPTH)[None, :]
    y = top[:, None] + k // (4 * C_IN) - 1
    x = left[:, None] + k // C_IN % 4 - 1
    inside = valid[:, None] & (k < 16 * C_IN) & (y >= 0) & (y < H) & (x >= 0) & (x < W)
    return ((frame[:, None] * H + y) * W + x) * C_IN + k % C_IN, inside


@triton.jit
def window_filter_offsets(
    q: tl.constexpr, channels, C: tl.constexpr, C_IN: tl.constexpr, DEPTH: tl.constexpr
):
    """Offsets and mask that lay ``[C, C_IN, 3, 3]`` filters over the window, at pool position q."""
    k = tl.arange(0, DEPTH)[:, None]
    y = k // (4 * C_IN) - q // 2
    x = k // C_IN % 4 - q % 2
    inside = (y >= 0) & (y < 3) & (x >= 0) & (x < 3) & (channels[None, :] < C)
    return ((channels[None, :] * C_IN + k % C_IN) * 3 + y) * 3 + x, inside


@triton.jit
def for_channels(values, default, channels, C: tl.constexpr):
    """Each channel's value, or the default if the block has no such values."""
    if values is None:
        loaded = tl.full(channels.shape, default, tl.float32)
    else:
        loaded = tl.load(values + channels, channels < C, 0.0).to(tl.float32)
    return loaded
