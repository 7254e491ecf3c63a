"""Stops a run that can no longer learn, and says why."""

from typing import Any, NamedTuple

import torch
from lightning import Callback, Trainer
from torch import Tensor

from datamodules.errors import InputError
from lightning_modules.spiking.inventory import has_neurons, is_plain_stack, named_layers


class TrainingFailed(InputError):
    """The settings led to a loss that is not a number, or to a network that never fires."""


class _Verdict(NamedTuple):
    """Whether the loss and the weights broke by ``step``. It is on the host once ``arrival`` is."""

    broken: Tensor  # NaN for yes
    arrival: torch.Event | None
    step: int


class Health(Callback):
    """Checks each epoch before it is saved, and every few steps within it, on all ranks alike."""

    def __init__(self, dead_steps: int = 1000, check_every: int = 20) -> None:
        """Set the patience.

        Args:
            dead_steps: A layer is dead after whole epochs of this many steps without one spike.
            check_every: Steps between looks at the loss. A GPU's answer is read at the next look,
                so that nothing waits for it.
        """
        self.dead_steps, self.check_every = dead_steps, max(1, check_every)
        self._last_alive: dict[str, int] = {}
        self._losses: list[Tensor] = []
        self._verdict: _Verdict | None = None

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, number: int
    ) -> None:
        self._losses.append(outputs["loss"].detach())
        if (number + 1) % self.check_every == 0:
            self._read_verdict()
            self._ask_for_verdict(trainer, module)
            if module.device.type == "cpu":
                self._read_verdict()

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._read_verdict()
        self._ask_for_verdict(trainer, module)
        self._read_verdict()
        silences = {}
        for name, layer in named_layers(module.encoder).items():
            # snnTorch's neurons without a reset are read by their membranes, and need never fire.
            if has_neurons(layer) and getattr(layer, "reset_mechanism", "") != "none":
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

    def _ask_for_verdict(self, trainer: Trainer, module: Any) -> None:
        # A NaN membrane never fires, so NaN weights can leave the loss looking fine.
        weights = torch.cat([parameter.detach().flatten() for parameter in module.parameters()])
        losses = torch.stack(self._losses) if self._losses else weights[:0]
        self._losses = []
        # Times zero, any finite number is zero, and any other is NaN.
        zeros = torch.stack([(values * 0).sum().float() for values in (losses, weights)])
        broken = trainer.strategy.reduce(zeros, reduce_op="sum").to("cpu", non_blocking=True)
        arrival = None
        if zeros.device.type != "cpu":
            arrival = torch.Event(zeros.device)
            arrival.record()
        self._verdict = _Verdict(broken, arrival, trainer.global_step)

    def _read_verdict(self) -> None:
        verdict, self._verdict = self._verdict, None
        if verdict is None:
            return
        if verdict.arrival is not None:
            verdict.arrival.synchronize()
        loss_broke, weights_broke = verdict.broken.isnan().tolist()
        if loss_broke or weights_broke:
            culprit = "the loss" if loss_broke else "a weight"
            raise TrainingFailed(
                f"{culprit} became NaN or infinite by step {verdict.step}. "
                "Lower --model.learning_rate or the loss weights, or use bf16 rather than fp16"
            )

    def state_dict(self) -> dict[str, Any]:
        return dict(self._last_alive)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._last_alive = dict(state_dict)
