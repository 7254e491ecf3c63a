"""Finding the nearest of some prototypes or examples."""

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import NONE
from lightning_modules.nearest import sole_best


def cosines(queries: Tensor, prototypes: Tensor) -> Tensor:
    """``[queries, prototypes]``."""
    return F.normalize(queries) @ F.normalize(prototypes).T


def closeness(queries: Tensor, prototypes: Tensor, by_angle: bool) -> Tensor:
    """``[queries, prototypes]``, highest for each query's nearest by angle or by distance."""
    if by_angle:
        return cosines(queries, prototypes)
    return 2 * queries @ prototypes.T - prototypes.square().sum(1)


def class_means(examples: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean example, and those classes."""
    classes = labels.unique()
    return torch.stack([examples[labels == label].mean(0) for label in classes]), classes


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
        scores = closeness(queries[asking], examples[offered], by_angle=False)
        if owners is not None:
            scores[owners[0][asking, None] == owners[1][offered]] = -torch.inf
        best, position = scores.max(1)
        nearest[asking] = offered[position].where(best.isfinite(), NONE)
    return nearest
