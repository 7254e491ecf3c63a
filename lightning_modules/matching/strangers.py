"""Deciding that a clip is none of the enrolled names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lightning_modules.matching.enrolment import Enrolment
from lightning_modules.matching.rules import Matching
from lightning_modules.nearest import cosines

if TYPE_CHECKING:
    from datamodules.clip_set import ClipSet

RIVALS = 3
WIDEST_SPREAD = 0.5  # of the distance to the rivals; also what a lone example is taken to have
LEAST_SPREAD = 0.25  # or examples that are copies of one take would let no other take in
CLOSE_RIVALS = 0.1  # the quantile that stands in for rivals
CALIBRATION_CLASSES, CALIBRATION_CLIPS = 40, 4


@dataclass(frozen=True)
class Calibration:
    """Judges a clip by the enrolled examples, so that it suits their scene and their people.

    A distance is 1 minus a likeness. The yardstick is halfway between the spread of the name's
    examples and the clip's mean distance to the next three names. The clip is known if it is
    within the matching's ``tolerance`` times that.

    Attributes:
        centre: The mean embedding of the training classes.
        rival_distance: Between training classes that are close; used while there is one name.
    """

    centre: Tensor
    rival_distance: float

    def least_scores(
        self, enrolment: Enrolment, queries: Tensor, likeness: Tensor, best: Tensor
    ) -> Tensor:
        """The likeness that each query needs for its ``best`` name."""
        others = likeness.scatter(1, best[:, None], -torch.inf)
        rivals = 1 - others.topk(min(RIVALS, others.size(1) - 1)).values.mean(1)
        rivals = rivals.nan_to_num(self.rival_distance)
        spreads = enrolment.spreads[best].clamp(LEAST_SPREAD * rivals, WIDEST_SPREAD * rivals)
        return 1 - enrolment.matching.tolerance * (spreads + rivals) / 2


@dataclass(frozen=True)
class FixedThresholds:
    """The rule that files of format versions 1 and 2 hold, by which they go on answering.

    Attributes:
        thresholds: For 1, 2, ... examples.
        least_likeness: A plain cosine similarity to the mean example, which must be reached too.
    """

    centre: Tensor
    thresholds: list[float]
    least_likeness: float

    def least_scores(
        self, enrolment: Enrolment, queries: Tensor, likeness: Tensor, best: Tensor
    ) -> Tensor:
        counts = torch.tensor(enrolment.counts)[best].clamp(max=len(self.thresholds))
        plain = cosines(queries.float(), enrolment.rows).gather(1, best[:, None])[:, 0]
        least = torch.tensor(self.thresholds)[counts - 1]
        return least.where(plain >= self.least_likeness, torch.inf)


Judge = Calibration | FixedThresholds


def saved_judge(saved: dict[str, Any]) -> Judge:
    return FixedThresholds(**saved) if "thresholds" in saved else Calibration(**saved)


def answers(judge: Judge, enrolment: Enrolment, queries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's best name, its score, and the least score with which it would be known."""
    closeness, likeness = enrolment.compare(queries)
    best = closeness.argmax(1)
    scores = likeness.gather(1, best[:, None])[:, 0]
    return best, scores, judge.least_scores(enrolment, queries, likeness, best)


@torch.no_grad()
def calibrate(embed: Callable[[Tensor], Tensor], matching: Matching, clips: ClipSet) -> Calibration:
    """From a few clips of each of some classes."""
    classes = clips.by_class(CALIBRATION_CLASSES, CALIBRATION_CLIPS, np.random.default_rng(0))
    examples = [embed(frames).float().cpu() for _, frames in classes]
    centre = torch.stack([own.mean(0) for own in examples]).mean(0)
    likeness = Enrolment.of(matching, examples, centre).compare(torch.cat(examples)).likeness
    is_own = torch.block_diag(*(torch.ones(len(own), 1) for own in examples)).bool()
    return Calibration(centre, (1 - likeness[~is_own]).quantile(CLOSE_RIVALS).item())
