"""Fused spiking layers for any PyTorch network, and counts of their work. See docs/spiking.md.

Layers take and give ``[B, T, C, ...]``: clips, time steps, channels, and then any positions.
"""

from lightning_modules.spiking.backends import Backend, backend_name
from lightning_modules.spiking.block import NeuronLayer, SpikingConv, SpikingLinear, SpikingOutput
from lightning_modules.spiking.neurons import NEURONS, Neuron, NeuronName, Pool
from lightning_modules.spiking.operations import OperationCounter, Operations, SynapticOperations
from lightning_modules.spiking.over_time import OverTime
from lightning_modules.spiking.rates import SpikeCounter

__all__ = [
    "NEURONS",
    "Backend",
    "Neuron",
    "NeuronLayer",
    "NeuronName",
    "OperationCounter",
    "Operations",
    "OverTime",
    "Pool",
    "SpikeCounter",
    "SpikingConv",
    "SpikingLinear",
    "SpikingOutput",
    "SynapticOperations",
    "backend_name",
]
