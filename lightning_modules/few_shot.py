"""Few-shot gesture recognition with a fast and a slow spiking network (Jing et al., 2022)."""

from torch import Tensor

from datamodules.batches import Episode
from datamodules.errors import require
from lightning_modules.base import (
    Schedule,
    check_frame_size,
    make_neuron,
)
from lightning_modules.losses import (
    classification_loss,
    contrastive_loss,
    sparsity_loss,
)
from lightning_modules.networks.gesture import POLARITIES, GestureNetwork
from lightning_modules.prototypes import PrototypeModule
from lightning_modules.spiking.backends import Backend
from lightning_modules.spiking.neurons import NeuronName, Surrogate


class FewShotGestures(PrototypeModule):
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
        in_channels: int = POLARITIES,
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
            in_channels: The input's channels.
        """
        super().__init__(learning_rate, schedule, channels)
        self.save_hyperparameters(logger=False)
        check_frame_size(frame_size, channels)
        require(
            min(alpha, beta, gamma) >= 0,
            "--model.alpha, --model.beta and --model.gamma cannot be negative",
        )
        self.alpha, self.beta, self.gamma = alpha, beta, gamma
        layout = channels, make_neuron(neuron, surrogate), backend, in_channels
        self.network = GestureNetwork(*layout)
        self.auxiliary = GestureNetwork(*layout) if beta else None

    def setup(self, stage: str) -> None:
        self.data.with_slow_stream = self.auxiliary is not None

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
        self.log_training({"loss": loss, "acc": self.query_accuracy(fast, n_shot), **terms})
        return loss
