"""Readouts with one output for each class."""

import torch
from torch import Tensor, nn

from lightning_modules.nearest import sole_best
from lightning_modules.readouts.base import ClassReadout
from lightning_modules.spiking import SpikingOutput
from lightning_modules.spiking.block import SpikingBlock

FIRST_BIAS = 0.5


class SpikeCounts(ClassReadout):
    """A neuron for each class, of the network's last kind if that is one of ours, or else IF."""

    def build(self, network: nn.Module, step_shape: torch.Size, n_classes: int) -> None:
        blocks = [module for module in network.modules() if isinstance(module, SpikingBlock)]
        if blocks:
            last = blocks[-1]
            self.head = SpikingOutput(step_shape.numel(), n_classes, last.neuron, last.backend)
        else:
            # Whatever the scale of the activity, these fire from the start, and so learn at once.
            self.head = SpikingOutput(step_shape.numel(), n_classes, "if")
            nn.init.constant_(self.head.linear.bias, FIRST_BIAS)

    def forward(self, activity: Tensor) -> Tensor:
        return self.head(activity).float()

    def currents(self, activity: Tensor) -> Tensor:
        return self.head.currents(activity).float()

    def decide(self, evidence: Tensor) -> Tensor:
        """The class with most spikes or, among those, with the earliest."""
        steps = evidence.size(1)
        earliness = torch.arange(steps, 0, -1, device=evidence.device) / (steps * (steps + 1))
        return sole_best(evidence.sum(1) + (evidence * earliness[:, None]).sum(1))


class MeanLogits(ClassReadout):
    """A linear layer with no neurons, averaged over time."""

    def build(self, network: nn.Module, step_shape: torch.Size, n_classes: int) -> None:
        self.head = nn.Linear(step_shape.numel(), n_classes)

    def forward(self, activity: Tensor) -> Tensor:
        return self.currents(activity) / activity.size(1)

    def currents(self, activity: Tensor) -> Tensor:
        return self.head(activity.flatten(2).float()).float()
