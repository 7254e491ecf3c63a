"""The two kinds of readout."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from lightning_modules.matching import Matching, NearestMean
from lightning_modules.nearest import sole_best

# Given the most classes and the most clips of each, gives each class's label and training frames.
Examples = Callable[[int, int], Iterable[tuple[int, Tensor]]]


class Readout(nn.Module, ABC):
    """Gives an embedding of each clip, ``[B, ..., C]``."""

    def __init__(self) -> None:
        super().__init__()

    def expect(self, frame_shape: torch.Size) -> None:
        """Before `build`, prepare for frames of these channels, height and width."""

    def build(self, network: nn.Module, step_shape: torch.Size, n_classes: int) -> None:
        """Make any layers that depend on the shape of one step of the network's activity."""

    @abstractmethod
    def forward(self, activity: Tensor) -> Tensor: ...

    def read(self, frames: Tensor, activity: Tensor) -> Tensor:
        """The output. Only a readout that also looks at the frames needs more than `forward`."""
        return self(activity)

    def embedding(self, activity: Tensor, output: Tensor) -> Tensor:
        """``[B, features]``, by which clips of classes that training never saw are compared."""
        return output.flatten(1)

    @property
    def matching(self) -> Matching:
        """How those embeddings are compared."""
        return NearestMean()

    @property
    def training_matching(self) -> Matching:
        """The same for a loss, if the embeddings of training have another layout."""
        return self.matching

    def before_training(self, examples: Examples) -> None:
        """Learn whatever needs no gradient."""

    def after_epoch(self, examples: Examples, embed: Callable[[Tensor], Tensor]) -> None:
        """Catch up with the network's new weights."""


class ClassReadout(Readout, ABC):
    """Gives each step's evidence for each class, ``[B, T, classes]``. Its sum is the logit."""

    def __init__(self, embedder: Readout | None = None) -> None:
        """Choose how classes that training never saw are compared.

        Args:
            embedder: A readout that gives embeddings. By default, the mean activity.
        """
        super().__init__()
        self.embedder = embedder

    @abstractmethod
    def currents(self, activity: Tensor) -> Tensor:
        """Each step's logits, before any neuron."""

    def decide(self, evidence: Tensor) -> Tensor:
        """Each clip's class. A tie, such as silence, gives `NONE`."""
        return sole_best(evidence.sum(1))

    def embedding(self, activity: Tensor, output: Tensor) -> Tensor:
        return mean_over_time(activity).flatten(1)

    @property
    def matching(self) -> Matching:
        return NearestMean(by_angle=True) if self.embedder is None else self.embedder.matching

    @property
    def training_matching(self) -> Matching:
        return self.matching if self.embedder is None else self.embedder.training_matching


def mean_over_time(activity: Tensor) -> Tensor:
    """``[B, ..., C]``."""
    return activity.movedim(2, -1).mean(1, dtype=torch.float32)
