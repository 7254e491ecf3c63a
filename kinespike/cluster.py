"""Trainer settings that make several ranks, and being killed, safe."""

import os
import signal
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.fabric.plugins import CheckpointIO, ClusterEnvironment
from lightning.fabric.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_only

from datamodules.errors import require
from kinespike import checkpoints

PRECISIONS = {"32-true": "float32", "bf16-mixed": "bf16-mixed", "16-mixed": "fp16-mixed"}


def is_first_rank() -> bool:
    """Known from the launcher's variables, before the ranks have met."""
    return not (getattr(rank_zero_only, "rank", 0) or int(os.environ.get("NODE_RANK", "0")))


def as_list(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list) else [value]


def trainer_options(options: Any) -> dict[str, Any]:
    plugins = as_list(options.plugins)
    if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
        plugins.append(AtomicCheckpointIO())
    ranks = {}
    has_environment = any(isinstance(plugin, ClusterEnvironment) for plugin in plugins)
    if TorchElasticEnvironment.detect():
        if (str(options.devices), options.num_nodes) == ("1", 1):
            ranks = _torchrun_ranks()
    elif _srun_tasks() > 1 and not has_environment:
        # Lightning insists on this variable, which srun --ntasks does not set.
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(_srun_ranks()["devices"]))
        # Its own requeue saves in the middle of an epoch, which cannot resume exactly.
        plugins.append(SLURMEnvironment(auto_requeue=False))
    elif SLURMEnvironment.detect() and not has_environment:
        plugins.append(LightningEnvironment())  # a single task starts the other ranks itself
    # Shapes are fixed, so cuDNN's search for its fastest algorithms pays.
    benchmark = not options.deterministic if options.benchmark is None else options.benchmark
    # The samplers share out the batches themselves.
    return {"plugins": plugins, "use_distributed_sampler": False, "benchmark": benchmark, **ranks}


def check_trainer(trainer: Trainer) -> None:
    require(
        trainer.precision in PRECISIONS,
        f"--trainer.precision must be one of {', '.join(PRECISIONS)}, not {trainer.precision}",
    )
    asked = trainer.num_devices * trainer.num_nodes
    if TorchElasticEnvironment.detect():
        launcher, started = "torchrun", _torchrun_ranks()
    elif _srun_tasks() > 1:
        launcher, started = "SLURM", _srun_ranks()
    else:
        require(
            trainer.num_nodes == 1 or not SLURMEnvironment.detect() or "MASTER_ADDR" in os.environ,
            "--trainer.num_nodes needs srun, with one task for each device",
        )
        return
    count = started["devices"] * started["num_nodes"]
    require(
        asked == count,
        f"{launcher} started {count} tasks, but the trainer has {asked} devices; add "
        f"--trainer.devices {started['devices']} --trainer.num_nodes {started['num_nodes']}, "
        "or start one task for each device",
    )


def _torchrun_ranks() -> dict[str, int]:
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    return {"devices": devices, "num_nodes": int(os.environ["WORLD_SIZE"]) // devices}


def _srun_ranks() -> dict[str, int]:
    nodes = int(os.environ.get("SLURM_STEP_NUM_NODES") or os.environ.get("SLURM_NNODES") or 1)
    return {"devices": _srun_tasks() // nodes, "num_nodes": nodes}


def _srun_tasks() -> int:
    """A batch script's own shell has the job's variables too, but is a single process."""
    in_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    if in_script or not SLURMEnvironment.detect() or "SLURM_PROCID" not in os.environ:
        return 1
    return int(os.environ["SLURM_NTASKS"])


class KeepSigterm(Callback):
    """Takes SIGTERM back from Lightning, which would wait for all ranks and exit with status 0."""

    def setup(self, *_: Any, **__: Any) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def _take_back(self, *_: Any, **__: Any) -> None:
        if signal.getsignal(signal.SIGTERM) != self._handler:
            signal.signal(signal.SIGTERM, self._handler)

    on_train_start = on_validation_start = on_test_start = on_predict_start = _take_back


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        checkpoints.save(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return checkpoints.read_checkpoint(path)
