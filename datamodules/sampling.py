"""Datasets whose items are whole batches, and the order in which ranks take them.

A training batch depends on the seed, the epoch and its number alone. So ranks draw different
batches, workers change nothing, and a resumed run goes on exactly as it would have.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset, Sampler

from datamodules.augmentation import Augmentation
from datamodules.batches import Clips
from datamodules.clip_set import ClipSet, View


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
class Batches(Dataset[Any]):
    clips: ClipSet

    def __len__(self) -> int:
        raise NotImplementedError

    def recurring_frames(self) -> int | None:
        """How many frames all epochs are made of; None if each epoch has new ones."""
        return len(self.clips) * self.clips.time_bins


@dataclass(frozen=True)
class OrderedBatches(Batches):
    """Every clip in order, in the same batches on any number of ranks."""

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

    batch_size: int
    seed: int
    ranks: int = 1
    shortest_crop: float = 1.0
    augmentation: Augmentation = field(default_factory=Augmentation)

    def __len__(self) -> int:
        return math.ceil(len(self.clips) / (self.batch_size * self.ranks)) * self.ranks

    def recurring_frames(self) -> int | None:
        return super().recurring_frames() if self.clips.recurs(self.shortest_crop) else None

    def __getitem__(self, key: BatchKey) -> Clips:
        rng = np.random.default_rng([self.seed, key.epoch])
        order, positions = rng.permutation(len(self.clips)), rng.random(len(self.clips))
        shares = rng.uniform(self.shortest_crop, 1, len(self.clips))
        step, rank = divmod(key.number, self.ranks)
        joined = min(self.batch_size, math.ceil(len(order) / self.ranks)) * self.ranks
        indices = order.take(
            np.arange(step * joined + rank, (step + 1) * joined, self.ranks), mode="wrap"
        )
        views = [
            View(clip, positions[clip], shares[clip], seed=(self.seed, *key, place))
            for place, clip in enumerate(indices)
        ]
        batch = self.clips.batch(indices, views)
        rng = np.random.default_rng([self.seed, key.epoch, key.number, 1])
        return batch._replace(frames=self.augmentation(batch.frames, rng))
