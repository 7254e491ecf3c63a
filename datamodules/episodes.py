"""N-way K-shot episodes for training."""

import math
from dataclasses import dataclass

import numpy as np

from datamodules.batches import Episode
from datamodules.events.recording import Array
from datamodules.sampling import Batches, BatchKey, ClipSet


@dataclass(frozen=True)
class Episodes(Batches):
    """Episodes of distinct classes and distinct clips."""

    clips: ClipSet
    n_way: int
    n_shot: int
    n_query: int
    episodes: int
    seed: int

    def __len__(self) -> int:
        return self.episodes

    def draw(self, key: BatchKey) -> tuple[Array, Array]:
        """An episode's clips, class by class, and the position of each one's window."""
        rng = np.random.default_rng([self.seed, key.epoch, key.number])
        labels = np.asarray(self.clips.labels)
        classes = rng.choice(np.unique(labels), self.n_way, replace=False)
        size = self.n_shot + self.n_query
        indices = np.concatenate(
            [rng.choice(np.flatnonzero(labels == label), size, replace=False) for label in classes]
        )
        return indices, rng.random(len(indices))

    def __getitem__(self, key: BatchKey) -> Episode:
        recordings = list(map(self.clips.recording, *self.draw(key)))
        fast = self.clips.frames(recordings, self.clips.time_bins)
        slow = self.clips.frames(recordings, math.ceil(self.clips.time_bins / 2))
        return Episode(fast, slow, self.n_way, self.n_shot)
