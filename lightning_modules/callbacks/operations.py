"""Exact counts of the work that a block does for each clip."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_modules.callbacks.probe import Probe, named_blocks, steps_per_channel
from lightning_modules.metrics import Rows
from lightning_modules.spiking.block import SpikingBlock, SpikingConv
from lightning_modules.spiking.folding import synapses
from lightning_modules.spiking.layer import Firing


class Operations(NamedTuple):
    """Counts for each clip.

    Attributes:
        additions: Spikes or events times the synapses that each reaches. A count of 3 is 3 events.
        multiplications: The same for non-zero analogue inputs, which each need a product.
        active_updates: Neuron updates that fire.
        inactive_updates: Those that do not.
        dense_macs: Multiply-accumulates if no zero were skipped, the padding's included.
    """

    additions: Tensor
    multiplications: Tensor
    active_updates: Tensor
    inactive_updates: Tensor
    dense_macs: Tensor


def count_operations(
    block: SpikingBlock, inputs: Tensor, firing: Firing, analog_inputs: bool
) -> Operations:
    """Count one call of ``block`` on ``[B, T, H, W, C]``."""
    _, steps, height, width, _ = inputs.shape
    synaptic = synaptic_operations(block, inputs != 0 if analog_inputs else inputs, torch.long)
    positions = height * width if isinstance(block, SpikingConv) else 1
    dense = synapses(block).weight.numel() * positions * steps

    none, active = torch.zeros_like(synaptic), firing.spike_counts.sum(1)
    updates = steps_per_channel(block, firing) * firing.spike_counts.size(1)
    additions, multiplications = (none, synaptic) if analog_inputs else (synaptic, none)
    return Operations(additions, multiplications, active, updates - active, none + dense)


def synaptic_operations(block: SpikingBlock, inputs: Tensor, dtype: torch.dtype) -> Tensor:
    """Each clip's input spikes times the synapses that they reach. Floats are differentiable."""
    _, _, height, width, _ = inputs.shape
    # Whole numbers stay exact in float32 for as long as a pixel's sum is under 2^24.
    events = inputs.sum(1, dtype=torch.float32).sum(-1).to(dtype)
    if isinstance(block, SpikingConv):
        reach = _neighbours(height, inputs.device)[:, None] * _neighbours(width, inputs.device)
        events = events * reach
    return events.sum((1, 2)) * len(synapses(block).weight)


def _neighbours(length: int, device: torch.device) -> Tensor:
    """How many outputs of a 3-wide filter each position reaches: fewer at the borders."""
    position = torch.arange(length, device=device)
    return 1 + (position > 0).long() + (position < length - 1).long()


class OperationCounter(Probe):
    """Keeps the network's latest call as ``counts[layer]``, ``[B, len(Operations)]``."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network, self._count)
        self.counts: Rows = {}
        self._first_layer = next(iter(named_blocks(network)))

    def _count(self, name: str, block: SpikingBlock, inputs: Tensor, firing: Firing) -> None:
        analog_inputs = block.neuron.analog and name != self._first_layer
        self.counts[name] = torch.stack(count_operations(block, inputs, firing, analog_inputs), 1)
