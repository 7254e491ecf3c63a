"""Frames in fewer bytes, with nothing lost: packed on the host, and unpacked on any device.

Unpacking never waits for the device. On a CPU it uses NumPy, whose large arrays come in huge pages
and so fill several times faster than PyTorch's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numba import njit
from torch import Tensor

from datamodules.events.recording import Array

Shape = Sequence[int]

CACHE_LINE = 16  # float32 values


class Packing(Protocol):
    def pack(self, *streams: Array) -> Tensor:
        """The values of these frames, one after another."""

    def unpack(self, packed: Tensor, size: int) -> Tensor:
        """All ``size`` values, in one dimension."""


@dataclass(frozen=True)
class Bits:
    """Eight pixels to a byte, for binary frames that fill whole bytes. These concatenate."""

    def pack(self, *streams: Array) -> Tensor:
        return _joined([np.packbits(frames, bitorder="little") for frames in streams])

    def unpack(self, packed: Tensor, size: int) -> Tensor:
        if packed.is_cpu:
            return torch.from_numpy(np.unpackbits(packed.numpy(), bitorder="little"))
        shifts = torch.arange(8, dtype=torch.uint8, device=packed.device)
        return (packed[:, None] >> shifts).bitwise_and_(1).view(size)


@dataclass(frozen=True)
class Bytes:
    """A byte for each count. Frames with other values stay as they are. These concatenate too."""

    is_float: bool

    def pack(self, *streams: Array) -> Tensor:
        with np.errstate(invalid="ignore"):
            counts = [frames.astype(np.uint8, copy=False) for frames in streams]
        are_whole = all(map(np.array_equal, counts, streams, strict=True))
        return _joined(counts if are_whole else streams)

    def unpack(self, packed: Tensor, size: int) -> Tensor:
        if self.is_float and packed.is_cpu:
            return torch.from_numpy(packed.numpy().astype(np.float32, copy=False))
        return packed.float() if self.is_float else packed


@dataclass(frozen=True)
class Sparse:
    """The indices and values of the float32 pixels that are not zero, as two rows of int32.

    The first column is a zero to start from, which saves the device an operation.
    """

    def pack(self, *streams: Array) -> Tensor:
        words = [frames.reshape(-1).view(np.int32) for frames in streams]
        packed = np.zeros((2, sum(map(np.count_nonzero, words)) + 2), np.int32)
        first, listed = 0, 1
        for stream in words:
            listed = _list_nonzero(stream, first, *packed, listed)
            first += len(stream)
        return torch.from_numpy(packed)

    def unpack(self, packed: Tensor, size: int) -> Tensor:
        indices, values = packed[0], packed[1].view(torch.float32)
        return values[:1].expand(size).index_put([indices[1:-1]], values[1:-1])


def dense_packing(frames: Array, is_binary: bool) -> Packing:
    """The smallest that gives all frames like these the same size."""
    if is_binary and math.prod(frames.shape[-3:]) % 8 == 0:
        return Bits()
    return Bytes(is_float=frames.dtype == np.float32)


def unpacked(packing: Packing, packed: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
    """Each stream's frames, for the price of one stream's operations."""
    sizes = [math.prod(shape) for shape in shapes]
    streams = packing.unpack(packed, sum(sizes)).split(sizes)
    return [frames.view(*shape) for frames, shape in zip(streams, shapes, strict=True)]


def _joined(streams: Sequence[Array]) -> Tensor:
    return torch.from_numpy(np.concatenate(streams, axis=None))


@njit(cache=True, _nrt=False)
def _list_nonzero(words: Array, first: int, indices: Array, values: Array, listed: int) -> int:
    """Most cache lines are blank. Others are listed with no branch, so one spare column is used."""
    for start in range(0, len(words), CACHE_LINE):
        line, bits = words[start : start + CACHE_LINE], 0
        for at in range(len(line)):
            bits |= line[at]
        for at in range(len(line) if bits else 0):
            indices[listed], values[listed] = first + start + at, line[at]
            listed += line[at] != 0
    return listed
