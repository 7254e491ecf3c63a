"""Scoring answers among the classes that training saw."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import NONE
from lightning_modules.matching import Enrolment, Matching
from lightning_modules.nearest import by_label, nearest_examples
from lightning_modules.scoring.collecting import Rows
from lightning_modules.scoring.groups import GroupNames, by_condition_and_view
from lightning_modules.scoring.scores import Z_95, Answers, ClipHits, Scores, confusion


def clip_accuracy(answers: Tensor, labels: Tensor) -> dict[str, float]:
    """The interval is the half-width of Wilson's, which stays honest near 0 and 1."""
    size = len(labels)
    mean = int((answers == labels).sum()) / size
    spread = math.sqrt(mean * (1 - mean) / size + (Z_95 / (2 * size)) ** 2)
    return {"acc": mean, "acc_ci95": Z_95 * spread / (1 + Z_95**2 / size)}


def score_classifier(rows: Rows, names: GroupNames) -> Scores:
    """A network's ``predictions`` and its logits, ``counts``."""
    counts, labels = rows["counts"].double(), rows["labels"]
    is_known = labels < counts.size(1)
    if not is_known.any():
        return Scores()
    scores = _score(rows["predictions"], counts.softmax(1).amax(1), rows, counts.size(1), names)
    scores.metrics["loss"] = F.cross_entropy(counts[is_known], labels[is_known]).item()
    scores.metrics["silent"] = (~counts[is_known].any(1)).double().mean().item()
    return scores


def score_by_examples(
    rows: Rows, training: Rows, n_classes: int, names: GroupNames, matching: Matching
) -> Scores:
    """The pooled frames against those of the training clips, if every class has some."""
    examples, classes = by_label(training["pooled"], training["labels"])
    if classes.tolist() != list(range(n_classes)):
        return Scores()
    answers, likeness = Enrolment.of(matching, examples).label(rows["pooled"], classes)
    return _score(answers, likeness.amax(1).double(), rows, n_classes, names)


def with_nearest_examples(answers: Answers, rows: Rows, training: Rows) -> Answers:
    """By their pooled frames, since the network does not see the training clips again."""
    wanted = answers.labels.where(answers.labels != NONE, rows["labels"])
    nearest = nearest_examples(rows["pooled"], wanted, training["pooled"], training["labels"])
    return answers._replace(nearest=nearest)


def _score(
    answers: Tensor, sureness: Tensor, rows: Rows, n_classes: int, names: GroupNames
) -> Scores:
    """Of the clips whose labels are under ``n_classes``."""
    labels = rows["labels"]
    is_known, is_right = labels < n_classes, answers == labels
    by_group = by_condition_and_view(
        "acc", lambda clips: is_right[clips].double().mean().item(), rows, names, is_known
    )
    return Scores(
        clip_accuracy(answers[is_known], labels[is_known]) | by_group,
        chance=dict.fromkeys(["acc", *by_group], 1 / n_classes),
        hits={"acc": ClipHits.asked_once(is_right, is_known)},
        answers=Answers(answers, sureness, torch.full_like(answers, NONE)).only(is_known),
        confusion=confusion(
            "test clips", answers[is_known], labels[is_known], torch.arange(n_classes)
        ),
    )
