"""The papers' networks: spiking blocks, one after another, each of which halves the picture."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from datamodules.errors import require_positive
from datamodules.parts import remembers_arguments
from lightning_modules.spiking import Backend, NeuronName, Pool, SpikingConv
from lightning_modules.spiking.neurons import Surrogate, as_neuron

# With no norm, PyTorch's initial weights leave every layer after the first silent.
INITIAL_GAIN = 2.0


class Stack(nn.Module):
    takes_any_dtype = True  # the first block converts the frames as it reorders them
    replay: Callable[[Tensor], Tensor] | None = None  # stands in for the blocks: see `CudaGraphs`

    def __init__(self, blocks: list[SpikingConv]) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*blocks)

    def forward(self, frames: Tensor) -> Tensor:
        return (self.replay or self.blocks)(frames)


@remembers_arguments
class NormedStack(Stack):
    """Blocks of convolution, batch norm, neuron and pool (Jing et al., Section 3.2)."""

    def __init__(
        self,
        in_channels: int = 2,
        channels: tuple[int, ...] = (64, 64, 64, 64),
        neuron: NeuronName = "lif",
        decay: float | None = None,
        threshold: float | None = None,
        surrogate: Surrogate | None = None,
        backend: Backend = "auto",
        pooled_blocks: int | None = None,
    ) -> None:
        """Build the network.

        Args:
            in_channels: The input's channels.
            channels: The filters in each block.
            neuron: The neuron model. relu gives the network's CNN twin.
            decay: The share of the membrane that is left after a step; by default the model's.
            threshold: The membrane above which a neuron fires; by default the model's.
            surrogate: The surrogate gradient; by default the model's.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
            pooled_blocks: Only the first so many blocks halve the picture; by default all.
        """
        require_positive("model", channels=min(channels, default=0))
        model = as_neuron(neuron, decay=decay, threshold=threshold, surrogate=surrogate)
        pooled = len(channels) if pooled_blocks is None else pooled_blocks
        pools = [Pool.AFTER_NEURON] * pooled + [Pool.NONE] * len(channels)
        super().__init__(
            [
                SpikingConv(before, after, model, pool, True, backend)
                for (before, after), pool in zip(
                    pairwise([in_channels, *channels]), pools, strict=False
                )
            ]
        )


@remembers_arguments
class GaitStack(Stack):
    """Blocks of convolution, pool and neuron, with no norm (Tao et al., Section III-C)."""

    def __init__(
        self,
        in_channels: int = 1,
        channels: tuple[int, ...] = (16, 32, 64),
        pool: Literal["currents", "spikes"] = "currents",
        neuron: NeuronName = "gaitspike",
        decay: float | None = None,
        threshold: float | None = None,
        surrogate: Surrogate | None = None,
        backend: Backend = "auto",
    ) -> None:
        """Build the network.

        Args:
            in_channels: The input's channels.
            channels: The filters in each block.
            pool: What the max pool takes. Only spikes can be exported to NIR.
            neuron: The neuron model. relu gives the network's CNN twin.
            decay: The share of the membrane that is left after a step; by default the model's.
            threshold: The membrane above which a neuron fires; by default the model's.
            surrogate: The surrogate gradient; by default the model's.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
        """
        require_positive("model", channels=min(channels, default=0))
        model = as_neuron(neuron, decay=decay, threshold=threshold, surrogate=surrogate)
        place = Pool.BEFORE_NEURON if pool == "currents" else Pool.AFTER_NEURON
        blocks = [
            SpikingConv(before, after, model, place, False, backend)
            for before, after in pairwise([in_channels, *channels])
        ]
        with torch.no_grad():
            for block in blocks:
                block.conv.weight.mul_(INITIAL_GAIN / model.gain)
        super().__init__(blocks)
