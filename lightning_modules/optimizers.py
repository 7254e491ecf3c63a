"""Adam as one kernel for all parameters, where that changes nothing but the speed."""

from functools import partial
from typing import Any

from lightning import Trainer
from torch.optim import Adam, AdamW, Optimizer

from datamodules.parts import signature
from lightning_modules.spiking.backends import FUSED


def fused_where_possible(optimizer: Optimizer, trainer: Trainer) -> Optimizer:
    """The same optimiser, fused on a GPU unless its settings already say how it is to run."""
    groups = optimizer.param_groups
    if type(optimizer) not in (Adam, AdamW) or not all(map(_leaves_it_open, groups)):
        return optimizer
    # A fused step unscales the gradients itself, so Lightning cannot clip them before it.
    clips_scaled = trainer.gradient_clip_val and trainer.precision != "32-true"
    fused = True if all(map(_is_on_gpu, groups)) and not clips_scaled else None
    if fused:
        kind: Any = type(optimizer)
        accepted = signature(kind).parameters
        defaults = {name: value for name, value in optimizer.defaults.items() if name in accepted}
        groups = [group | {"fused": True} for group in groups]
        optimizer = kind(groups, **defaults | {"fused": True})
    optimizer.register_load_state_dict_pre_hook(partial(_as_chosen_here, fused))
    return optimizer


def _leaves_it_open(group: dict[str, Any]) -> bool:
    return group["fused"] is None and group["foreach"] is None and not group["differentiable"]


def _is_on_gpu(group: dict[str, Any]) -> bool:
    return all(
        parameter.device.type in FUSED.keys() - {"cpu"} and parameter.is_floating_point()
        for parameter in group["params"]
    )


def _as_chosen_here(fused: bool | None, _: Optimizer, state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint holds the choice of the machine that wrote it."""
    return state | {"param_groups": [group | {"fused": fused} for group in state["param_groups"]]}
