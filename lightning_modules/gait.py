"""GaitSpike (Tao et al., 2024)."""

from typing import Literal

from lightning_modules.base import Schedule, check_frame_size, make_neuron
from lightning_modules.classifier import SpikeCountModule
from lightning_modules.networks.gait import GaitNetwork
from lightning_modules.spiking.backends import Backend
from lightning_modules.spiking.neurons import NeuronName, Pool, Surrogate


class GaitSpike(SpikeCountModule):
    """Tells people apart by their walk."""

    def __init__(
        self,
        n_classes: int,
        frame_size: tuple[int, int] = (64, 64),
        neuron: NeuronName = "gaitspike",
        surrogate: Surrogate | None = None,
        channels: tuple[int, ...] = (16, 32, 64),
        pool: Literal["currents", "spikes"] = "currents",
        learning_rate: float = 1e-4,
        schedule: Schedule = "constant",
        backend: Backend = "auto",
    ) -> None:
        """Build the network.

        Args:
            n_classes: The number of people.
            frame_size: The input's width and height.
            neuron: The neuron model.
            surrogate: The surrogate gradient. By default sigmoid for gaitspike, else arctan.
            channels: The filters in each block.
            pool: What the max pool takes. Only spikes can be exported.
            learning_rate: Adam's.
            schedule: How the learning rate changes.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
        """
        super().__init__(learning_rate, schedule, channels)
        self.save_hyperparameters(logger=False)
        check_frame_size(frame_size, channels)
        place = Pool.BEFORE_NEURON if pool == "currents" else Pool.AFTER_NEURON
        self.network = GaitNetwork(
            frame_size, channels, n_classes, make_neuron(neuron, surrogate), place, backend
        )
