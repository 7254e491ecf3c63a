"""Few-shot classification: a query takes the class whose examples' mean embedding is nearest."""

from torch import Tensor

from datamodules.batches import Clips
from lightning_modules.base import Scores, SpikingModule, Stage
from lightning_modules.losses import prototype_logits
from lightning_modules.metrics import Rows, episode_accuracy, sole_best


class PrototypeModule(SpikingModule):
    """Scores its network's embeddings in episodes."""

    def forward(self, frames: Tensor) -> Tensor:
        return self.embed(frames)

    def embed(self, frames: Tensor) -> Tensor:
        return self.network(frames).flatten(1)

    @staticmethod
    def query_accuracy(embeddings: Tensor, n_shot: int) -> Tensor:
        """In one training episode of ``[n_way, n_shot + n_query, ...]``."""
        logits, targets = prototype_logits(embeddings.detach(), n_shot)
        return (sole_best(logits) == targets).float().mean()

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
