"""How often the neurons of any network fire."""

from typing import NamedTuple

from torch import Tensor

from lightning_modules.spiking.block import SpikingBlock
from lightning_modules.spiking.inventory import has_neurons
from lightning_modules.spiking.probe import Call, Probe


class Spikes(NamedTuple):
    counts: Tensor  # [B, C]
    updates: float  # the neuron updates behind each count

    def in_all(self) -> Spikes:
        """The same as one channel."""
        return Spikes(self.counts.sum(1, keepdim=True), self.updates * self.counts.size(1))


def count_spikes(call: Call) -> Spikes:
    """The spikes of a layer of neurons, before any pool."""
    layer, (clips, steps, channels, *_) = call.layer, call.outputs.shape
    if not isinstance(layer, SpikingBlock):
        updates = steps * call.outputs.shape[3:].numel()
        return Spikes((call.outputs != 0).sum((1, *range(3, call.outputs.dim()))), updates)
    counts = layer.spike_counts  # from the kernels, at no cost
    updates = layer.updates * len(counts) // clips
    if len(counts) != clips:
        counts = counts.reshape(clips, -1, channels).sum(1)
    return Spikes(counts, updates)


class SpikeCounter(Probe):
    """Counts the spikes in the network's latest call."""

    def reset(self) -> None:
        self.spikes: dict[str, Spikes] = {}

    def observe(self, call: Call) -> None:
        if not has_neurons(call.layer):
            return
        counts, updates = count_spikes(call)
        shared = self.for_each_clip(counts)
        spikes = Spikes(shared, updates * len(counts) / len(shared))
        if earlier := self.spikes.get(call.name):
            if earlier.counts.shape != shared.shape:  # one module serves layers of several widths
                earlier, spikes = earlier.in_all(), spikes.in_all()
            spikes = Spikes(earlier.counts + spikes.counts, earlier.updates + spikes.updates)
        self.spikes[call.name] = spikes

    @property
    def rates(self) -> dict[str, Tensor]:
        """For each layer of neurons, the share of updates that fired, ``[B, C]``."""
        return {name: counts / updates for name, (counts, updates) in self.spikes.items()}
