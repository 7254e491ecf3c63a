"""What the Numba and Triton back ends share: which kernel runs when, and the autograd glue.

The norm never runs as a layer. Its statistics become a scale and a shift that the neuron kernel
applies, and autograd differentiates that small computation.
"""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.spiking.layer import Firing, Gradients, Layer, Trace
from lightning_modules.spiking.neurons import Neuron, Pool
from lightning_modules.spiking.norm import Moments

# Up to here, the 9 * C_in inputs under a pixel and a constant fit one 32-wide Gram matrix.
MAX_GRAM_CHANNELS = 3


class Kernels(Protocol):
    """A fused back end. Images are contiguous ``[B, T, H, W, C]``."""

    def compute_dtype(self, device: torch.device) -> torch.dtype:
        """The type of the images that the kernels take and give."""

    def pack(self, inputs: Tensor) -> Any | None:
        """The inputs as a kernel that convolves them takes them; None if that would not pay."""

    def patch_gram(self, packed: Any) -> Tensor:
        """The float64 Gram matrix of all 3x3 patches, ordered (channel, row, column), then a 1."""

    def convolve(self, inputs: Tensor, packed: Any | None, weight: Tensor) -> Tensor:
        """A differentiable 3x3 convolution."""

    def channel_moments(self, currents: Tensor) -> tuple[Tensor, Tensor]:
        """Each channel's float64 sum and sum of squares."""

    def add_affine(self, target: Tensor, currents: Tensor, scale: Tensor, shift: Tensor) -> None:
        """``target += currents * scale + shift``."""

    def forward(
        self,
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

    def backward(
        self,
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


def run(kernels: Kernels, inputs: Tensor, layer: Layer) -> Firing:
    """Run ``layer`` on ``[B, T, H, W, C]``."""
    dtype = kernels.compute_dtype(inputs.device)
    inputs = inputs.to(dtype, memory_format=torch.contiguous_format).contiguous()
    with torch.autocast(inputs.device.type, enabled=False):
        weight = None if layer.weight is None else layer.weight.float()
        needs_moments = layer.norm is not None and layer.norm.training
        gram_suffices = inputs.size(-1) <= MAX_GRAM_CHANNELS and not inputs.requires_grad

        packed = moments = None
        if weight is not None:
            packed = kernels.pack(inputs)
            if packed is None or (needs_moments and not gram_suffices):
                inputs, packed, weight = kernels.convolve(inputs, packed, weight), None, None
        if needs_moments:
            size = inputs.shape[:-1].numel()
            if weight is None:
                inputs, sums, squares = _MeasureChannels.apply(kernels, inputs)
            else:
                sums, squares = _moments_from_gram(kernels.patch_gram(packed), weight)
            moments = Moments(sums, squares, size)

        scale, shift = _affine(layer, inputs.size(-1) if weight is None else len(weight), moments)
        arguments = inputs, weight, scale, shift, layer.decay.float()
        return Firing(*_Fire.apply(*arguments, kernels, packed, layer, torch.is_grad_enabled()))


def _moments_from_gram(gram: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """A convolution's moments, without ever storing its output."""
    filters = weight.flatten(1).double()
    return filters @ gram[:-1, -1], (filters @ gram[:-1, :-1] * filters).sum(1)


def _affine(layer: Layer, channels: int, moments: Moments | None) -> tuple[Tensor, Tensor]:
    """The norm or the bias, and the neuron's gain, as one scale and one shift."""
    gain = layer.gain.float().expand(channels)
    if layer.norm is not None:
        scale, shift = layer.norm.affine(moments)
        return scale * gain, shift * gain
    return gain.contiguous(), torch.zeros_like(gain) if layer.bias is None else layer.bias * gain


class _MeasureChannels(torch.autograd.Function):
    """Passes the currents through, so that the moments' gradient joins theirs in place."""

    @staticmethod
    def forward(ctx: Any, kernels: Kernels, currents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.kernels = kernels
        ctx.save_for_backward(currents)
        return currents.view_as(currents), *kernels.channel_moments(currents)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, sums: Tensor, squares: Tensor) -> tuple[None, Tensor]:
        (currents,) = ctx.saved_tensors
        gradient = gradient.contiguous()
        ctx.kernels.add_affine(gradient, currents, 2 * squares.float(), sums.float())
        return None, gradient


class _Fire(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor | None,
        scale: Tensor,
        shift: Tensor,
        decay: Tensor,
        kernels: Kernels,
        packed: Any | None,
        layer: Layer,
        grad_enabled: bool,
    ) -> tuple[Tensor, Tensor]:
        source = inputs if weight is None else packed
        traced = grad_enabled and any(ctx.needs_input_grad)
        firing, trace = kernels.forward(
            source, weight, scale, shift, decay, layer.neuron, layer.pool, traced
        )
        ctx.kernels, ctx.packed, ctx.neuron, ctx.pool = kernels, packed, layer.neuron, layer.pool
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
        gradients = ctx.kernels.backward(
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
        if weight is not None:
            by_scale = (gradients.weight * weight).sum((1, 2, 3))
            gradients = gradients._replace(weight=gradients.weight * filter_scale, scale=by_scale)
        return *gradients, None, None, None, None
