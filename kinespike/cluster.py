"""Trainer settings that make several ranks, and being killed, safe, and a GPU fast."""

import os
from typing import Any

import torch
from lightning.fabric.plugins import CheckpointIO, ClusterEnvironment, Precision
from lightning.fabric.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from lightning.fabric.utilities.rank_zero import rank_zero_only

from kinespike.checkpoints import AtomicCheckpointIO


def is_first_rank() -> bool:
    """Known from the launcher's variables, before the ranks have met."""
    return not (getattr(rank_zero_only, "rank", 0) or int(os.environ.get("NODE_RANK", "0")))


def as_list(value: Any) -> list[Any]:
    return (
        list(value)
        if isinstance(value, list)
        else []
        if value is None or isinstance(value, bool)
        else [value]
    )


def trainer_options(options: Any) -> dict[str, Any]:
    plugins = as_list(options.plugins)
    if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
        plugins.append(AtomicCheckpointIO())
    under_srun = SLURMEnvironment.detect() and not TorchElasticEnvironment.detect()
    if under_srun and not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        # Lightning's own requeue saves in the middle of an epoch, which cannot resume exactly.
        plugins.append(SLURMEnvironment(auto_requeue=False))
    # The block's norm always spans the ranks, and the samplers share out the batches themselves.
    fixed = {"plugins": plugins, "sync_batchnorm": False, "use_distributed_sampler": False}
    return fixed | {"precision": options.precision or _default_precision(options, plugins)}


def _default_precision(options: Any, plugins: list[Any]) -> str | None:
    """bf16 on a GPU that has it, where a step is bound by memory traffic. None is float32."""
    on_cuda = options.accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()
    if not on_cuda or any(isinstance(plugin, Precision) for plugin in plugins):
        return None
    return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else None
