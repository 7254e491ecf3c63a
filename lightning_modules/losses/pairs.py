"""A loss on all pairs of a batch's clips."""

import torch
from torch import Tensor

from datamodules.errors import require
from lightning_modules.constants import constant
from lightning_modules.losses.base import Loss, Outputs


class PairContrast(Loss):
    """The cross-entropy with which each clip picks each other one of its class, out of all others.

    It is the supervised contrastive loss (Khosla et al., 2020), for embeddings of length 1. Clips
    are compared as the test will compare them, so with time warping if the readout has it.
    """

    def __init__(self, weight: float = 1.0, sharpness: float = 20.0) -> None:
        """Weigh the term.

        Args:
            weight: Its factor in the loss.
            sharpness: The logit of a similarity of 1.
        """
        super().__init__(weight)
        require(sharpness > 0, f"a loss's sharpness must be above 0, not {sharpness}")
        self.sharpness = sharpness

    def forward(self, outputs: Outputs) -> Tensor:
        embeddings, classmates, matching = outputs.to_compare()
        vectors, clips = embeddings.float(), len(embeddings)
        # In bf16, logits of this size would come in steps of 0.125.
        with torch.autocast(vectors.device.type, enabled=False):
            pairs = matching.pairs(vectors, vectors)
            logits = torch.add(_never_itself(clips, vectors.device), pairs, alpha=self.sharpness)
            return logits.log_softmax(1).flatten() @ classmates.flatten() / -clips


@constant
def _never_itself(clips: int, device: torch.device) -> Tensor:
    return -1e4 * torch.eye(clips, device=device)
