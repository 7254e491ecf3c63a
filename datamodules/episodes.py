"""N-way K-shot episodes for training."""

import math
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from datamodules.augmentation import Augmentation
from datamodules.batches import Episode
from datamodules.clip_set import View
from datamodules.sampling import Batches, BatchKey


@dataclass(frozen=True)
class Episodes(Batches):
    """Episodes of distinct classes and distinct clips. A class's mirror image may be another."""

    n_way: int
    n_shot: int
    n_query: int
    episodes: int
    seed: int
    mirror_classes: bool = False
    with_slow: bool = True
    augmentation: Augmentation = field(default_factory=Augmentation)

    def __len__(self) -> int:
        return self.episodes

    @property
    def time_bins(self) -> tuple[int, ...]:
        """The fast stream's, and the slow one's if there is one."""
        fast = self.clips.time_bins
        return (fast, math.ceil(fast / 2)) if self.with_slow else (fast,)

    def recurring_frames(self) -> int | None:
        if not self.clips.recurs():
            return None
        return len(self.clips) * (1 + self.mirror_classes) * sum(self.time_bins)

    def draw(self, key: BatchKey) -> list[View]:
        """An episode's clips, class by class."""
        rng = np.random.default_rng([self.seed, key.epoch, key.number])
        labels = np.asarray(self.clips.labels)
        classes = list(product(range(1 + self.mirror_classes), np.unique(labels)))
        size = self.n_shot + self.n_query
        chosen = [
            (index, bool(mirrored))
            for mirrored, label in rng.choice(classes, self.n_way, replace=False)
            for index in rng.choice(np.flatnonzero(labels == label), size, replace=False)
        ]
        return [
            View(index, rng.random(), mirrored=mirrored, seed=(self.seed, *key, place))
            for place, (index, mirrored) in enumerate(chosen)
        ]

    def __getitem__(self, key: BatchKey) -> Episode:
        fast, *slow = self.clips.frames(self.draw(key), *self.time_bins)
        fast = self.augmentation(fast, np.random.default_rng([self.seed, *key, 1]))
        return Episode(fast, slow[0] if slow else None, self.n_way, self.n_shot)
