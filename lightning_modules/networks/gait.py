"""The network of Tao et al., Section III-C."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from lightning_modules.networks.classifier import SpikingClassifier
from lightning_modules.spiking import Backend, Neuron, Pool, SpikingConv

# With no norm, PyTorch's initial weights leave every layer after the first silent.
INITIAL_GAIN = 2.0


class GaitNetwork(SpikingClassifier):
    """Blocks of convolution, pool and neuron on binary images, then a neuron for each person."""

    def __init__(
        self,
        frame_size: tuple[int, int],
        channels: Sequence[int],
        n_classes: int,
        neuron: Neuron,
        pool: Pool = Pool.BEFORE_NEURON,
        backend: Backend = "auto",
    ) -> None:
        blocks = [
            SpikingConv(before, after, neuron, pool, batch_norm=False, backend=backend)
            for before, after in pairwise([1, *channels])
        ]
        with torch.no_grad():
            for block in blocks:
                block.get_parameter("conv.weight").mul_(INITIAL_GAIN / neuron.gain)
        super().__init__(nn.Sequential(*blocks), frame_size, n_classes)
