"""Scoring people whom the network never saw: probes against a gallery of their other clips."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import binary_eer

from datamodules.batches import NONE
from lightning_modules.metrics import Rows
from lightning_modules.nearest import sole_best


def similarities(probes: Tensor, gallery: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
    """Each probe's cosine similarity to each person's mean embedding, and who those people are."""
    people = owners.unique()
    prototypes = torch.stack([gallery[owners == person].mean(0) for person in people])
    return F.normalize(probes) @ F.normalize(prototypes).T, people


def gallery_scores(rows: Rows, groups: dict[str, list[str]]) -> dict[str, float]:
    """Rank-1 and equal error rate; where views are known, also rank-1 across views by condition."""
    embeddings, labels, enrolled = rows["embeddings"].float(), rows["labels"], rows["gallery"]
    scores, people = similarities(embeddings[~enrolled], embeddings[enrolled], labels[enrolled])
    genuine = labels[~enrolled, None] == people
    results = {
        "rank1": _hits(scores, genuine).mean().item(),
        "eer": binary_eer(
            ((scores + 1) / 2).clamp(0, 1).flatten(), genuine.flatten().long()
        ).item(),
    }

    views, conditions = rows["view"], rows["condition"]
    across: dict[str, list[float]] = {}
    for view in views[enrolled & (views != NONE)].unique():
        gallery, probes = enrolled & (views == view), ~enrolled & (views != view)
        scores, people = similarities(embeddings[probes], embeddings[gallery], labels[gallery])
        hits = _hits(scores, labels[probes, None] == people)
        pairs = torch.stack([conditions[probes], views[probes]], 1)
        for pair in pairs.unique(dim=0):
            across.setdefault(groups["condition"][pair[0]], []).append(
                hits[(pairs == pair).all(1)].mean().item()
            )
    return results | {
        f"rank1_cross_view_{name}": sum(rates) / len(rates) for name, rates in across.items()
    }


def _hits(scores: Tensor, genuine: Tensor) -> Tensor:
    choice = sole_best(scores)
    return (genuine.gather(1, choice.clamp(min=0)[:, None])[:, 0] & (choice != NONE)).double()
