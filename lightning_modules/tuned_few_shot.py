"""Our own few-shot recipe: one small stream, trained on every pair of an episode's clips."""

from torch import Tensor

from datamodules.batches import Episode
from datamodules.errors import require, require_positive
from lightning_modules.base import Schedule, check_frame_size, make_neuron
from lightning_modules.losses import pair_loss
from lightning_modules.networks.motion import MotionNetwork
from lightning_modules.prototypes import PrototypeModule
from lightning_modules.spiking.backends import Backend
from lightning_modules.spiking.neurons import NeuronName, Surrogate


class TunedFewShot(PrototypeModule):
    """The model of the ``tuned_few_shot`` overlay."""

    def __init__(
        self,
        frame_size: tuple[int, int] = (32, 16),
        in_channels: int = 8,
        neuron: NeuronName = "lif",
        surrogate: Surrogate | None = None,
        channels: tuple[int, ...] = (64,),
        harmonics: int = 3,
        blur: float = 0.5,
        learning_rate: float = 1e-3,
        schedule: Schedule = "cosine",
        backend: Backend = "auto",
    ) -> None:
        """Build the network.

        Args:
            frame_size: The input's width and height.
            in_channels: The input's channels.
            neuron: The neuron model.
            surrogate: The surrogate gradient. By default sigmoid for gaitspike, else arctan.
            channels: The filters in each block.
            harmonics: Cosines of time in the embedding. At 1 it is a mean, which has no order.
            blur: The share of its neighbours' spikes that each cell of the embedding takes.
            learning_rate: Adam's.
            schedule: How the learning rate changes.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
        """
        super().__init__(learning_rate, schedule, channels)
        self.save_hyperparameters(logger=False)
        check_frame_size(frame_size, channels)
        require_positive("model", harmonics=harmonics)
        require(0 <= blur <= 1, f"--model.blur must be from 0 to 1, not {blur}")
        self.network = MotionNetwork(
            in_channels, channels, make_neuron(neuron, surrogate), harmonics, blur, backend
        )

    def setup(self, stage: str) -> None:
        self.data.with_slow_stream = False

    def training_step(self, episode: Episode) -> Tensor:
        embeddings = self.embed(episode.fast).unflatten(0, (episode.n_way, -1))
        loss = pair_loss(embeddings)
        self.log_training({"loss": loss, "acc": self.query_accuracy(embeddings, episode.n_shot)})
        return loss
