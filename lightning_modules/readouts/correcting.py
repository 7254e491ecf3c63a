"""Readouts that start from the frames themselves, and let the network add what those miss."""

from abc import ABC, abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.errors import require
from lightning_modules.readouts.base import Readout


class Correcting(Readout, ABC):
    """Two embeddings of length 1 side by side, so that a similarity is the mean of both's."""

    projects_spikes = True  # the network under it is still a plain stack, which NIR can hold

    def __init__(self, share: float) -> None:
        super().__init__()
        require(0 <= share <= 1, f"--model.readout.share must be from 0 to 1, not {share}")
        self.share = share

    @abstractmethod
    def of_frames(self, frames: Tensor) -> Tensor:
        """As `forward` gives of the activity: ``[B, ..., features]``, of any length."""

    def read(self, frames: Tensor, activity: Tensor) -> Tensor:
        """In training, the network's part alone, or it would lean on the frames."""
        with torch.autocast(frames.device.type, enabled=False):
            learnt = _unit(self(activity.float()))
            if self.training:
                return learnt
            own = _unit(self.of_frames(frames.float()))
        parts = (1 - self.share) ** 0.5 * own, self.share**0.5 * learnt
        return _silenced(torch.cat(parts, -1), frames)

    def without_network(self, frames: Tensor) -> Tensor:
        """Zeros take the network's place, so that the same matching applies."""
        with torch.autocast(frames.device.type, enabled=False):
            own = _unit(self.of_frames(frames.float()))
        return _silenced(F.pad(own, (0, self.learnt_features)), frames).flatten(1)

    @property
    @abstractmethod
    def learnt_features(self) -> int: ...

    def require_maps(self, step_shape: torch.Size) -> None:
        require(
            len(step_shape) == 3,
            f"{type(self).__name__} needs activity of [B, T, C, H, W], not of "
            f"{len(step_shape) + 2} axes; try --model.readout MeanOverTime",
        )


def _silenced(embeddings: Tensor, frames: Tensor) -> Tensor:
    """A clip with no events is like nothing."""
    return (embeddings.transpose(0, -1) * frames.flatten(1).any(1)).transpose(0, -1)


class _Unit(torch.autograd.Function):
    """`F.normalize`, whose own backward pass is a dozen launches."""

    @staticmethod
    def forward(context: Any, features: Tensor) -> Tensor:
        lengths = features.norm(dim=-1, keepdim=True).clamp(min=1e-6)
        units = features / lengths
        context.save_for_backward(units, lengths)
        return units

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        units, lengths = context.saved_tensors
        along = (gradient * units).sum(-1, keepdim=True)
        return torch.addcmul(gradient, along, units, value=-1) / lengths


_unit = _Unit.apply
