"""A walk as one picture, less what changes from walk to walk."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.errors import require_positive
from lightning_modules.matching import Matching, WeighedExamples
from lightning_modules.readouts.base import Examples
from lightning_modules.readouts.cells import blurred
from lightning_modules.readouts.correcting import Correcting

MOST_CELLS = 48, 32
BLUR_CELLS = 0.5
NUISANCES = 256  # the directions that are damped
VARIANCE_FLOOR = 3.0  # times the mean variance, added to each
STUDIED_CLASSES, STUDIED_CLIPS = 800, 12


class Strips(Correcting):
    """The mean frame, whitened, beside the network's mean spikes in horizontal strips.

    Whitening damps the ways in which one person's walks differ. It is measured before training,
    unless the weights that training starts from have it already.
    """

    centre: Tensor
    nuisances: Tensor
    damping: Tensor

    def __init__(
        self,
        features: int = 32,
        share: float = 0.6,
        tolerance: float = 0.75,
    ) -> None:
        """Choose the embedding's parts.

        Args:
            features: What is kept of each row of the network's activity.
            share: The network's share of a similarity; the rest is the frames'.
            tolerance: How far from its name a known clip may be; higher lets more strangers in.
        """
        super().__init__(share)
        require_positive("model.readout", features=features, tolerance=tolerance)
        self.features, self.tolerance = features, tolerance

    def expect(self, frame_shape: torch.Size) -> None:
        self._grid = min(frame_shape[1], MOST_CELLS[0]), min(frame_shape[2], MOST_CELLS[1])
        size = frame_shape[0] * self._grid[0] * self._grid[1]
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("nuisances", torch.zeros(min(NUISANCES, size), size))
        self.register_buffer("damping", torch.zeros(min(NUISANCES, size)))

    def build(self, network: nn.Module, step_shape: torch.Size, n_classes: int) -> None:
        self.require_maps(step_shape)
        rows = step_shape[1]
        self.strips = nn.Conv1d(
            step_shape.numel(), rows * self.features, 1, groups=rows, bias=False
        )
        self.norm = nn.BatchNorm1d(rows * self.features, affine=False)

    @property
    def learnt_features(self) -> int:
        return self.norm.num_features

    @property
    def matching(self) -> Matching:
        return WeighedExamples(tolerance=self.tolerance)

    def before_training(self, examples: Examples) -> None:
        if self.damping.any():
            return
        walks = [
            self._mean_frame(own.float()) for _, own in examples(STUDIED_CLASSES, STUDIED_CLIPS)
        ]
        changes = torch.cat([own - own.mean(0) for own in walks]).cpu()
        variances, directions = torch.linalg.eigh(changes.T @ changes)
        floor, count = VARIANCE_FLOOR * variances.mean() + 1e-12, len(self.damping)
        self.centre.copy_(torch.cat(walks).mean(0))
        self.nuisances.copy_(directions.T[-count:])
        self.damping.copy_(1 - (floor / (floor + variances[-count:].clamp(min=0))).sqrt())

    def of_frames(self, frames: Tensor) -> Tensor:
        mean = self._mean_frame(frames) - self.centre
        return mean - (mean @ self.nuisances.T * self.damping) @ self.nuisances

    def forward(self, activity: Tensor) -> Tensor:
        # Counts, so that the energy counts spikes and not a mean's multiplications.
        counts = activity.movedim(2, -1).sum(1).flatten(1)
        return self.norm(self.strips(counts[..., None]).flatten(1) / activity.size(1))

    def _mean_frame(self, frames: Tensor) -> Tensor:
        return F.normalize(blurred(frames.mean(1), self._grid, BLUR_CELLS).flatten(1))
