"""Spiking blocks, one after another."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from lightning_modules.spiking import Backend, Neuron, Pool, SpikingConv


def normed_stack(channels: Sequence[int], neuron: Neuron, backend: Backend) -> nn.Sequential:
    """Blocks of convolution, batch norm, neuron and pool. ``channels`` starts with the input's.

    They take and give ``[B, T, C, H, W]``.
    """
    blocks = (
        SpikingConv(before, after, neuron, Pool.AFTER_NEURON, batch_norm=True, backend=backend)
        for before, after in pairwise(channels)
    )
    return nn.Sequential(*blocks)
