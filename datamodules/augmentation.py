"""Random changes to a training batch, on whichever device it is."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.errors import require
from datamodules.preprocessing import Preprocessing
from datamodules.transforms import ToDirections, ToLIR

# Standard deviations of an affine map's entries: width, slant and shift; height and shift.
JITTER = np.array([[0.04, 0.015, 0.035], [0.0, 0.03, 0.025]])


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """How training clips are varied. Mirroring and jitter are for Cartesian frames, not LIR.

    Args:
        steps: Train on a random run of at most this many of each clip's time steps.
        mirror: Mirror half of the clips.
        jitter: Shift, stretch and slant each clip by a few percent.
    """

    steps: int | None = None
    mirror: bool = False
    jitter: bool = False

    def __post_init__(self) -> None:
        require(
            self.steps is None or self.steps > 0,
            "--data.augmentation.steps must be above 0, or null",
        )

    def check(self, preprocessing: Preprocessing) -> None:
        """Refuse what would do nothing to these frames, or not what it says."""
        for name in ("mirror", "jitter"):
            require(
                not (getattr(self, name) and preprocessing.uses(ToLIR)),
                f"--data.augmentation.{name} is for Cartesian frames: "
                "it needs --data.preprocessing.lir false",
            )
        require(
            not (self.mirror and preprocessing.uses(ToDirections)),
            "--data.augmentation.mirror would leave directions of motion as they were; "
            "put tonic.transforms.RandomFlipLR in --data.train_transforms instead",
        )

    def __call__(self, frames: Tensor, rng: np.random.Generator) -> Tensor:
        clips, time_bins = frames.shape[:2]
        if self.steps is not None and self.steps < time_bins:
            firsts = rng.integers(time_bins - self.steps + 1, size=(clips, 1))
            chosen = time_bins * np.arange(clips)[:, None] + firsts + np.arange(self.steps)
            frames = frames.flatten(0, 1)[_beside(frames, chosen)]
        if not (self.mirror or self.jitter):
            return frames
        maps = np.eye(2, 3) + self.jitter * JITTER * rng.standard_normal((clips, 2, 3))
        if self.mirror:
            maps[:, 0] *= rng.choice([-1, 1], (clips, 1))
        images = frames.flatten(1, 2).float()
        grid = F.affine_grid(
            _beside(images, maps.astype(np.float32)), list(images.shape), align_corners=False
        )
        return F.grid_sample(images, grid, "nearest", align_corners=False).reshape(frames.shape)


def _beside(frames: Tensor, values: np.ndarray) -> Tensor:
    """On the frames' device, without waiting for it."""
    return torch.from_numpy(values).to(frames.device, non_blocking=True)
