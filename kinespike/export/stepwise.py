"""A network that takes one time step in each call, and hands its membranes to the caller.

Our blocks run whole clips from rest, in kernels that no exporter can trace. So a copy of the
network gets plain PyTorch layers and snnTorch's neuron in their place. Its own ``forward`` still
joins them, which is how a ResNet or a user's network needs no code here.
"""

from copy import deepcopy
from dataclasses import dataclass, field

import snntorch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.errors import InputError, require
from lightning_modules.encoder import Encoder
from lightning_modules.readouts import MeanLogits, SpikeCounts
from lightning_modules.spiking.block import (
    NeuronLayer,
    SpikingBlock,
    SpikingConv,
    SpikingLinear,
    SpikingOutput,
)
from lightning_modules.spiking.inventory import has_neurons, named_layers
from lightning_modules.spiking.neurons import Pool

TRIAL_STEPS = 4
# PyTorch's own layers may round a clip and a single step differently, which can flip a few spikes.
MOST_FLIPPED = 0.01

Tensors = dict[str, Tensor]


@dataclass
class _Membranes:
    """Each layer's, before and after the current call. One that is not given is at rest."""

    before: Tensors = field(default_factory=dict)
    after: Tensors = field(default_factory=dict)


class Stepwise(nn.Module):
    """A frame ``[B, C, H, W]`` and the membranes, to that step's outputs and the next membranes.

    The outputs are the network's ``activity`` and, under our classifiers, each class's
    ``evidence``. Any other readout needs the whole clip, and is left out.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self._membranes = _Membranes()
        stand_ins = {}
        for name, layer in named_layers(encoder).items():
            require(
                isinstance(layer, SpikingBlock) or not has_neurons(layer),
                f"{name} is one of snnTorch's neurons, whose state cannot be exported; "
                "lightning_modules.spiking.NeuronLayer's can",
            )
            if isinstance(layer, SpikingBlock):
                stand_ins[id(layer)] = _PlainBlock(name, layer, self._membranes)
        # The copy takes what its memo holds for a block, in place of copying that block.
        copy = deepcopy(encoder, stand_ins)
        self.network, self.readout = copy.network, copy.readout
        self.eval().requires_grad_(False)

    def forward(self, frame: Tensor, membranes: Tensors) -> tuple[Tensors, Tensors]:
        outputs, membranes = self._run(frame.unsqueeze(1), membranes)
        return {name: steps.squeeze(1) for name, steps in outputs.items()}, membranes

    def require_same_as_whole_clips(self, frame_shape: tuple[int, ...]) -> None:
        """Try it on noise. A network that relates time steps by itself is refused."""
        rates = torch.ones(1, TRIAL_STEPS, *frame_shape)
        clip = torch.poisson(rates, torch.Generator().manual_seed(0))
        refusal = (
            f"{type(self.network).__name__} does not give the same answer one step at a time: "
            "only the neurons of lightning_modules.spiking may carry anything from step to step"
        )
        steps = []
        membranes: Tensors = {}
        try:
            whole, last_membranes = self._run(clip, {})
            for frame in clip.unbind(1):
                outputs, membranes = self(frame, membranes)
                steps.append(outputs["activity"])
        except (RuntimeError, IndexError) as error:
            raise InputError(refusal) from error
        require(_alike(torch.stack(steps, 1), whole["activity"]), refusal)
        require(membranes.keys() == last_membranes.keys(), refusal)
        require(all(_alike(membranes[name], last_membranes[name]) for name in membranes), refusal)

    def _run(self, frames: Tensor, membranes: Tensors) -> tuple[Tensors, Tensors]:
        self._membranes.before, self._membranes.after = membranes, {}
        activity = self.network(frames)
        outputs = {"activity": activity}
        if type(self.readout) is SpikeCounts:
            outputs["evidence"] = self.readout(activity)
        elif type(self.readout) is MeanLogits:
            outputs["evidence"] = self.readout.currents(activity)
        return outputs, self._membranes.after


class _PlainBlock(nn.Module):
    """Stands in for a block, and starts from the membranes that it is given."""

    def __init__(self, name: str, block: SpikingBlock, membranes: _Membranes) -> None:
        super().__init__()
        require(
            type(block) in (NeuronLayer, SpikingConv, SpikingLinear, SpikingOutput),
            f"{name} is a {type(block).__name__}, a block of your own, which cannot be exported",
        )
        self.name, self.block, self.membranes = name, deepcopy(block), membranes
        self.decay, self.gain = (value.item() for value in block.decay_and_gain())
        self.pool = block.pool if isinstance(block, SpikingConv) else Pool.NONE

    def forward(self, inputs: Tensor) -> Tensor:
        require(
            self.name not in self.membranes.after,
            f"{self.name} runs more than once on a clip, so it has no one state to export",
        )
        membrane = self.membranes.before.get(self.name)
        outputs = []
        for step in inputs.unbind(1):
            output, membrane = self._step(step, membrane)
            outputs.append(output)
            self.membranes.after[self.name] = membrane
        return torch.stack(outputs, 1)

    def _step(self, inputs: Tensor, membrane: Tensor | None) -> tuple[Tensor, Tensor]:
        neuron, currents = self.block.neuron, self._currents(inputs)
        if self.pool is Pool.BEFORE_NEURON:
            currents = F.max_pool2d(currents, 2)
        reset = "subtract" if neuron.subtracts else "zero"
        cell = snntorch.Leaky(
            self.decay, neuron.threshold, surrogate_disable=True, reset_mechanism=reset
        )
        snntorch.SpikingNeuron.instances.remove(cell)  # or it would stay alive for good
        output, next_membrane = cell(self.gain * currents, membrane)
        if neuron.analog:
            gives_logits = isinstance(self.block, SpikingOutput) and neuron.decay == 0
            output = currents if gives_logits else F.relu(next_membrane - neuron.threshold)
        if self.pool is Pool.AFTER_NEURON:
            output = F.max_pool2d(output, 2)
        return output, next_membrane

    def _currents(self, inputs: Tensor) -> Tensor:
        block = self.block
        if isinstance(block, SpikingLinear):
            return block.currents(inputs.unsqueeze(1)).squeeze(1)
        if isinstance(block, SpikingConv):
            currents = block.conv(inputs)
            return currents if block.norm is None else block.norm(currents)
        return inputs


def _alike(first: Tensor, second: Tensor) -> bool:
    if first.shape != second.shape:
        return False
    differing = ~torch.isclose(first, second, rtol=1e-4, atol=1e-5)
    return bool(differing.sum() <= MOST_FLIPPED * second.count_nonzero())
