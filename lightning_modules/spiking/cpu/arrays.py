"""Tensors as the kernels' float32 arrays, and back. Clips are ``[B, T, H, W, C]``."""

import numba
import numpy as np
import torch
from torch import Tensor

from lightning_modules.spiking.cpu import memory
from lightning_modules.spiking.cpu.lanes import LANES, Array

NO_IMAGES = np.empty((0, 0, 0, 0), np.float32)
NO_FLAGS = np.empty(NO_IMAGES.shape, np.uint8)


def follow_torch_threads() -> None:
    """Make Numba follow ``torch.set_num_threads``."""
    threads = torch.get_num_threads()
    numba.set_num_threads(workers())
    if torch.get_num_threads() != threads:  # Numba's start resets the OpenMP pool that both share
        torch.set_num_threads(threads)


def workers() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def padded(channels: int) -> int:
    return channels + -channels % LANES


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


def as_images(clips: Tensor) -> Array:
    """``[B * T, H, W, C]``."""
    return as_array(clips).reshape(-1, *clips.shape[2:])


def as_rows(clips: Tensor) -> Array:
    """``[B * T * H, W, C]``."""
    return as_array(clips).reshape(-1, *clips.shape[3:])


def as_clips(images: Array, clips: int) -> Tensor:
    return torch.from_numpy(images.reshape(clips, -1, *images.shape[1:]))


def by_channel(*rows: Tensor) -> Array:
    """Stacked, and padded to whole vectors."""
    stacked = np.zeros((len(rows), padded(len(rows[0]))), np.float32)
    for target, row in zip(stacked, rows, strict=True):
        target[: len(row)] = as_array(row)
    return stacked


def empty_images(shape: torch.Size, channels: int) -> Array:
    """For clips of this shape, with other channels."""
    return memory.empty((shape[0] * shape[1], shape[2], shape[3], channels))


def strips(rows: int, width: int, channels: int) -> Array:
    """One for each worker."""
    return memory.zeros(workers(), rows, width + 2, padded(channels))
