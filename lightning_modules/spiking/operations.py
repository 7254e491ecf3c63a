"""Exact counts of the work that the layers of any network do for each clip."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from lightning_modules.constants import constant
from lightning_modules.spiking.inventory import Convolution, has_neurons, is_plain_stack, synapses
from lightning_modules.spiking.probe import Call, Probe
from lightning_modules.spiking.rates import count_spikes

NUMPY_PADDING: dict[str, Any] = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


class Operations(NamedTuple):
    """Counts for each clip.

    Attributes:
        additions: Spikes or events times the synapses that each reaches. A count of 3 is 3 events.
        multiplications: The same for non-zero analogue inputs, which each need a product. A layer's
            input is analogue if any of the clip's values there is fractional or negative.
        active_updates: Neuron updates that fire.
        inactive_updates: Those that do not.
        dense_macs: Multiply-accumulates if no zero were skipped, the padding's included.
    """

    additions: Tensor
    multiplications: Tensor
    active_updates: Tensor
    inactive_updates: Tensor
    dense_macs: Tensor


class OperationCounter(Probe):
    """Counts the operations in the network's latest call."""

    def reset(self) -> None:
        self._totals: dict[str, Tensor] = {}
        self._analog: dict[str, Tensor] = {}

    def observe(self, call: Call) -> None:
        """Counts the input both ways, since a later step may yet show it to be analogue."""
        inputs = call.inputs.detach()
        none = inputs.new_zeros(len(inputs), dtype=torch.long)
        counts = Operations(none, none, none, none, none)
        if synapses(call.layer) is not None:
            counts = counts._replace(
                additions=synaptic_operations(call.layer, inputs, torch.long),
                multiplications=synaptic_operations(call.layer, inputs != 0, torch.long),
                dense_macs=none + _dense_macs(call.layer, inputs),
            )
            self._analog[call.name] = _is_analog(inputs) | self._analog.get(call.name, False)
        if has_neurons(call.layer):
            spikes, updates = count_spikes(call).in_all()
            active = spikes[:, 0]
            counts = counts._replace(active_updates=active, inactive_updates=updates - active)
        shared = self.for_each_clip(torch.stack(counts, 1))
        self._totals[call.name] = self._totals.get(call.name, 0) + shared

    @property
    def counts(self) -> dict[str, Tensor]:
        """For each layer, ``[B, len(Operations)]``."""
        return {name: self._layer_counts(name) for name in self.layers or ["network"]}

    def _layer_counts(self, name: str) -> Tensor:
        if name not in self._totals:
            return self.zeros(len(Operations._fields), dtype=torch.long)
        if name not in self._analog:
            return self._totals[name]
        additions, multiplications, *others = self._totals[name].T
        analog = self._analog[name]
        return torch.stack([additions * ~analog, multiplications * analog, *others], 1)


class SynapticOperations(Probe):
    """The synaptic operations in the network's latest call, differentiable, for a loss.

    An analogue input counts by its size, so that its gradient leads to zero too.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network)
        self._may_be_negative = not is_plain_stack(network)

    def reset(self) -> None:
        self._calls: list[Tensor] = []

    def observe(self, call: Call) -> None:
        if synapses(call.layer) is not None:
            sizes = call.inputs
            if self._may_be_negative and sizes.is_floating_point():
                sizes = torch.where(sizes < 0, -sizes, sizes)  # abs() has no gradient at 0
            operations = synaptic_operations(call.layer, sizes, torch.float32)
            self._calls.append(self.for_each_clip(operations[:, None]).squeeze(1))

    @property
    def total(self) -> Tensor:
        """``[B]``."""
        return torch.stack(self._calls or [self.zeros(dtype=torch.float32)]).sum(0)


def synaptic_operations(layer: nn.Module, inputs: Tensor, dtype: torch.dtype) -> Tensor:
    """Each clip's ``[B, T, C, ...]`` input spikes times the synapses that they reach.

    Floats are differentiable.
    """
    weights = synapses(layer)
    assert weights is not None
    is_linear, inputs_last = isinstance(weights, nn.Linear), inputs.movedim(2, -1)
    axes = tuple(range(1, inputs.dim())) if is_linear else (1, -1)
    if not dtype.is_floating_point:
        # Whole numbers stay exact in float32 for as long as one input's sum is under 2^24.
        inputs_last = inputs_last.sum(1, keepdim=True, dtype=torch.float32).to(dtype)
    events = inputs_last.sum(axes, dtype=dtype)
    if isinstance(weights, nn.Linear):
        return events * weights.out_features
    reach = _reach(_axes(weights, inputs), inputs.device)
    return (events * reach).flatten(1).sum(1) * (weights.out_channels // weights.groups)


def _is_analog(inputs: Tensor) -> Tensor:
    return (inputs != inputs.float().floor().abs()).any(tuple(range(1, inputs.dim())))


def _dense_macs(layer: nn.Module, inputs: Tensor) -> int:
    weights = synapses(layer)
    assert weights is not None
    macs = weights.weight.numel() * inputs.size(1)
    if isinstance(weights, Convolution):
        for axis in _axes(weights, inputs):
            macs *= len(axis.windows())
    return macs


class Axis(NamedTuple):
    """How a convolution moves along one axis of its input."""

    length: int
    kernel_size: int
    stride: int
    dilation: int
    padding: int | str
    padding_mode: str

    def windows(self) -> np.ndarray:
        """``[outputs, kernel_size]``: the position that each weight reads, from 1. Padding is 0."""
        span = self.dilation * (self.kernel_size - 1)
        named = {"valid": (0, 0), "same": (span // 2, span - span // 2)}
        edges = named[self.padding] if isinstance(self.padding, str) else self.padding
        positions = np.pad(np.arange(1, self.length + 1), edges, NUMPY_PADDING[self.padding_mode])
        return sliding_window_view(positions, span + 1)[:: self.stride, :: self.dilation]


def _axes(conv: Convolution, inputs: Tensor) -> tuple[Axis, ...]:
    return tuple(
        Axis(
            length,
            conv.kernel_size[index],
            conv.stride[index],
            conv.dilation[index],
            conv.padding if isinstance(conv.padding, str) else conv.padding[index],
            conv.padding_mode,
        )
        for index, length in enumerate(inputs.shape[3:])
    )


@constant
def _reach(axes: tuple[Axis, ...], device: torch.device) -> Tensor:
    """How many outputs of one filter each position reaches: fewer at the borders."""
    reach = np.ones((), np.int64)
    for axis in axes:
        along = np.bincount(axis.windows().ravel(), minlength=axis.length + 1)[1:]
        reach = np.multiply.outer(reach, along)
    return torch.from_numpy(reach).to(device)
