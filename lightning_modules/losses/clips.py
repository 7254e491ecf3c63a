"""Cross-entropies for labelled clips."""

import torch.nn.functional as F
from torch import Tensor

from datamodules.errors import require
from lightning_modules.losses.base import ClipOutputs, Loss

RATE_LOGITS = 6.0  # the logit of an output neuron that fires in every step


class _CrossEntropy(Loss):
    takes = ClipOutputs

    def __init__(self, weight: float = 1.0, smoothing: float = 0.0) -> None:
        """Weigh the term.

        Args:
            weight: Its factor in the loss.
            smoothing: The share of each label that is spread over all classes.
        """
        super().__init__(weight)
        require(0 <= smoothing <= 1, f"a loss's smoothing must be from 0 to 1, not {smoothing}")
        self.smoothing = smoothing

    def of(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, label_smoothing=self.smoothing)


class CountCrossEntropy(_CrossEntropy):
    """With the spike counts as logits (Tao et al., Eqs. 9-10)."""

    def forward(self, outputs: ClipOutputs) -> Tensor:
        return self.of(outputs.evidence.sum(1), outputs.labels)


class RateCrossEntropy(_CrossEntropy):
    """With the firing rates as logits, so that it is the same for any number of steps."""

    def forward(self, outputs: ClipOutputs) -> Tensor:
        logit_per_spike = RATE_LOGITS / outputs.evidence.size(1)
        return self.of(logit_per_spike * outputs.evidence.sum(1), outputs.labels)


class StepCrossEntropy(_CrossEntropy):
    """With each step's output currents as logits: every moment must name the class."""

    def forward(self, outputs: ClipOutputs) -> Tensor:
        currents = outputs.readout.currents(outputs.activity)
        return self.of(currents.flatten(0, 1), outputs.labels.repeat_interleave(currents.size(1)))
