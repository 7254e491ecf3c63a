"""A trained network as a graph in the Neuromorphic Intermediate Representation."""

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

FORMAT_VERSION = 1
# NIR's neurons live in continuous time. One forward Euler step of this length, the one that
# snnTorch's importer assumes, is one of our time steps.
DT = 1e-4


def to_nir(
    encoder: Encoder, input_shape: tuple[int, ...], metadata: dict[str, Any]
) -> nir.NIRGraph:
    """The graph takes one ``[C, H, W]`` frame in each step, and gives the last layer's spikes.

    Raises:
        InputError: If NIR cannot say exactly what the network computes.
    """
    require(
        isinstance(encoder.network, Stack) and is_plain_stack(encoder),
        "only NormedStack and GaitStack, under a readout of spikes, can be exported",
    )
    nodes: dict[str, Any] = {"input": nir.Input(np.array(input_shape))}
    shape: tuple[int, ...] = input_shape
    for name, block in named_layers(encoder).items():
        assert isinstance(block, SpikingConv | SpikingLinear)
        _check_exportable(block)
        decay, gain = (value.item() for value in block.decay_and_gain())
        weight, bias = (gain * tensor.numpy() for tensor in folded(block))
        if isinstance(block, SpikingConv):
            nodes[name] = nir.Conv2d(
                shape[1:], weight, stride=1, padding=1, dilation=1, groups=1, bias=bias
            )
            shape = (len(weight), *shape[1:])
            nodes[f"{name}_neurons"] = _neurons(shape, decay, block.neuron.threshold)
            # Spikes are 0 or 1, so their maximum is a neuron that fires if their mean is above 0.
            nodes[f"{name}_mean"] = nir.AvgPool2d(
                np.array([2, 2]), np.array([2, 2]), np.array([0, 0])
            )
            shape = (shape[0], shape[1] // 2, shape[2] // 2)
            nodes[f"{name}_max"] = _neurons(shape, decay=0.0, threshold=1 / 8)
        else:
            nodes["flatten"] = nir.Flatten({"input": np.array(shape)}, start_dim=0, end_dim=-1)
            channels_last = weight.reshape(len(weight), *shape[1:], shape[0])
            nodes[name] = nir.Affine(np.moveaxis(channels_last, -1, 1).reshape(weight.shape), bias)
            shape = (len(weight),)
            nodes[f"{name}_neurons"] = _neurons(shape, decay, block.neuron.threshold)
    nodes["output"] = nir.Output(np.array(shape))
    return nir.NIRGraph(
        nodes,
        list(pairwise(nodes)),
        metadata={"format_version": FORMAT_VERSION, "dt": DT, **metadata},
    )


def _check_exportable(block: SpikingBlock) -> None:
    require(
        not isinstance(block, SpikingConv) or (block.is_plain_3x3 and block.pool is not Pool.NONE),
        "only blocks with 3x3 filters, a stride of 1 and a pool can be exported",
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
        f"train it with --model.neuron lif{pool}",
    )


def _neurons(shape: tuple[int, ...], decay: float, threshold: float) -> Any:
    """``v = decay * v + input``, reset to zero. IF is the limit of a leak too slow for float32."""
    tau = DT / max(1 - decay, 1e-9)
    values = {"tau": tau, "r": tau / DT, "v_leak": 0.0, "v_threshold": threshold, "v_reset": 0.0}
    return nir.LIF(**{name: np.full(shape, value, np.float32) for name, value in values.items()})
