"""A block on the CPU: which of the Numba kernels runs when, and the autograd glue.

The norm never runs as a layer. Its statistics become a scale and a shift that the neuron kernel
applies, and autograd differentiates that small computation.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.spiking.cpu import arrays, backend, convolution
from lightning_modules.spiking.layer import Firing, Layer, Trace, has_small_patches
from lightning_modules.spiking.norm import Moments


def compute_dtype(device: torch.device) -> torch.dtype:
    return torch.float32


def run(inputs: Tensor, layer: Layer) -> Firing:
    """Run ``layer`` on ``[B, T, H, W, C]``."""
    arrays.follow_torch_threads()
    inputs = inputs.to(torch.float32, memory_format=torch.contiguous_format).contiguous()
    with torch.autocast("cpu", enabled=False):
        weight = None if layer.weight is None else layer.weight.float()
        needs_moments = layer.norm is not None and layer.norm.training

        packed = moments = None
        if weight is not None:
            packed = convolution.pack(inputs)
            if packed is None or (needs_moments and not has_small_patches(inputs)):
                inputs, packed, weight = convolution.convolve(inputs, packed, weight), None, None
        if needs_moments:
            size = inputs.shape[:-1].numel()
            if packed is None or weight is None:
                inputs, sums, squares = _MeasureChannels.apply(inputs)
            else:
                sums, squares = _moments_from_gram(convolution.patch_gram(packed), weight)
            moments = Moments(sums, squares, size)

        scale, shift = _affine(layer, inputs.size(-1) if weight is None else len(weight), moments)
        arguments = inputs, weight, scale, shift, layer.decay.float()
        return Firing(*_Fire.apply(*arguments, packed, layer, torch.is_grad_enabled()))


def _moments_from_gram(gram: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """A convolution's moments, without ever storing its output."""
    filters = weight.flatten(1).double()
    return filters @ gram[:-1, -1], (filters @ gram[:-1, :-1] * filters).sum(1)


def _affine(layer: Layer, channels: int, moments: Moments | None) -> tuple[Tensor, Tensor]:
    """The norm or the bias, and the neuron's gain, as one scale and one shift."""
    gain = layer.gain.float()
    if layer.norm is not None:
        scale, shift = layer.norm.affine(moments)
        return scale * gain, shift * gain
    gain = gain.expand(channels)
    return gain.contiguous(), torch.zeros_like(gain) if layer.bias is None else layer.bias * gain


class _MeasureChannels(torch.autograd.Function):
    """Passes the currents through, so that the moments' gradient joins theirs in place."""

    @staticmethod
    def forward(ctx: Any, currents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(currents)
        return currents.view_as(currents), *backend.channel_moments(currents)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, sums: Tensor, squares: Tensor) -> Tensor:
        (currents,) = ctx.saved_tensors
        gradient = gradient.contiguous()
        backend.add_affine(gradient, currents, 2 * squares.float(), sums.float())
        return gradient


class _Fire(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor | None,
        scale: Tensor,
        shift: Tensor,
        decay: Tensor,
        packed: convolution.Packed | None,
        layer: Layer,
        grad_enabled: bool,
    ) -> tuple[Tensor, Tensor]:
        source = inputs if weight is None else packed
        traced = grad_enabled and any(ctx.needs_input_grad)
        firing, trace = backend.forward(
            source, weight, scale, shift, decay, layer.neuron, layer.pool, traced
        )
        ctx.packed, ctx.neuron, ctx.pool = packed, layer.neuron, layer.pool
        ctx.shape = inputs.shape
        # The currents are a block's largest tensor, and only the scale's gradient reads them.
        currents = inputs if weight is None and ctx.needs_input_grad[2] else None
        ctx.save_for_backward(currents, weight, scale, decay, *trace)
        ctx.mark_non_differentiable(firing.spike_counts)
        return firing.output, firing.spike_counts

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        currents, weight, scale, decay, *trace = ctx.saved_tensors
        filter_scale = scale[:, None, None, None]
        gradients = backend.backward(
            gradient.contiguous(),
            Trace(*trace),
            currents if weight is None else ctx.packed,
            ctx.shape,
            None if weight is None else weight * filter_scale,
            scale,
            decay,
            ctx.neuron,
            ctx.pool,
            wants_inputs=ctx.needs_input_grad[0],
        )
        if gradients.weight is not None:
            by_scale = (gradients.weight * weight).sum((1, 2, 3))
            gradients = gradients._replace(weight=gradients.weight * filter_scale, scale=by_scale)
        return *gradients, None, None, None
