"""Looking into the blocks of a network, on any back end."""

from collections.abc import Callable
from functools import partial
from typing import Self

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from lightning_modules.spiking.block import SpikingBlock, SpikingConv
from lightning_modules.spiking.layer import Firing
from lightning_modules.spiking.neurons import Pool

Observer = Callable[[str, SpikingBlock, Tensor, Firing], None]


def named_blocks(network: nn.Module) -> dict[str, SpikingBlock]:
    """``conv1``, ``conv2``, ... and ``dense``."""
    blocks = [module for module in network.modules() if isinstance(module, SpikingBlock)]
    return {
        f"conv{number}" if isinstance(block, SpikingConv) else "dense": block
        for number, block in enumerate(blocks, 1)
    }


def steps_per_channel(block: SpikingBlock, firing: Firing) -> int:
    """The neuron updates behind each of a clip's `Firing.spike_counts`."""
    pooled = isinstance(block, SpikingConv) and block.pool is Pool.AFTER_NEURON
    return firing.output.shape[1:4].numel() * (4 if pooled else 1)


class Probe:
    """Shows ``observer`` each block's name, the block, its input and its firing, until closed."""

    def __init__(self, network: nn.Module, observer: Observer) -> None:
        def hook(name: str, block: SpikingBlock, inputs: tuple[Tensor], firing: Firing) -> None:
            observer(name, block, inputs[0], firing)

        self._handles: list[RemovableHandle] = [
            block.register_forward_hook(partial(hook, name))
            for name, block in named_blocks(network).items()
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for handle in self._handles:
            handle.remove()
