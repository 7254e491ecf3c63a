"""Learning-rate schedules, and when Lightning steps them."""

import math
from typing import Any

from lightning import Trainer
from lightning.pytorch.utilities.types import LRSchedulerConfigType
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from datamodules.errors import require


class Cosine(LRScheduler):
    """Half a cosine, from the optimiser's rate to zero over the whole run."""

    total_steps = math.inf  # until `stepping` knows the run's length

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        share = (1 + math.cos(math.pi * min(1, self.last_epoch / self.total_steps))) / 2
        return [rate * share for rate in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        """Without the length, so that training on stretches the schedule."""
        state = super().state_dict()
        return {name: value for name, value in state.items() if name != "total_steps"}


def stepping(scheduler: LRScheduler, trainer: Trainer) -> LRSchedulerConfigType:
    """Schedules count epochs, as in LightningCLI, unless they are made for steps."""
    if isinstance(scheduler, Cosine):
        scheduler.total_steps = max(1, trainer.estimated_stepping_batches)
        require(
            math.isfinite(scheduler.total_steps),
            "a cosine schedule needs --trainer.max_epochs or --trainer.max_steps",
        )
    if isinstance(scheduler, ReduceLROnPlateau):
        monitor = "val/acc" if scheduler.mode == "max" else "train/loss"
        return {"scheduler": scheduler, "monitor": getattr(scheduler, "monitor", monitor)}
    counts_steps = isinstance(scheduler, Cosine | CyclicLR | OneCycleLR)
    return {"scheduler": scheduler, "interval": "step" if counts_steps else "epoch"}
