"""Frames that come again in each epoch, made once and kept packed."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import psutil
import torch
from torch import Tensor

from datamodules.events.recording import Array
from datamodules.packing import Packing, Shape, unpacked

GIB = 2**30
GPU_SHARE = 1 / 8  # of its free memory. The network has not taken its own yet
HOST_SHARE, MOST_ON_HOST = 1 / 4, 4 * GIB  # a job's or a container's limit does not show as such


@dataclass
class FrameCache:
    """Keeps up to ``room`` bytes on ``place``, and gives batches on ``device``."""

    packing: Packing
    room: float
    place: torch.device
    device: torch.device
    _kept: dict[Hashable, list[Tensor]] = field(default_factory=dict, init=False, repr=False)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._kept

    def __getitem__(self, key: Hashable) -> list[Tensor]:
        return self._kept[key]

    def add(self, key: Hashable | None, streams: Sequence[Array]) -> list[Tensor]:
        """A clip's streams, packed. They are kept if they have a key and there is room."""
        packed = [self.packing.pack(frames).to(self.place, non_blocking=True) for frames in streams]
        size = sum(part.nbytes for part in packed)
        if key is not None and size <= self.room:
            self._kept[key] = packed
            self.room -= size
        return packed

    def batch(self, clips: Sequence[list[Tensor]], shapes: Sequence[Shape]) -> list[Tensor]:
        """Each stream's frames, in these shapes."""
        packed = torch.cat([part for stream in zip(*clips, strict=True) for part in stream])
        if packed.is_cpu and self.device.type == "cuda":
            packed = packed.pin_memory()
        return unpacked(self.packing, packed.to(self.device, non_blocking=True), shapes)


def spare_bytes(place: torch.device, ranks_on_machine: int) -> float:
    """What one split's frames may take, unless the user says."""
    if place.type == "cuda":
        return GPU_SHARE * torch.cuda.mem_get_info(place)[0]
    return min(MOST_ON_HOST, HOST_SHARE * psutil.virtual_memory().available / ranks_on_machine)
