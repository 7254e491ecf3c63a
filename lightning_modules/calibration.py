"""Comparing an embedding with the enrolled ones, and deciding that it is none of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.scoring.matching import cosines

if TYPE_CHECKING:
    from datamodules.clip_set import ClipSet

MOST_SHOTS = 5
UNLIKE_SHARE = 0.1
CALIBRATION_CLASSES = 40
CALIBRATION_QUERIES = 10
CALIBRATION_DRAWS = 5


@dataclass(frozen=True)
class Calibration:
    """What validation clips say of scores.

    Attributes:
        centre: The mean embedding. What all clips share says nothing of who or what they show.
        thresholds: For 1, 2, ... examples, halfway between the mean scores of a clip for its own
            class and for others. A quantile of the former would be too strict for new classes,
            which never cluster as tightly as those that training saw.
        least_likeness: A plain cosine similarity that most clips reach even with a wrong class.
            Motion of another kind falls short of it, yet lies so far from the centre that its
            score can be high.
    """

    centre: Tensor
    thresholds: list[float]
    least_likeness: float

    def judge(
        self, embeddings: Tensor, prototypes: Tensor, example_counts: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """``[embeddings, prototypes]``: each pair's score, and whether it passes as known."""
        scores = cosines(embeddings - self.centre, prototypes - self.centre).clamp(-1, 1)
        thresholds = torch.tensor([self.threshold(count) for count in example_counts])
        is_alike = cosines(embeddings, prototypes) >= self.least_likeness
        return scores, (scores >= thresholds) & is_alike

    def threshold(self, examples: int) -> float:
        return self.thresholds[min(examples, len(self.thresholds)) - 1]


def can_calibrate(train: "ClipSet", val: "ClipSet") -> bool:
    """Data that a network is only tested on may have none of the classes that trained it."""
    classes = set((val or train).labels)
    return len(classes) > 1 and classes <= set(train.labels)


def _cosine_about(centre: Tensor, embeddings: Tensor, prototypes: Tensor) -> Tensor:
    return F.cosine_similarity(embeddings - centre, prototypes - centre, dim=-1)


@torch.no_grad()
def calibrate(embed: Callable[[Tensor], Tensor], train: "ClipSet", val: "ClipSet") -> Calibration:
    """Score validation clips against prototypes made of training clips of their class.

    A run without validation has to make do with other training clips.
    """
    from datamodules.clip_set import View  # it imports the store, which a recogniser never needs

    rng = np.random.default_rng(0)

    def embed_some(clips: "ClipSet", label: int, count: int) -> Tensor:
        indices = rng.permutation(np.flatnonzero(np.asarray(clips.labels) == label))[:count]
        frames = (clips.frames([View(index)])[0] for index in indices)
        return torch.cat([embed(clip).float().cpu() for clip in frames])

    groups = []
    for label in rng.permutation(sorted(set((val or train).labels)))[:CALIBRATION_CLASSES]:
        examples = embed_some(train, label, 2 * MOST_SHOTS)
        if val:
            groups.append((examples, embed_some(val, label, CALIBRATION_QUERIES)))
        else:
            spared = max(1, len(examples) // 3)
            groups.append((examples[spared:] if len(examples) > 1 else examples, examples[:spared]))
    centre = torch.stack([torch.cat(group).mean(0) for group in groups]).mean(0)
    queries = torch.cat([own for _, own in groups])
    is_own = torch.block_diag(*(torch.ones(len(own), 1) for _, own in groups)).bool()

    def draw_scores(shots: int) -> Tensor:
        drawn = [examples[rng.permutation(len(examples))[:shots]] for examples, _ in groups]
        return torch.stack([_cosine_about(centre, queries, own.mean(0)) for own in drawn], 1)

    thresholds = []
    for shots in range(1, MOST_SHOTS + 1):
        scores = torch.stack([draw_scores(shots) for _ in range(CALIBRATION_DRAWS)])
        thresholds.append((scores[:, is_own].mean() + scores[:, ~is_own].mean()).item() / 2)
    prototypes = torch.stack([examples[:MOST_SHOTS].mean(0) for examples, _ in groups])
    likeness = F.normalize(queries) @ F.normalize(prototypes).T
    least_likeness = likeness[~is_own].quantile(UNLIKE_SHARE).item()
    return Calibration(centre, thresholds, least_likeness)
