"""Our two networks as users of snnTorch and of SpikingJelly write them, with our weights."""

from typing import Any

import snntorch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.spiking.block import SpikingConv


def _plain_norm(block: SpikingConv, kind: Any, **options: Any) -> nn.Module:
    assert block.norm is not None
    norm: nn.Module = kind(block.conv.out_channels, **options)
    norm.load_state_dict(block.norm.state_dict(), strict=False)
    return norm


class SnnTorchNetwork(nn.Module):
    """One time step at a time, as in snnTorch's tutorials. Takes ``[T, B, C, H, W]``."""

    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.neuron = neuron = ours.network.blocks[0].neuron
        self.convs = nn.ModuleList(block.conv for block in ours.network.blocks)
        self.norms = nn.ModuleList(
            _plain_norm(block, nn.BatchNorm2d) for block in ours.network.blocks if block.norm
        )
        self.head = ours.readout.head.linear if hasattr(ours.readout, "head") else None
        reset = "subtract" if neuron.subtracts else "zero"
        self.cells: Any = nn.ModuleList(
            snntorch.Leaky(neuron.decay, learn_beta=neuron.learns_decay, reset_mechanism=reset)
            for _ in range(len(self.convs) + 1)
        )
        for norm in self.norms:  # the neuron's gain, at no cost
            for parameter in norm.parameters():
                parameter.data *= neuron.gain

    def fire(self, layer: int, currents: Tensor) -> Tensor:
        spikes, membrane = self.cells[layer](currents)
        return F.relu(membrane - 1) if self.neuron.analog else spikes

    def forward(self, frames: Tensor) -> Tensor:
        for cell in self.cells:
            cell.reset_mem()
        outputs = []
        for activity in frames:
            for layer, conv in enumerate(self.convs):
                if self.norms:
                    activity = F.max_pool2d(self.fire(layer, self.norms[layer](conv(activity))), 2)
                else:
                    activity = self.fire(layer, F.max_pool2d(conv(activity), 2))
            activity = activity.flatten(1)
            outputs.append(self.fire(-1, self.head(activity)) if self.head else activity)
        return torch.stack(outputs).sum(0)


class JellyNetwork(nn.Module):
    """SpikingJelly's multi-step layers and neuron kernels. Takes ``[T, B, C, H, W]``."""

    def __init__(self, ours: Any, bf16: bool) -> None:
        from spikingjelly.activation_based import layer, neuron

        super().__init__()
        subtracts = ours.network.blocks[0].neuron.subtracts

        def cell() -> nn.Module:
            node = neuron.LIFNode(
                2.0,
                not subtracts,
                v_reset=None if subtracts else 0.0,
                detach_reset=True,
                step_mode="m",
            )
            if bf16:  # under plain autocast it drops to a slow path
                node._neuron_precision = (torch.bfloat16, "fp32", "fp32")
            return node

        parts = []
        for block in ours.network.blocks:
            conv, pool = layer.SeqToANNContainer(block.conv), layer.MaxPool2d(2, step_mode="m")
            parts += (
                [conv, _plain_norm(block, layer.BatchNorm2d, step_mode="m"), cell(), pool]
                if block.norm
                else [conv, pool, cell()]
            )
        head = [ours.readout.head.linear, cell()] if hasattr(ours.readout, "head") else []
        self.layers = nn.Sequential(*parts, nn.Flatten(2), *head)

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames).sum(0)

    def rest(self) -> None:
        from spikingjelly.activation_based import functional

        functional.reset_net(self.layers)
