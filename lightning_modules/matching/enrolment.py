"""Names with their examples, ready to be asked."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import NONE
from lightning_modules.matching.rules import Matching
from lightning_modules.nearest import best_label


class Comparison(NamedTuple):
    """``[queries, names]``. The answer is the highest ``closeness``; ``likeness`` is its score."""

    closeness: Tensor
    likeness: Tensor


class Enrolment:
    """Names are positions in ``kept``, which has the rows that `Matching.kept` gave for each.

    Attributes:
        counts: The number of examples that each name had.
        centre: The mean training embedding, for a matching that scores about it.
    """

    def __init__(
        self,
        matching: Matching,
        kept: Sequence[Tensor],
        counts: Sequence[int],
        centre: Tensor | None = None,
    ) -> None:
        self.matching, self.counts = matching, counts
        self.rows = torch.cat(list(kept)).float()
        self.centre = torch.zeros(()) if centre is None else centre
        self._names = torch.repeat_interleave(torch.tensor([len(rows) for rows in kept]))
        self._among = matching.among(self.rows)
        self._votes = matching.votes(self._among, F.one_hot(self._names).float())

    @classmethod
    def of(
        cls, matching: Matching, examples: Sequence[Tensor], centre: Tensor | None = None
    ) -> Self:
        kept = [matching.kept(own.float()) for own in examples]
        return cls(matching, kept, [len(own) for own in examples], centre)

    def compare(self, queries: Tensor) -> Comparison:
        queries = queries.float()
        pairs = self.matching.pairs(queries, self.rows)
        likeness = self.matching.likeness(queries, self.rows, pairs, self.centre)
        return Comparison(self.matching.closeness(pairs, self._votes), self._best(likeness))

    def label(self, queries: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's label, or `NONE` for a tie or silence, and its likeness to each name."""
        closeness, likeness = self.compare(queries)
        return best_label(closeness, labels).where(queries.any(1), NONE), likeness

    @cached_property
    def between_rows(self) -> Tensor:
        """``[rows, names]``: each row's likeness to each name, less itself; -inf if alone."""
        likeness = self.matching.likeness(self.rows, self.rows, self._among, self.centre)
        return self._best(likeness.clone().fill_diagonal_(-torch.inf))

    @cached_property
    def spreads(self) -> Tensor:
        """For each name, the mean distance of an example to the nearest other; inf for one."""
        own = 1 - self.between_rows.gather(1, self._names[:, None])[:, 0]
        return torch.bincount(self._names, own) / torch.bincount(self._names)

    def _best(self, likeness: Tensor) -> Tensor:
        best = likeness.new_full((len(likeness), len(self.counts)), -torch.inf)
        return best.scatter_reduce(1, self._names.expand_as(likeness), likeness, "amax")
