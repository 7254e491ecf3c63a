"""The embedding network of Jing et al., Section 3.2."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_modules.networks.stack import normed_stack
from lightning_modules.spiking import Backend, Neuron

POLARITIES = 2


class GestureNetwork(nn.Module):
    """Blocks of convolution, batch norm, neuron and pool."""

    def __init__(
        self,
        channels: Sequence[int],
        neuron: Neuron,
        backend: Backend = "auto",
        in_channels: int = POLARITIES,
    ) -> None:
        super().__init__()
        self.blocks = normed_stack([in_channels, *channels], neuron, backend)

    def forward(self, frames: Tensor) -> Tensor:
        """The last block's output averaged over time, ``[B, H, W, C]``."""
        return self.blocks(frames).movedim(2, -1).mean(1, dtype=torch.float32)
