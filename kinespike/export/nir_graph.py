"""A trained network as a graph in the Neuromorphic Intermediate Representation.

The graph keeps to what the importers of snnTorch, Norse and SpikingJelly read alike: no pooling
node, and no neuron but LIF with a resistance of 1.
"""

import io
from itertools import pairwise
from typing import Any

import nir
import numpy as np

from datamodules.errors import require
from lightning_modules.encoder import Encoder
from lightning_modules.networks.stacks import Stack
from lightning_modules.spiking.block import SpikingBlock, SpikingConv, SpikingLinear
from lightning_modules.spiking.folding import folded
from lightning_modules.spiking.inventory import is_plain_stack, named_layers
from lightning_modules.spiking.neurons import Pool

FORMAT_VERSION = 2
# NIR's neurons live in continuous time. One forward Euler step of this length, the one that
# snnTorch's importer assumes, is one of our time steps.
DT = 1e-4
# The share of the membrane that a step loses. NIR can say neither 0 (IF), nor for SpikingJelly 1
# (no memory), so these stand in for them, within float32's rounding.
LEAST_LEAK, MOST_LEAK = 2**-30, 1 - 2**-22


def serialize(encoder: Encoder, input_shape: tuple[int, ...], metadata: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    nir.write(buffer, to_nir(encoder, input_shape, metadata))
    return buffer.getvalue()


def to_nir(
    encoder: Encoder, input_shape: tuple[int, ...], metadata: dict[str, Any]
) -> nir.NIRGraph:
    """The graph takes one ``[C, H, W]`` frame in each step, and gives the last layer's spikes.

    Raises:
        InputError: If NIR cannot say exactly what the network computes.
    """
    require(
        type(encoder.network).forward is Stack.forward and is_plain_stack(encoder),
        "NIR takes only NormedStack and GaitStack, under a readout of spikes; "
        "try ONNX, with --out net.onnx",
    )
    nodes: dict[str, Any] = {"input": nir.Input(np.array(input_shape))}
    shape: tuple[int, ...] = input_shape
    for name, block in named_layers(encoder).items():
        if not isinstance(block, SpikingConv | SpikingLinear):
            continue  # an embedding's, whose weights are in the metadata
        _check_exportable(block)
        decay, gain = (value.item() for value in block.decay_and_gain())
        leak = min(max(1 - decay, LEAST_LEAK), MOST_LEAK)
        # NIR's neuron multiplies its input by the leak, where ours multiplies it by the gain.
        weight, bias = (gain / leak * tensor.numpy() for tensor in folded(block))
        if isinstance(block, SpikingConv):
            nodes[name] = nir.Conv2d(
                shape[1:], weight, stride=1, padding=1, dilation=1, groups=1, bias=bias
            )
            shape = (len(weight), *shape[1:])
            nodes[f"{name}_neurons"] = _neurons(shape, leak, block.neuron.threshold)
            if block.pool is Pool.NONE:
                continue
            # The maximum of four spikes is a neuron that any one of them fires. It holds no charge,
            # since it either fires and resets or was given nothing.
            nodes[f"{name}_sum"] = _sum_pool(shape)
            shape = (shape[0], shape[1] // 2, shape[2] // 2)
            nodes[f"{name}_max"] = _neurons(shape, leak=0.5, threshold=0.25)
        else:
            nodes["flatten"] = nir.Flatten({"input": np.array(shape)}, start_dim=0, end_dim=-1)
            channels_last = weight.reshape(len(weight), *shape[1:], shape[0])
            nodes[name] = nir.Affine(np.moveaxis(channels_last, -1, 1).reshape(weight.shape), bias)
            shape = (len(weight),)
            nodes[f"{name}_neurons"] = _neurons(shape, leak, block.neuron.threshold)
    nodes["output"] = nir.Output(np.array(shape))
    return nir.NIRGraph(
        nodes,
        list(pairwise(nodes)),
        metadata={"format_version": FORMAT_VERSION, "dt": DT, **metadata},
    )


def _check_exportable(block: SpikingBlock) -> None:
    require(
        not isinstance(block, SpikingConv) or block.is_plain_3x3,
        "NIR takes only blocks with 3x3 filters and a stride of 1",
    )
    faults = {
        "no max pool of currents": isinstance(block, SpikingConv)
        and block.pool is Pool.BEFORE_NEURON,
        "no reset by subtraction": block.neuron.subtracts,
        "no neuron that resets yet sends analogue values": block.neuron.analog,
    }
    pool = " --model.pool spikes" if faults["no max pool of currents"] else ""
    lacks = " and ".join(fault for fault, applies in faults.items() if applies)
    require(
        not lacks,
        f"NIR has {lacks}, so this network cannot be exported exactly; "
        f"use ONNX, with --out net.onnx, or train it with --model.neuron lif{pool}",
    )


def _sum_pool(shape: tuple[int, ...]) -> Any:
    """The sum of each 2x2 patch, as a convolution: the importers share no pool and no groups."""
    channels = shape[0]
    weight = np.eye(channels, dtype=np.float32)[:, :, None, None] * np.ones((2, 2), np.float32)
    bias = np.zeros(channels, np.float32)
    return nir.Conv2d(shape[1:], weight, stride=2, padding=0, dilation=1, groups=1, bias=bias)


def _neurons(shape: tuple[int, ...], leak: float, threshold: float) -> Any:
    """``v += leak * (input - v)``, reset to zero."""
    values = {"tau": DT / leak, "r": 1.0, "v_leak": 0.0, "v_threshold": threshold, "v_reset": 0.0}
    return nir.LIF(**{name: np.full(shape, value, np.float32) for name, value in values.items()})
