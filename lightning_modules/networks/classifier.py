"""Spiking blocks under a fully connected layer with one neuron for each class."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from lightning_modules.spiking import SpikingConv, SpikingOutput


class Answer(NamedTuple):
    spikes: Tensor  # [B, T, classes]
    features: Tensor  # the last block's output, [B, T, H, W, C]

    @property
    def embeddings(self) -> Tensor:
        return self.features.mean(1, dtype=torch.float32).flatten(1)


class SpikingClassifier(nn.Module):
    def __init__(self, blocks: nn.Sequential, frame_size: tuple[int, int], n_classes: int) -> None:
        super().__init__()
        self.blocks = blocks
        last = cast(SpikingConv, blocks[-1])
        width, height = (side >> len(blocks) for side in frame_size)
        self.head = SpikingOutput(
            width * height * last.conv.out_channels, n_classes, last.neuron, last.backend
        )

    def forward(self, frames: Tensor) -> Answer:
        features = self.blocks(frames)
        return Answer(self.head(features).float(), features.movedim(2, -1))
