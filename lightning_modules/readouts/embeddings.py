"""Readouts that give an embedding."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.errors import require, require_positive
from lightning_modules.constants import constant
from lightning_modules.readouts.base import Readout, mean_over_time

GRID = (8, 16)  # the most rows and columns of an embedding
FIRST_FALLOFF = 0.45  # of the harmonics' log weights, before training
# Adam moves each parameter by about its rate, and these few have a long way to go.
WEIGHT_PACE = 50.0
LEAST_NORM = 0.1  # a silent clip stays at zero, without a huge gradient


class MeanOverTime(Readout):
    """The mean activity (Jing et al., Section 3.2)."""

    def forward(self, activity: Tensor) -> Tensor:
        return mean_over_time(activity)


class Harmonics(Readout):
    """The activity summed under slow cosines of time, blurred in space, and of length 1.

    The first cosine is the plain mean, and the others keep the order of motion. Each has a learnt
    weight in each half of the frame, because what helps depends on the data. Order tells one-off
    signs apart, but is noise in a gesture that repeats from any phase. The scene, in the right
    half, helps only if people stand in much the same place.
    """

    weights_are_free = True  # they only scale sums of spikes, and summing is free in the energy

    def __init__(self, harmonics: int = 3, blur: float = 0.5) -> None:
        """Choose the embedding's detail.

        Args:
            harmonics: Cosines of time. At 1 it is a mean, which has no order.
            blur: The share of its neighbours' spikes that each cell of the embedding takes.
        """
        super().__init__()
        require_positive("model", harmonics=harmonics)
        require(0 <= blur <= 1, f"--model.blur must be from 0 to 1, not {blur}")
        self.harmonics, self.blur = harmonics, blur
        falloff = -FIRST_FALLOFF / WEIGHT_PACE * torch.arange(harmonics)
        self.logits = nn.Parameter(falloff[:, None].repeat(1, 2))

    def build(self, network: nn.Module, step_shape: torch.Size, n_classes: int) -> None:
        require(
            len(step_shape) == 3,
            f"Harmonics needs activity of [B, T, C, H, W], not of {len(step_shape) + 2} axes; "
            "try --model.readout MeanOverTime",
        )

    def weights(self) -> Tensor:
        """``[harmonics, halves]``, with a sum of 1."""
        return (WEIGHT_PACE * self.logits).flatten().softmax(0).view(-1, 2)

    def forward(self, activity: Tensor) -> Tensor:
        """``[B, harmonics, H, W, C]``."""
        spikes = activity.movedim(2, -1).float()
        (_, steps, height, width, _), device = spikes.shape, spikes.device
        with torch.autocast(device.type, enabled=False):
            sums = time_cosines(len(self.logits), steps, device) @ spikes.flatten(2)
            rows = _spread(height, GRID[0], self.blur, device)
            columns = _spread(width, GRID[1], self.blur, device)
            weighted = self.weights()[:, None, None, _halves(width, device)] * columns
            maps = weighted @ (rows @ sums.unflatten(2, (height, -1))).unflatten(3, (width, -1))
            return F.normalize(maps.flatten(1), eps=LEAST_NORM).view_as(maps)


@constant
def _spread(side: int, most_cells: int, blur: float, device: torch.device) -> Tensor:
    """The share of each of ``side`` positions that each cell of the embedding takes."""
    cells = torch.arange(min(side, most_cells), device=device)
    gaps = (torch.arange(side, device=device) * len(cells) // side - cells[:, None]).abs()
    return (gaps == 0) + blur * (gaps == 1)


@constant
def _halves(width: int, device: torch.device) -> Tensor:
    return 2 * torch.arange(width, device=device) // width


@constant
def time_cosines(count: int, steps: int, device: torch.device) -> Tensor:
    """The first rows of the orthonormal discrete cosine transform."""
    orders = torch.arange(count, device=device)[:, None]
    waves = torch.cos(math.pi * orders * (torch.arange(steps, device=device) + 0.5) / steps)
    return waves * ((1 + (orders > 0)) / steps).sqrt()
