"""The two kinds of readout."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from lightning_modules.nearest import sole_best


class Readout(nn.Module, ABC):
    """Gives an embedding of each clip, ``[B, ..., C]``."""

    def __init__(self) -> None:
        super().__init__()

    def build(self, network: nn.Module, step_shape: torch.Size, n_classes: int) -> None:
        """Make any layers that depend on the shape of one step of the network's activity."""

    @abstractmethod
    def forward(self, activity: Tensor) -> Tensor: ...

    def embedding(self, activity: Tensor, output: Tensor) -> Tensor:
        """``[B, features]``, by which clips of classes that training never saw are compared."""
        return output.flatten(1)


class ClassReadout(Readout, ABC):
    """Gives each step's evidence for each class, ``[B, T, classes]``. Its sum is the logit."""

    @abstractmethod
    def currents(self, activity: Tensor) -> Tensor:
        """Each step's logits, before any neuron."""

    def decide(self, evidence: Tensor) -> Tensor:
        """Each clip's class. A tie, such as silence, gives `NONE`."""
        return sole_best(evidence.sum(1))

    def embedding(self, activity: Tensor, output: Tensor) -> Tensor:
        return mean_over_time(activity).flatten(1)


def mean_over_time(activity: Tensor) -> Tensor:
    """``[B, ..., C]``."""
    return activity.movedim(2, -1).mean(1, dtype=torch.float32)
