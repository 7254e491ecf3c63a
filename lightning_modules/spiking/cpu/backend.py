"""Tensors in and out of the neurons' and the norm's kernels. Clips are ``[B, T, H, W, C]``."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_modules.spiking.cpu import convolution, firing, memory, moments
from lightning_modules.spiking.cpu.arrays import (
    NO_FLAGS,
    NO_IMAGES,
    as_array,
    as_clips,
    as_images,
    as_rows,
    by_channel,
    empty_images,
    padded,
    strips,
)
from lightning_modules.spiking.cpu.convolution import Packed, as_taps, as_weight, zero_taps
from lightning_modules.spiking.cpu.lanes import Array
from lightning_modules.spiking.cpu.sparse import Nonzeros
from lightning_modules.spiking.cpu.spread import CurrentGradient
from lightning_modules.spiking.layer import Firing, Trace
from lightning_modules.spiking.neurons import Neuron, Pool

_NO_INDICES = np.empty(0, np.uint16)
_NO_NONZEROS = Nonzeros(np.zeros(1, np.int64), _NO_INDICES, _NO_INDICES, np.empty(0, np.float32))


class Gradients(NamedTuple):
    """In the order of the forward pass's arguments."""

    inputs: Tensor | None
    weight: Tensor | None
    scale: Tensor | None
    shift: Tensor
    decay: Tensor | None


def channel_moments(currents: Tensor) -> tuple[Tensor, Tensor]:
    sums, squares = moments.row_moments(as_rows(currents)).sum(0, dtype=np.float64)
    return torch.from_numpy(sums), torch.from_numpy(squares)


def add_affine(target: Tensor, currents: Tensor, scale: Tensor, shift: Tensor) -> None:
    """``target += currents * scale + shift``."""
    moments.add_affine(as_rows(target), as_rows(currents), as_array(scale), as_array(shift))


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
    channels, rows = len(shift), height // pool.side
    shape = (clips * steps, rows, width // pool.side, channels)
    output = memory.empty(shape)
    record = firing.Record(
        excess=memory.empty(shape) if traced else NO_IMAGES,
        flags=memory.empty(shape, np.uint8) if traced else NO_FLAGS,
        sensitivity=memory.empty(shape) if traced and neuron.learns_decay else NO_IMAGES,
    )
    spike_counts = memory.zeros(clips * rows, padded(channels))
    firing.forward(
        *_currents_or_nonzeros(source),
        NO_IMAGES if weight is None else as_taps(weight),
        by_channel(scale, shift),
        _constants(source.shape, decay, neuron, pool),
        output,
        record,
        spike_counts,
        strips(pool.side, width, channels),
    )
    counts = spike_counts.reshape(clips, rows, -1)[..., :channels].sum(1, dtype=np.int64)
    return Firing(as_clips(output, clips), torch.from_numpy(counts)), Trace(
        *map(torch.from_numpy, record)
    )


def backward(
    gradient: Tensor,
    trace: Trace,
    source: Any,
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
    channels, images = len(scale), as_images(gradient)
    record = firing.Record(*(tensor.numpy() for tensor in trace))
    currents = pooled = NO_IMAGES
    # Otherwise the weight's gradient is taken from each strip of currents as it is made.
    is_stored = wants_inputs or (isinstance(source, Packed) and not source.is_narrow)
    if is_stored and weight is not None and pool is Pool.BEFORE_NEURON:
        pooled = memory.empty(images.shape)  # three currents in four have no gradient
    elif is_stored:
        currents = empty_images(shape, channels)
        currents[:, height // pool.side * pool.side :] = 0
    taps = NO_IMAGES[None] if weight is None or is_stored else zero_taps(weight)
    parts = memory.zeros(clips * gradient.size(2), 3, padded(channels))
    firing.backward(
        images,
        record,
        *_currents_or_nonzeros(source),
        by_channel(scale if weight is None else torch.ones_like(scale)),
        _constants(shape, decay, neuron, pool),
        currents,
        pooled,
        taps,
        parts,
        strips(pool.side, width, channels),
    )
    sums = parts.sum(0, np.float64)[:, :channels].astype(np.float32)
    by_scale, by_shift, decays = map(torch.from_numpy, sums)
    by_decay = decays.sum() if neuron.learns_decay else None
    if weight is None:
        by_currents = as_clips(currents, clips) if wants_inputs else None
        return Gradients(by_currents, None, by_scale, by_shift, by_decay)
    if not is_stored:
        return Gradients(None, as_weight(taps, channels), None, by_shift, by_decay)
    found = CurrentGradient(*((pooled, record.flags) if pooled.size else (currents, NO_FLAGS)))
    by_inputs, by_weight = convolution.gradients(found, weight, source, wants_inputs)
    return Gradients(by_inputs, by_weight, None, by_shift, by_decay)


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


def _currents_or_nonzeros(source: Tensor | Packed | None) -> tuple[Array, Nonzeros]:
    if isinstance(source, Packed):
        return NO_IMAGES, source.nonzeros
    currents = NO_IMAGES if source is None else as_images(source)
    return currents, _NO_NONZEROS
