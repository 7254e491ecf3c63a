"""An episode's queries against the means of its examples."""

import torch
from torch import Tensor

from lightning_modules.constants import constant
from lightning_modules.nearest import distances


def prototype_logits(embeddings: Tensor, n_shot: int) -> tuple[Tensor, Tensor]:
    """Each query's negative distance to each prototype, and its true class.

    ``embeddings`` is ``[n_way, n_shot + n_query, ...]``.
    """
    support, queries = embeddings.flatten(2).split([n_shot, embeddings.size(1) - n_shot], 1)
    targets = episode_labels(len(embeddings), queries.size(1), embeddings.device)
    return -distances(queries.flatten(0, 1), support.mean(1)), targets


@constant
def episode_labels(n_way: int, clips: int, device: torch.device) -> Tensor:
    return torch.arange(n_way, device=device).repeat_interleave(clips)
