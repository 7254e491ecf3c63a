"""What a loss term is, and what it sees of a training step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from torch import Tensor, nn

from lightning_modules.losses.classmates import classmates, episode_classmates
from lightning_modules.losses.prototypes import prototype_logits
from lightning_modules.matching import Matching, NearestMean
from lightning_modules.readouts import ClassReadout


@dataclass(frozen=True)
class Outputs:
    """What every task gives its loss terms.

    Attributes:
        activity: The network's, ``[B, T, ...]``.
        operations: Each clip's synaptic operations, if a term ``needs_operations``.
    """

    activity: Tensor
    operations: Tensor | None

    def to_compare(self) -> tuple[Tensor, Tensor, Matching]:
        """``[B, features]``, their `classmates`, and how they are compared."""
        raise NotImplementedError


@dataclass(frozen=True)
class ClipOutputs(Outputs):
    """Of labelled clips. ``evidence`` is the readout's ``[B, T, classes]``."""

    evidence: Tensor
    labels: Tensor
    readout: ClassReadout
    embed: Callable[[], Tensor] | None = None

    def to_compare(self) -> tuple[Tensor, Tensor, Matching]:
        assert self.embed is not None
        return self.embed(), classmates(self.labels), self.readout.training_matching


@dataclass(frozen=True)
class EpisodeOutputs(Outputs):
    """Of an episode.

    Attributes:
        embeddings: ``[n_way, n_shot + n_query, ..., C]``.
        slow: The same from the auxiliary network, if a term ``needs_slow_stream``.
    """

    embeddings: Tensor
    slow: Tensor | None
    n_shot: int
    matching: Matching = field(default_factory=NearestMean)

    def to_compare(self) -> tuple[Tensor, Tensor, Matching]:
        n_way, clips = self.embeddings.shape[:2]
        shares = episode_classmates(n_way, clips, self.embeddings.device)
        return self.embeddings.flatten(2).flatten(0, 1), shares, self.matching

    @cached_property
    def logits_and_targets(self) -> tuple[Tensor, Tensor]:
        """Each query's negative distance to each class's mean example, and its true class."""
        return prototype_logits(self.embeddings, self.n_shot)


class Loss(nn.Module, ABC):
    """One term. Any parameters of its own are trained too."""

    takes: ClassVar[type[Outputs]] = Outputs
    needs_operations: ClassVar[bool] = False
    needs_slow_stream: ClassVar[bool] = False

    def __init__(self, weight: float = 1.0) -> None:
        """Weigh the term.

        Args:
            weight: Its factor in the loss.
        """
        super().__init__()
        self.weight = weight

    @abstractmethod
    def forward(self, outputs: Any) -> Tensor:
        """One number, from the kind of `Outputs` that the term ``takes``."""


class SynapticEnergy(Loss):
    """Millions of synaptic operations in a time step."""

    needs_operations = True

    def forward(self, outputs: Outputs) -> Tensor:
        assert outputs.operations is not None
        return outputs.operations.mean() / (1e6 * outputs.activity.size(1))
