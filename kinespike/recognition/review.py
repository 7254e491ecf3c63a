"""What to tell whoever enrols: which takes disagree, and which names are too alike."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_modules.matching import Enrolment, Matching
from lightning_modules.matching.strangers import Calibration

# Distances, in those between close classes of training.
FAR, ODD, NEAR = 1.1, 0.9, 0.8
ODD_FACTOR = 1.7  # times the other takes' distances from each other
ALIKE_FACTOR = 1.15  # times the distances within two names


class Take(NamedTuple):
    """A stretch of the recording at position ``clip`` among those that were given."""

    clip: int
    start_us: int
    end_us: int
    agrees: bool = True
    is_enrolled: bool = True


def reviewed(
    takes: Sequence[Take], embeddings: Tensor, matching: Matching, calibration: Calibration
) -> list[Take]:
    """A take disagrees if it is far from every other.

    If the others agree, and it was cut from a longer recording, it is most likely somebody's way
    to the camera, and is left out.
    """
    if len(takes) < 2:
        return list(takes)
    apart = Enrolment.of(matching, embeddings.split(1), calibration.centre)
    nearest = (1 - apart.between_rows.amax(1)) / calibration.rival_distance
    limit = (ODD_FACTOR * nearest.median()).clamp(ODD, FAR)
    agreeing = (nearest <= limit).tolist()
    counts, has_majority = Counter(take.clip for take in takes), 2 * sum(agreeing) >= len(takes)
    return [
        take._replace(
            agrees=agrees, is_enrolled=agrees or counts[take.clip] < 2 or not has_majority
        )
        for take, agrees in zip(takes, agreeing, strict=True)
    ]


def alike(enrolment: Enrolment, rows: Sequence[int], calibration: Calibration) -> list[list[int]]:
    """The pairs of names about as near each other as their own takes, given each name's rows."""
    parts = (1 - enrolment.between_rows).split(list(rows))
    distances = torch.stack([own.mean(0) for own in parts])
    spreads = enrolment.spreads.nan_to_num(posinf=0)
    limits = ALIKE_FACTOR * torch.minimum(spreads, spreads[:, None])
    limits = limits.clamp(min=NEAR * calibration.rival_distance)
    return (torch.minimum(distances, distances.T) < limits).triu(1).nonzero().tolist()
