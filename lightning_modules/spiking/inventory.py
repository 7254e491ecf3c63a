"""The layers of any network whose work can be counted, and their names."""

import sys

from torch import nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.utils.parametrize import ParametrizationList

from lightning_modules.spiking.block import SpikingBlock, SpikingConv, SpikingLinear
from lightning_modules.spiking.norm import BatchNorm

Convolution = nn.Conv1d | nn.Conv2d | nn.Conv3d
Synapses = Convolution | nn.Linear
# Their parameters fold into a neighbouring layer's weights.
Folded = BatchNorm | _NormBase | nn.GroupNorm | nn.LayerNorm | nn.RMSNorm | ParametrizationList


def has_neurons(layer: nn.Module) -> bool:
    return isinstance(layer, SpikingBlock) or is_snntorch(layer, "SpikingNeuron", "LeakyParallel")


def is_snntorch(layer: nn.Module, *classes: str) -> bool:
    """Without importing snnTorch, which a network that has such a layer has done already."""
    snntorch = sys.modules.get("snntorch")
    return any(snntorch and isinstance(layer, getattr(snntorch, name)) for name in classes)


def synapses(layer: nn.Module) -> Synapses | None:
    """The layer's convolution or linear map, if it has one."""
    if isinstance(layer, SpikingConv):
        return layer.conv
    if isinstance(layer, SpikingLinear):
        return layer.linear
    return layer if isinstance(layer, Synapses) else None


def named_layers(network: nn.Module) -> dict[str, nn.Module]:
    """Each layer by its module's path or, in a plain stack, as ``conv1``, ... and ``dense``."""
    layers, stack = _layers_by_path(network), _before_embedding(network)
    if not _is_stack(network, stack):
        return {path.removeprefix("network.") or "network": layer for path, layer in layers.items()}
    return {
        f"conv{number}" if isinstance(layer, SpikingConv) else "dense": layer
        for number, layer in enumerate(stack.values(), 1)
    } | {path.rpartition(".")[2]: layers[path] for path in layers if path not in stack}


def is_plain_stack(network: nn.Module) -> bool:
    """Whether it is one list of `SpikingConv` blocks, under at most one `SpikingLinear`."""
    return _is_stack(network, _before_embedding(network))


def uncounted_layers(network: nn.Module) -> list[str]:
    """The modules with weights of their own whose operations cannot be counted.

    A module whose weights do no synaptic work says so with ``weights_are_free = True``.
    """
    return [
        f"{path or 'network'} ({type(module).__name__})"
        for path, module in network.named_modules()
        if list(module.parameters(recurse=False))
        and not (isinstance(module, Synapses | Folded) or has_neurons(module))
        and not getattr(module, "weights_are_free", False)
    ]


def _layers_by_path(network: nn.Module) -> dict[str, nn.Module]:
    layers = {
        path: module
        for path, module in network.named_modules()
        if isinstance(module, Synapses) or has_neurons(module)
    }
    within_blocks = {
        synapses(layer) for layer in layers.values() if isinstance(layer, SpikingBlock)
    }
    return {path: layer for path, layer in layers.items() if layer not in within_blocks}


def _before_embedding(network: nn.Module) -> dict[str, nn.Module]:
    """Less the layers of a module that says ``projects_spikes = True``, where no neuron follows."""
    projections = {
        layer
        for module in network.modules()
        if getattr(module, "projects_spikes", False)
        for layer in module.modules()
    }
    layers = _layers_by_path(network)
    return {path: layer for path, layer in layers.items() if layer not in projections}


def _is_stack(network: nn.Module, layers: dict[str, nn.Module]) -> bool:
    blocks = list(layers.values())
    convolutions = blocks[:-1] if blocks and isinstance(blocks[-1], SpikingLinear) else blocks
    if not convolutions or not all(isinstance(block, SpikingConv) for block in convolutions):
        return False
    parent = network.get_submodule(next(iter(layers)).rpartition(".")[0])
    return list(parent.children()) in (convolutions, blocks)
