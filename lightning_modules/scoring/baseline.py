"""What stands in for the network in a test's baseline: the input itself, pooled."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.readouts.embeddings import time_cosines

MOST_CELLS = 32  # along each side
BLUR_CELLS = 0.7  # the standard deviation of each cell's window


@dataclass(frozen=True)
class PooledFrames:
    """Frames as vectors of length 1: blurred onto a small grid, and summed over time.

    Attributes:
        harmonics: The slow cosines of time to sum under. The first is the plain mean.
    """

    harmonics: int = 1

    def __call__(self, frames: Tensor) -> Tensor:
        """``[B, T, C, H, W]`` to ``[B, features]``."""
        _, steps, _, height, width = frames.shape
        device = frames.device
        waves = time_cosines(min(self.harmonics, steps), steps, device)
        with torch.autocast(device.type, enabled=False):
            # Clip by clip, since a batch of binary frames is four times as large in floats.
            sums = torch.stack([torch.tensordot(waves, clip.float(), 1) for clip in frames])
            cells = _windows(height, device) @ sums @ _windows(width, device).T
            return F.normalize(cells.flatten(1))


def _windows(side: int, device: torch.device) -> Tensor:
    """``[cells, side]``: a Gaussian around each cell's centre."""
    cells = min(side, MOST_CELLS)
    pixels = (torch.arange(side, device=device) + 0.5) * cells / side
    gaps = pixels - (torch.arange(cells, device=device)[:, None] + 0.5)
    windows = torch.exp(-0.5 * (gaps / BLUR_CELLS) ** 2)
    return windows * (windows > 1e-4)  # subnormal numbers are slow
