"""`fused.Kernels` on CUDA: launches the Triton kernels, in autocast's type if there is one."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from triton import cdiv, knobs, next_power_of_2

from datamodules.compiler_cache import ensure_cache
from datamodules.errors import InputError
from lightning_modules.spiking import dense
from lightning_modules.spiking.fused import MAX_GRAM_CHANNELS
from lightning_modules.spiking.gpu import firing, moments, toolchain
from lightning_modules.spiking.layer import Firing, Gradients, Trace
from lightning_modules.spiking.neurons import Neuron, Pool

MIN_DOT_SIDE = 16
MAX_TILE_CHANNELS = 64
TILES_PER_SUM = 32

ensure_cache("TRITON_CACHE_DIR", Path(knobs.cache.dir))


def compute_dtype(device: torch.device) -> torch.dtype:
    autocasts = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if autocasts else torch.float32


def pack(inputs: Tensor) -> Tensor | None:
    return inputs if inputs.size(-1) <= MAX_GRAM_CHANNELS and not inputs.requires_grad else None


def patch_gram(packed: Tensor) -> Tensor:
    _, _, height, width, channels = packed.shape
    size, pixels, side = packed.shape[:-1].numel(), 128, moments.GRAM_SIDE.value
    parts = packed.new_empty(cdiv(size, pixels * TILES_PER_SUM), side, side, dtype=torch.float32)
    _launch(
        moments.patch_gram,
        (len(parts),),
        packed,
        parts,
        size,
        H=height,
        W=width,
        C_IN=channels,
        PIXELS=pixels,
        TILES=TILES_PER_SUM,
        PRECISION=_precision(),
    )
    return parts.sum(0, dtype=torch.float64)[: 9 * channels + 1, : 9 * channels + 1]


def convolve(inputs: Tensor, packed: Tensor | None, weight: Tensor) -> Tensor:
    return dense.convolve(inputs, weight)


def channel_moments(currents: Tensor) -> tuple[Tensor, Tensor]:
    size, tile = currents.shape[:-1].numel(), _tile(currents.size(-1), 2048)
    grid = _grid(cdiv(size, TILES_PER_SUM), tile)
    parts = currents.new_empty(grid[0], 2, currents.size(-1), dtype=torch.float32)
    _launch(moments.channel_moments, grid, currents, parts, size, **tile, TILES=TILES_PER_SUM)
    return parts[:, 0].sum(0, dtype=torch.float64), parts[:, 1].sum(0, dtype=torch.float64)


def add_affine(target: Tensor, currents: Tensor, scale: Tensor, shift: Tensor) -> None:
    size, tile = currents.shape[:-1].numel(), _tile(currents.size(-1), 2048)
    _launch(
        moments.add_affine,
        _grid(size, tile),
        target,
        currents,
        scale.contiguous(),
        shift.contiguous(),
        size,
        **tile,
    )


def forward(
    source: Tensor,
    weight: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    decay: Tensor,
    neuron: Neuron,
    pool: Pool,
    traced: bool,
) -> tuple[Firing, Trace]:
    clips, steps, height, width, _ = source.shape
    shape = (clips, steps, height // pool.side, width // pool.side, len(shift))
    output = source.new_empty(shape)
    trace = Trace(
        excess=source.new_empty(shape if traced else 0),
        flags=source.new_empty(shape if traced else 0, dtype=torch.uint8),
        sensitivity=source.new_empty(shape if traced and neuron.learns_decay else 0),
    )
    spike_counts = source.new_empty(clips, shape[2] * shape[3], len(shift), dtype=torch.int32)
    size, constants = (
        spike_counts.shape[:2].numel(),
        _constants(source.shape, weight, len(shift), neuron, pool),
    )
    filters = None if weight is None else weight.contiguous()
    _launch(
        firing.forward,
        _grid(size, constants),
        source,
        filters,
        scale,
        shift,
        decay,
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
    weight: Tensor | None,
    scale: Tensor,
    decay: Tensor,
    neuron: Neuron,
    pool: Pool,
    wants_inputs: bool,
) -> Gradients:
    clips, steps, rows, columns, channels = gradient.shape
    slots, size = firing.SLOTS.value, clips * rows * columns
    by_source = by_weight = None
    if weight is None:
        has_dropped_edge = shape[2] % pool.side or shape[3] % pool.side
        by_source = gradient.new_zeros(shape) if has_dropped_edge else gradient.new_empty(shape)
    else:
        by_weight = weight.new_zeros(slots, *weight.shape)
    sums = scale.new_zeros(slots, 3, channels)
    constants = _constants(shape, weight, channels, neuron, pool)
    _launch(
        firing.backward,
        _grid(size, constants),
        gradient,
        *trace,
        source,
        scale,
        decay,
        by_source,
        by_weight,
        sums,
        steps,
        size,
        **constants,
        WANTS_SCALE=weight is None and source is not None,
    )
    by_scale, by_shift, decays = sums.sum(0)
    return Gradients(
        by_source,
        None if by_weight is None else by_weight.sum(0),
        by_scale,
        by_shift,
        decays.sum() if neuron.learns_decay else None,
    )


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
