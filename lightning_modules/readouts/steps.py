"""A gesture as a sequence."""

import torch
from torch import Tensor, nn

from datamodules.errors import require, require_positive
from lightning_modules.constants import constant
from lightning_modules.matching import Matching, WeighedExamples
from lightning_modules.readouts.cells import blurred
from lightning_modules.readouts.correcting import Correcting

MOST_CELLS = 8, 16
BLUR_CELLS = 0.5
# Before training: the clip's mean, each step's difference from it, and the change between steps.
FIRST_WEIGHTS = 1.0, 1.0, 2.0
# Adam moves each parameter by about its rate, and these few have a long way to go.
WEIGHT_PACE = 20.0


class Steps(Correcting):
    """Each step's picture and how it has just changed, ``[B, T, features]``, for time warping.

    The clip's mean, the steps and the changes each have a learnt weight in each half of the
    frame, for the frames and for the network. Order tells one-off signs apart, but is noise in a
    gesture that repeats from any phase.
    """

    weights_are_free = True  # they only scale sums, and summing is free in the energy

    def __init__(
        self,
        features: int = 24,
        share: float = 0.55,
        training_share: float = 1.0,
        right_half: float = 1.0,
        tolerance: float = 0.92,
    ) -> None:
        """Choose the embedding's parts.

        Args:
            features: What is kept of the network's channels, at each place.
            share: The network's share of a similarity; the rest is the frames'.
            right_half: A factor on the frame's right half, where keep_scene puts the scene.
            training_share: The same in training. With a low one it would lean on the frames.
            tolerance: How far from its name a known clip may be; higher lets more strangers in.
        """
        super().__init__(share, training_share)
        require_positive("model.readout", features=features, tolerance=tolerance)
        require(right_half >= 0, "--model.readout.right_half cannot be negative")
        self.features, self.right_half, self.tolerance = features, right_half, tolerance
        self.logits = nn.Parameter(torch.zeros(2, len(FIRST_WEIGHTS), 2))

    def expect(self, frame_shape: torch.Size) -> None:
        self._frame_grid = _grid(frame_shape)
        self._own_features = 2 * frame_shape[0] * self._frame_grid[0] * self._frame_grid[1]

    def build(self, network: nn.Module, step_shape: torch.Size, n_classes: int) -> None:
        self.require_maps(step_shape)
        self.projection, self._grid = nn.Linear(step_shape[0], self.features), _grid(step_shape)

    @property
    def learnt_features(self) -> int:
        return 2 * self.features * self._grid[0] * self._grid[1]

    @property
    def matching(self) -> Matching:
        features = self._own_features + self.learnt_features
        return WeighedExamples(step_features=features, tolerance=self.tolerance)

    @property
    def training_matching(self) -> Matching:
        if self.training_share < 1:
            return self.matching
        return WeighedExamples(step_features=self.learnt_features, tolerance=self.tolerance)

    def of_frames(self, frames: Tensor) -> Tensor:
        return self._in_order(blurred(frames, self._frame_grid, BLUR_CELLS), self.logits[0])

    def forward(self, activity: Tensor) -> Tensor:
        maps = self.projection(activity.movedim(2, -1)).movedim(-1, 2)
        return self._in_order(blurred(maps, self._grid, BLUR_CELLS), self.logits[1])

    def _in_order(self, maps: Tensor, logits: Tensor) -> Tensor:
        _, steps, _, _, width = maps.shape
        halves = maps.unflatten(-1, (2, width // 2))
        filters = _time_filters(steps, self.right_half, maps.device)
        filters = (filters * (WEIGHT_PACE * logits).exp()[..., None, None, None]).sum(0)
        return torch.einsum("hspt,btcyhx->bsphcyx", filters, halves).flatten(2)


def _grid(shape: torch.Size) -> tuple[int, int]:
    """The columns are even, so that there are two halves."""
    return min(shape[1], MOST_CELLS[0]), max(
        2, min(shape[2], shape[2] * MOST_CELLS[0] // shape[1], MOST_CELLS[1]) // 2 * 2
    )


@constant
def _time_filters(steps: int, right_half: float, device: torch.device) -> Tensor:
    """``[weights, halves, steps, 2, steps]``: each step's picture and change, from all steps."""
    now = torch.eye(steps)
    before = now[(torch.arange(steps) - 1).clamp(min=0)]
    mean, nothing = torch.full_like(now, 2 / steps), torch.zeros_like(now)
    parts = (mean, nothing), (now + before - mean, nothing), (nothing, now - before)
    filters = [
        weight * torch.stack(part, 1) for weight, part in zip(FIRST_WEIGHTS, parts, strict=True)
    ]
    return torch.stack([torch.stack([each, right_half * each]) for each in filters]).to(device)
