"""Trainer settings that make several ranks, and being killed, safe."""

import os
from typing import Any

from lightning.fabric.plugins import CheckpointIO, ClusterEnvironment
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
    return {"plugins": plugins, "sync_batchnorm": False, "use_distributed_sampler": False}
