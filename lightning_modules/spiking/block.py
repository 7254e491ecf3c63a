"""The spiking layers. Each runs all time steps of ``[B, T, C, ...]`` in one call, from rest.

Their outputs have the channels last in memory, as the kernels want their inputs, so nothing is
copied between two of them.
"""

import math
from typing import get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.errors import require
from datamodules.parts import remembers_arguments
from lightning_modules.spiking import backends
from lightning_modules.spiking.backends import Backend
from lightning_modules.spiking.layer import Layer
from lightning_modules.spiking.neurons import Neuron, NeuronName, Pool, as_neuron
from lightning_modules.spiking.norm import BatchNorm


class SpikingBlock(nn.Module):
    """What the layers share: their neurons.

    Attributes:
        spike_counts: The latest call's spikes before any pool, ``[B, C]``.
        updates: The neuron updates behind each of those counts.
    """

    resting_decay: Tensor
    resting_gain: Tensor
    spike_counts: Tensor
    updates: int

    def __init__(self, neuron: Neuron | NeuronName = "lif", backend: Backend = "auto") -> None:
        super().__init__()
        require(backend in get_args(Backend), f"backend must be auto or snntorch, not {backend!r}")
        self.neuron = neuron = as_neuron(neuron)
        self.backend = backend
        self.register_buffer("resting_decay", torch.tensor(float(neuron.decay)), persistent=False)
        self.register_buffer("resting_gain", torch.tensor(float(neuron.gain)), persistent=False)
        self.leak_logit = None
        if neuron.learns_decay:
            self.leak_logit = nn.Parameter(torch.tensor(math.log(1 / neuron.decay - 1)))

    def decay_and_gain(self) -> tuple[Tensor, Tensor]:
        if self.leak_logit is None:
            return self.resting_decay, self.resting_gain
        leak = torch.sigmoid(self.leak_logit)
        ratio = self.neuron.gain / (1 - self.neuron.decay)
        return 1 - leak, leak if ratio == 1 else leak * ratio

    def _run(self, channels_last: Tensor, layer: Layer) -> Tensor:
        output, self.spike_counts = backends.run(channels_last, layer, self.backend)
        self.updates = output.shape[1:-1].numel() * (4 if layer.pool is Pool.AFTER_NEURON else 1)
        return output

    def _fire(self, currents: Tensor) -> Tensor:
        """One neuron for each of ``[B, T, C, ...]``."""
        channels_last = currents.movedim(2, -1)
        clips, steps, *positions, channels = channels_last.shape
        images = channels_last.reshape(clips, steps, -1, math.prod(positions[-1:]), channels)
        layer = Layer(None, None, None, self.neuron, *self.decay_and_gain(), Pool.NONE)
        return self._run(images, layer).reshape(channels_last.shape).movedim(-1, 2)


@remembers_arguments
class NeuronLayer(SpikingBlock):
    """Neurons alone: currents ``[B, T, C, ...]`` to spikes of the same shape."""

    def forward(self, currents: Tensor) -> Tensor:
        _require_shape(currents, currents.dim() >= 3, "[B, T, C, ...]")
        return self._fire(currents)


@remembers_arguments
class SpikingConv(SpikingBlock):
    """A convolution, batch norm or else a bias, neurons and a pool, on ``[B, T, C, H, W]``."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        neuron: Neuron | NeuronName = "lif",
        pool: Pool = Pool.NONE,
        batch_norm: bool = True,
        backend: Backend = "auto",
        *,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int | None = None,
    ) -> None:
        """Build the block.

        Args:
            in_channels: The input's channels.
            out_channels: The number of filters.
            neuron: The neuron model, or its name.
            pool: Where a 2x2 max pool stands. It drops an odd last row or column.
            batch_norm: Normalise the currents over clips, time, pixels and ranks.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
            kernel_size: The side of a filter.
            stride: The step between the filter's positions.
            padding: Zeros at each edge. By default ``(kernel_size - 1) // 2``.
        """
        super().__init__(neuron, backend)
        padding = (kernel_size - 1) // 2 if padding is None else padding
        require(
            min(in_channels, out_channels, kernel_size, stride) > 0 and padding >= 0,
            "a block's channels, kernel_size and stride must be above 0, and its padding 0 or more",
        )
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, padding, bias=not batch_norm
        )
        self.norm = BatchNorm(out_channels) if batch_norm else None
        self.pool = Pool(pool)
        self.is_plain_3x3 = (kernel_size, stride, padding) == (3, 1, 1)
        self._least_side = max(1, kernel_size - 2 * padding + stride * (self.pool.side - 1))

    def forward(self, inputs: Tensor) -> Tensor:
        conv, least = self.conv, self._least_side
        _require_shape(
            inputs,
            inputs.dim() == 5
            and inputs.size(2) == conv.in_channels
            and min(inputs.shape[3:]) >= least,
            f"[B, T, {conv.in_channels}, H, W] with H and W of at least {least}",
        )
        weight: Tensor | None = conv.weight
        if not self.is_plain_3x3:  # the kernels convolve nothing else, but can do all the rest
            inputs, weight = self._convolve(inputs), None
        layer = Layer(weight, conv.bias, self.norm, self.neuron, *self.decay_and_gain(), self.pool)
        return self._run(inputs.movedim(2, -1), layer).movedim(-1, 2)

    def _convolve(self, inputs: Tensor) -> Tensor:
        conv = self.conv
        images = inputs.flatten(0, 1).to(conv.weight.dtype, memory_format=torch.channels_last)
        currents = F.conv2d(images, conv.weight, None, conv.stride, conv.padding)
        return currents.unflatten(0, inputs.shape[:2])


@remembers_arguments
class SpikingLinear(SpikingBlock):
    """A fully connected layer of neurons: ``[B, T, C, ...]`` to ``[B, T, out_features]``.

    It flattens each step with the channels last, as a block's output lies in memory.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        neuron: Neuron | NeuronName = "lif",
        backend: Backend = "auto",
    ) -> None:
        super().__init__(neuron, backend)
        self.linear = nn.Linear(in_features, out_features)

    def currents(self, inputs: Tensor) -> Tensor:
        """What reaches the neurons, ``[B, T, out_features]``."""
        features = self.linear.in_features
        _require_shape(
            inputs,
            inputs.dim() >= 3 and inputs.shape[2:].numel() == features,
            f"[B, T, ...] with {features} values in each step",
        )
        return self.linear(inputs.movedim(2, -1).flatten(2).to(self.linear.weight.dtype))

    def forward(self, inputs: Tensor) -> Tensor:
        return self._fire(self.currents(inputs))


@remembers_arguments
class SpikingOutput(SpikingLinear):
    """One neuron for each class. A CNN twin gives its currents instead, as plain logits.

    A ReLU has no surrogate gradient, so a class that fell silent would never learn again.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        currents = self.currents(inputs)
        spikes = self._fire(currents)
        return currents if self.neuron.analog and self.neuron.decay == 0 else spikes


def _require_shape(inputs: Tensor, fits: bool, expected: str) -> None:
    """Compiled kernels check no bounds."""
    require(fits and inputs.numel(), f"expected {expected}, got {list(inputs.shape)}")
