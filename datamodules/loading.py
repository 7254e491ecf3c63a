"""A loader for whole batches, with as many workers as this rank's cores and memory allow."""

import os
import pickle
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from datamodules.packing import Packing, Shape, Sparse, dense_packing, unpacked
from datamodules.sampling import Batches, BatchKeys
from datamodules.workers import end_with

MAX_WORKERS = 8
# Under Python's default, each worker takes seconds to import PyTorch, and runs the user's script.
START_METHOD = "fork" if sys.platform == "linux" else None
SHARED_MEMORY = "/dev/shm"
HOST = torch.device("cpu")
STREAMS = "frames", "fast", "slow"  # a batch's fields that hold frames
MOST_SPARSE = 2**31  # values, since indices are int32


def make_loader(
    batches: Batches,
    device: torch.device,
    trainer: Trainer | None = None,
    workers: int | None = None,
    first_epoch: int = 0,
) -> DataLoader[Any]:
    """Its batches have their frames on ``device``.

    ``first_epoch`` is for resuming, when workers start before Lightning restores the epoch.
    """
    keys, devices = BatchKeys(len(batches)), 1
    if trainer:
        keys = BatchKeys(len(batches), trainer.global_rank, trainer.world_size, first_epoch)
        devices = trainer.num_devices
    on_gpu, is_kept = device.type == "cuda", batches.clips.cache is not None
    if is_kept:
        workers = 0
    elif workers is None:
        workers = min(MAX_WORKERS, len(keys), cores_of_rank(devices) - 1) if on_gpu else 0
    destination = HOST if is_kept else device  # kept frames are there already
    is_binary = batches.clips.preprocessing.is_binary
    return _UnpackingLoader(
        batches,
        batch_size=None,
        sampler=keys,
        num_workers=workers,
        multiprocessing_context=START_METHOD if workers else None,
        collate_fn=partial(_for_sending, destination, is_binary, workers * devices),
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


class _Parcel(NamedTuple):
    """A batch on its way to a device, with the frames of these fields taken out and packed."""

    batch: Any
    shapes: dict[str, Shape]
    packing: Packing
    packed: Tensor
    device: torch.device

    @classmethod
    def of(cls, batch: Any, is_binary: bool, device: torch.device) -> _Parcel:
        names = [name for name in STREAMS if getattr(batch, name, None) is not None]
        streams = [getattr(batch, name).numpy() for name in names]
        are_floats = all(frames.dtype == np.float32 for frames in streams)
        can_be_sparse = are_floats and sum(frames.size for frames in streams) < MOST_SPARSE
        packing = Sparse() if can_be_sparse else dense_packing(streams[0], is_binary)
        shapes = {name: frames.shape for name, frames in zip(names, streams, strict=True)}
        emptied = batch._replace(**dict.fromkeys(names))
        return cls(emptied, shapes, packing, packing.pack(*streams), device)

    def opened(self) -> Any:
        packed = self.packed.to(self.device, non_blocking=True)
        streams = unpacked(self.packing, packed, list(self.shapes.values()))
        return self.batch._replace(**dict(zip(self.shapes, streams, strict=True)))


class _UnpackingLoader(DataLoader[Any]):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Not a generator, since the workers must start now."""
        return (each.opened() if isinstance(each, _Parcel) else each for each in super().__iter__())


def _for_sending(device: torch.device, is_binary: bool, senders: int, batch: Any) -> Any:
    """Workers send tensors through shared memory, of which Docker allows only 64 MB by default."""
    if device != HOST:
        batch = _Parcel.of(batch, is_binary, device)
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
