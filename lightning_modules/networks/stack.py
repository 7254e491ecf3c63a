"""Spiking blocks, one after another."""

from collections.abc import Iterable

from torch import Tensor, nn

from lightning_modules.spiking.block import SpikingConv


class Stack(nn.ModuleList):
    """Takes frames as ``[B, T, C, H, W]``, and gives the last block's ``[B, T, H, W, C]``."""

    def __init__(self, blocks: Iterable[SpikingConv]) -> None:
        super().__init__(blocks)

    def forward(self, frames: Tensor) -> Tensor:
        activity = frames.movedim(2, -1)
        for block in self:
            activity = block(activity).output
        return activity
