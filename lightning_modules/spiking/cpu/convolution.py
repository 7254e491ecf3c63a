"""A 3x3 convolution of sparse ``[B, T, H, W, C]`` inputs, and its gradients, as tensors."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.spiking import dense
from lightning_modules.spiking.cpu import memory, sparse, weight_gradient, winograd
from lightning_modules.spiking.cpu.arrays import (
    NO_FLAGS,
    as_array,
    as_clips,
    as_images,
    empty_images,
    padded,
    strips,
    workers,
)
from lightning_modules.spiking.cpu.lanes import LANES, Array
from lightning_modules.spiking.cpu.sparse import Nonzeros
from lightning_modules.spiking.cpu.spread import CurrentGradient
from lightning_modules.spiking.layer import MAX_GRAM_CHANNELS

# Past this share of non-zero inputs, oneDNN's dense convolution is faster.
MAX_DENSITY = 0.6


class Packed(NamedTuple):
    nonzeros: Nonzeros
    shape: torch.Size

    @property
    def is_narrow(self) -> bool:
        """With so few channels, the convolution's output costs more to store than to compute."""
        return self.shape[-1] <= MAX_GRAM_CHANNELS


def pack(inputs: Tensor) -> Packed | None:
    """The non-zero inputs; None if there are too many for that to pay."""
    width, channels = inputs.shape[-2:]
    rows = as_array(inputs).reshape(-1, width * channels)
    starts = np.zeros(len(rows) + 1, np.int64)
    marks = memory.empty((len(rows), -(-rows.shape[1] // sparse.WORD)), np.int64)
    are_ones = not sparse.mark_nonzeros(rows, marks, starts[1:])
    count = int(starts.cumsum(out=starts)[-1])
    if count > MAX_DENSITY * rows.size and channels > MAX_GRAM_CHANNELS:
        return None
    indices = memory.empty((2, count), np.uint16)
    nonzeros = Nonzeros(starts, indices[0], indices[1], memory.empty((count,)))
    places = np.indices((width, channels), np.uint16).reshape(2, -1)
    sparse.list_nonzeros(rows, marks, places, are_ones, nonzeros)
    return Packed(nonzeros, inputs.shape)


def patch_gram(packed: Packed) -> Tensor:
    """The float64 Gram matrix of all 3x3 patches, ordered (channel, row, column), then a 1."""
    _, _, height, width, channels = packed.shape
    size = 9 * channels
    identity = np.eye(size + 1, size, dtype=np.float32).reshape(size + 1, channels, 3, 3)
    selectors = as_taps(torch.from_numpy(identity))
    blank = np.zeros((1, width + 2, selectors.shape[-1]), np.float32)
    blank[..., size] = 1
    parts = np.zeros((workers(), *selectors.shape))
    sparse.patch_gram(packed.nonzeros, selectors, height, parts, blank)

    gram = np.empty((size + 1, size + 1))
    gram[:, :size] = as_weight(parts, size + 1).flatten(1)
    gram[:size, size], gram[size, size] = gram[size, :size], packed.shape[:-1].numel()
    return torch.from_numpy(gram)


def convolve(inputs: Tensor, packed: Packed | None, weight: Tensor) -> Tensor:
    if packed is None:
        return dense.convolve(inputs, weight)
    return _SparseConvolution.apply(inputs, weight, packed)


class _SparseConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, packed: Packed) -> Tensor:
        ctx.packed = packed
        ctx.save_for_backward(weight)
        out = empty_images(packed.shape, len(weight))
        sparse.convolve(packed.nonzeros, as_taps(weight), out, strips(1, *out.shape[2:]))
        return as_clips(out, len(inputs))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (weight,) = ctx.saved_tensors
        by_currents = CurrentGradient(as_images(gradient), NO_FLAGS)
        return *gradients(by_currents, weight, ctx.packed, ctx.needs_input_grad[0]), None


def gradients(
    by_currents: CurrentGradient, weight: Tensor, packed: Packed, wants_inputs: bool
) -> tuple[Tensor | None, Tensor]:
    """Those of the inputs and of the weight."""
    by_inputs = _input_gradient(by_currents, weight, packed.shape) if wants_inputs else None
    return by_inputs, _weight_gradient(by_currents, weight, packed)


def _input_gradient(by_currents: CurrentGradient, weight: Tensor, shape: torch.Size) -> Tensor:
    channels, in_channels = weight.shape[:2]
    filters = memory.zeros(36, padded(channels), padded(in_channels))
    winograd.transform_filters(as_array(weight), filters)
    scratch = winograd.Scratch(
        _planes(channels, shape[3] + 5, 6),
        _planes(channels, winograd.TILES, winograd.POINTS),
        _planes(in_channels, winograd.TILES, winograd.POINTS),
    )
    out = empty_images(shape, in_channels)
    winograd.input_gradient(by_currents, filters, out, scratch)
    return as_clips(out, shape[0])


def _weight_gradient(by_currents: CurrentGradient, weight: Tensor, packed: Packed) -> Tensor:
    _, _, height, width, in_channels = packed.shape
    rows, taps = weight_gradient.band_rows(height, width), zero_taps(weight)
    lists = workers(), in_channels, rows * width + 1
    scratch = weight_gradient.Scratch(
        _planes(len(weight), rows + 4, width + 2),
        memory.empty(lists, np.int32),
        memory.empty(lists),
        memory.empty((workers(), padded(in_channels)), np.uint32),
    )
    weight_gradient.add_to_taps(packed.nonzeros, by_currents, height, taps, scratch)
    return as_weight(taps, len(weight))


def _planes(channels: int, *shape: int) -> Array:
    return memory.zeros(workers(), padded(channels) // LANES, *shape, LANES)


def as_taps(weight: Tensor) -> Array:
    taps = memory.zeros(weight.size(1), 3, 3, padded(len(weight)))
    sparse.fill_taps(as_array(weight), taps)
    return taps


def zero_taps(weight: Tensor) -> Array:
    """One set for each worker."""
    return memory.zeros(workers(), weight.size(1), 3, 3, padded(len(weight)))


def as_weight(tap_parts: Array, channels: int) -> Tensor:
    """The workers' taps, summed and laid out as PyTorch's filters."""
    weight = np.empty((channels, tap_parts.shape[1], 3, 3), tap_parts.dtype)
    sparse.fill_weight(tap_parts.sum(0), weight)
    return torch.from_numpy(weight)
