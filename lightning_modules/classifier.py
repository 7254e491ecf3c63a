"""Classification by the spike counts of one output neuron for each class."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import NONE, Clips
from lightning_modules.base import Scores, SpikingModule, Stage
from lightning_modules.gallery import gallery_scores
from lightning_modules.metrics import Rows, clip_accuracy, sole_best
from lightning_modules.networks.classifier import SpikingClassifier


class SpikeCountModule(SpikingModule):
    """Trains with cross-entropy on the spike counts (Tao et al., Eqs. 9-10)."""

    network: SpikingClassifier

    def forward(self, frames: Tensor) -> Tensor:
        """Each class's spike count, ``[B, classes]``."""
        return self.network(frames).spikes.sum(1)

    def embed(self, frames: Tensor) -> Tensor:
        return self.network(frames).embeddings

    def training_step(self, clips: Clips) -> Tensor:
        spikes = self.network(clips.frames).spikes
        loss = F.cross_entropy(spikes.sum(1), clips.labels)
        self.log_training(
            {"loss": loss, "acc": (decide(spikes.detach()) == clips.labels).float().mean()}
        )
        return loss

    def observe(self, clips: Clips) -> Rows:
        answer = self.network(clips.frames)
        rows = {"counts": answer.spikes.sum(1), "predictions": decide(answer.spikes)}
        if len(self.data.classes) > self.data.n_classes:
            rows["embeddings"] = answer.embeddings
        unknown = torch.full_like(clips.labels, NONE)
        groups = {name: clips.groups.get(name, unknown) for name in ("condition", "view")}
        return rows | groups | {"labels": clips.labels, "gallery": clips.gallery}

    def score(self, rows: Rows, stage: Stage) -> Scores:
        n_classes = rows["counts"].size(1)
        is_known = rows["labels"] < n_classes
        known, novel = (
            {name: values[mask] for name, values in rows.items()} for mask in (is_known, ~is_known)
        )
        metrics = (
            gallery_scores(novel, self.data.groups)
            if novel["gallery"].any() and not novel["gallery"].all()
            else {}
        )
        findings: dict[str, Any] = {}
        if is_known.any():
            accuracy = clip_accuracy(known["predictions"], known["labels"], n_classes)
            metrics |= {
                "acc": accuracy.mean,
                "acc_ci95": accuracy.ci95,
                "loss": F.cross_entropy(known["counts"].double(), known["labels"]).item(),
                "silent": (~known["counts"].any(1)).double().mean().item(),
            }
            if stage == "test":
                metrics |= _by_condition_and_view(known, self.data.groups)
            if stage == "test" and accuracy.confusion is not None:
                findings["confusion"] = {
                    "title": "test clips",
                    "classes": self.data.classes[:n_classes],
                    "counts": accuracy.confusion.tolist(),
                }
        return Scores(metrics, findings)

    def predict_step(self, clips: Clips) -> Rows:
        spikes = self.network(clips.frames).spikes
        return {
            "indices": clips.indices,
            "predictions": decide(spikes),
            "scores": spikes.sum(1).softmax(1).amax(1),
        }


def decide(spikes: Tensor) -> Tensor:
    """The class with most of the ``[B, T, classes]`` spikes, or among those the earliest.

    Silence, or a tie in both, gives `NONE`.
    """
    steps = spikes.size(1)
    earliness = torch.arange(steps, 0, -1, device=spikes.device) / (steps * (steps + 1))
    return sole_best(spikes.sum(1) + (spikes * earliness[:, None]).sum(1))


def _by_condition_and_view(rows: Rows, groups: dict[str, list[str]]) -> dict[str, float]:
    """Table II of Tao et al.: a condition's accuracy is the mean over its views."""
    hits = (rows["predictions"] == rows["labels"]).double()
    metrics = {}
    for condition, name in enumerate(groups.get("condition", ())):
        worn = (rows["condition"] == condition) & (rows["view"] != NONE)
        by_view = {
            groups["view"][view]: hits[worn & (rows["view"] == view)].mean().item()
            for view in rows["view"][worn].unique().tolist()
        }
        if by_view:
            metrics[f"acc_{name}"] = sum(by_view.values()) / len(by_view)
            metrics |= {f"acc_{name}_{view}": accuracy for view, accuracy in by_view.items()}
    return metrics
