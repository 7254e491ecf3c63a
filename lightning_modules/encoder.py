"""A network and its readout: all that runs at inference. It needs no Lightning."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from datamodules.errors import InputError, require
from lightning_modules.readouts import ClassReadout, Readout

FrameShape = tuple[int, int, int, int]  # T, C, H, W


class Encoding(NamedTuple):
    activity: Tensor  # the network's, [B, T, ...]
    output: Tensor  # the readout's


class Encoder(nn.Module):
    """Takes frames ``[B, T, C, H, W]``. Every call starts from rest."""

    def __init__(self, network: nn.Module, readout: Readout) -> None:
        super().__init__()
        self.network, self.readout = network, readout
        # snnTorch's neurons keep their state in buffers, which start empty and are never saved.
        self._states = [
            (module, name)
            for module in network.modules()
            if hasattr(module, "reset_mem")
            for name, _ in module.named_buffers(recurse=False)
            if name not in module.state_dict()
        ]
        self._forget()

    def build(self, frame_shape: FrameShape, n_classes: int) -> Encoder:
        """Try the network on blank frames, and fit the readout to what it gives."""
        name, clips = type(self.network).__name__, 3 if frame_shape[0] == 2 else 2
        device = next(self.parameters(), torch.empty(0)).device
        frames = torch.zeros(clips, *frame_shape, device=device)
        try:
            with evaluating(self):
                activity = self.activity(frames)
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError, TypeError) as error:
            raise InputError(
                f"{name} cannot take frames of [B, T, C, H, W] = {list(frames.shape)} "
                f"(see --data.preprocessing.frame_size): {' '.join(str(error).split())[:200]}"
            ) from error
        is_tensor = isinstance(activity, Tensor)
        require(
            is_tensor and activity.dim() >= 3 and len(activity) == clips,
            f"{name} must give one tensor of activity, [B, T, ...], but for {clips} clips it gave "
            f"{list(activity.shape) if is_tensor else 'a ' + type(activity).__name__}",
        )
        for readout in self.readouts:
            readout.expect(frames.shape[2:])
            readout.build(self.network, activity.shape[2:], n_classes)
        self.readout.to(device)
        with evaluating(self):
            self.readout.read(frames, activity)
        return self

    @property
    def readouts(self) -> list[Readout]:
        """The readout and, last, the one that gives the embeddings."""
        embedder = self.readout.embedder if isinstance(self.readout, ClassReadout) else None
        return [self.readout] if embedder is None else [self.readout, embedder]

    def forward(self, frames: Tensor) -> Encoding:
        activity = self.activity(frames)
        return Encoding(activity, self.readout.read(frames, activity))

    def embed(self, frames: Tensor, encoding: Encoding | None = None) -> Tensor:
        """``[B, features]``. An ``encoding`` of the frames saves running them again."""
        embedder = self.readouts[-1]
        if embedder is self.readout:
            return embedder.embedding(*(encoding or self(frames)))
        activity = encoding.activity if encoding else self.activity(frames)
        return embedder.embedding(activity, embedder.read(frames, activity))

    def activity(self, frames: Tensor) -> Tensor:
        takes_any_dtype = getattr(self.network, "takes_any_dtype", False)
        try:
            return self.network(frames if takes_any_dtype else frames.float())
        finally:
            self._forget()

    def _forget(self) -> None:
        """State that stayed would leak into the next clips, and be sent from rank to rank."""
        for module, name in self._states:
            setattr(module, name, module.get_buffer(name).new_zeros(0))


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """In eval mode and without gradients. Afterwards each layer is in its own mode again."""
    modes = [(module, module.training) for module in network.modules()]
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training
