"""Watching what passes through the layers of any network, clip by clip."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from lightning_modules.spiking.block import SpikingBlock
from lightning_modules.spiking.inventory import Convolution, is_snntorch, named_layers

# These take all steps in one call, as ``[T, B, C]``.
SEQUENCE_NEURONS = "LeakyParallel", "StateLeaky", "AssociativeLeaky"


class Call(NamedTuple):
    """One call of one layer, with its tensors as ``[B, T, C, ...]`` however it was given them.

    T is 1 for a layer that is called for each step. B is 1 if the clips cannot be told apart.
    """

    name: str
    layer: nn.Module
    inputs: Tensor
    outputs: Tensor


class Probe(ABC):
    """Shows `observe` each call of a layer, until closed. Each call of the network starts anew."""

    def __init__(self, network: nn.Module) -> None:
        self.layers = named_layers(network)
        self._frames: Tensor | None = None
        self._time_first: bool | None = None
        self._handles = [network.register_forward_pre_hook(self._on_network, with_kwargs=True)]
        self._handles += [
            layer.register_forward_hook(partial(self._on_layer, name), with_kwargs=True)
            for name, layer in self.layers.items()
        ]
        self.reset()

    @abstractmethod
    def reset(self) -> None:
        """Forget all calls."""

    @abstractmethod
    def observe(self, call: Call) -> None:
        """Take note of one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for handle in self._handles:
            handle.remove()
        if self._frames is not None:  # keep the number of clips and the device, but not the memory
            self._frames = self._frames.new_empty(len(self._frames), 0)

    def zeros(self, *shape: int, dtype: torch.dtype) -> Tensor:
        """``[B, *shape]``: the counts of a layer that did not run."""
        assert self._frames is not None, "the network has not been called"
        return self._frames.new_zeros(len(self._frames), *shape, dtype=dtype)

    def for_each_clip(self, counts: Tensor) -> Tensor:
        """A call's ``[B, n]`` counts. Those of clips that were not told apart are shared evenly."""
        if self._frames is None or len(counts) == len(self._frames):
            return counts
        clips = len(self._frames)
        if counts.is_floating_point():
            return (counts / clips).expand(clips, -1)
        return (counts + torch.arange(clips, device=counts.device)[:, None]) // clips

    def _on_network(self, _: nn.Module, args: Any, kwargs: Any) -> None:
        self._frames, self._time_first = _first(args, kwargs), None
        self.reset()

    def _on_layer(self, name: str, layer: nn.Module, args: Any, kwargs: Any, outputs: Any) -> None:
        inputs = _first(args, kwargs)
        outputs = outputs[0] if isinstance(outputs, tuple) else outputs  # spikes, then states
        clips = len(inputs if self._frames is None else self._frames)
        if not (isinstance(layer, SpikingBlock) and len(inputs) == clips):
            inputs, outputs = self._by_clip(layer, inputs, outputs, clips)
        self.observe(Call(name, layer, inputs, outputs))

    def _by_clip(
        self, layer: nn.Module, inputs: Tensor, outputs: Tensor, clips: int
    ) -> tuple[Tensor, Tensor]:
        axes = _batch_axes(layer, inputs)
        sizes = inputs.shape[:axes]
        inputs, outputs = (
            tensor.reshape(sizes.numel(), *(tensor.shape[axes:] or [1]))
            for tensor in (inputs, outputs)
        )
        if isinstance(layer, SpikingBlock):
            clips, time_first = (1 if sizes[0] % clips else clips), False
        elif len(inputs) % clips:
            clips, time_first = 1, False
        elif axes > 1 and (sizes[0] == clips) != (sizes[-1] == clips):
            time_first = sizes[-1] == clips
        else:
            time_first = is_snntorch(layer, *SEQUENCE_NEURONS) or self._folds_time_first(inputs)

        def split(rows: Tensor) -> Tensor:
            if time_first:
                return rows.unflatten(0, (-1, clips)).transpose(0, 1)
            return rows.unflatten(0, (clips, -1))

        return split(inputs), split(outputs)

    def _folds_time_first(self, rows: Tensor) -> bool:
        """Whether B * T rows go step by step rather than clip by clip, which no shape can tell.

        The first such rows are the frames or near them, so their activity follows the frames'.
        """
        if self._frames is None or len(rows) != self._frames.shape[:2].numel():
            return False
        if self._time_first is None:
            activity = rows.detach().flatten(1).float().abs().sum(1)
            events = self._frames.detach().flatten(2).float().abs().sum(2)
            events = events - events.mean()
            lead = (activity * (events.T.flatten() - events.flatten())).sum()
            self._time_first = bool(lead > 0)
        return self._time_first


def _first(args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> Tensor:
    return (*args, *kwargs.values())[0]


def _batch_axes(layer: nn.Module, inputs: Tensor) -> int:
    """How many axes come before the channels."""
    if isinstance(layer, Convolution):
        return inputs.dim() - 1 - len(layer.kernel_size)
    if isinstance(layer, nn.Linear):
        return inputs.dim() - 1
    return 2 if isinstance(layer, SpikingBlock) or is_snntorch(layer, *SEQUENCE_NEURONS) else 1
