"""A gesture as a sequence."""

import math

import torch
from torch import Tensor, nn

from datamodules.errors import require, require_positive
from lightning_modules.constants import constant
from lightning_modules.matching import Matching, WeighedExamples
from lightning_modules.readouts.base import Examples
from lightning_modules.readouts.cells import blur_matrix, blurred
from lightning_modules.readouts.correcting import Correcting

MOST_CELLS = 8, 16
BLUR_CELLS = 0.5
# Before training: the clip's mean, each step's difference from it, and the change between steps.
FIRST_WEIGHTS = 1.0, 1.0, 2.0
# Adam moves each parameter by about its rate, and these few have a long way to go.
WEIGHT_PACE = 20.0
STUDIED_CLASSES, STUDIED_CLIPS = 12, 12
RIVALS = 4
CLEAR_GAIN = 0.02


class Steps(Correcting):
    """Each step's picture and how it has just changed, ``[B, T, features]``, for time warping.

    The clip's mean, the steps and the changes each have a weight in each half of the frame,
    which is learnt for the network's part. Order tells one-off signs apart, but is noise in a
    gesture that repeats from any phase.
    """

    weights_are_free = True  # they only scale sums, and summing is free in the energy

    def __init__(
        self,
        features: int = 24,
        share: float = 0.55,
        right_half: float = 1.0,
        tolerance: float = 0.92,
        order_factors: tuple[float, ...] = (),
    ) -> None:
        """Choose the embedding's parts.

        Args:
            features: What is kept of the network's channels, at each place.
            share: The network's share of a similarity; the rest is the frames'.
            right_half: A factor on the frame's right half, where keep_scene puts the scene.
            tolerance: How far from its name a known clip may be; higher lets more strangers in.
            order_factors: Factors to try on the weights of the steps and the changes, before
                training. One is taken if it is clearly better on the training clips.
        """
        super().__init__(share)
        require_positive("model.readout", features=features, tolerance=tolerance)
        require(right_half >= 0, "--model.readout.right_half cannot be negative")
        self.features, self.right_half, self.tolerance = features, right_half, tolerance
        require(
            all(factor > 0 for factor in order_factors),
            "--model.readout.order_factors must be above 0",
        )
        self.order_factors = order_factors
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
        return WeighedExamples(step_features=features, cyclic=True, tolerance=self.tolerance)

    @property
    def training_matching(self) -> Matching:
        return WeighedExamples(step_features=self.learnt_features, tolerance=self.tolerance)

    def before_training(self, examples: Examples) -> None:
        """Find how much order helps with these classes, which a short training would not."""
        if not self.order_factors:
            return
        classes = [own.float() for _, own in examples(STUDIED_CLASSES, STUDIED_CLIPS)]
        is_same = torch.block_diag(*(own.new_ones(len(own), len(own)) for own in classes)).bool()
        frames, start = torch.cat(classes), self.logits.clone()

        def one_shot_with(factor: float) -> float:
            self.logits[:, 1:] = start[:, 1:] + math.log(factor) / WEIGHT_PACE
            embeddings = self.without_network(frames)
            return _one_shot_accuracy(self.matching.pairs(embeddings, embeddings), is_same)

        best = max(self.order_factors, key=one_shot_with)
        if one_shot_with(1) + CLEAR_GAIN > one_shot_with(best):
            self.logits.copy_(start)

    def of_frames(self, frames: Tensor) -> Tensor:
        return self._in_order(blurred(frames, self._frame_grid, BLUR_CELLS), self.logits[0])

    def forward(self, activity: Tensor) -> Tensor:
        blur = blur_matrix(activity.shape[3:], self._grid, BLUR_CELLS, activity.device)
        maps = self.projection(activity.movedim(2, -1)).flatten(2, 3)
        cells = torch.bmm(blur.expand(maps.shape[:2].numel(), -1, -1), maps.flatten(0, 1))
        return self._in_order(
            cells.view(*maps.shape[:2], *self._grid, -1).movedim(-1, 2), self.logits[1]
        )

    def _in_order(self, maps: Tensor, logits: Tensor) -> Tensor:
        _, steps, _, _, width = maps.shape
        halves = maps.unflatten(-1, (2, width // 2))
        filters = _time_filters(steps, self.right_half, maps.device)
        filters = torch.einsum("wh,hwspt->hspt", (WEIGHT_PACE * logits).exp(), filters)
        return torch.einsum("hspt,btcyhx->bsphcyx", filters, halves).flatten(2)


def _one_shot_accuracy(pairs: Tensor, is_same: Tensor) -> float:
    """The chance that a clip is more like a classmate than like each of a few other clips."""
    others = pairs.masked_fill(is_same, torch.inf).sort().values
    beaten = torch.searchsorted(others, pairs) / (~is_same).sum(1, keepdim=True)
    return (beaten[is_same.clone().fill_diagonal_(False)] ** RIVALS).mean().item()


def _grid(shape: torch.Size) -> tuple[int, int]:
    """The columns are even, so that there are two halves."""
    return min(shape[1], MOST_CELLS[0]), max(
        2, min(shape[2], shape[2] * MOST_CELLS[0] // shape[1], MOST_CELLS[1]) // 2 * 2
    )


@constant
def _time_filters(steps: int, right_half: float, device: torch.device) -> Tensor:
    """``[halves, weights, steps, 2, steps]``: each step's picture and change, from all steps."""
    now = torch.eye(steps)
    before = now[(torch.arange(steps) - 1).clamp(min=0)]
    mean, nothing = torch.full_like(now, 2 / steps), torch.zeros_like(now)
    parts = (mean, nothing), (now + before - mean, nothing), (nothing, now - before)
    filters = [
        weight * torch.stack(part, 1) for weight, part in zip(FIRST_WEIGHTS, parts, strict=True)
    ]
    return torch.stack([share * torch.stack(filters) for share in (1, right_half)]).to(device)
