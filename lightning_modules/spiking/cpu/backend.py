"""Tensors in and out of the Numba kernels, in float32. Images are ``[B, T, H, W, C]``."""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.spiking import dense
from lightning_modules.spiking.cpu import firing, memory, moments, sparse, winograd
from lightning_modules.spiking.cpu.lanes import LANES, Array
from lightning_modules.spiking.cpu.sparse import Nonzeros
from lightning_modules.spiking.layer import Firing, Trace
from lightning_modules.spiking.neurons import Neuron, Pool

# Past this share of non-zero inputs, oneDNN's dense convolution is faster.
MAX_DENSITY = 0.3
# With so few input channels the dense output costs more to store than to compute.
ALWAYS_SPARSE_CHANNELS = 3

_NO_IMAGES = np.empty((0, 0, 0, 0), np.float32)
_NO_INDICES = np.empty(0, np.uint16)
_NO_NONZEROS = Nonzeros(np.zeros(1, np.int64), _NO_INDICES, _NO_INDICES, np.empty(0, np.float32))
_TRANSFORM = np.array(winograd.FILTER_TRANSFORM, np.float32)
_FILTER_TRANSFORM = torch.from_numpy(
    np.einsum("ay,bx->abxy", _TRANSFORM, _TRANSFORM).reshape(36, 9)
)


class Packed(NamedTuple):
    nonzeros: Nonzeros
    shape: torch.Size


class Gradients(NamedTuple):
    """In the order of the forward pass's arguments."""

    inputs: Tensor | None
    weight: Tensor | None
    scale: Tensor | None
    shift: Tensor
    decay: Tensor | None


def pack(inputs: Tensor) -> Packed | None:
    """The non-zero inputs; None if there are too many for that to pay."""
    channels = inputs.size(-1)
    rows = inputs.detach().numpy().reshape(-1, inputs.size(-2) * channels)
    starts = np.zeros(len(rows) + 1, np.int64)
    sparse.count_nonzeros(rows).cumsum(out=starts[1:])
    if starts[-1] > MAX_DENSITY * rows.size and channels > ALWAYS_SPARSE_CHANNELS:
        return None
    nonzeros = _allocate_nonzeros(starts)
    sparse.list_nonzeros(rows, channels, nonzeros)
    return Packed(nonzeros, inputs.shape)


def patch_gram(packed: Packed) -> Tensor:
    """The float64 Gram matrix of all 3x3 patches, ordered (channel, row, column), then a 1."""
    _, _, height, width, channels = packed.shape
    size = 9 * channels
    selectors = _taps(torch.eye(size + 1, size).view(size + 1, channels, 3, 3))
    blank = np.zeros((1, width + 2, selectors.shape[-1]), np.float32)
    blank[..., size] = 1
    parts = np.zeros((_workers(), *selectors.shape))
    sparse.patch_gram(packed.nonzeros, selectors, height, parts, blank)

    columns = _weight(parts, size + 1).flatten(1)
    last = torch.cat([columns[-1], columns.new_tensor([packed.shape[:-1].numel()])])
    return torch.cat([columns, last[:, None]], 1)


def convolve(inputs: Tensor, packed: Packed | None, weight: Tensor) -> Tensor:
    if packed is None:
        return dense.convolve(inputs, weight)
    return _SparseConvolution.apply(inputs, weight, packed)


class _SparseConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, packed: Packed) -> Tensor:
        ctx.packed = packed
        ctx.save_for_backward(weight)
        out = _empty_images(packed.shape, _padded(len(weight)))
        sparse.convolve(packed.nonzeros, _taps(weight), out, _strips(1, *out.shape[2:]))
        return _clips(out, len(inputs), len(weight))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (weight,) = ctx.saved_tensors
        images = _images(gradient)
        parts = _zero_taps(weight)
        sparse.tap_gradient(ctx.packed.nonzeros, images, parts, _strips(1, *images.shape[2:]))
        inputs = _input_gradient(gradient, weight) if ctx.needs_input_grad[0] else None
        return inputs, _weight(parts, len(weight)), None


def _input_gradient(gradient: Tensor, weight: Tensor) -> Tensor:
    out_channels, in_channels = weight.shape[:2]
    if out_channels % LANES or in_channels % winograd.OUT_CHANNEL_STEP:
        return dense.input_gradient(gradient, weight)
    flipped = weight.numpy(force=True).transpose(3, 2, 0, 1)[::-1, ::-1].copy().reshape(9, -1)
    filters = (_FILTER_TRANSFORM @ torch.from_numpy(flipped)).view(36, out_channels, in_channels)
    out = _empty_images(gradient.shape, in_channels)
    # The spare tile keeps the 36 planes from falling on the same cache sets.
    scratch = [memory.zeros(_workers(), 36, winograd.TILES + 1, n) for n in weight.shape[:2]]
    winograd.convolve(_images(gradient), filters.numpy(), out, *scratch)
    return _clips(out, len(gradient), in_channels)


def channel_moments(currents: Tensor) -> tuple[Tensor, Tensor]:
    rows = torch.from_numpy(moments.row_moments(_rows(_images(currents))))
    sums, squares = rows.sum(0, dtype=torch.float64)[:, : currents.size(-1)]
    return sums.clone(), squares.clone()


def add_affine(target: Tensor, currents: Tensor, scale: Tensor, shift: Tensor) -> None:
    """``target += currents * scale + shift``."""
    if target.size(-1) % LANES:
        target.addcmul_(currents, scale).add_(shift)
    else:
        moments.add_affine(
            _rows(_images(target)), _rows(_images(currents)), _array(scale), _array(shift)
        )


def forward(
    source: Any,
    weight: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    decay: Tensor,
    neuron: Neuron,
    pool: Pool,
    traced: bool,
) -> tuple[Firing, Trace]:
    """Fire on ``currents * scale + shift``: the source, or with a weight its convolution."""
    clips, steps, height, width, _ = source.shape
    channels = _padded(len(shift))
    rows = height // pool.side
    shape = (clips * steps, rows, width // pool.side, channels)
    output = memory.empty(shape)
    record = firing.Record(
        excess=memory.empty(shape) if traced else _NO_IMAGES,
        flags=memory.empty(shape if traced else _NO_IMAGES.shape, np.uint8),
        sensitivity=memory.empty(shape) if traced and neuron.learns_decay else _NO_IMAGES,
    )
    spike_counts = np.zeros((clips * rows, channels), np.float32)
    firing.forward(
        *_currents_or_nonzeros(source),
        _NO_IMAGES if weight is None else _taps(weight),
        _array(torch.stack([scale, shift])),
        _constants(source.shape, decay, neuron, pool),
        output,
        record,
        spike_counts,
        _strips(pool.side, width, channels),
    )
    counts = spike_counts.reshape(clips, rows, -1)[..., : len(shift)].sum(1, dtype=np.int64)
    return Firing(_clips(output, clips, len(shift)), torch.from_numpy(counts)), Trace(
        *map(torch.from_numpy, record)
    )


def backward(
    gradient: Tensor,
    trace: Trace,
    source: Any | None,
    shape: torch.Size,
    weight: Tensor | None,
    scale: Tensor,
    decay: Tensor,
    neuron: Neuron,
    pool: Pool,
    wants_inputs: bool,
) -> Gradients:
    """Carry the output's gradient back through time, to a source of this shape.

    A weight comes with the scale in it. Currents come only if the scale wants a gradient.
    """
    clips, _, height, width, _ = shape
    channels = _padded(len(scale))
    currents = _empty_images(shape, channels) if wants_inputs else _NO_IMAGES
    currents[:, height // pool.side * pool.side :] = 0
    taps = _NO_IMAGES[None] if weight is None else _zero_taps(weight)
    parts = np.zeros((clips * gradient.size(2), 3, channels), np.float32)
    firing.backward(
        _images(gradient),
        firing.Record(*(tensor.numpy() for tensor in trace)),
        *_currents_or_nonzeros(source),
        _array(scale if weight is None else torch.ones_like(scale)),
        _constants(shape, decay, neuron, pool),
        currents,
        taps,
        parts,
        _strips(pool.side, width, channels),
    )
    by_scale, by_shift, decays = torch.from_numpy(parts).sum(0)[:, : len(scale)]
    by_decay = decays.sum() if neuron.learns_decay else None
    by_inputs = _clips(currents, clips, len(scale)) if wants_inputs else None
    if weight is None:
        return Gradients(by_inputs, None, by_scale, by_shift, by_decay)
    if by_inputs is not None:
        by_inputs = _input_gradient(by_inputs, weight)
    return Gradients(by_inputs, _weight(taps, len(weight)), None, by_shift, by_decay)


def _constants(shape: torch.Size, decay: Tensor, neuron: Neuron, pool: Pool) -> firing.Constants:
    return firing.Constants(
        decay=np.float32(decay.item()),
        threshold=np.float32(neuron.threshold),
        subtracts=neuron.subtracts,
        analog=neuron.analog,
        sigmoid=neuron.surrogate == "sigmoid",
        learns_decay=neuron.learns_decay,
        pools_before=pool is Pool.BEFORE_NEURON,
        pools_after=pool is Pool.AFTER_NEURON,
        steps=shape[1],
        height=shape[2],
    )


def follow_torch_threads() -> None:
    """Make Numba follow ``torch.set_num_threads``."""
    threads = torch.get_num_threads()
    numba.set_num_threads(_workers())
    if torch.get_num_threads() != threads:  # Numba's start resets the OpenMP pool that both share
        torch.set_num_threads(threads)


def _workers() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def _allocate_nonzeros(starts: Array) -> Nonzeros:
    count = int(starts[-1])
    columns, channels = memory.empty((2, count), np.uint16)
    return Nonzeros(starts, columns, channels, memory.empty((count,)))


def _currents_or_nonzeros(source: Tensor | Packed | None) -> tuple[Array, Nonzeros]:
    if isinstance(source, Packed):
        return _NO_IMAGES, source.nonzeros
    currents = _NO_IMAGES if source is None else _images(source)
    return currents, _NO_NONZEROS


def _padded(channels: int) -> int:
    return channels + -channels % LANES


def _array(tensor: Tensor) -> Array:
    """A view for the kernels; a copy if the channels need padding to whole vectors."""
    missing = -tensor.size(-1) % LANES
    return (F.pad(tensor, (0, missing)) if missing else tensor).contiguous().numpy(force=True)


def _images(clips: Tensor) -> Array:
    array = _array(clips)
    return array.reshape(-1, *array.shape[2:])


def _rows(images: Array) -> Array:
    return images.reshape(-1, *images.shape[2:])


def _clips(images: Array, clips: int, channels: int) -> Tensor:
    return torch.from_numpy(
        images.reshape(clips, -1, *images.shape[1:])[..., :channels]
    ).contiguous()


def _empty_images(shape: torch.Size, channels: int) -> Array:
    return memory.empty((shape[0] * shape[1], shape[2], shape[3], channels))


def _strips(rows: int, width: int, channels: int) -> Array:
    return memory.zeros(_workers(), rows, width + 2, channels)


def _taps(weight: Tensor) -> Array:
    channels, in_channels = weight.shape[:2]
    taps = memory.zeros(in_channels, 3, 3, _padded(channels))
    taps[..., :channels] = weight.detach().numpy()[..., ::-1].transpose(1, 2, 3, 0)
    return taps


def _zero_taps(weight: Tensor) -> Array:
    return memory.zeros(_workers(), weight.size(1), 3, 3, _padded(weight.size(0)))


def _weight(tap_parts: Array, channels: int) -> Tensor:
    """The workers' taps, summed and laid out as PyTorch's filters."""
    taps = torch.from_numpy(tap_parts).sum(0).numpy()
    return torch.from_numpy(taps[:, :, ::-1, :channels].transpose(3, 0, 1, 2).copy())
