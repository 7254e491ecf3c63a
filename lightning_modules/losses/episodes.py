"""The few-shot paper's three losses (Jing et al., Eqs. 1 and 8-10)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.losses.base import EpisodeOutputs, Loss
from lightning_modules.losses.prototypes import prototype_logits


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
