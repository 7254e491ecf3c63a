"""How often each layer and channel fires."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from datamodules.batches import Clips
from lightning_modules.encoder import Encoder
from lightning_modules.networks.stacks import Stack
from lightning_modules.scoring.collecting import ClipCollector, Rows
from lightning_modules.spiking import SpikeCounter
from lightning_modules.spiking.inventory import has_neurons, is_plain_stack, named_layers
from lightning_modules.spiking.probe import Call, Probe
from lightning_modules.spiking.rates import Spikes
from lightning_modules.task import Task

RASTER_OUTPUTS = 96
STEPS_PER_SUM = 100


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
        self._rasters: dict[str, list[str]] = {}
        self._training = _MeanRates()
        self._collector = ClipCollector()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._stacked = _stacked_blocks(module.encoder)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._training = _MeanRates()

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if not self._stacked:
            self._counter = SpikeCounter(module.encoder)

    def on_train_batch_end(self, *_: Any) -> None:
        if blocks := self._stacked.items():
            spikes = {name: Spikes(block.spike_counts, block.updates) for name, block in blocks}
        else:
            self._counter.close()
            spikes = self._counter.spikes
        self._training.add(spikes)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        means = self._training.means()
        rates = {name: trainer.strategy.reduce(mean) for name, mean in means.items()}
        self._report(module, "train", rates)

    def on_test_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, number: int, dataloader_idx: int = 0
    ) -> None:
        self._counter = SpikeCounter(module.encoder)
        if number == 0:
            self._first_clip = _FirstClip(module.encoder)

    def on_test_batch_end(
        self,
        trainer: Trainer,
        module: Any,
        outputs: Any,
        clips: Clips,
        number: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._counter.close()
        self._collector.add(clips.indices, self._counter.rates)
        if number == 0:
            self._first_clip.close()
            self._rasters = self._first_clip.rasters()

    def on_test_epoch_end(self, trainer: Trainer, module: Any) -> None:
        rows = self._collector.take()
        rates = {name: rows[name].double().mean(0) for name in self._rasters}
        self._report(module, "test", rates)
        module.findings |= {
            "channel_rates": {name: values.tolist() for name, values in rates.items()},
            "rasters": self._rasters,
        }

    def _report(self, module: Task, stage: str, channel_rates: Rows) -> None:
        for name, rates in channel_rates.items():
            key = f"spikes/{stage}/{name}"
            module.report(
                {
                    key: rates.mean().item(),
                    f"{key}_silent_channels": (rates == 0).sum().item(),
                    f"{key}_saturated_channels": (rates > self.saturated_rate).sum().item(),
                }
            )


def _stacked_blocks(encoder: nn.Module) -> dict[str, Any]:
    """All layers of neurons, if each runs once in a call. Hooks would keep them from a graph."""
    is_ours = isinstance(encoder, Encoder) and type(encoder.network).forward is Stack.forward
    if not (is_ours and is_plain_stack(encoder)):
        return {}
    return {name: layer for name, layer in named_layers(encoder).items() if has_neurons(layer)}


class _MeanRates:
    """Each channel's rate over many batches. Adding up seldom spares each step's launches."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, float], list[Tensor]] = defaultdict(list)
        self._clips: Counter[str] = Counter()

    def add(self, layers: dict[str, Spikes]) -> None:
        for name, (counts, updates) in layers.items():
            self._clips[name] += len(counts)
            kept = self._counts[name, updates]
            kept.append(counts)
            if len(kept) > STEPS_PER_SUM:
                kept[:] = [torch.cat(kept).sum(0, keepdim=True)]

    def means(self) -> Rows:
        means: Rows = {}
        for (name, updates), kept in self._counts.items():
            share = torch.cat(kept).sum(0) / (updates * self._clips[name])
            means[name] = means.get(name, 0) + share
        return means


class _FirstClip(Probe):
    """Keeps which outputs of each layer of neurons fire in each step of the first clip."""

    def reset(self) -> None:
        self._steps: dict[str, list[Tensor]] = {}

    def observe(self, call: Call) -> None:
        if has_neurons(call.layer):
            fired = (call.outputs[0] != 0).movedim(1, -1).flatten(1)
            steps = self._steps.setdefault(call.name, [])
            if not steps or steps[0].shape == fired.shape:
                steps.append(fired)

    def rasters(self) -> dict[str, list[str]]:
        return {name: _raster(torch.cat(steps).T) for name, steps in self._steps.items()}


def _raster(trains: Tensor) -> list[str]:
    """A seeded sample of ``[outputs, T]`` spike trains, each as a row of 0s and 1s."""
    chosen = np.sort(
        np.random.default_rng(0).choice(
            len(trains), min(RASTER_OUTPUTS, len(trains)), replace=False
        )
    )
    return ["".join(map(str, train)) for train in trains[torch.from_numpy(chosen)].int().tolist()]
