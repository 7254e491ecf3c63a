"""How often each layer and channel fires."""

from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from datamodules.batches import Clips
from lightning_modules.base import SpikingModule
from lightning_modules.callbacks.probe import Probe, steps_per_channel
from lightning_modules.metrics import ClipCollector, Rows
from lightning_modules.spiking.block import SpikingBlock
from lightning_modules.spiking.layer import Firing

RASTER_OUTPUTS = 96


class SpikeRates(Callback):
    """Logs ``spikes/<train|test>/<layer>``: the share of neuron updates that fire, before pooling.

    The kernels count spikes as they go, so this reads a few numbers for each clip and channel.
    """

    def __init__(self, saturated_rate: float = 0.9) -> None:
        """Set what counts as saturated.

        Args:
            saturated_rate: A channel that fires in more than this share of updates is saturated.
        """
        self.saturated_rate = saturated_rate
        self._rates: Rows = {}
        self._rasters: dict[str, Any] = {}
        self._wants_rasters = False
        self._totals: Rows = {}
        self._clips = 0
        self._collector = ClipCollector()

    def _observe(self, name: str, block: SpikingBlock, _: Tensor, firing: Firing) -> None:
        self._rates[name] = firing.spike_counts / steps_per_channel(block, firing)
        if self._wants_rasters:
            self._rasters[name] = _raster(firing.output[0])

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._totals, self._clips = {}, 0

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        self._probe = Probe(module.network, self._observe)

    def on_train_batch_end(self, *_: Any) -> None:
        self._probe.close()
        for name, rates in self._rates.items():
            self._totals[name] = self._totals.get(name, 0) + rates.sum(0)
        self._clips += len(rates)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self._clips:
            self._report(
                module,
                "train",
                {
                    name: trainer.strategy.reduce(total / self._clips)
                    for name, total in self._totals.items()
                },
            )

    def on_test_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, number: int, dataloader_idx: int = 0
    ) -> None:
        self._wants_rasters = number == 0
        self._probe = Probe(module.network, self._observe)

    def on_test_batch_end(
        self,
        trainer: Trainer,
        module: Any,
        outputs: Any,
        clips: Clips,
        number: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._probe.close()
        self._wants_rasters = False
        self._collector.add(clips.indices, self._rates)

    def on_test_epoch_end(self, trainer: Trainer, module: Any) -> None:
        rows = self._collector.take()
        rates = {name: rows[name].double().mean(0) for name in self._rates}
        self._report(module, "test", rates)
        module.findings |= {
            "channel_rates": {name: values.tolist() for name, values in rates.items()},
            "rasters": self._rasters,
        }

    def _report(self, module: SpikingModule, stage: str, channel_rates: Rows) -> None:
        for name, rates in channel_rates.items():
            key = f"spikes/{stage}/{name}"
            module.report(
                {
                    key: rates.mean().item(),
                    f"{key}_silent_channels": (rates == 0).sum().item(),
                    f"{key}_saturated_channels": (rates > self.saturated_rate).sum().item(),
                }
            )


def _raster(output: Tensor) -> list[str]:
    """A seeded sample of one clip's outputs, each as a row of 0s and 1s over time."""
    trains = output.flatten(1).T > 0
    chosen = np.sort(
        np.random.default_rng(0).choice(
            len(trains), min(RASTER_OUTPUTS, len(trains)), replace=False
        )
    )
    return ["".join(map(str, train)) for train in trains[torch.from_numpy(chosen)].int().tolist()]
