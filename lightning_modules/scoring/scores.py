"""What scoring a split gives. Silence and ties are never a hit."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_confusion_matrix

from datamodules.batches import NONE

Z_95 = 1.96
MAX_CONFUSION_CLASSES = 200


class ClipHits(NamedTuple):
    """One accuracy, clip by clip, which is what comparing two runs takes.

    Attributes:
        rates: The share of its questions that each clip got right.
        weights: The accuracy is the mean of the rates under these. A clip that was never asked
            has 0, and the others have a mean of 1.
        as_example: The hits, in the same weights, that each clip won or lost for other clips by
            being their example. They add up to 0.
    """

    rates: Tensor
    weights: Tensor
    as_example: Tensor

    @classmethod
    def asked_once(cls, is_right: Tensor, is_asked: Tensor) -> Self:
        weights = is_asked.double()
        return cls(is_right * weights, weights, torch.zeros_like(weights))


class Answers(NamedTuple):
    """For each clip. One that was not asked has `NONE`, NaN and `NONE`.

    Attributes:
        labels: The class given, or `NONE`.
        scores: How sure the answer is.
        nearest: The nearest example of the class that it was mistaken for, or else of its own.
            It is a position in the training split if the network trained on the clip's class, and
            otherwise in the test split.
    """

    labels: Tensor
    scores: Tensor
    nearest: Tensor

    def only(self, is_asked: Tensor) -> Answers:
        return Answers(
            self.labels.where(is_asked, NONE),
            self.scores.where(is_asked, torch.nan),
            self.nearest.where(is_asked, NONE),
        )

    def filled_from(self, other: Answers) -> Answers:
        is_asked = ~self.scores.isnan()
        return Answers(*(a.where(is_asked, b) for a, b in zip(self, other, strict=True)))


class Confusion(NamedTuple):
    """``counts`` is ``[true, answered]`` over ``labels``. Its last column is for no answer."""

    title: str
    labels: list[int]
    counts: Tensor


@dataclass
class Scores:
    """``chance`` and ``hits`` go by the names of ``metrics``."""

    metrics: dict[str, float] = field(default_factory=dict)
    chance: dict[str, float] = field(default_factory=dict)
    hits: dict[str, ClipHits] = field(default_factory=dict)
    answers: Answers | None = None
    confusion: Confusion | None = None

    def __or__(self, other: Scores) -> Scores:
        """Both together. They must have asked different clips, if both have answers."""
        answers = self.answers or other.answers
        if self.answers and other.answers:
            answers = self.answers.filled_from(other.answers)
        return Scores(
            self.metrics | other.metrics,
            self.chance | other.chance,
            self.hits | other.hits,
            answers,
            self.confusion or other.confusion,
        )


class Tested(NamedTuple):
    """A test's scores with the network and without, of the clips at ``indices`` in the split."""

    indices: Tensor
    network: Scores
    baseline: Scores


def confusion(title: str, answers: Tensor, truths: Tensor, classes: Tensor) -> Confusion | None:
    """Over the sorted labels ``classes``. None if they are too many to read."""
    if len(classes) > MAX_CONFUSION_CLASSES:
        return None
    columns = torch.searchsorted(classes, answers).masked_fill(answers == NONE, len(classes))
    rows = torch.searchsorted(classes, truths)
    counts = multiclass_confusion_matrix(columns, rows, len(classes) + 1)[:-1]
    return Confusion(title, classes.tolist(), counts)
