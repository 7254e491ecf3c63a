"""What every task shares: its parts, its loss, and testing by collecting and then scoring."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from datamodules.batches import Clips
from datamodules.errors import require
from lightning_modules import saving
from lightning_modules.encoder import Encoder, Encoding, FrameShape, evaluating
from lightning_modules.hits import Hits
from lightning_modules.losses import Loss, Outputs
from lightning_modules.matching import Matching
from lightning_modules.matching.strangers import Judge, calibrate
from lightning_modules.optimizers import fused_where_possible
from lightning_modules.readouts import Correcting, Readout
from lightning_modules.schedules import stepping
from lightning_modules.scoring.baseline import Embed, PooledFrames
from lightning_modules.scoring.collecting import ClipCollector, Rows
from lightning_modules.scoring.scores import Scores, Tested
from lightning_modules.spiking import SynapticOperations

Stage = Literal["val", "test"]
MakeOptimizer = Callable[[Iterable[Any]], Optimizer]
MakeScheduler = Callable[[Optimizer], LRScheduler]


class Task(LightningModule, ABC):
    """How a network is trained and scored.

    Attributes:
        encoder: What runs at inference, and so what the callbacks measure.
        hits: This epoch's training answers, which `training_step` adds to.
        results: The latest validation and test metrics, the callbacks' included, in full precision.
        findings: The callbacks' JSON-ready material for the report.
        tested: The latest test's scores, clip by clip, with the network and without.
        calibration: Tells strangers from known names. A test works it out unless it is given.
    """

    gives: ClassVar[type[Outputs]]

    def __init__(
        self,
        network: nn.Module,
        readout: Readout | None = None,
        losses: dict[str, Loss] | None = None,
        optimizer: MakeOptimizer | None = None,
        lr_scheduler: MakeScheduler | None = None,
    ) -> None:
        """Put the parts together.

        Args:
            network: Any module from frames [B, T, C, H, W] to activity [B, T, ...].
            readout: Turns the activity into embeddings or classes. By default the paper's.
            losses: The terms of the loss, by the names to log. By default a cross-entropy.
            optimizer: Makes the optimiser from the parameters. By default Adam.
            lr_scheduler: Makes the schedule from the optimiser. By default the rate is constant.
        """
        super().__init__()
        self.encoder = Encoder(network, self.default_readout() if readout is None else readout)
        self.losses = nn.ModuleDict(self.default_losses() if losses is None else losses)
        self.make_optimizer, self.make_scheduler = optimizer or torch.optim.Adam, lr_scheduler
        self.is_built = self._has_changed = False
        self.results: dict[str, float] = {}
        self.findings: dict[str, Any] = {}
        self.tested: Tested | None = None
        self.calibration: Judge | None = None
        self._collector = ClipCollector()
        self.hits = Hits()
        self._step_values: dict[str, list[Tensor]] = {}
        require(self.terms, "--model.losses needs at least one term")
        for name, term in self.terms.items():
            require(
                issubclass(self.gives, term.takes),
                f"the loss {name} ({type(term).__name__}) is not for {type(self).__name__}",
            )
            require(
                0 <= term.weight < math.inf,
                f"--model.losses.{name}.weight must be 0 or more, not {term.weight}",
            )

    @abstractmethod
    def default_readout(self) -> Readout: ...

    @abstractmethod
    def default_losses(self) -> dict[str, Loss]: ...

    @property
    def terms(self) -> dict[str, Any]:
        """The loss terms that are worked out."""
        return dict(self.losses.items())

    def build(self, frame_shape: FrameShape, n_classes: int) -> None:
        """Make the layers that depend on the data."""
        self.encoder.build(frame_shape, n_classes)
        self.is_built = True

    def setup(self, stage: str) -> None:
        if not self.is_built:
            self.build((self.data.time_bins, *self.data.frame_shape), self.data.n_classes)
            saving.warn_if_not_rebuildable(self.encoder, self.data)

    def embed(self, frames: Tensor) -> Tensor:
        """``[B, features]``, by which clips of classes that training never saw are compared."""
        return self.encoder.embed(frames)

    def encode(self, frames: Tensor) -> tuple[Encoding, Tensor | None]:
        """A training batch's encoding, and its synaptic operations if a term needs them."""
        if not any(term.needs_operations for term in self.terms.values()):
            return self.encoder(frames), None
        with SynapticOperations(self.encoder) as operations:
            return self.encoder(frames), operations.total

    def loss_of(self, outputs: Outputs) -> Tensor:
        """The weighted sum of the terms, each of which is logged."""
        terms = self.terms
        values = {name: term(outputs) for name, term in terms.items()}
        first, *others = (
            value if terms[name].weight == 1 else terms[name].weight * value
            for name, value in values.items()
        )
        loss: Tensor = sum(others, first)
        self.log_training({"loss": loss, **(values if others else {})})
        return loss

    @abstractmethod
    def observe(self, clips: Clips) -> Rows:
        """What `score` needs to know of each clip."""

    @abstractmethod
    def score(self, rows: Rows, stage: Stage) -> Scores:
        """Score a whole split. Validation must give ``acc``, which chooses the checkpoint."""

    @abstractmethod
    def score_test(self, rows: Rows) -> Tested:
        """With strangers and the baseline too, whose embeddings are ``rows["pooled"]``."""

    @abstractmethod
    def pooled_frames(self) -> PooledFrames:
        """The baseline, for a readout that has nothing to give without the network."""

    def baseline(self) -> Embed:
        """What stands in for the encoder in the test with no network."""
        embedder = self.encoder.readouts[-1]
        return (
            embedder.without_network if isinstance(embedder, Correcting) else self.pooled_frames()
        )

    @property
    def matching(self) -> Matching:
        return self.encoder.readout.matching

    @abstractmethod
    def names_to_match(self) -> int:
        """How many prototypes a test clip is compared with."""

    def judges(self) -> tuple[Judge | None, Judge | None]:
        """The rules for strangers of the network and of the baseline, if there can be any."""
        clips = self.data.clips("train")
        baseline: Judge | None = None
        if len(set(clips.labels)) > 1:
            pool = self.baseline()
            baseline = calibrate(lambda frames: pool(frames.to(self.device)), self.matching, clips)
            self.calibration = self.calibration or saving.calibration(self.encoder, self.data)
        elif isinstance(self.encoder.readouts[-1], Correcting):
            baseline = self.calibration  # its scores are not about a centre
        return self.calibration, baseline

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

    def on_train_start(self) -> None:
        self.calibration = None  # it is of the old weights
        if self.global_step:
            return
        with evaluating(self.encoder):
            for readout in self.encoder.readouts:
                readout.before_training(self._training_examples)

    def on_train_batch_end(self, *_: Any) -> None:
        self._has_changed = True

    def on_validation_start(self) -> None:
        self._update_readouts()

    def _update_readouts(self) -> None:
        """Once for each epoch, which may or may not end with a validation."""
        if self._has_changed:
            self._has_changed = False
            with evaluating(self.encoder):
                for readout in self.encoder.readouts:
                    readout.after_epoch(self._training_examples, self.encoder.embed)

    def _training_examples(self, classes: int, each: int) -> Iterator[tuple[int, Tensor]]:
        """The same on every rank."""
        clips, rng = self.data.clips("train"), np.random.default_rng(0)
        for label, frames in clips.by_class(classes, each, rng):
            yield label, frames.to(self.device)

    def on_train_epoch_end(self) -> None:
        self._update_readouts()
        kept, self._step_values = self._step_values, {}
        accuracy, self.hits = self.hits.accuracy(), Hits()
        if accuracy is not None:
            kept["acc"] = [accuracy]
        for name, values in kept.items():
            mean = torch.stack(values).float().mean()
            self.log(f"train/{name}", mean, prog_bar=name in ("loss", "acc"), sync_dist=True)

    def validation_step(self, clips: Clips) -> None:
        self._collector.add(clips.indices, self.observe(clips))

    def test_step(self, clips: Clips) -> None:
        pooled = self.baseline()(clips.frames)
        self._collector.add(clips.indices, self.observe(clips) | {"pooled": pooled})

    def on_validation_epoch_end(self) -> None:
        self._report_under("val", self.score(self._collector.take(), "val").metrics)

    def on_test_epoch_end(self) -> None:
        _, network, baseline = self.tested = self.score_test(self._collector.take())
        self._report_under("test", network.metrics)
        self._report_under("baseline", baseline.metrics)
        self._report_under("chance", network.chance)

    def _report_under(self, prefix: str, metrics: dict[str, float]) -> None:
        self.report({f"{prefix}/{name}": value for name, value in metrics.items()})

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = fused_where_possible(self.make_optimizer(self.parameters()), self.trainer)
        if self.make_scheduler is None:
            return optimizer
        scheduler = stepping(self.make_scheduler(optimizer), self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Under a plain Trainer, describe the parts. The command line has saved its settings."""
        if saving.KEY not in checkpoint:
            training = {
                "losses": dict(self.losses.items()),
                "optimizer": self.make_optimizer,
                "lr_scheduler": self.make_scheduler,
            }
            config = saving.described(type(self), self.encoder, training, self.data)
            checkpoint[saving.KEY] = saving.own_part(config, self.data)
            checkpoint[saving.KEY]["calibration"] = asdict(
                saving.calibration(self.encoder, self.data)
            )
