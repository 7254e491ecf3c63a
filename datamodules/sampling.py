"""Datasets whose items are whole batches, and the order in which ranks take them.

A training batch depends on the seed, the epoch and its number alone. So ranks draw different
batches, workers change nothing, and a resumed run goes on exactly as it would have.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from datamodules.batches import CONDITIONS, NONE, Clips
from datamodules.catalogue import Entry
from datamodules.events.recording import Array, Recording
from datamodules.events.store import Store
from datamodules.preprocessing import CENTRE, Preprocessing, windowed
from datamodules.transforms import BackgroundNoise


class BatchKey(NamedTuple):
    epoch: int
    number: int


class BatchKeys(Sampler[BatchKey]):
    """This rank's share of an epoch. All ranks get equally many, so the last may pass the end."""

    def __init__(self, batches: int, rank: int = 0, ranks: int = 1, epoch: int = 0) -> None:
        self.numbers = range(rank, math.ceil(batches / ranks) * ranks, ranks)
        self.epoch = epoch

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[BatchKey]:
        return (BatchKey(self.epoch, number) for number in self.numbers)


@dataclass(frozen=True)
class ClipSet:
    """One split's clips. ``rows`` are their positions in the store.

    Attributes:
        noise_hz: Background events to add to each pixel, to test robustness.
    """

    entries: Sequence[Entry]
    rows: Sequence[int]
    labels: Sequence[int]
    store: Store
    preprocessing: Preprocessing
    time_bins: int
    noise_hz: float = 0.0

    def __len__(self) -> int:
        return len(self.entries)

    def recording(self, index: int, position: float = CENTRE, share: float = 1.0) -> Recording:
        """The window of this share of a clip, filtered and ready for binning."""
        recording = self.store[self.rows[index]]
        if share < 1:
            recording = windowed(recording, math.ceil(share * recording.span_us), position)
        recording = self.preprocessing.select(recording, position)
        if self.noise_hz:
            noise = BackgroundNoise(
                recording.sensor_size,
                recording.span_us,
                self.noise_hz,
                np.random.default_rng(index),
            )
            recording = Recording(noise(recording.events), recording.sensor_size, recording.span_us)
        return self.preprocessing.clean(recording)

    def frames(self, recordings: Sequence[Recording], time_bins: int) -> Tensor:
        return torch.from_numpy(
            np.stack([self.preprocessing.frames(clip, time_bins) for clip in recordings])
        )

    def batch(
        self, indices: Array, positions: Array | float = CENTRE, shares: Array | float = 1.0
    ) -> Clips:
        recordings = [self.recording(*view) for view in np.broadcast(indices, positions, shares)]
        entries = [self.entries[index] for index in indices]
        return Clips(
            frames=self.frames(recordings, self.time_bins),
            labels=torch.tensor([self.labels[index] for index in indices]),
            indices=torch.tensor(indices),
            conditions=torch.tensor(
                [
                    CONDITIONS.index(entry.condition) if entry.condition else NONE
                    for entry in entries
                ]
            ),
            views=torch.tensor([NONE if entry.view is None else entry.view for entry in entries]),
            gallery=torch.tensor([entry.gallery for entry in entries]),
        )


class Batches(Dataset[Any]):
    def __len__(self) -> int:
        raise NotImplementedError


@dataclass(frozen=True)
class OrderedBatches(Batches):
    """Every clip in order, in the same batches on any number of ranks."""

    clips: ClipSet
    batch_size: int

    def __len__(self) -> int:
        return math.ceil(len(self.clips) / self.batch_size)

    def __getitem__(self, key: BatchKey) -> Clips:
        first = key.number % len(self) * self.batch_size
        indices = np.arange(first, min(first + self.batch_size, len(self.clips)))
        return self.clips.batch(indices)


@dataclass(frozen=True)
class ShuffledBatches(Batches):
    """Every clip once an epoch, in a new order and a new window.

    The last step is filled up from the first: a batch of a few clips would jolt the optimiser.
    """

    clips: ClipSet
    batch_size: int
    seed: int
    ranks: int = 1
    shortest_crop: float = 1.0

    def __len__(self) -> int:
        return math.ceil(len(self.clips) / (self.batch_size * self.ranks)) * self.ranks

    def __getitem__(self, key: BatchKey) -> Clips:
        rng = np.random.default_rng([self.seed, key.epoch])
        order, positions = rng.permutation(len(self.clips)), rng.random(len(self.clips))
        shares = rng.uniform(self.shortest_crop, 1, len(self.clips))
        step, rank = divmod(key.number, self.ranks)
        joined = min(self.batch_size, math.ceil(len(order) / self.ranks)) * self.ranks
        indices = order.take(
            np.arange(step * joined + rank, (step + 1) * joined, self.ranks), mode="wrap"
        )
        return self.clips.batch(indices, positions[indices], shares[indices])
