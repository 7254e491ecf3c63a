"""The few-shot paper's three losses (Jing et al., Eqs. 1 and 8-10), and our recipe's one."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.losses.base import EpisodeOutputs, Loss
from lightning_modules.nearest import distances

PAIR_SHARPNESS = 20.0


class PrototypeCrossEntropy(Loss):
    """Ld: the cross-entropy of the queries' classes by their distances, in each stream."""

    takes = EpisodeOutputs

    def forward(self, outputs: EpisodeOutputs) -> Tensor:
        loss = F.cross_entropy(*prototype_logits(outputs.embeddings, outputs.n_shot))
        if outputs.slow is None:
            return loss
        return loss + F.cross_entropy(*prototype_logits(outputs.slow, outputs.n_shot))


class StreamAgreement(Loss):
    """Lc: minus the mean cosine similarity of the two streams' embeddings of the support."""

    takes = EpisodeOutputs
    needs_slow_stream = True

    def forward(self, outputs: EpisodeOutputs) -> Tensor:
        assert outputs.slow is not None
        fast, slow = (
            stream[:, : outputs.n_shot].flatten(0, 1).flatten(1)
            for stream in (outputs.embeddings, outputs.slow)
        )
        # A silent clip has no direction; dividing by an epsilon would give it a huge gradient.
        active = fast.any(1) & slow.any(1)
        return -(F.cosine_similarity(fast, slow) * active).mean()


class ChannelSparsity(Loss):
    """Ls: minus the mean squared gap between a pixel's largest and its mean channel."""

    takes = EpisodeOutputs

    def forward(self, outputs: EpisodeOutputs) -> Tensor:
        return -(outputs.embeddings.amax(-1) - outputs.embeddings.mean(-1)).square().mean()


class PairContrast(Loss):
    """The cross-entropy with which each clip picks each other one of its class, out of all others.

    It is the supervised contrastive loss (Khosla et al., 2020), for embeddings of length 1.
    """

    takes = EpisodeOutputs

    def forward(self, outputs: EpisodeOutputs) -> Tensor:
        embeddings = outputs.embeddings.flatten(2)
        n_way, clips, _ = embeddings.shape
        vectors = embeddings.flatten(0, 1).float()
        labels = torch.arange(n_way, device=vectors.device).repeat_interleave(clips)
        itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
        # In bf16, logits of this size would come in steps of 0.125.
        with torch.autocast(vectors.device.type, enabled=False):
            logits = (PAIR_SHARPNESS * vectors @ vectors.T).masked_fill(itself, -1e4)
        return F.cross_entropy(logits, ((labels[:, None] == labels) & ~itself) / (clips - 1))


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
