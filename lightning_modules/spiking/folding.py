"""A trained block as a chip holds it: one set of weights and biases, in few bits."""

import torch
from torch import Tensor, nn

from lightning_modules.spiking.block import SpikingConv, SpikingLinear
from lightning_modules.spiking.inventory import named_layers, synapses


@torch.no_grad()
def folded(block: SpikingConv | SpikingLinear) -> tuple[Tensor, Tensor]:
    """The weight and bias with the norm's running statistics in them."""
    layer = block.conv if isinstance(block, SpikingConv) else block.linear
    if isinstance(block, SpikingConv) and block.norm is not None:
        scale, shift = block.norm.affine(None)
        return layer.weight * scale[:, None, None, None], shift
    assert layer.bias is not None
    return layer.weight.clone(), layer.bias.clone()


@torch.no_grad()
def quantize(network: nn.Module, bits: int) -> None:
    """Fold our blocks' norms away, and round each layer's weights to integers times one step."""
    for layer in named_layers(network).values():
        if isinstance(layer, SpikingConv):
            weight, bias = folded(layer)
            layer.conv.weight.copy_(weight)
            layer.conv.bias, layer.norm = nn.Parameter(bias), None
        if (weights := synapses(layer)) is not None:
            step = weights.weight.abs().max().clamp(min=1e-30) / (2 ** (bits - 1) - 1)
            weights.weight.copy_((weights.weight / step).round() * step)
