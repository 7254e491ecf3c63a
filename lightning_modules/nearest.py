"""Which of several candidates is the nearest or the best."""

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import NONE


def distances(queries: Tensor, prototypes: Tensor) -> Tensor:
    """Plain Euclidean distances between rows: not squared, and exact at zero."""
    return torch.cdist(queries, prototypes, compute_mode="donot_use_mm_for_euclid_dist")


def sole_best(scores: Tensor) -> Tensor:
    """The position of the highest score, or `NONE` for a tie, which argmax gives to the first."""
    best, position = scores.max(-1)
    return position.masked_fill((scores == best[..., None]).sum(-1) != 1, NONE)


def cosines(queries: Tensor, prototypes: Tensor) -> Tensor:
    """``[queries, prototypes]``."""
    return F.normalize(queries) @ F.normalize(prototypes).T


def by_label(examples: Tensor, labels: Tensor) -> tuple[list[Tensor], Tensor]:
    """Each class's examples, and those classes."""
    classes = labels.unique()
    return [examples[labels == label] for label in classes], classes


def best_label(scores: Tensor, labels: Tensor) -> Tensor:
    """The label of each row's highest score, or `NONE` for a tie."""
    choice = sole_best(scores)
    return labels[choice].masked_fill(choice == NONE, NONE)


def nearest_examples(
    queries: Tensor,
    wanted: Tensor,
    examples: Tensor,
    labels: Tensor,
    owners: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """The position of each query's nearest example of its ``wanted`` label, or `NONE`.

    With the queries' and the examples' ``owners``, no query gets an example of its own owner.
    """
    nearest = torch.full_like(wanted, NONE)
    for label in wanted[wanted != NONE].unique():
        (asking,), (offered,) = torch.where(wanted == label), torch.where(labels == label)
        if not len(offered):
            continue
        scores = -torch.cdist(queries[asking], examples[offered])
        if owners is not None:
            scores[owners[0][asking, None] == owners[1][offered]] = -torch.inf
        best, position = scores.max(1)
        nearest[asking] = offered[position].where(best.isfinite(), NONE)
    return nearest
