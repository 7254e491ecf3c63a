"""Fewer launches in each training step on a GPU."""

from lightning import Callback, LightningModule, Trainer

from lightning_modules.networks.stacks import Stack
from lightning_modules.spiking.gpu.replay import Replay


class CudaGraphs(Callback):
    """Replays the papers' networks as CUDA graphs. Readouts and losses still run in Python."""

    def __init__(self, enabled: bool = False) -> None:
        """Choose whether to.

        Args:
            enabled: A graph saves launches, and keeps a step's memory until training ends.
        """
        self.enabled = enabled

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self.enabled:
            for stack in _stacks(module):
                stack.replay = Replay(stack.blocks)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        for stack in _stacks(module):
            stack.replay = None


def _stacks(module: LightningModule) -> list[Stack]:
    return [each for each in module.modules() if isinstance(each, Stack)]
