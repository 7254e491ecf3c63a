"""A spike-element-wise (SEW) ResNet, after Fang et al. (NeurIPS 2021)."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from datamodules.errors import require
from datamodules.parts import remembers_arguments
from lightning_modules.spiking import Backend, Neuron, NeuronName, Pool, SpikingConv
from lightning_modules.spiking.neurons import Surrogate, as_neuron


class Residual(nn.Module):
    """Adds two blocks' spikes to its input. The sum is still a count, and needs no products."""

    def __init__(
        self,
        in_channels: int,
        channels: int,
        stride: int,
        neuron: Neuron | NeuronName,
        backend: Backend,
    ) -> None:
        super().__init__()
        block = partial(SpikingConv, neuron=neuron, backend=backend)
        self.first = block(in_channels, channels, stride=stride)
        self.second = block(channels, channels)
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1 or in_channels != channels:
            self.shortcut = block(in_channels, channels, kernel_size=1, stride=stride)

    def forward(self, spikes: Tensor) -> Tensor:
        return self.second(self.first(spikes)) + self.shortcut(spikes)


@remembers_arguments
class SpikingResNet(nn.Module):
    """Frames ``[B, T, C, H, W]`` to activity ``[B, T, channels[-1], H', W']``.

    The stem's pool halves each side, and so does each stage after the first.
    """

    takes_any_dtype = True

    def __init__(
        self,
        in_channels: int = 2,
        channels: Sequence[int] = (32, 64, 128),
        depth: int = 1,
        neuron: NeuronName = "lif",
        decay: float | None = None,
        threshold: float | None = None,
        surrogate: Surrogate | None = None,
        backend: Backend = "auto",
    ) -> None:
        """Build the network.

        Args:
            in_channels: The input's channels.
            channels: The filters in each stage.
            depth: The residual blocks in each stage.
            neuron: The neuron model. relu gives the network's CNN twin.
            decay: The share of the membrane that is left after a step; by default the model's.
            threshold: The membrane above which a neuron fires; by default the model's.
            surrogate: The surrogate gradient; by default the model's.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
        """
        super().__init__()
        require(channels and depth > 0, "a ResNet needs channels, and a depth of 1 or more")
        model = as_neuron(neuron, decay=decay, threshold=threshold, surrogate=surrogate)
        self.stem = SpikingConv(in_channels, channels[0], model, Pool.AFTER_NEURON, backend=backend)
        self.blocks = nn.Sequential()
        before = channels[0]
        for stage, width in enumerate(channels):
            for number in range(depth):
                stride = 2 if stage > 0 and number == 0 else 1
                self.blocks.append(Residual(before, width, stride, model, backend))
                before = width

    def forward(self, frames: Tensor) -> Tensor:
        return self.blocks(self.stem(frames))
