"""Few-shot classification: a query takes the class whose examples' mean embedding is nearest."""

import copy
from typing import Any

from torch import Tensor

from datamodules.batches import Clips, Episode
from datamodules.errors import require
from lightning_modules.encoder import Encoder, FrameShape
from lightning_modules.losses import EpisodeOutputs, Loss, PrototypeCrossEntropy
from lightning_modules.losses.episodes import prototype_logits
from lightning_modules.metrics import Rows, episode_accuracy
from lightning_modules.nearest import sole_best
from lightning_modules.readouts import ClassReadout, MeanOverTime, Readout
from lightning_modules.task import Scores, Stage, Task


class FewShot(Task):
    """Trains and scores a network's embeddings in episodes.

    If a loss term asks for it, an auxiliary network of the same shape trains beside the main one,
    on half as many time steps (Jing et al., 2022).
    """

    gives = EpisodeOutputs
    auxiliary: Encoder | None

    def default_readout(self) -> Readout:
        return MeanOverTime()

    def default_losses(self) -> dict[str, Loss]:
        return {"ld": PrototypeCrossEntropy()}

    @property
    def terms(self) -> dict[str, Any]:
        """At a weight of 0, a term is not worth a second network."""
        return {
            name: term
            for name, term in super().terms.items()
            if term.weight or not term.needs_slow_stream
        }

    def build(self, frame_shape: FrameShape, n_classes: int) -> None:
        require(
            not isinstance(self.encoder.readout, ClassReadout),
            f"--model.readout: {type(self.encoder.readout).__name__} gives classes, not embeddings",
        )
        super().build(frame_shape, n_classes)
        has_two_streams = any(term.needs_slow_stream for term in self.terms.values())
        self.auxiliary = _with_new_weights(self.encoder) if has_two_streams else None

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.data.with_slow_stream = self.auxiliary is not None

    def forward(self, frames: Tensor) -> Tensor:
        return self.embed(frames)

    def training_step(self, episode: Episode) -> Tensor:
        (activity, fast), operations = self.encode(episode.fast)
        fast, slow = fast.unflatten(0, (episode.n_way, -1)), None
        if self.auxiliary is not None:
            slow = self.auxiliary(episode.slow).output.unflatten(0, (episode.n_way, -1))
        logits, targets = prototype_logits(fast.detach(), episode.n_shot)
        outputs = EpisodeOutputs(activity, operations, fast, slow, episode.n_shot)
        return self.loss_of(outputs, (sole_best(logits) == targets).float().mean())

    def observe(self, clips: Clips) -> Rows:
        return {"embeddings": self.embed(clips.frames), "labels": clips.labels}

    def score(self, rows: Rows, stage: Stage) -> Scores:
        embeddings, labels = rows["embeddings"], rows["labels"]
        protocol = self.data.protocol(stage)
        # A cut-short loop, such as fast_dev_run's, may not have reached enough clips.
        classes, counts = labels.unique(return_counts=True)
        shots = [
            shot
            for shot in protocol.shots
            if shot < counts.min() and protocol.n_way <= len(classes)
        ]
        accuracies = {shot: episode_accuracy(embeddings, labels, protocol, shot) for shot in shots}

        metrics: dict[str, float] = {}
        findings = {}
        for shot, accuracy in accuracies.items():
            metrics |= {f"acc_{shot}shot": accuracy.mean, f"acc_{shot}shot_ci95": accuracy.ci95}
        metrics["silent"] = (~embeddings.any(1)).double().mean().item()
        if accuracies and stage == "val":
            metrics["acc"] = sum(accuracy.mean for accuracy in accuracies.values()) / len(
                accuracies
            )
        elif accuracies and (confusion := accuracies[max(shots)].confusion) is not None:
            names = [self.data.classes[label] for label in classes]
            findings["confusion"] = {
                "title": f"{max(shots)}-shot queries",
                "classes": names,
                "counts": confusion.tolist(),
            }
        return Scores(metrics, findings)

    def predict_step(self, clips: Clips) -> Rows:
        return {"indices": clips.indices, "embeddings": self.embed(clips.frames)}


def _with_new_weights(encoder: Encoder) -> Encoder:
    twin = copy.deepcopy(encoder)
    for layer in twin.modules():
        if callable(reset := getattr(layer, "reset_parameters", None)):
            reset()
    return twin
