"""Few-shot gesture recognition with a fast and a slow spiking network (Jing et al., 2022)."""

from torch import Tensor

from datamodules.batches import Clips, Episode
from datamodules.errors import require
from lightning_modules.base import (
    Schedule,
    Scores,
    SpikingModule,
    Stage,
    check_frame_size,
    make_neuron,
)
from lightning_modules.losses import (
    classification_loss,
    contrastive_loss,
    prototype_logits,
    sparsity_loss,
)
from lightning_modules.metrics import Rows, episode_accuracy, sole_best
from lightning_modules.networks.gesture import GestureNetwork
from lightning_modules.spiking.block import Backend
from lightning_modules.spiking.neurons import NeuronName, Surrogate


class FewShotGestures(SpikingModule):
    """A prototypical network, trained beside an auxiliary one that sees half as many bins."""

    def __init__(
        self,
        frame_size: tuple[int, int] = (128, 128),
        neuron: NeuronName = "lif",
        surrogate: Surrogate | None = None,
        channels: tuple[int, ...] = (64, 64, 64, 64),
        alpha: float = 1.0,
        beta: float = 1.0,
        gamma: float = 1.0,
        learning_rate: float = 1e-3,
        schedule: Schedule = "cosine",
        backend: Backend = "auto",
    ) -> None:
        """Build the main and the auxiliary network.

        Args:
            frame_size: The input's width and height.
            neuron: The neuron model.
            surrogate: The surrogate gradient. By default sigmoid for gaitspike, else arctan.
            channels: The filters in each block.
            alpha: The weight of the classification loss Ld, in both streams.
            beta: The weight of the contrastive loss Lc. At 0 there is no auxiliary network.
            gamma: The weight of the channel-wise sparsity loss Ls.
            learning_rate: Adam's.
            schedule: How the learning rate changes.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
        """
        super().__init__(learning_rate, schedule, channels)
        self.save_hyperparameters(logger=False)
        check_frame_size(frame_size, channels)
        require(
            min(alpha, beta, gamma) >= 0,
            "--model.alpha, --model.beta and --model.gamma cannot be negative",
        )
        self.alpha, self.beta, self.gamma = alpha, beta, gamma
        self.network = GestureNetwork(channels, make_neuron(neuron, surrogate), backend)
        self.auxiliary = (
            GestureNetwork(channels, make_neuron(neuron, surrogate), backend) if beta else None
        )

    def forward(self, frames: Tensor) -> Tensor:
        return self.embed(frames)

    def embed(self, frames: Tensor) -> Tensor:
        return self.network(frames).flatten(1)

    def training_step(self, episode: Episode) -> Tensor:
        n_shot = episode.n_shot
        fast = self.network(episode.fast).unflatten(0, (episode.n_way, -1))
        terms = {"ld": classification_loss(fast, n_shot), "ls": sparsity_loss(fast)}
        if self.auxiliary is not None:
            slow = self.auxiliary(episode.slow).unflatten(0, (episode.n_way, -1))
            terms["ld"] = terms["ld"] + classification_loss(slow, n_shot)
            terms["lc"] = contrastive_loss(
                fast[:, :n_shot].flatten(0, 1), slow[:, :n_shot].flatten(0, 1)
            )
        loss = self.alpha * terms["ld"] + self.beta * terms.get("lc", 0) + self.gamma * terms["ls"]

        logits, targets = prototype_logits(fast.detach(), n_shot)
        self.log_training(
            {"loss": loss, "acc": (sole_best(logits) == targets).float().mean(), **terms}
        )
        return loss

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
        elif accuracies:
            names = [self.data.classes[label] for label in classes]
            findings["confusion"] = {
                "title": f"{max(shots)}-shot queries",
                "classes": names,
                "counts": accuracies[max(shots)].confusion.tolist(),
            }
        return Scores(metrics, findings)

    def predict_step(self, clips: Clips) -> Rows:
        return {"indices": clips.indices, "embeddings": self.embed(clips.frames)}
