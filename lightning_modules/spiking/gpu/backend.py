"""Tensors in and out of the Triton kernels. Images are contiguous ``[B, T, H, W, C]``."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton import cdiv, knobs, next_power_of_2

from datamodules.compiler_cache import ensure_cache
from datamodules.errors import InputError
from lightning_modules.spiking import dense
from lightning_modules.spiking.gpu import firing, moments, norm, toolchain
from lightning_modules.spiking.layer import Firing, Trace
from lightning_modules.spiking.neurons import Neuron, Pool
from lightning_modules.spiking.norm import BatchNorm

MIN_DOT_SIDE = 16
MAX_TILE_CHANNELS = 64
TILES_PER_SUM = 32

ensure_cache("TRITON_CACHE_DIR", Path(knobs.cache.dir))


class Drive(NamedTuple):
    """What turns a source into the neurons' input, and their constants. See `norm`."""

    weight: Tensor | None
    scale: Tensor | None
    shift: Tensor | None
    decay: Tensor
    gain: Tensor


class ChannelGradients(NamedTuple):
    """Rows of one ``[6, C]`` tensor, in pairs. The norm's are filled only if there is one."""

    parameters: Tensor  # of the bias, and of the norm's weight
    neuron: Tensor  # each channel's share of the decay's, and of the gain's
    moments: Tensor  # a scale and a shift: each current's gradient through the batch's statistics


def patch_gram(frames: Tensor) -> Tensor:
    """The Gram matrix of all 3x3 patches, ordered (channel, row, column), then a 1 and zeros."""
    _, _, height, width, channels = frames.shape
    size, pixels, side = frames.shape[:-1].numel(), 128, moments.GRAM_SIDE.value
    parts = frames.new_empty(cdiv(size, pixels * TILES_PER_SUM), side, side, dtype=torch.float32)
    _launch(
        moments.patch_gram,
        (len(parts),),
        frames,
        parts,
        size,
        H=height,
        W=width,
        C_IN=channels,
        PIXELS=pixels,
        TILES=TILES_PER_SUM,
        PRECISION=_precision(),
    )
    return parts.sum(0, dtype=torch.float64)


def filter_moments(gram: Tensor, weight: Tensor, batches_seen: Tensor) -> tuple[Tensor, Tensor]:
    """A convolution's `channel_moments`, and each of its filters times the Gram matrix."""
    channels, taps, width = len(weight), weight.shape[1:].numel(), norm.CHANNELS.value
    parts, projections = gram.new_empty(1, 3, channels), gram.new_empty(channels, taps)
    _launch(
        moments.filter_moments,
        (cdiv(channels, width),),
        gram,
        weight,
        parts,
        projections,
        batches_seen,
        C=channels,
        CHANNELS=width,
        TAPS=taps,
    )
    return parts, projections


def channel_moments(currents: Tensor, batches_seen: Tensor) -> Tensor:
    """``[parts, 3, C]``: sums, sums of squares, and counts. It adds one to ``batches_seen``."""
    size, tile = currents.shape[:-1].numel(), _tile(currents.size(-1), 2048)
    grid = _grid(cdiv(size, TILES_PER_SUM), tile)
    parts = currents.new_empty(grid[0], 3, currents.size(-1), dtype=torch.float32)
    _launch(
        moments.channel_moments,
        grid,
        currents,
        parts,
        batches_seen,
        size,
        **tile,
        TILES=TILES_PER_SUM,
    )
    return parts


def normalize(layer: BatchNorm, parts: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The scale, the shift and the statistics, for a batch with these moments or a test batch."""
    channels = len(layer.weight)
    scale, shift = (layer.weight.new_empty(channels, dtype=torch.float32) for _ in range(2))
    statistics = scale.new_empty(3, channels, dtype=torch.float64)
    _launch(
        norm.normalize,
        (cdiv(channels, norm.CHANNELS.value),),
        layer.weight,
        layer.bias,
        layer.running_mean,
        layer.running_var,
        layer.batches_seen,
        parts,
        scale,
        shift,
        statistics,
        0 if parts is None else len(parts),
        C=channels,
    )
    return scale, shift, statistics


def add_affine(target: Tensor, currents: Tensor, scale: Tensor, shift: Tensor) -> None:
    """``target += currents * scale + shift``."""
    size, tile = currents.shape[:-1].numel(), _tile(currents.size(-1), 2048)
    _launch(moments.add_affine, _grid(size, tile), target, currents, scale, shift, size, **tile)


def forward(
    source: Tensor, drive: Drive, neuron: Neuron, pool: Pool, traced: bool
) -> tuple[Firing, Trace]:
    """Fire on the source or, with a weight, on its convolution."""
    clips, steps, height, width, _ = source.shape
    channels = source.size(-1) if drive.weight is None else len(drive.weight)
    shape = (clips, steps, height // pool.side, width // pool.side, channels)
    output = source.new_empty(shape)
    trace = Trace(
        excess=source.new_empty(shape if traced else 0),
        flags=source.new_empty(shape if traced else 0, dtype=torch.uint8),
        sensitivity=source.new_empty(shape if traced and neuron.learns_decay else 0),
    )
    spike_counts = source.new_empty(clips, shape[2] * shape[3], channels, dtype=torch.int32)
    size = spike_counts.shape[:2].numel()
    constants = _constants(source.shape, drive.weight, channels, neuron, pool)
    _launch(
        firing.forward,
        _grid(size, constants),
        source,
        *drive,
        output,
        *trace,
        spike_counts,
        steps,
        size,
        **constants,
        TRACED=traced,
    )
    return Firing(output, spike_counts.sum(1)), trace


def backward(
    gradient: Tensor,
    trace: Trace,
    source: Tensor | None,
    shape: torch.Size,
    drive: Drive,
    neuron: Neuron,
    pool: Pool,
) -> tuple[Tensor, Tensor]:
    """Carry the output's gradient back through time, to a source of this shape.

    It gives the currents' gradient or else the weight's, and the sums for `channel_gradients`.
    Currents come only if the factor wants a gradient.
    """
    clips, steps, rows, columns, channels = gradient.shape
    slots, size = firing.SLOTS.value, clips * rows * columns
    constants = _constants(shape, drive.weight, channels, neuron, pool)
    taps = 0 if drive.weight is None else drive.weight.shape[1:].numel()
    zeros = drive.gain.new_zeros(3 + taps, slots, channels)  # in one launch
    sums = zeros[:3].view(slots, 3, channels)
    if drive.weight is not None:
        found = zeros[3:].view(slots, *drive.weight.shape)
    elif shape[2] % pool.side or shape[3] % pool.side:  # the pool drops an edge
        found = gradient.new_zeros(shape)
    else:
        found = gradient.new_empty(shape)
    _launch(
        firing.backward,
        _grid(size, constants),
        gradient,
        *trace,
        source,
        drive.scale,
        drive.decay,
        drive.gain,
        *((found, None) if drive.weight is None else (None, found)),
        sums,
        steps,
        size,
        **constants,
        WANTS_FACTOR=drive.weight is None and source is not None,
    )
    return found if drive.weight is None else found.sum(0), sums


def channel_gradients(
    sums: Tensor, drive: Drive, statistics: Tensor | None, by_weight: Tensor | None
) -> ChannelGradients:
    """It also multiplies ``by_weight`` by the factor, in place."""
    channels = sums.size(-1)
    rows = sums.new_empty(6, channels)
    _launch(
        norm.channel_gradients,
        (cdiv(channels, norm.CHANNELS.value),),
        sums,
        drive.weight,
        drive.scale,
        drive.shift,
        drive.gain,
        statistics,
        by_weight,
        rows,
        C=channels,
        TAPS=0 if drive.weight is None else drive.weight.shape[1:].numel(),
    )
    return ChannelGradients(*rows.split(2))


def _constants(
    shape: torch.Size, weight: Tensor | None, channels: int, neuron: Neuron, pool: Pool
) -> dict[str, Any]:
    """What a kernel is compiled for. T and the batch size are not among them."""
    in_channels = 0 if weight is None else weight.size(1)
    tile = _tile(channels, 1024 if in_channels else 512)
    return tile | {
        "H": shape[2],
        "W": shape[3],
        "C_IN": in_channels,
        "POOL": int(pool),
        "THRESHOLD": float(neuron.threshold),
        "SUBTRACTS": neuron.subtracts,
        "ANALOG": neuron.analog,
        "SIGMOID": neuron.surrogate == "sigmoid",
        "LEARNS_DECAY": neuron.learns_decay,
        "DEPTH": max(MIN_DOT_SIDE, next_power_of_2(16 * in_channels)),
        "PRECISION": _precision(),
        "STAGES": 3,
    }


def _tile(channels: int, elements: int) -> dict[str, Any]:
    width = min(max(MIN_DOT_SIDE, next_power_of_2(channels)), MAX_TILE_CHANNELS)
    return {"C": channels, "CHANNELS": width, "PIXELS": elements // width}


def _grid(pixels: int, tile: dict[str, Any]) -> tuple[int, int]:
    return cdiv(pixels, tile["PIXELS"]), cdiv(tile["C"], tile["CHANNELS"])


def _precision() -> str:
    """Round float32 products as cuDNN does in the other convolutions."""
    return "tf32" if dense.allows_tf32() else "ieee"


def _launch(
    kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **constants: Any
) -> None:
    with torch.cuda.device_of(first):
        try:
            kernel[grid](first, *arguments, **constants)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton compiles at a launch, and fails in many types
            raise InputError(toolchain.explain(error)) from error
