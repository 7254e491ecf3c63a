"""A trained block as a chip holds it: one set of weights and biases, in few bits."""

import torch
from torch import Tensor, nn

from lightning_modules.spiking.block import SpikingBlock, SpikingConv, SpikingLinear


def synapses(block: SpikingBlock) -> nn.Conv2d | nn.Linear:
    assert isinstance(block, SpikingConv | SpikingLinear)
    return block.conv if isinstance(block, SpikingConv) else block.linear


@torch.no_grad()
def folded(block: SpikingBlock) -> tuple[Tensor, Tensor]:
    """The weight and bias with the norm's running statistics in them."""
    layer = synapses(block)
    if isinstance(block, SpikingConv) and block.norm is not None:
        scale, shift = block.norm.affine(None)
        return layer.weight * scale[:, None, None, None], shift
    assert layer.bias is not None
    return layer.weight.clone(), layer.bias.clone()


@torch.no_grad()
def quantize(network: nn.Module, bits: int) -> None:
    """Fold each norm away, and round the weights to integers times one step for each layer."""
    for block in list(network.modules()):
        if isinstance(block, SpikingBlock):
            weight, bias = folded(block)
            step = weight.abs().max().clamp(min=1e-30) / (2 ** (bits - 1) - 1)
            layer = synapses(block)
            layer.weight.copy_((weight / step).round() * step)
            layer.bias = nn.Parameter(bias)
            if isinstance(block, SpikingConv):
                block.norm = None
