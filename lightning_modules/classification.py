"""Supervised classification, of gestures or of people."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import NONE, Clips
from datamodules.errors import require
from lightning_modules.encoder import FrameShape
from lightning_modules.gallery import gallery_scores
from lightning_modules.losses import ClipOutputs, CountCrossEntropy, Loss
from lightning_modules.metrics import Rows, clip_accuracy
from lightning_modules.readouts import ClassReadout, Readout, SpikeCounts
from lightning_modules.task import Scores, Stage, Task


class Classification(Task):
    """Trains one output for each class. Those that training never saw are matched to a gallery."""

    gives = ClipOutputs

    def default_readout(self) -> Readout:
        return SpikeCounts()

    def default_losses(self) -> dict[str, Loss]:
        return {"counts": CountCrossEntropy()}

    @property
    def readout(self) -> ClassReadout:
        return cast(ClassReadout, self.encoder.readout)

    def build(self, frame_shape: FrameShape, n_classes: int) -> None:
        require(
            isinstance(self.readout, ClassReadout),
            f"--model.readout: {type(self.readout).__name__} gives embeddings, not classes",
        )
        super().build(frame_shape, n_classes)

    def forward(self, frames: Tensor) -> Tensor:
        """Each class's logit, such as its spike count, ``[B, classes]``."""
        return self.encoder(frames).output.sum(1)

    def training_step(self, clips: Clips) -> Tensor:
        (activity, evidence), operations = self.encode(clips.frames)
        hits = self.readout.decide(evidence.detach()) == clips.labels
        outputs = ClipOutputs(activity, operations, evidence, clips.labels, self.readout)
        return self.loss_of(outputs, hits.float().mean())

    def observe(self, clips: Clips) -> Rows:
        activity, evidence = self.encoder(clips.frames)
        rows = {"counts": evidence.sum(1), "predictions": self.readout.decide(evidence)}
        if len(self.data.classes) > self.data.n_classes:
            rows["embeddings"] = self.readout.embedding(activity, evidence)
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
        evidence = self.encoder(clips.frames).output
        return {
            "indices": clips.indices,
            "predictions": self.readout.decide(evidence),
            "scores": evidence.sum(1).softmax(1).amax(1),
        }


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
