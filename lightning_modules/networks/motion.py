"""Our own embedding network, for gestures as directions of motion."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.networks.stack import normed_stack
from lightning_modules.spiking import Backend, Neuron

GRID = (8, 16)  # the most rows and columns of an embedding
FIRST_FALLOFF = 0.45  # of the harmonics' log weights, before training
# Adam moves each parameter by about its rate, and these few have a long way to go.
WEIGHT_PACE = 50.0
LEAST_NORM = 0.1  # a silent clip stays at zero, without a huge gradient


class MotionNetwork(nn.Module):
    """Spiking blocks, whose spikes are summed under slow cosines of time, and blurred in space.

    The first cosine is the plain mean, and the others keep the order of motion. Each has a learnt
    weight in each half of the frame, because what helps depends on the data. Order tells one-off
    signs apart, but is noise in a gesture that repeats from any phase. The scene, in the right
    half, helps only if people stand in much the same place.
    """

    weights_are_free = True  # they only scale sums of spikes, and summing is free in the energy

    def __init__(
        self,
        in_channels: int,
        channels: Sequence[int],
        neuron: Neuron,
        harmonics: int,
        blur: float,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.blocks = normed_stack([in_channels, *channels], neuron, backend)
        falloff = -FIRST_FALLOFF / WEIGHT_PACE * torch.arange(harmonics)
        self.readout_logits = nn.Parameter(falloff[:, None].repeat(1, 2))
        self.blur = blur

    def readout_weights(self) -> Tensor:
        """``[harmonics, halves]``, with a sum of 1."""
        return (WEIGHT_PACE * self.readout_logits).flatten().softmax(0).view(-1, 2)

    def forward(self, frames: Tensor) -> Tensor:
        """Embeddings of length 1, ``[B, harmonics, H, W, C]``."""
        spikes = self.blocks(frames).movedim(2, -1).float()
        (_, steps, height, width, _), device = spikes.shape, spikes.device
        with torch.autocast(device.type, enabled=False):
            sums = _cosines(len(self.readout_logits), steps, device) @ spikes.flatten(2)
            rows, columns = (
                self._spread(height, GRID[0], device),
                self._spread(width, GRID[1], device),
            )
            halves = 2 * torch.arange(width, device=device) // width
            weighted = self.readout_weights()[:, None, None, halves] * columns
            maps = weighted @ (rows @ sums.unflatten(2, (height, -1))).unflatten(3, (width, -1))
            return F.normalize(maps.flatten(1), eps=LEAST_NORM).view_as(maps)

    def _spread(self, side: int, most_cells: int, device: torch.device) -> Tensor:
        """The share of each of ``side`` positions that each cell of the embedding takes."""
        cells = torch.arange(min(side, most_cells), device=device)
        gaps = (torch.arange(side, device=device) * len(cells) // side - cells[:, None]).abs()
        return (gaps == 0) + self.blur * (gaps == 1)


def _cosines(count: int, steps: int, device: torch.device) -> Tensor:
    """The first rows of the orthonormal discrete cosine transform."""
    orders = torch.arange(count, device=device)[:, None]
    waves = torch.cos(math.pi * orders * (torch.arange(steps, device=device) + 0.5) / steps)
    return waves * ((1 + (orders > 0)) / steps).sqrt()
