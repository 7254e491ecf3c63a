"""A block on a GPU: which of the Triton kernels runs when, as one node for autograd.

A launch costs more than the norm's arithmetic does, so that is in kernels too, and is
differentiated by hand. Images are in autocast's type if there is one.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.spiking import dense
from lightning_modules.spiking.gpu import backend
from lightning_modules.spiking.gpu.backend import Drive
from lightning_modules.spiking.layer import Firing, Layer, Trace, has_small_patches


def compute_dtype(device: torch.device) -> torch.dtype:
    autocasts = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if autocasts else torch.float32


def run(inputs: Tensor, layer: Layer) -> Firing:
    """Run ``layer`` on ``[B, T, H, W, C]``."""
    dtype, weight, norm = compute_dtype(inputs.device), layer.weight, layer.norm
    source = inputs.to(dtype, memory_format=torch.contiguous_format).contiguous()
    with torch.autocast(source.device.type, enabled=False):
        if weight is not None and not has_small_patches(source):
            source, weight = dense.convolve(source, weight), None
        return Firing(
            *_Block.apply(
                source,
                None if weight is None else weight.float().contiguous(),
                None if norm is None else norm.weight,
                layer.bias if norm is None else norm.bias,
                layer.decay.float(),
                layer.gain.float(),
                layer,
                torch.is_grad_enabled(),
            )
        )


class _Block(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        source: Tensor,
        weight: Tensor | None,
        norm_weight: Tensor | None,
        bias: Tensor | None,
        decay: Tensor,
        gain: Tensor,
        layer: Layer,
        grad_enabled: bool,
    ) -> tuple[Tensor, Tensor]:
        norm, scale, shift = layer.norm, None, bias
        parts = statistics = gram = projections = None
        if norm is not None and norm.training:
            if weight is None:
                parts = backend.channel_moments(source, norm.batches_seen)
            else:
                gram = backend.patch_gram(source)
                parts, projections = backend.filter_moments(gram, weight, norm.batches_seen)
            if norm.spans_ranks:
                parts = parts.sum(0, keepdim=True, dtype=torch.float64)
                dist.all_reduce(parts)
        if norm is not None:
            scale, shift, statistics = backend.normalize(norm, parts)

        drive = Drive(weight, scale, shift, decay, gain)
        traced = grad_enabled and any(ctx.needs_input_grad)
        firing, trace = backend.forward(source, drive, layer.neuron, layer.pool, traced)

        ctx.neuron, ctx.pool, ctx.shape = layer.neuron, layer.pool, source.shape
        ctx.uses_batch = parts is not None
        ctx.spans_ranks = norm is not None and norm.spans_ranks
        # Currents are a block's largest tensor, and only the factor's gradient reads them.
        is_read = weight is not None or norm is not None or ctx.needs_input_grad[5]
        ctx.save_for_backward(
            source if is_read else None, statistics, gram, projections, *drive, *trace
        )
        ctx.mark_non_differentiable(firing.spike_counts)
        ctx.set_materialize_grads(False)
        return firing.output, firing.spike_counts

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if gradient is None:
            return (None,) * len(ctx.needs_input_grad)
        source, statistics, gram, projections, *rest = ctx.saved_tensors
        drive, trace = Drive(*rest[: len(Drive._fields)]), Trace(*rest[len(Drive._fields) :])
        found, sums = backend.backward(
            gradient.contiguous(), trace, source, ctx.shape, drive, ctx.neuron, ctx.pool
        )
        by_source, by_weight = (found, None) if drive.weight is None else (None, found)
        if not (ctx.uses_batch or any(ctx.needs_input_grad[1:])):
            return by_source, *[None] * 7

        channels = backend.channel_gradients(sums, drive, statistics, by_weight)
        if ctx.uses_batch:
            if ctx.spans_ranks:
                dist.all_reduce(channels.moments)
            scale, shift = channels.moments
            if drive.weight is None:
                backend.add_affine(found, source, scale, shift)
            else:
                taps = projections.size(1)
                found.view(-1, taps).addcmul_(scale[:, None], projections)
                found.view(-1, taps).addcmul_(shift[:, None], gram[taps, :taps])

        by_bias, by_norm_weight = channels.parameters
        by_neuron = channels.neuron.sum(1) if any(ctx.needs_input_grad[4:6]) else (None, None)
        gradients = by_source, by_weight, by_norm_weight, by_bias, *by_neuron, None, None
        wanted = zip(gradients, ctx.needs_input_grad, strict=True)
        return tuple(each if is_wanted else None for each, is_wanted in wanted)
