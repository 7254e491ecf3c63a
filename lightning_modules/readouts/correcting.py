"""Readouts that start from the frames themselves, and let the network add what those miss."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.errors import require
from lightning_modules.readouts.base import Readout


class Correcting(Readout, ABC):
    """Two embeddings of length 1 side by side, so that a similarity is the mean of both's."""

    projects_spikes = True  # the network under it is still a plain stack, which NIR can hold

    def __init__(self, share: float, training_share: float) -> None:
        super().__init__()
        for name, value in (("share", share), ("training_share", training_share)):
            require(0 <= value <= 1, f"--model.readout.{name} must be from 0 to 1, not {value}")
        self.share, self.training_share = share, training_share

    @abstractmethod
    def of_frames(self, frames: Tensor) -> Tensor:
        """As `forward` gives of the activity: ``[B, ..., features]``, of any length."""

    def read(self, frames: Tensor, activity: Tensor) -> Tensor:
        share = self.training_share if self.training else self.share
        with torch.autocast(frames.device.type, enabled=False):
            learnt = _unit(self(activity.float()))
            if self.training and share == 1:  # the frames' part would be zeros, and slow
                return learnt
            parts = (1 - share) ** 0.5 * _unit(self.of_frames(frames.float())), share**0.5 * learnt
        return self._silenced(torch.cat(parts, -1), frames)

    def without_network(self, frames: Tensor) -> Tensor:
        """Zeros take the network's place, so that the same matching applies."""
        with torch.autocast(frames.device.type, enabled=False):
            own = _unit(self.of_frames(frames.float()))
        return self._silenced(F.pad(own, (0, self.learnt_features)), frames).flatten(1)

    @property
    @abstractmethod
    def learnt_features(self) -> int: ...

    def _silenced(self, embeddings: Tensor, frames: Tensor) -> Tensor:
        """A clip with no events is like nothing."""
        if self.training:
            return embeddings
        return (embeddings.transpose(0, -1) * frames.flatten(1).any(1)).transpose(0, -1)

    def require_maps(self, step_shape: torch.Size) -> None:
        require(
            len(step_shape) == 3,
            f"{type(self).__name__} needs activity of [B, T, C, H, W], not of "
            f"{len(step_shape) + 2} axes; try --model.readout MeanOverTime",
        )


def _unit(features: Tensor) -> Tensor:
    return F.normalize(features, dim=-1, eps=1e-6)
