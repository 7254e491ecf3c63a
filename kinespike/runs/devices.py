"""What a run says about its hardware: where it runs, and what to do when memory runs out."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning import Trainer
from torch import nn

from datamodules.errors import InputError
from kinespike.cluster import PRECISIONS
from lightning_modules.spiking.backends import backend_name
from lightning_modules.spiking.block import SpikingBlock


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return device.type
    name = f"CPU, {torch.get_num_threads()} threads"
    if shutil.which("nvidia-smi") and not torch.cuda.is_available():
        name += " (torch can use no GPU here: it is a CPU build, or the driver is too old)"
    return name


def describe(trainer: Trainer, encoder: nn.Module) -> str:
    device, ranks = trainer.strategy.root_device, trainer.num_devices * trainer.num_nodes
    name = device_name(device)
    if device.type == "cuda" and (unused := torch.cuda.device_count() - trainer.num_devices) > 0:
        name += f" ({unused} more unused; see --trainer.devices)"
    blocks = [module for module in encoder.modules() if isinstance(module, SpikingBlock)]
    backends = sorted({backend_name(device, block.backend) for block in blocks})
    return (
        f"Device: {name}. Ranks: {ranks}. Back end: {' and '.join(backends) or 'PyTorch'}. "
        f"Precision: {PRECISIONS[trainer.precision]}."
    )


@contextmanager
def advising_on_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_full = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not is_full and "can't allocate memory" not in str(error):
            raise
        raise InputError(
            "out of memory. Try a lower --data.batch_size with --trainer.accumulate_grad_batches "
            "(for episodes, a lower --data.n_shot or --data.n_query), --data.keep_gib 0, "
            "or on a GPU --trainer.precision bf16-mixed, which needs about half"
        ) from error
