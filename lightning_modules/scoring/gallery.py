"""Scoring people whom the network never saw: probes against a gallery of their other clips."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import binary_eer

from datamodules.batches import NONE
from lightning_modules.matching import Enrolment, Matching
from lightning_modules.matching.strangers import Judge
from lightning_modules.nearest import best_label, by_label, cosines, nearest_examples
from lightning_modules.scoring.collecting import Rows
from lightning_modules.scoring.groups import GroupNames, by_condition_and_view, conditions, members
from lightning_modules.scoring.open_set import Trial, open_set_scores
from lightning_modules.scoring.scores import Answers, ClipHits, Scores, confusion

HOUSEHOLDS = 60


def score_gallery(
    rows: Rows, is_novel: Tensor, names: GroupNames, matching: Matching, judge: Judge | None = None
) -> Scores:
    """A probe takes the person of the gallery whom the matching chooses."""
    is_gallery, is_probe = is_novel & rows["gallery"], is_novel & ~rows["gallery"]
    if not is_gallery.any() or not is_probe.any():
        return Scores()
    embeddings, labels = rows["embeddings"].float(), rows["labels"]
    examples, people = by_label(embeddings[is_gallery], labels[is_gallery])
    answers, similarities = Enrolment.of(matching, examples).label(embeddings, people)
    is_genuine = labels[:, None] == people

    def rank1(clips: Tensor) -> float:
        return (answers == labels)[clips].double().mean().item()

    def eer(clips: Tensor) -> float:
        shares = ((similarities[clips] + 1) / 2).clamp(0, 1)
        return binary_eer(shares.flatten(), is_genuine[clips].flatten().long()).item()

    ranks = {"rank1": rank1(is_probe)}
    ranks |= by_condition_and_view("rank1", rank1, rows, names, is_probe)
    ranks |= _across_views(rows, is_gallery, is_probe, names, matching)
    errors = {"eer": eer(is_probe)} | by_condition_and_view("eer", eer, rows, names, is_probe)

    directions, wanted = F.normalize(embeddings), answers.where(answers != NONE, labels)
    nearest = nearest_examples(
        directions, wanted.where(is_probe, NONE), directions, labels.where(is_gallery, NONE)
    )
    nearest = rows["indices"][nearest].where(nearest != NONE, NONE)
    scores = Scores(
        ranks | errors,
        chance=dict.fromkeys(ranks, 1 / len(people)) | dict.fromkeys(errors, 0.5),
        hits={"rank1": ClipHits.asked_once(answers == labels, is_probe)},
        answers=Answers(answers, similarities.amax(1).double(), nearest).only(is_probe),
        confusion=confusion(
            "probes", answers[is_probe], labels[is_probe], labels[is_novel].unique()
        ),
    )
    is_enrolled = is_probe & is_genuine.any(1)
    if judge is None or len(people) < 2 or not is_enrolled.any():
        return scores
    truths = is_genuine[is_enrolled].int().argmax(1)
    trial = Trial(examples, embeddings[is_enrolled], truths)
    return scores | open_set_scores([trial], matching, judge, HOUSEHOLDS)


def _across_views(
    rows: Rows, is_gallery: Tensor, is_probe: Tensor, names: GroupNames, matching: Matching
) -> dict[str, float]:
    """Rank-1 with a gallery of one view, as the mean over all pairs of different views.

    ``opengait`` is CASIA-B's usual protocol, and is also given for each view of the probes.
    """
    embeddings, labels = rows["embeddings"].float(), rows["labels"]
    probes = [
        (condition, view, clips)
        for condition, worn in conditions(rows, names, is_probe)
        for view, clips in members(rows, names, "view", worn)
    ]

    def rates(
        match: Callable[[Tensor, Tensor, Tensor], Tensor],
    ) -> dict[tuple[str, str], list[float]]:
        found = defaultdict(list)
        for gallery_view, gallery in members(rows, names, "view", is_gallery):
            is_right = match(embeddings, embeddings[gallery], labels[gallery]) == labels
            for condition, view, clips in probes:
                if view != gallery_view:
                    found[condition, view].append(is_right[clips].double().mean().item())
        return found

    pairs: dict[str, list[float]] = defaultdict(list)
    for (condition, _), found in rates(partial(_nearest_person, matching)).items():
        pairs[f"rank1_cross_view_{condition}"] += found
    for (condition, view), found in rates(_nearest_sequence).items():
        pairs[f"rank1_opengait_{condition}"].append(statistics.fmean(found))
        pairs[f"rank1_opengait_{condition}_{view}"] = found
    return {name: statistics.fmean(found) for name, found in pairs.items()}


def _nearest_person(matching: Matching, probes: Tensor, gallery: Tensor, owners: Tensor) -> Tensor:
    examples, people = by_label(gallery, owners)
    return Enrolment.of(matching, examples).label(probes, people)[0]


def _nearest_sequence(probes: Tensor, gallery: Tensor, owners: Tensor) -> Tensor:
    """A tie between two sequences of one person is still an answer."""
    similarities, people = cosines(probes, gallery), owners.unique()
    best = [similarities[:, owners == person].amax(1) for person in people]
    return best_label(torch.stack(best, 1), people)
