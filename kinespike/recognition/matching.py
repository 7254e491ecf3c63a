"""Comparing an embedding with the enrolled ones, and deciding that it is none of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.sampling import ClipSet
from lightning_modules.losses import distances

MOST_SHOTS = 5
FALSE_REJECT_RATE = 0.02
CALIBRATION_CLASSES = 40
CALIBRATION_QUERIES = 10
CALIBRATION_DRAWS = 20


@dataclass(frozen=True)
class Calibration:
    """What validation clips say of scores.

    Attributes:
        centre: The mean embedding. What all clips share says nothing of who or what they show.
        thresholds: For 1, 2, ... examples, the score that genuine validation clips fall below at
            `FALSE_REJECT_RATE`.
    """

    centre: Tensor
    thresholds: list[float]

    def score(self, embeddings: Tensor, prototypes: Tensor) -> Tensor:
        """Cosine similarity about the centre."""
        return F.cosine_similarity(embeddings - self.centre, prototypes - self.centre, dim=-1)

    def threshold(self, examples: int) -> float:
        return self.thresholds[min(examples, len(self.thresholds)) - 1]


def nearest(embedding: Tensor, prototypes: Tensor, by_angle: bool) -> int:
    """As ``test`` decides: by distance for a few-shot network, by angle for a classifier's features."""
    if by_angle:
        return int(F.cosine_similarity(embedding, prototypes).argmax())
    return int(distances(embedding[None], prototypes).argmin())


@torch.no_grad()
def calibrate(embed: Callable[[Tensor], Tensor], train: ClipSet, val: ClipSet) -> Calibration:
    """Score validation clips against prototypes made of training clips of their class.

    A run without validation has to make do with other training clips.
    """
    rng = np.random.default_rng(0)

    def embed_some(clips: ClipSet, label: int, count: int) -> Tensor:
        indices = rng.permutation(np.flatnonzero(np.asarray(clips.labels) == label))[:count]
        frames = (clips.frames([clips.recording(index)], clips.time_bins) for index in indices)
        return torch.cat([embed(clip).float().cpu() for clip in frames])

    groups = []
    for label in rng.permutation(sorted(set((val or train).labels)))[:CALIBRATION_CLASSES]:
        examples = embed_some(train, label, 2 * MOST_SHOTS)
        if val:
            groups.append((examples, embed_some(val, label, CALIBRATION_QUERIES)))
        else:
            spared = max(1, len(examples) // 3)
            groups.append((examples[spared:] if len(examples) > 1 else examples, examples[:spared]))
    uncalibrated = Calibration(
        torch.stack([torch.cat(group).mean(0) for group in groups]).mean(0), []
    )
    thresholds = []
    for shots in range(1, MOST_SHOTS + 1):
        scores = [
            uncalibrated.score(queries, examples[rng.permutation(len(examples))[:shots]].mean(0))
            for examples, queries in groups
            for _ in range(CALIBRATION_DRAWS)
        ]
        thresholds.append(torch.cat(scores).quantile(FALSE_REJECT_RATE).item())
    return Calibration(uncalibrated.centre, thresholds)
