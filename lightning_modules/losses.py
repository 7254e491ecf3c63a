"""The few-shot paper's three losses (Jing et al., Eqs. 1 and 8-10), and our recipe's one."""

import torch
import torch.nn.functional as F
from torch import Tensor

PAIR_SHARPNESS = 20.0


def distances(queries: Tensor, prototypes: Tensor) -> Tensor:
    """Plain Euclidean distances between rows: not squared, and exact at zero."""
    return torch.cdist(queries, prototypes, compute_mode="donot_use_mm_for_euclid_dist")


def prototype_logits(embeddings: Tensor, n_shot: int) -> tuple[Tensor, Tensor]:
    """Each query's negative distance to each prototype, and its true class.

    ``embeddings`` is ``[n_way, n_shot + n_query, ...]``.
    """
    embeddings = embeddings.flatten(2)
    prototypes, queries = embeddings[:, :n_shot].mean(1), embeddings[:, n_shot:]
    targets = torch.arange(len(embeddings), device=embeddings.device).repeat_interleave(
        queries.size(1)
    )
    return -distances(queries.flatten(0, 1), prototypes), targets


def classification_loss(embeddings: Tensor, n_shot: int) -> Tensor:
    """Ld: the cross-entropy of the queries' classes, by their distances to the prototypes."""
    return F.cross_entropy(*prototype_logits(embeddings, n_shot))


def contrastive_loss(fast: Tensor, slow: Tensor) -> Tensor:
    """Lc: minus the mean cosine similarity of two streams' ``[clips, ...]`` embeddings."""
    fast, slow = fast.flatten(1), slow.flatten(1)
    # A silent clip has no direction; dividing by an epsilon would give it a huge gradient.
    active = fast.any(1) & slow.any(1)
    return -(F.cosine_similarity(fast, slow) * active).mean()


def sparsity_loss(embeddings: Tensor) -> Tensor:
    """Ls: minus the mean squared gap between a pixel's largest and mean channel, the last axis."""
    return -(embeddings.amax(-1) - embeddings.mean(-1)).square().mean()


def pair_loss(embeddings: Tensor) -> Tensor:
    """The cross-entropy with which each clip picks each other one of its class, out of all others.

    It is the supervised contrastive loss (Khosla et al., 2020), on ``[n_way, clips, features]``
    of length 1.
    """
    n_way, clips, _ = embeddings.shape
    vectors = embeddings.flatten(0, 1).float()
    labels = torch.arange(n_way, device=vectors.device).repeat_interleave(clips)
    itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    # In bf16, logits of this size would come in steps of 0.125.
    with torch.autocast(vectors.device.type, enabled=False):
        logits = (PAIR_SHARPNESS * vectors @ vectors.T).masked_fill(itself, -1e4)
    return F.cross_entropy(logits, ((labels[:, None] == labels) & ~itself) / (clips - 1))
