"""What stands in for the network in a test's baseline: the input itself, pooled."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.readouts.cells import blurred
from lightning_modules.readouts.embeddings import time_cosines

MOST_CELLS = 32  # along each side
BLUR_CELLS = 0.7  # the standard deviation of each cell's window

Embed = Callable[[Tensor], Tensor]  # [B, T, C, H, W] to [B, features]


@dataclass(frozen=True)
class PooledFrames:
    """Frames as vectors of length 1: blurred onto a small grid, and summed over time.

    Attributes:
        harmonics: The slow cosines of time to sum under. The first is the plain mean.
    """

    harmonics: int = 1

    def __call__(self, frames: Tensor) -> Tensor:
        _, steps, _, height, width = frames.shape
        waves = time_cosines(min(self.harmonics, steps), steps, frames.device)
        with torch.autocast(frames.device.type, enabled=False):
            # Clip by clip, since a batch of binary frames is four times as large in floats.
            sums = torch.stack([torch.tensordot(waves, clip.float(), 1) for clip in frames])
            grid = min(height, MOST_CELLS), min(width, MOST_CELLS)
            return F.normalize(blurred(sums, grid, BLUR_CELLS).flatten(1))
