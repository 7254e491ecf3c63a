"""Turning strangers away: what a recogniser with a few names would answer."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc

from lightning_modules.scoring.matching import closeness
from lightning_modules.scoring.scores import Scores

ENROLLED_NAMES = 4  # a household; the more names, the likelier that a stranger is like one

# Queries, prototypes and their numbers of examples -> each pair's score, and whether it passes.
Judge = Callable[[Tensor, Tensor, Sequence[int]], tuple[Tensor, Tensor]]


class Enrolment(NamedTuple):
    """Names that could be enrolled, and queries whose ``truths`` are positions among them."""

    prototypes: Tensor
    example_counts: Sequence[int]
    queries: Tensor
    truths: Tensor


def open_set_scores(
    enrolments: Iterable[Enrolment], judge: Judge, by_angle: bool, draws: int = 1
) -> Scores:
    """Each query meets ``draws`` random sets of names with its own, and as many without it."""
    generator = torch.Generator().manual_seed(0)
    known, strangers, named, accepted = [], [], [], []
    for prototypes, counts, queries, truths in enrolments:
        near = closeness(queries, prototypes, by_angle)
        scores, passes = judge(queries, prototypes, counts)
        is_active = queries.any(1, keepdim=True)
        scores, passes = scores.where(is_active, -1), passes & is_active
        own, size = truths[:, None], min(ENROLLED_NAMES, len(prototypes) - 1)
        for _ in range(draws):
            order = torch.rand(near.shape, generator=generator).scatter(1, own, 2).argsort(1)
            as_known = _nearest_among(near, torch.cat([order[:, : size - 1], own], 1))
            as_stranger = _nearest_among(near, order[:, :size])
            known.append(scores.gather(1, as_known))
            strangers.append(scores.gather(1, as_stranger))
            named.append(passes.gather(1, as_known) & (as_known == own))
            accepted.append(passes.gather(1, as_stranger))
    both = torch.cat(known + strangers).flatten().double()
    is_known = torch.arange(len(both)) < len(both) // 2
    metrics = {
        "open_set_auroc": binary_auroc(both, is_known.long()).item(),
        "known_named": torch.cat(named).double().mean().item(),
        "strangers_accepted": torch.cat(accepted).double().mean().item(),
    }
    return Scores(metrics, chance={"open_set_auroc": 0.5})


def _nearest_among(near: Tensor, names: Tensor) -> Tensor:
    return names.gather(1, near.gather(1, names).argmax(1, keepdim=True))
