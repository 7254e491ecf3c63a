"""Our own gait recipe: every time step must name the walker, with few synaptic operations."""

import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import Clips
from datamodules.errors import require
from lightning_modules.base import Schedule, check_frame_size, make_neuron
from lightning_modules.classifier import SpikeCountModule, decide
from lightning_modules.networks.classifier import SpikingClassifier
from lightning_modules.networks.stack import normed_stack
from lightning_modules.spiking import Backend, SynapticOperations
from lightning_modules.spiking.neurons import NeuronName, Surrogate

RATE_LOGITS = 6.0  # the logit of an output neuron that fires in every step
SMOOTHING = 0.1


class TunedIdentity(SpikeCountModule):
    """The model of the ``tuned_identity`` overlay."""

    def __init__(
        self,
        n_classes: int,
        frame_size: tuple[int, int] = (32, 48),
        in_channels: int = 1,
        neuron: NeuronName = "lif",
        surrogate: Surrogate | None = None,
        channels: tuple[int, ...] = (32, 32, 64),
        step_weight: float = 1.0,
        energy_weight: float = 0.15,
        learning_rate: float = 3e-3,
        schedule: Schedule = "cosine",
        backend: Backend = "auto",
    ) -> None:
        """Build the network.

        Args:
            n_classes: The number of people.
            frame_size: The input's width and height.
            in_channels: The input's channels.
            neuron: The neuron model.
            surrogate: The surrogate gradient. By default sigmoid for gaitspike, else arctan.
            channels: The filters in each block.
            step_weight: The weight of the cross-entropy on each step's output currents.
            energy_weight: The loss for a million synaptic operations in a step.
            learning_rate: Adam's.
            schedule: How the learning rate changes.
            backend: auto is Numba on a CPU and Triton on CUDA; snntorch is the reference.
        """
        super().__init__(learning_rate, schedule, channels)
        self.save_hyperparameters(logger=False)
        check_frame_size(frame_size, channels)
        require(
            min(step_weight, energy_weight) >= 0,
            "--model.step_weight and --model.energy_weight cannot be negative",
        )
        self.step_weight, self.energy_weight = step_weight, energy_weight
        blocks = normed_stack([in_channels, *channels], make_neuron(neuron, surrogate), backend)
        self.network = SpikingClassifier(blocks, frame_size, n_classes)

    def training_step(self, clips: Clips) -> Tensor:
        with SynapticOperations(self.network) as operations:
            spikes, features = self.network(clips.frames)
        currents, steps = (
            self.network.head.currents(features.movedim(-1, 2)).float(),
            spikes.size(1),
        )
        terms = {
            "rates": _cross_entropy(RATE_LOGITS * spikes.mean(1), clips.labels),
            "steps": _cross_entropy(currents.flatten(0, 1), clips.labels.repeat_interleave(steps)),
            "energy": operations.total.mean() / (1e6 * steps),
        }
        loss = (
            terms["rates"]
            + self.step_weight * terms["steps"]
            + self.energy_weight * terms["energy"]
        )
        accuracy = (decide(spikes.detach()) == clips.labels).float().mean()
        self.log_training({"loss": loss, "acc": accuracy, **terms})
        return loss


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels, label_smoothing=SMOOTHING)
