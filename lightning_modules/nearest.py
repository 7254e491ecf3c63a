"""Which of several candidates is the nearest or the best."""

import torch
from torch import Tensor

from datamodules.batches import NONE


def distances(queries: Tensor, prototypes: Tensor) -> Tensor:
    """Plain Euclidean distances between rows: not squared, and exact at zero."""
    return torch.cdist(queries, prototypes, compute_mode="donot_use_mm_for_euclid_dist")


def sole_best(scores: Tensor) -> Tensor:
    """The position of the highest score, or `NONE` for a tie, which argmax gives to the first."""
    best, position = scores.max(-1)
    return position.masked_fill((scores == best[..., None]).sum(-1) != 1, NONE)
