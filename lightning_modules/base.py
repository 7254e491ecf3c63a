"""What both papers' modules share: the optimiser, and testing by collecting and then scoring."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from datamodules.batches import Clips
from datamodules.errors import require, require_positive
from lightning_modules.metrics import ClipCollector, Rows
from lightning_modules.spiking.neurons import NEURONS, Neuron, NeuronName, Surrogate

Stage = Literal["val", "test"]
Schedule = Literal["constant", "cosine"]


class Scores(NamedTuple):
    """Numbers for metrics.json, and larger findings for the report."""

    metrics: dict[str, float]
    findings: dict[str, Any]


class SpikingModule(LightningModule, ABC):
    """A spiking network and how it is trained and scored.

    Attributes:
        network: What runs at inference, and so what the callbacks measure.
        results: The latest validation and test metrics, the callbacks' included, in full precision.
        findings: The module's and the callbacks' JSON-ready material for the report.
    """

    network: nn.Module

    def __init__(self, learning_rate: float, schedule: Schedule, channels: tuple[int, ...]) -> None:
        super().__init__()
        require_positive("model", learning_rate=learning_rate, channels=min(channels, default=0))
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.results: dict[str, float] = {}
        self.findings: dict[str, Any] = {}
        self._collector = ClipCollector()
        self._step_values: dict[str, list[Tensor]] = {}

    @abstractmethod
    def embed(self, frames: Tensor) -> Tensor:
        """``[B, features]``, by which clips of classes that training never saw are compared."""

    @abstractmethod
    def observe(self, clips: Clips) -> Rows:
        """What `score` needs to know of each clip."""

    @abstractmethod
    def score(self, rows: Rows, stage: Stage) -> Scores:
        """Score a whole split. Validation must give ``acc``, which chooses the checkpoint."""

    @property
    def data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def report(self, metrics: dict[str, float]) -> None:
        """Log figures on which all ranks already agree."""
        self.results |= metrics
        for name, value in metrics.items():
            self.log(name, value, prog_bar=name == "val/acc", sync_dist=True, reduce_fx="max")

    def log_training(self, values: dict[str, Tensor]) -> None:
        """Keep a step's figures until the epoch ends: `log` is too slow for every step."""
        for name, value in values.items():
            self._step_values.setdefault(name, []).append(value.detach())

    def on_train_epoch_end(self) -> None:
        kept, self._step_values = self._step_values, {}
        for name, values in kept.items():
            mean = torch.stack(values).float().mean()
            self.log(f"train/{name}", mean, prog_bar=name in ("loss", "acc"), sync_dist=True)

    def validation_step(self, clips: Clips) -> None:
        self._collector.add(clips.indices, self.observe(clips))

    def test_step(self, clips: Clips) -> None:
        self._collector.add(clips.indices, self.observe(clips))

    def on_validation_epoch_end(self) -> None:
        self._conclude("val")

    def on_test_epoch_end(self) -> None:
        self._conclude("test")

    def _conclude(self, stage: Stage) -> None:
        metrics, findings = self.score(self._collector.take(), stage)
        self.report({f"{stage}/{name}": value for name, value in metrics.items()})
        self.findings |= findings

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.Adam(self.parameters(), self.learning_rate)
        if self.schedule == "constant":
            return optimizer
        steps = max(1, self.trainer.estimated_stepping_batches)
        require(
            math.isfinite(steps),
            "a cosine schedule needs --trainer.max_epochs or --trainer.max_steps",
        )
        cosine = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: (1 + math.cos(math.pi * min(1, step / steps))) / 2
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cosine, "interval": "step"}}


def make_neuron(name: NeuronName, surrogate: Surrogate | None) -> Neuron:
    require(name in NEURONS, f"--model.neuron must be one of {', '.join(NEURONS)}, not {name!r}")
    return replace(NEURONS[name], surrogate=surrogate or NEURONS[name].surrogate)


def check_frame_size(frame_size: tuple[int, int], channels: tuple[int, ...]) -> None:
    smallest = 1 << len(channels)
    require(
        min(frame_size) >= smallest,
        f"--data.preprocessing.frame_size must be at least {smallest} a side, "
        f"to be pooled {len(channels)} times",
    )
