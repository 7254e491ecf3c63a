"""Turning strangers away: what a recogniser with a few names would answer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc

from lightning_modules.matching import Enrolment, Matching
from lightning_modules.matching.strangers import Judge, answers
from lightning_modules.scoring.scores import Scores

ENROLLED_NAMES = 4  # a household; the more names, the likelier that a stranger is like one


class Trial(NamedTuple):
    """Each name's examples, and queries whose ``truths`` are positions among those names."""

    examples: Sequence[Tensor]
    queries: Tensor
    truths: Tensor


def open_set_scores(
    trials: Iterable[Trial], matching: Matching, judge: Judge, draws: int = 1
) -> Scores:
    """``draws`` times in each trial, some names are enrolled, and the rest are strangers."""
    generator, outcomes = torch.Generator().manual_seed(0), []
    for examples, queries, truths in trials:
        size = min(ENROLLED_NAMES, len(examples) - 1)
        for names in islice(_households(len(examples), size, generator), draws):
            enrolment = Enrolment.of(matching, [examples[name] for name in names], judge.centre)
            best, scores, least = answers(judge, enrolment, queries)
            margins = (scores - least).where(queries.any(1), -torch.inf).clamp(min=-2)
            outcomes.append((margins, torch.isin(truths, names), names[best] == truths))
    margins, is_known, is_right = map(torch.cat, zip(*outcomes, strict=True))
    if is_known.all() or not is_known.any():
        return Scores()
    metrics = {
        "open_set_auroc": binary_auroc(margins.double().sigmoid(), is_known.long()).item(),
        "known_named": ((margins >= 0) & is_right)[is_known].double().mean().item(),
        "strangers_accepted": (margins >= 0)[~is_known].double().mean().item(),
    }
    return Scores(metrics, chance={"open_set_auroc": 0.5})


def _households(names: int, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Random sets, in which all names take turns."""
    while True:
        order = torch.randperm(names, generator=generator)
        for first in range(0, names, size):
            yield order.roll(-first)[:size]
