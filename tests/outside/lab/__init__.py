"""Someone else's package, with parts that kinespike has never heard of."""

from typing import TYPE_CHECKING

import snntorch
import torch
from torch import nn

from lightning_modules.losses import Loss

if TYPE_CHECKING:
    from torch import Tensor


class TinyNet(nn.Module):
    """As in snnTorch's tutorials: one step at a time, with hidden state that it never resets."""

    def __init__(self, in_channels, width=4, beta=0.5):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, width, 2, stride=2)
        self.cell = snntorch.Leaky(beta, threshold=0.5, init_hidden=True)

    def forward(self, frames):
        return torch.stack([self.cell(self.conv(frame)) for frame in frames.unbind(1)], 1)


class Quiet(Loss):
    def forward(self, outputs):
        return outputs.activity.mean()


class TimeFirst(nn.Module):
    def forward(self, frames):
        return frames.transpose(0, 1)


class Masked(nn.Identity):
    def __init__(self, mask: Tensor | None = None):
        super().__init__()
