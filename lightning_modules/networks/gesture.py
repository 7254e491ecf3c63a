"""The embedding network of Jing et al., Section 3.2."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lightning_modules.networks.stack import Stack
from lightning_modules.spiking.block import Backend, SpikingConv
from lightning_modules.spiking.neurons import Neuron, Pool

POLARITIES = 2


class GestureNetwork(nn.Module):
    """Blocks of convolution, batch norm, neuron and pool."""

    def __init__(self, channels: Sequence[int], neuron: Neuron, backend: Backend = "auto") -> None:
        super().__init__()
        self.blocks = Stack(
            SpikingConv(before, after, neuron, Pool.AFTER_NEURON, batch_norm=True, backend=backend)
            for before, after in pairwise([POLARITIES, *channels])
        )

    def forward(self, frames: Tensor) -> Tensor:
        """The last block's output averaged over time, ``[B, H, W, C]``."""
        return self.blocks(frames).mean(1, dtype=torch.float32)
