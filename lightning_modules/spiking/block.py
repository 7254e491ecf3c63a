"""The spiking block that both networks are built from."""

import math
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, cast

import torch
from torch import Tensor, nn

from lightning_modules.spiking import fused
from lightning_modules.spiking.layer import Firing, Layer
from lightning_modules.spiking.neurons import Neuron, Pool
from lightning_modules.spiking.norm import BatchNorm

Backend = Literal["auto", "snntorch"]


class SpikingBlock(nn.Module):
    """Synapses and neurons over all time steps. Every call starts from rest."""

    resting_decay: Tensor
    resting_gain: Tensor

    def __init__(self, neuron: Neuron, backend: Backend) -> None:
        super().__init__()
        self.neuron = neuron
        self.backend = backend
        self.register_buffer("resting_decay", torch.tensor(neuron.decay), persistent=False)
        self.register_buffer("resting_gain", torch.tensor(neuron.gain), persistent=False)
        self.leak_logit = None
        if neuron.learns_decay:
            self.leak_logit = nn.Parameter(torch.tensor(math.log(1 / neuron.decay - 1)))

    def decay_and_gain(self) -> tuple[Tensor, Tensor]:
        if self.leak_logit is None:
            return self.resting_decay, self.resting_gain
        leak = torch.sigmoid(self.leak_logit)
        return 1 - leak, leak

    def run(self, inputs: Tensor, layer: Layer) -> Firing:
        kernels = _kernels_for(inputs.device) if self.backend == "auto" else None
        if kernels is not None:
            return fused.run(kernels, inputs, layer)
        from lightning_modules.spiking import reference

        return reference.run(inputs, layer)


class SpikingConv(SpikingBlock):
    """A 3x3 convolution, batch norm or else a bias, the neuron, and a 2x2 max pool.

    Takes ``[B, T, H, W, C]`` of any size. The pool drops an odd last row or column.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        neuron: Neuron,
        pool: Pool,
        batch_norm: bool,
        backend: Backend = "auto",
    ) -> None:
        super().__init__(neuron, backend)
        self.conv = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=not batch_norm)
        self.norm = BatchNorm(out_channels) if batch_norm else None
        self.pool = pool

    def layer(self) -> Layer:
        weight, bias = self.conv.weight, self.conv.bias
        return Layer(weight, bias, self.norm, self.neuron, *self.decay_and_gain(), self.pool)

    def forward(self, inputs: Tensor) -> Firing:
        # Compiled kernels check no bounds.
        shape = tuple(inputs.shape)
        if (
            len(shape) != 5
            or shape[-1] != self.conv.in_channels
            or min(shape[2:4]) < self.pool.side
        ):
            raise ValueError(
                f"expected [B, T, H, W, {self.conv.in_channels}] with H and W of at least "
                f"{self.pool.side}, got {list(shape)}"
            )
        return self.run(inputs, self.layer())


class SpikingLinear(SpikingBlock):
    """A fully connected layer of neurons: ``[B, T, ...]`` to ``[B, T, 1, 1, C]``."""

    def __init__(
        self, in_features: int, out_features: int, neuron: Neuron, backend: Backend = "auto"
    ) -> None:
        super().__init__(neuron, backend)
        self.linear = nn.Linear(in_features, out_features)

    def currents(self, inputs: Tensor) -> Tensor:
        """What reaches the neurons, ``[B, T, C]``."""
        return self.linear(inputs.flatten(2).to(self.linear.weight.dtype))

    def forward(self, inputs: Tensor) -> Firing:
        layer = Layer(None, None, None, self.neuron, *self.decay_and_gain(), Pool.NONE)
        return self.run(self.currents(inputs)[:, :, None, None], layer)


def _kernels_for(device: torch.device) -> fused.Kernels | None:
    if device.type == "cpu":
        return cast(fused.Kernels, import_module("lightning_modules.spiking.cpu.backend"))
    if device.type == "cuda" and find_spec("triton"):
        return cast(fused.Kernels, import_module("lightning_modules.spiking.gpu.backend"))
    return None
