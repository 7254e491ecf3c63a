"""Which pairs of a batch's clips are of one class."""

import torch
from torch import Tensor

from lightning_modules.constants import constant
from lightning_modules.losses.prototypes import episode_labels


def classmates(labels: Tensor) -> Tensor:
    """``[clips, clips]``: for each clip, equal shares for any others of its class."""
    others = (labels[:, None] == labels) * not_itself(len(labels), labels.device)
    return others / others.sum(1, keepdim=True).clamp(min=1)


@constant
def episode_classmates(n_way: int, clips: int, device: torch.device) -> Tensor:
    return classmates(episode_labels(n_way, clips, device))


@constant
def not_itself(clips: int, device: torch.device) -> Tensor:
    return 1 - torch.eye(clips, device=device)
