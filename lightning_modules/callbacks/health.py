"""Stops a run that can no longer learn, and says why."""

from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from datamodules.errors import InputError
from lightning_modules.spiking.inventory import Neurons, is_plain_stack, named_layers


class TrainingFailed(InputError):
    """The settings led to a loss that is not a number, or to a network that never fires."""


class Health(Callback):
    """Checks each epoch before it is saved, and every few steps within it, on all ranks alike."""

    def __init__(self, dead_steps: int = 1000, check_every: int = 20) -> None:
        """Set the patience.

        Args:
            dead_steps: A layer is dead after whole epochs of this many steps without one spike.
            check_every: Steps between looks at the loss, each of which makes a GPU wait.
        """
        self.dead_steps, self.check_every = dead_steps, max(1, check_every)
        self._last_alive: dict[str, int] = {}
        self._loss_sum: Tensor | float = 0.0

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, number: int
    ) -> None:
        self._loss_sum = self._loss_sum + outputs["loss"].detach()
        if (number + 1) % self.check_every == 0:
            self._check_numbers(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._check_numbers(trainer, module)
        silences = {}
        for name, layer in named_layers(module.encoder).items():
            # snnTorch's neurons without a reset are read by their membranes, and need never fire.
            if isinstance(layer, Neurons) and getattr(layer, "reset_mechanism", "") != "none":
                if module.results.get(f"spikes/train/{name}", 1) > 0:
                    self._last_alive[name] = trainer.global_step
                silences[name] = trainer.global_step - self._last_alive.get(name, 0)
        dead = [name for name, steps in silences.items() if steps >= self.dead_steps]
        # Only in a plain stack is there surely no way around a dead layer.
        if dead and (len(dead) == len(silences) or is_plain_stack(module.encoder)):
            raise TrainingFailed(
                f"the network is dead: {dead[0]} has not fired for {silences[dead[0]]} steps. "
                "Try another --model.learning_rate, or `kinespike inspect` the data"
            )

    def _check_numbers(self, trainer: Trainer, module: Any) -> None:
        # A NaN membrane never fires, so NaN weights can leave the loss looking fine.
        weights = torch.stack(
            [parameter.detach().abs().max() for parameter in module.parameters()]
        ).max()
        broken = ~torch.stack([torch.as_tensor(self._loss_sum).to(weights), weights]).isfinite()
        self._loss_sum = 0.0
        loss_broke, weights_broke = trainer.strategy.reduce(
            broken.float(), reduce_op="sum"
        ).tolist()
        if loss_broke or weights_broke:
            culprit = "the loss" if loss_broke else "a weight"
            raise TrainingFailed(
                f"{culprit} became NaN or infinite by step {trainer.global_step}. "
                "Lower --model.learning_rate or the loss weights, or use bf16 rather than fp16"
            )

    def state_dict(self) -> dict[str, Any]:
        return dict(self._last_alive)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._last_alive = dict(state_dict)
