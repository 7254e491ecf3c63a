"""Spiking blocks, one after another."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from torch import Tensor, nn

from lightning_modules.spiking.block import Backend, SpikingConv
from lightning_modules.spiking.neurons import Neuron, Pool


class Stack(nn.ModuleList):
    """Takes frames as ``[B, T, C, H, W]``, and gives the last block's ``[B, T, H, W, C]``."""

    def __init__(self, blocks: Iterable[SpikingConv]) -> None:
        super().__init__(blocks)

    def forward(self, frames: Tensor) -> Tensor:
        activity = frames.movedim(2, -1)
        for block in self:
            activity = block(activity).output
        return activity


def normed_stack(channels: Sequence[int], neuron: Neuron, backend: Backend) -> Stack:
    """Blocks of convolution, batch norm, neuron and pool. ``channels`` starts with the input's."""
    return Stack(
        SpikingConv(before, after, neuron, Pool.AFTER_NEURON, batch_norm=True, backend=backend)
        for before, after in pairwise(channels)
    )
