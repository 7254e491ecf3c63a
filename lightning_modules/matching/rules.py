"""The ways to choose a name. Each needs only the clips' similarities, pair by pair."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_modules.matching.warping import warped_among, warped_products
from lightning_modules.nearest import cosines

KERNEL_SHARPNESS = 2.0
RIDGE = 0.1


class Votes(NamedTuple):
    """What each example says for each name, ``[..., E, names]``, and what each name starts with."""

    weights: Tensor
    offsets: Tensor | float = 0.0


@dataclass(frozen=True, kw_only=True)
class Matching(ABC):
    """Embeddings are flat, ``[clips, features]``.

    Attributes:
        tolerance: How far from its name a known clip may be; see `Calibration`.
    """

    tolerance: float

    def pairs(self, queries: Tensor, examples: Tensor) -> Tensor:
        """``[queries, examples]``."""
        return queries @ examples.T

    def among(self, examples: Tensor) -> Tensor:
        """The examples' `pairs` with each other."""
        return self.pairs(examples, examples)

    def operations(self, features: int) -> int:
        """The multiply-adds of one pair."""
        return features

    def kept(self, examples: Tensor) -> Tensor:
        """The rows that stand for one name's examples."""
        return examples

    @abstractmethod
    def votes(self, among: Tensor, members: Tensor) -> Votes:
        """From the examples' products `among` themselves, and ``[E, names]`` of 1 for their own."""

    def closeness(self, pairs: Tensor, votes: Votes) -> Tensor:
        """``[..., queries, names]``, highest for the name to give."""
        return pairs @ votes.weights + votes.offsets

    @abstractmethod
    def likeness(self, queries: Tensor, rows: Tensor, pairs: Tensor, centre: Tensor) -> Tensor:
        """Their ``pairs`` as scores from -1 to 1. ``centre`` is the mean training embedding."""


@dataclass(frozen=True, kw_only=True)
class NearestMean(Matching):
    """The name whose mean example is nearest, by distance or by angle, as in both papers."""

    by_angle: bool = False
    tolerance: float = 0.6

    def kept(self, examples: Tensor) -> Tensor:
        return examples.mean(0, keepdim=True)

    def votes(self, among: Tensor, members: Tensor) -> Votes:
        shares = members / members.sum(0)
        squares = ((among @ shares) * shares).sum(-2, keepdim=True)
        if self.by_angle:
            return Votes(shares / squares.sqrt().clamp(min=1e-8))
        return Votes(2 * shares, -squares)

    def likeness(self, queries: Tensor, rows: Tensor, pairs: Tensor, centre: Tensor) -> Tensor:
        """What all clips share says nothing of who or what they show."""
        return cosines(queries - centre, rows - centre).clamp(-1, 1)


@dataclass(frozen=True, kw_only=True)
class WeighedExamples(Matching):
    """Every example votes, by kernel ridge regression. Embeddings, or their steps, have length 1.

    The regression discounts what the examples of several names share, such as a view or a style.

    Attributes:
        step_features: If given, an embedding is a sequence of such steps, and time is warped.
        cyclic: Whether two sequences may also start at different phases of a cycle.
    """

    step_features: int | None = None
    cyclic: bool = False

    def pairs(self, queries: Tensor, examples: Tensor) -> Tensor:
        if self.step_features is None:
            return super().pairs(queries, examples)
        first, second = (
            each.float().unflatten(1, (-1, self.step_features)) for each in (queries, examples)
        )
        return warped_products(first, second, self.cyclic)

    def among(self, examples: Tensor) -> Tensor:
        if self.step_features is None:
            return super().among(examples)
        return warped_among(examples.float().unflatten(1, (-1, self.step_features)), self.cyclic)

    def operations(self, features: int) -> int:
        return features * (features // (self.step_features or features))

    def votes(self, among: Tensor, members: Tensor) -> Votes:
        ridge = RIDGE * torch.eye(len(members), device=members.device)
        targets = members.expand(*among.shape[:-1], -1)
        return Votes(torch.linalg.solve(_kernel(among) + ridge, targets))

    def closeness(self, pairs: Tensor, votes: Votes) -> Tensor:
        return super().closeness(_kernel(pairs), votes)

    def likeness(self, queries: Tensor, rows: Tensor, pairs: Tensor, centre: Tensor) -> Tensor:
        return pairs.clamp(-1, 1)


def _kernel(pairs: Tensor) -> Tensor:
    return torch.exp(KERNEL_SHARPNESS * (pairs - 1))
