"""A loader for whole batches, with as many workers as this rank's cores and memory allow."""

import os
import pickle
import shutil
from dataclasses import dataclass
from functools import partial
from typing import Any

from lightning import Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from datamodules.sampling import Batches, BatchKeys
from datamodules.workers import end_with

MAX_WORKERS = 8
SHARED_MEMORY = "/dev/shm"


def make_loader(
    batches: Batches, trainer: Trainer | None, workers: int | None, first_epoch: int
) -> DataLoader[Any]:
    """``first_epoch`` is for resuming, when workers start before Lightning restores the epoch."""
    keys, on_gpu, devices = BatchKeys(len(batches)), False, 1
    if trainer:
        keys = BatchKeys(len(batches), trainer.global_rank, trainer.world_size, first_epoch)
        on_gpu, devices = trainer.strategy.root_device.type == "cuda", trainer.num_devices
    is_kept = batches.clips.keep_on is not None
    if is_kept:
        workers = 0
    elif workers is None:
        workers = min(MAX_WORKERS, len(keys), cores_of_rank(devices) - 1) if on_gpu else 0
    return DataLoader(
        batches,
        batch_size=None,
        sampler=keys,
        num_workers=workers,
        collate_fn=partial(_for_sending, workers * devices),
        pin_memory=on_gpu and not is_kept,
        persistent_workers=workers > 0,
        worker_init_fn=partial(end_with, os.getpid()),
    )


def cores_of_rank(ranks_on_machine: int) -> int:
    """SLURM gives each task cores of its own. Ranks that were started otherwise share theirs."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    is_task = int(os.environ.get("SLURM_NTASKS", "1")) > 1 and "LOCAL_RANK" not in os.environ
    if is_task:
        return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))
    return max(1, cores // ranks_on_machine)


def _for_sending(senders: int, batch: tuple[Any, ...]) -> Any:
    """Workers send tensors through shared memory, of which Docker allows only 64 MB by default."""
    if not senders or not os.path.isdir(SHARED_MEMORY):
        return batch
    size = sum(part.nbytes for part in batch if isinstance(part, Tensor))
    has_room = shutil.disk_usage(SHARED_MEMORY).free > 2 * senders * size
    return batch if has_room else _ThroughPipe(batch)


@dataclass(frozen=True)
class _ThroughPipe:
    """Arrives as the batch itself. The plain pickler copies tensors instead of sharing them."""

    batch: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(self.batch),)
