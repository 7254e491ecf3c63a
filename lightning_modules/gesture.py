"""Plain gesture classification, the task for which most work quotes DVS128 Gesture."""

from lightning_modules.base import Schedule, check_frame_size, make_neuron
from lightning_modules.classifier import SpikeCountModule
from lightning_modules.networks.classifier import SpikingClassifier
from lightning_modules.networks.stack import normed_stack
from lightning_modules.spiking.backends import Backend
from lightning_modules.spiking.neurons import NeuronName, Surrogate


class GestureClassifier(SpikeCountModule):
    """The few-shot paper's blocks under one output neuron for each gesture."""

    def __init__(
        self,
        n_classes: int,
        frame_size: tuple[int, int] = (128, 128),
        neuron: NeuronName = "lif",
        surrogate: Surrogate | None = None,
        channels: tuple[int, ...] = (64, 64, 64, 64, 64),
        learning_rate: float = 1e-3,
        schedule: Schedule = "cosine",
        backend: Backend = "auto",
        in_channels: int = 2,
    ) -> None:
        """Build the network.

        Args:
            n_classes: The number of gestures.
            frame_size: The input's width and height.
            neuron: The neuron model.
            surrogate: The surrogate gradient. By default sigmoid for gaitspike, else arctan.
            channels: The filters in each block.
            learning_rate: Adam's.
            schedule: How the learning rate changes.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
            in_channels: The input's channels.
        """
        super().__init__(learning_rate, schedule, channels)
        self.save_hyperparameters(logger=False)
        check_frame_size(frame_size, channels)
        blocks = normed_stack([in_channels, *channels], make_neuron(neuron, surrogate), backend)
        self.network = SpikingClassifier(blocks, frame_size, n_classes)
