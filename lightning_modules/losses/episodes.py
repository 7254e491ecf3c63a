"""The few-shot paper's three losses (Jing et al., Eqs. 1 and 8-10), and our recipe's one."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.constants import constant
from lightning_modules.losses.base import EpisodeOutputs, Loss
from lightning_modules.losses.prototypes import episode_labels, prototype_logits

PAIR_SHARPNESS = 20.0


class PrototypeCrossEntropy(Loss):
    """Ld: the cross-entropy of the queries' classes by their distances, in each stream."""

    takes = EpisodeOutputs

    def forward(self, outputs: EpisodeOutputs) -> Tensor:
        loss = F.cross_entropy(*outputs.logits_and_targets)
        if outputs.slow is None:
            return loss
        return loss + F.cross_entropy(*prototype_logits(outputs.slow, outputs.n_shot))


class StreamAgreement(Loss):
    """Lc: minus the mean cosine similarity of the two streams' embeddings of the support."""

    takes = EpisodeOutputs
    needs_slow_stream = True

    def forward(self, outputs: EpisodeOutputs) -> Tensor:
        assert outputs.slow is not None
        # Both streams as one tensor halve the launches.
        support = torch.stack([outputs.embeddings, outputs.slow]).flatten(3)[:, :, : outputs.n_shot]
        fast, slow = F.normalize(support.float(), dim=-1, eps=1e-8)
        # A silent clip has no direction; dividing by an epsilon would give it a huge gradient.
        active = support.any(-1).all(0)
        return -((fast * slow).sum(-1) * active).mean()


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
        itself = _itself(len(vectors), vectors.device)
        # In bf16, logits of this size would come in steps of 0.125.
        with torch.autocast(vectors.device.type, enabled=False):
            logits = (PAIR_SHARPNESS * vectors @ vectors.T).masked_fill(itself, -1e4)
        return F.cross_entropy(logits, _classmates(n_way, clips, vectors.device))


@constant
def _itself(clips: int, device: torch.device) -> Tensor:
    return torch.eye(clips, dtype=torch.bool, device=device)


@constant
def _classmates(n_way: int, clips: int, device: torch.device) -> Tensor:
    """For each clip, equal shares for the others of its class."""
    labels = episode_labels(n_way, clips, device)
    return ((labels[:, None] == labels) & ~_itself(len(labels), device)) / (clips - 1)
